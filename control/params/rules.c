/* TABLE and MAP lines, their exclusions, and REPERROR. */
#include "control/params/grammar.h"

struct selection *parser_selection(struct parser *parser) {
    struct extract_config *extract = &parser->config->extract;
    if (parser->scope == IN_REPLICAT)
        return &parser->config->replicat.selection;
    if (extract->output_count == 0)
        return &parser->shared;
    return (struct selection *)&extract->outputs[extract->output_count - 1].selection;
}

static bool read_source(struct parser *parser, struct table_pattern *pattern) {
    if (!phrase_pattern(&parser->phrase, pattern))
        return false;
    if (pattern->schema == NULL)
        pattern->schema = "*";
    return true;
}

KEYWORD_READER(read_exclusion) {
    struct table_pattern pattern;
    if (!read_source(parser, &pattern))
        return false;
    struct selection *selection = parser_selection(parser);
    struct table_pattern *added =
        ARENA_PUSH(&parser->config->arena, selection->excluded, selection->excluded_count);
    *added = pattern;
    phrase_accept_word(&parser->phrase, "NORENAME");
    return true;
}

KEYWORD_READER(read_wildcards_only) {
    parser->wildcards_only = true;
    return true;
}

KEYWORD_READER(read_error_rule) {
    return pass_rest(parser, keyword, field);
}

static KEYWORD_READER(read_target) {
    return phrase_pattern(&parser->phrase, field);
}

const struct keyword rule_clauses[] = {
    {"TARGET", read_target, offsetof(struct table_rule, target), .syntax = "tables",
     .help = "The name on the target; a * stands for the name on the source"},
    {"COLS COLSEXCEPT KEYCOLS WHERE FILTER COLMAP TOKENS", pass_value,
     UNAVAILABLE("every change is replicated as it is")},
    {0},
};

KEYWORD_READER(read_rule) {
    struct arena *arena = &parser->config->arena;
    struct place place = parser->match.place;
    struct selection *selection = parser_selection(parser);
    struct table_rule *rule = ARENA_PUSH(arena, selection->rules, selection->rule_count);
    rule->place = arena_printf(arena, "%s:%d:%d", place.file, place.line, place.column);
    rule->switches = parser->switches;
    return read_source(parser, &rule->source) && parse_options(parser, rule_clauses, rule);
}
