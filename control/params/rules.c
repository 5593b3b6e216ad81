/* TABLE and MAP lines and their exclusions. */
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

KEYWORD_READER(read_rule) {
    struct arena *arena = &parser->config->arena;
    struct selection *selection = parser_selection(parser);
    struct table_rule *rule = ARENA_PUSH(arena, selection->rules, selection->rule_count);
    struct match start = parser->match;
    rule->place = place_format(arena, start.place);
    rule->switches = parser->switches;
    if (!read_source(parser, &rule->source) || !parse_clauses(parser, rule))
        return false;
    parser->match = start;
    if (rule->clauses != NULL && rule->clauses->exceptions_only && selection->rule_count == 1)
        return parser_report(parser, SEVERITY_ERROR,
                             "an EXCEPTIONSONLY MAP must follow the MAP whose failures it takes");
    return true;
}
