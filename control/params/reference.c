/* Prints the keyword tables as Markdown. */
#include "control/params/grammar.h"

struct section {
    const char *title;
    const struct keyword *table;
    enum standing standing;
    unsigned least_scopes, most_scopes; /* which keywords of the table it takes */
};

static void put_cell(struct buffer *out, const char *text) {
    for (; *text != '\0'; text++) {
        if (*text == '|')
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, (uint8_t)*text);
    }
}

static void put_row(struct buffer *out, const struct keyword *keyword) {
    buffer_put_text(out, "| `");
    for (const char *at = keyword->names; *at != '\0'; at++) {
        if (*at == ' ')
            buffer_put_text(out, "`, `");
        else
            buffer_put_byte(out, (uint8_t)*at);
    }
    if (keyword->syntax != NULL) {
        buffer_put_byte(out, ' ');
        put_cell(out, keyword->syntax);
    }
    buffer_put_text(out, "` | ");
    put_cell(out, keyword->help);
    buffer_put_text(out, " |\n");
}

static bool belongs(const struct section *section, const struct keyword *keyword) {
    unsigned scopes = keyword->scopes != 0 ? keyword->scopes : IN_ANY;
    return keyword->standing == section->standing &&
           (scopes & section->least_scopes) == section->least_scopes &&
           (scopes & ~section->most_scopes) == 0;
}

static void describe_functions(struct buffer *out) {
    buffer_put_text(out, "\n### Functions\n\n| Function | Value |\n|---|---|\n");
    for (const struct function *function = functions; function->name != NULL; function++) {
        if (function->help == NULL)
            continue;
        AUTO_FREE char *name = memory_printf("@%s", function->name);
        put_row(out, &(struct keyword){name, .help = function->help,
                                       .syntax = function->most > 0 ? function->syntax : NULL});
    }
}

void grammar_describe(struct buffer *out) {
    static const char *const headings[] = {"Meaning", "Why", "Remedy", "Why"};
    static const struct section sections[] = {
        {"Manager", parameters, STANDING_WORKS, 0, IN_MANAGER},
        {"Extract and pump", parameters, STANDING_WORKS, 0, IN_EXTRACT},
        {"Replicat", parameters, STANDING_WORKS, 0, IN_REPLICAT},
        {"Several kinds of process", parameters, STANDING_WORKS, IN_GROUPS, IN_ANY},
        {"Clauses of TABLE and MAP", rule_clauses, STANDING_WORKS, 0, IN_ANY},
        {"Accepted with a notice", parameters, STANDING_NEEDLESS, 0, IN_ANY},
        {"Refused when a group starts", parameters, STANDING_UNAVAILABLE, 0, IN_ANY},
        {"Clauses refused when a group starts", rule_clauses, STANDING_UNAVAILABLE, 0, IN_ANY},
        {"Refused by the check", parameters, STANDING_REFUSED, 0, IN_ANY},
    };
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        const struct section *section = &sections[i];
        buffer_printf(out, "%s### %s\n\n| Parameter | %s |\n|---|---|\n", i > 0 ? "\n" : "",
                      section->title, headings[section->standing]);
        for (const struct keyword *keyword = section->table; keyword->names != NULL; keyword++)
            if (belongs(section, keyword))
                put_row(out, keyword);
    }
    describe_functions(out);
}
