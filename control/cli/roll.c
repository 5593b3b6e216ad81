#include "control/cli/roll.h"

#include "control/cli/blueprint.h"
#include "control/workers/setup.h"
#include "dataplane/base/file.h"
#include "drivers/admin.h"

#include <strings.h>

struct reading {
    struct roll *roll;
    const struct table_pattern *pattern;
};

static void enter(void *context, const struct table_logging *table) {
    struct roll *roll = context;
    AUTO_BUFFER text = {};
    quote_table(&text, table->schema, table->name);
    char *name = arena_text(&roll->arena, buffer_text(&text));
    *(const char **)ARENA_PUSH(&roll->arena, roll->names, roll->count) = name;
    map_put(&roll->index, name, strlen(name), name);
}

static bool read_tables(void *context, const struct endpoint *endpoint,
                        UNUSED const struct config *config, struct error *error) {
    const struct reading *reading = context;
    struct endpoint source = *endpoint;
    struct table_rule rule = {};
    if (reading->pattern != NULL) {
        rule.source = *reading->pattern;
        source.selection = (struct selection){.rules = &rule, .rule_count = 1};
    }
    return driver_for(source.connection)
        ->admin->visit_tables(&source, LOGGING_UNCHANGED, enter, reading->roll, error);
}

bool roll_read(struct home *home, const struct group *extract, const struct table_pattern *pattern,
               struct roll *roll, struct error *error) {
    return setup_visit(home, extract, read_tables, &(struct reading){roll, pattern}, error);
}

bool roll_has(const struct roll *roll, const char *name) {
    return map_find(&roll->index, name, strlen(name)) != NULL;
}

size_t roll_overlap(const struct roll *some, const struct roll *all) {
    size_t count = 0;
    for (size_t i = 0; i < some->count; i++)
        count += roll_has(all, some->names[i]);
    return count;
}

void roll_free(struct roll *roll) {
    map_free(&roll->index);
    arena_free(&roll->arena);
}

bool lines_read(struct home *home, const char *group, struct arena *arena,
                struct parameter_line **lines, size_t *count, struct error *error) {
    AUTO_FREE char *path = home_parameter_path(home, group);
    AUTO_BUFFER file = {};
    if (!file_read(path, PARAMETER_FILE_LIMIT, &file, error))
        return false;
    *lines = NULL;
    *count = 0;
    for (const char *at = buffer_text(&file); *at != '\0';) {
        int length = (int)strcspn(at, "\n");
        struct parameter_line *line = ARENA_PUSH(arena, *lines, *count);
        *line = (struct parameter_line){arena_printf(arena, "%.*s\n", length, at), "", ""};
        at += length + (at[length] == '\n');
        struct word *words = NULL;
        size_t word_count = 0;
        struct error ignored; /* such a line is kept as it is */
        if (!words_split(arena, line->text, &words, &word_count, &ignored) || word_count == 0)
            continue;
        line->keyword = words[0].written;
        line->operand = word_count > 1 ? words[1].written : "";
    }
    return true;
}

static bool starts_tables(const struct parameter_line *line) {
    static const char *const keywords[] = {"EXTTRAIL", "RMTTRAIL", "TABLE"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcasecmp(line->keyword, keywords[i]) == 0)
            return true;
    return false;
}

bool lines_write(struct home *home, const char *group, const struct parameter_line *lines,
                 size_t count, const char *exclusions, const char *ending, struct error *error) {
    AUTO_BUFFER text = {};
    for (size_t i = 0; i < count; i++) {
        if (starts_tables(&lines[i])) {
            buffer_put_text(&text, exclusions);
            exclusions = "";
        }
        if (lines[i].text != NULL)
            buffer_put_text(&text, lines[i].text);
    }
    buffer_printf(&text, "%s%s", exclusions, ending);
    AUTO_FREE char *path = home_parameter_path(home, group);
    return file_replace(path, text.data, text.size, error);
}
