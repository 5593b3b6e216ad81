/* DDL, DDLERROR and SEQUENCE. */
#include "control/params/grammar.h"

static KEYWORD_READER(read_object_name) {
    struct table_pattern *pattern = field;
    if (!phrase_pattern(&parser->phrase, pattern))
        return false;
    if (pattern->schema == NULL)
        pattern->schema = "*";
    return true;
}

static const struct keyword rule_options[] = {
    {"ALL MAPPED UNMAPPED OTHER", read_variant, offsetof(struct ddl_rule, scope)},
    {"OPTYPE", read_word, offsetof(struct ddl_rule, operation)},
    {"OBJTYPE", read_word, offsetof(struct ddl_rule, object_type)},
    {"OBJNAME", read_object_name, offsetof(struct ddl_rule, name)},
    {"INSTR", read_word, offsetof(struct ddl_rule, text)},
    {"INSTRCOMMENTS INSTRWORDS INSTRCOMMENTSWORDS STAYMETADATA", pass_value,
     UNAVAILABLE("use INSTR")},
    {"EVENTACTIONS", pass_value, UNAVAILABLE("EVENTACTIONS acts on rows only")},
    {},
};

static bool read_filter(struct parser *parser, struct ddl_filter *filter) {
    struct phrase *phrase = &parser->phrase;
    struct ddl_rule *rule = NULL;
    for (phrase_pass_commas(phrase); !phrase_at_end(phrase); phrase_pass_commas(phrase)) {
        bool include = phrase_accept_word(phrase, "INCLUDE");
        bool exclude = !include && phrase_accept_word(phrase, "EXCLUDE");
        if (include || exclude) {
            rule = ARENA_PUSH(phrase->arena, filter->rules, filter->count);
            rule->exclude = exclude;
        } else if (rule == NULL) {
            return phrase_expected(phrase, "INCLUDE or EXCLUDE");
        } else if (!parse_keyword(parser, rule_options, "option", rule)) {
            return false;
        }
    }
    return true;
}

KEYWORD_READER(read_ddl) {
    parser->config->ddl.enabled = parser->config->ddl.sequences = true;
    return read_filter(parser, &parser->config->ddl.filter);
}

static struct ddl_response *add_response(struct parser *parser, const char *state, bool ignore) {
    struct ddl_rules *rules = &parser->config->ddl;
    struct ddl_response *response =
        ARENA_PUSH(parser->phrase.arena, rules->responses, rules->response_count);
    *response = (struct ddl_response){.state = state, .ignore = ignore};
    return response;
}

static bool read_retries(struct phrase *phrase, struct ddl_response *response) {
    int64_t retries = phrase_accept_word(phrase, "RETRYOP") ? 10 : 0, delay;
    if ((phrase_accept_word(phrase, "MAXRETRIES") && !phrase_number(phrase, 0, 10000, &retries)) ||
        (phrase_accept_word(phrase, "RETRYDELAY") && !phrase_number(phrase, 0, 3600, &delay)))
        return false;
    response->retries = (int)retries;
    return true;
}

KEYWORD_READER(read_ddl_error) {
    struct phrase *phrase = &parser->phrase;
    const char *code = parse_upper(parser, "DEFAULT or an error's code");
    if (code == NULL)
        return false;
    if (strcmp(code, "IGNOREMISSINGOBJECTS") == 0 || strcmp(code, "IGNOREMISSINGTABLES") == 0) {
        add_response(parser, "42P01", true);
        add_response(parser, "42704", true);
        return true;
    }
    if (strcmp(code, "ABENDONMISSINGOBJECTS") == 0 || strcmp(code, "RESTARTSKIP") == 0 ||
        strcmp(code, "SKIPTRIGGERERROR") == 0)
        return pass_rest(parser, keyword, field);
    phrase_pass_commas(phrase);
    bool ignore = phrase_accept_word(phrase, "IGNORE") || phrase_accept_word(phrase, "DISCARD");
    if (!ignore && !phrase_accept_word(phrase, "ABEND"))
        return phrase_expected(phrase, "ABEND, DISCARD or IGNORE");
    if (strlen(code) != 5 && strcmp(code, "DEFAULT") != 0)
        parser_report(parser, SEVERITY_NOTICE, "DDLERROR %s has no effect: it is no SQLSTATE",
                      code);
    struct ddl_response *response =
        add_response(parser, strcmp(code, "DEFAULT") == 0 ? NULL : code, ignore);
    return read_retries(phrase, response) && read_filter(parser, &response->filter);
}

KEYWORD_READER(read_sequences) {
    parser->config->ddl.sequences = true;
    return pass_rest(parser, keyword, field);
}
