#include "control/params/grammar.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/spelling.h"

#include <ctype.h>

/* Steps through a keyword's names: start with `*name` at the list and `*size` 0. */
static bool next_name(const char **name, size_t *size) {
    *name += *size + ((*name)[*size] == ' ');
    *size = strcspn(*name, " ");
    return *size > 0;
}

static size_t singular_size(const char *word, size_t size) {
    return size - (size > 3 && toupper((unsigned char)word[size - 1]) == 'S');
}

bool keyword_find(const struct keyword *table, const struct lexeme *lexeme, struct match *match) {
    size_t wanted = singular_size(lexeme->text, strlen(lexeme->text));
    for (; lexeme->kind == LEXEME_BARE && table->names != NULL; table++) {
        const char *name = table->names;
        int variant = 0;
        for (size_t size = 0; next_name(&name, &size); variant++) {
            if (singular_size(name, size) != wanted || strncasecmp(name, lexeme->text, wanted) != 0)
                continue;
            *match = (struct match){table, .variant = variant, .place = lexeme->place};
            text_format(match->name, sizeof match->name, "%.*s", (int)size, name);
            return true;
        }
    }
    return false;
}

static bool in_scope(const struct parser *parser, const struct keyword *keyword) {
    return keyword->scopes == 0 || (keyword->scopes & parser->scope) != 0;
}

static bool refuse_unknown(struct parser *parser, const struct keyword *table, const char *what) {
    struct phrase *phrase = &parser->phrase;
    const struct lexeme *lexeme = phrase_peek(phrase);
    if (table == parameters && lexeme->kind != LEXEME_TEXT && strchr("#/", lexeme->text[0]) != NULL)
        return phrase_fail(phrase,
                           "expected a parameter or a defined macro; a comment starts with --");
    if (lexeme->kind != LEXEME_BARE)
        return phrase_expected(phrase, table == parameters ? "a parameter" : "an option");
    struct spelling spelling = {.wrong = lexeme->text};
    for (; table->names != NULL && phrase->problems->totals[SEVERITY_ERROR] < PROBLEM_LIMIT;
         table++) {
        const char *name = table->names;
        for (size_t size = 0; in_scope(parser, table) && next_name(&name, &size);)
            spelling_offer(&spelling, name, size);
    }
    /* The tail of a password with a comma or a blank in it must not reach a log. */
    const struct keyword *previous = parser->match.keyword;
    if (previous != NULL && spelling.nearest[0] == '\0' &&
        (previous->read == read_database || strcmp(previous->names, "PASSWORD") == 0))
        return phrase_fail(phrase, "unknown option after %s; put its value in quotes",
                           parser->match.name);
    return phrase_fail(phrase, "unknown %s %.64s%s", what, lexeme->text,
                       spelling_hint(&spelling).text);
}

bool parser_report(struct parser *parser, enum severity severity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    problems_add_list(parser->phrase.problems, severity, parser->match.place, format, arguments);
    va_end(arguments);
    return false;
}

static const char *scope_name(unsigned scope) {
    switch (scope) {
    case IN_MANAGER:
        return "the Manager";
    case IN_EXTRACT:
        return "an Extract";
    case IN_REPLICAT:
        return "a Replicat";
    default:
        return "GLOBALS";
    }
}

static bool check_standing(struct parser *parser) {
    const struct keyword *keyword = parser->match.keyword;
    const char *name = parser->match.name;
    if (!in_scope(parser, keyword))
        return parser_report(parser, SEVERITY_ERROR, "%s is not a parameter of %s", name,
                             scope_name(parser->scope));
    if (keyword->standing == STANDING_REFUSED)
        return parser_report(parser, SEVERITY_ERROR, "%s is not supported: %s", name,
                             keyword->help);
    if (keyword->standing == STANDING_UNAVAILABLE)
        parser_report(parser, SEVERITY_WARNING,
                      "%s is not available, and a group will not start with it: %s", name,
                      keyword->help);
    if (keyword->standing == STANDING_NEEDLESS && keyword->help != NULL)
        parser_report(parser, SEVERITY_NOTICE, "%s has no effect: %s", name, keyword->help);
    return true;
}

bool parse_keyword(struct parser *parser, const struct keyword *table, const char *what,
                   void *target) {
    if (!keyword_find(table, phrase_peek(&parser->phrase), &parser->match))
        return refuse_unknown(parser, table, what);
    phrase_next(&parser->phrase);
    const struct keyword *keyword = parser->match.keyword;
    if (!check_standing(parser))
        return false;
    if (table == parameters)
        phrase_pass_commas(&parser->phrase);
    return keyword->read == NULL ||
           keyword->read(parser, keyword, (char *)target + keyword->offset);
}

bool parse_options(struct parser *parser, const struct keyword *table, void *target) {
    struct phrase *phrase = &parser->phrase;
    for (phrase_pass_commas(phrase); !phrase_at_close(phrase); phrase_pass_commas(phrase))
        if (!parse_keyword(parser, table, "option", target))
            return false;
    return true;
}

bool parse_group(struct parser *parser, const struct keyword *table, void *target) {
    return phrase_expect_symbol(&parser->phrase, '(') && parse_options(parser, table, target) &&
           phrase_expect_symbol(&parser->phrase, ')');
}

const char *parse_upper(struct parser *parser, const char *what) {
    char *word = (char *)phrase_word(&parser->phrase, what);
    for (char *at = word; at != NULL && *at != '\0'; at++)
        *at = (char)toupper((unsigned char)*at);
    return word;
}

KEYWORD_READER(read_flag) {
    *(bool *)field = parser->match.variant == 0;
    return true;
}

KEYWORD_READER(read_switch) {
    struct rule_switches *switches =
        parser->draft != NULL ? &parser->draft->rule.switches : &parser->switches;
    return read_flag(parser, keyword, (char *)switches + keyword->offset);
}

KEYWORD_READER(read_variant) {
    *(int *)field = parser->match.variant;
    return true;
}

static bool read_bounded(struct parser *parser, const struct keyword *keyword, int64_t most,
                         int64_t *number) {
    return phrase_number(&parser->phrase, keyword->least, keyword->most != 0 ? keyword->most : most,
                         number);
}

KEYWORD_READER(read_number) {
    int64_t number;
    if (!read_bounded(parser, keyword, INT32_MAX, &number))
        return false;
    *(int *)field = (int)number;
    return true;
}

KEYWORD_READER(read_megabytes) {
    int64_t number;
    if (!read_bounded(parser, keyword, INT32_MAX, &number))
        return false;
    *(size_t *)field = (size_t)number * MIB;
    return true;
}

KEYWORD_READER(read_time) {
    const char *suffix = parser->match.name;
    while (strlen(suffix) > strlen("DAYS") && duration_unit(suffix) == 0)
        suffix++;
    int64_t number;
    if (!read_bounded(parser, keyword, 1000000, &number))
        return false;
    *(int64_t *)field = number * duration_unit(suffix);
    return true;
}

KEYWORD_READER(read_duration) {
    return phrase_duration(&parser->phrase, field);
}

KEYWORD_READER(read_word) {
    const char *word = phrase_word(&parser->phrase, "a value");
    *(const char **)field = word;
    return word != NULL;
}

KEYWORD_READER(read_table) {
    return phrase_pattern(&parser->phrase, field);
}

KEYWORD_READER(read_options) {
    return parse_options(parser, keyword->options, field);
}

KEYWORD_READER(pass_value) {
    if (lexeme_is_symbol(phrase_peek(&parser->phrase), '('))
        return phrase_pass_group(&parser->phrase);
    return phrase_word(&parser->phrase, "a value") != NULL;
}

KEYWORD_READER(pass_rest) {
    while (!phrase_at_close(&parser->phrase)) {
        if (!lexeme_is_symbol(phrase_peek(&parser->phrase), '('))
            phrase_next(&parser->phrase);
        else if (!phrase_pass_group(&parser->phrase))
            return false;
    }
    return true;
}
