/* REPERROR, EVENTACTIONS and SQLEXEC. */
#include "control/params/grammar.h"
#include "dataplane/base/clock.h"

#include <ctype.h>

#define DEFAULT_RETRIES 10
#define LOOKUP_LIMIT 20
#define ERROR_RULE(field) offsetof(struct error_rule, field)
#define EVENT(field) offsetof(struct event_actions, field)
#define LOOKUP(field) offsetof(struct lookup, field)

/* NULL for an Oracle error that PostgreSQL has no counterpart of. */
static const char *state_of(const char *code) {
    static const struct {
        const char *oracle, *state;
    } known[] = {
        {"1", STATE_DUPLICATE}, {"100", STATE_NO_ROW}, {"1403", STATE_NO_ROW}, {"1400", "23502"},
        {"1407", "23502"},      {"2291", "23503"},     {"2292", "23503"},      {"2290", "23514"},
        {"1438", "22003"},      {"12899", "22001"},    {"1722", "22P02"},      {"60", "40P01"},
        {"54", "55P03"},
    };
    const char *number = code + (code[0] == '-');
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].oracle, number + strspn(number, "0")) == 0)
            return known[i].state;
    return number == code && strlen(code) == strlen(STATE_NO_ROW) ? code : NULL;
}

static bool is_error_code(const char *code) {
    const char *number = code + (code[0] == '-');
    size_t size = strlen(number);
    return (size > 0 && strspn(number, "0123456789") == size) ||
           (strlen(code) == strlen(STATE_NO_ROW) && strpbrk(code, "0123456789") != NULL &&
            strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == size);
}

static bool read_action(struct parser *parser, struct error_rule *rule) {
    /* In the order of enum error_action. */
    static const struct keyword actions[] = {
        {"ABEND DISCARD EXCEPTION IGNORE RETRYOP TRANSABORT TRANSDISCARD TRANSEXCEPTION",
         read_variant, ERROR_RULE(action)},
        {},
    };
    static const struct keyword options[] = {
        {"MAXRETRIES", read_number, ERROR_RULE(retries)},
        {"DELAYSECS DELAYCSECS", read_time, ERROR_RULE(delay)},
        {},
    };
    *rule = (struct error_rule){.retries = DEFAULT_RETRIES, .delay = SECOND};
    phrase_pass_commas(&parser->phrase);
    return parse_keyword(parser, actions, "action", rule) && parse_options(parser, options, rule);
}

static struct error_rule *add_error_rule(struct parser *parser) {
    struct arena *arena = parser->phrase.arena;
    struct replicat_config *replicat = &parser->config->replicat;
    if (parser->draft == NULL)
        return ARENA_PUSH(arena, replicat->error_rules, replicat->error_rule_count);
    struct clauses *clauses = &parser->draft->clauses;
    return ARENA_PUSH(arena, clauses->error_rules, clauses->error_rule_count);
}

KEYWORD_READER(read_error_rule) {
    struct phrase *phrase = &parser->phrase;
    if (phrase_accept_word(phrase, "RESET")) {
        parser_report(parser, SEVERITY_WARNING,
                      "REPERROR RESET is not available, and a group will not start with it: put "
                      "REPERROR inside the MAP lines that it is for");
        return true;
    }
    bool enclosed = phrase_accept_symbol(phrase, '(');
    struct place place = phrase_peek(phrase)->place;
    const char *code = parse_upper(parser, "DEFAULT or an error's code");
    if (code == NULL)
        return false;
    bool is_default = strcmp(code, "DEFAULT") == 0, is_second = strcmp(code, "DEFAULT2") == 0;
    if (!is_default && !is_second && !is_error_code(code))
        return problems_add(phrase->problems, SEVERITY_ERROR, place,
                            "expected DEFAULT, a SQLSTATE such as 23505, or an Oracle error's "
                            "number, not \"%.64s\"",
                            code);
    struct error_rule rule;
    if (!read_action(parser, &rule) || (enclosed && !phrase_expect_symbol(phrase, ')')))
        return false;
    rule.state = is_default || is_second ? NULL : state_of(code);
    if (is_default || rule.state != NULL)
        *add_error_rule(parser) = rule;
    else
        problems_add(phrase->problems, SEVERITY_NOTICE, place, "REPERROR %s has no effect: %s",
                     code,
                     is_second ? "an exception that cannot be recorded always abends"
                               : "PostgreSQL has no such error; name a SQLSTATE");
    return true;
}

static KEYWORD_READER(read_log) {
    struct event_actions *events = field;
    events->log = true;
    events->warn = phrase_accept_word(&parser->phrase, "WARNING");
    phrase_accept_word(&parser->phrase, "INFO");
    return true;
}

KEYWORD_READER(read_events) {
    static const struct keyword actions[] = {
        {"IGNORE", read_flag, EVENT(ignore)},
        {"RECORD"},
        {"DISCARD", read_flag, EVENT(discard)},
        {"LOG", read_log},
        {"STOP", read_flag, EVENT(stop)},
        {"ABORT", read_flag, EVENT(abort)},
        {"REPORT CHECKPOINT CP BEFORE AFTER BOTH", NEEDLESS("every batch ends in a checkpoint")},
        {"TRANS TRANSACTION FORCESTOP SUSPEND ROLLOVER SHELL TRACE TAG SYNC", pass_rest,
         UNAVAILABLE("the actions are IGNORE, DISCARD, LOG, STOP and ABORT")},
        {},
    };
    return parse_group(parser, actions, field);
}

const char *parse_statement_text(struct parser *parser) {
    struct phrase *phrase = &parser->phrase;
    AUTO_BUFFER text = {};
    while (phrase_peek(phrase)->kind == LEXEME_TEXT || phrase_peek(phrase)->kind == LEXEME_NAME)
        buffer_printf(&text, "%s%s", text.size > 0 ? " " : "", phrase_next(phrase)->text);
    if (text.size > 0)
        return arena_text(phrase->arena, buffer_text(&text));
    phrase_expected(phrase, "a statement in quotes");
    return NULL;
}

static KEYWORD_READER(read_query) {
    return (*(const char **)field = parse_statement_text(parser)) != NULL;
}

static KEYWORD_READER(read_lookup_name) {
    struct table_pattern name;
    if (!phrase_pattern(&parser->phrase, &name))
        return false;
    *(const char **)field = name.name;
    return true;
}

static KEYWORD_READER(read_schedule) {
    static const struct keyword choices[] = {
        {"ONCE MAP SOURCEROW", read_flag, LOOKUP(once)},
        {"TRANSACTION", UNAVAILABLE("use EXEC MAP or EXEC ONCE")},
        {},
    };
    return parse_keyword(parser, choices, "choice", field);
}

static KEYWORD_READER(read_failure) {
    static const struct keyword choices[] = {
        {"RAISE IGNORE", read_flag, LOOKUP(required)},
        {"REPORT FINAL FATAL", UNAVAILABLE("use ERROR RAISE or ERROR IGNORE")},
        {},
    };
    return parse_keyword(parser, choices, "choice", field);
}

/* The number of the parameter that `:name`, or the `?` after `*marks` others, stands for; or 0. */
static size_t find_parameter(const struct lookup *lookup, const char **at, size_t *marks) {
    if (**at == '?')
        return *marks < lookup->parameters.count ? ++*marks : 0;
    size_t size = 0;
    while (**at == ':' && (isalnum((unsigned char)(*at)[size + 1]) || (*at)[size + 1] == '_'))
        size++;
    for (size_t i = 0; size > 0 && i < lookup->parameters.count; i++) {
        const char *name = lookup->parameters.items[i].target.name;
        if (strlen(name) == size && strncasecmp(name, *at + 1, size) == 0) {
            *at += size;
            return i + 1;
        }
    }
    return 0;
}

/* Values are bound, so a parameter becomes $n and never text of the query. */
static const char *number_parameters(struct arena *arena, const struct lookup *lookup) {
    AUTO_BUFFER out = {};
    size_t marks = 0;
    char quote = '\0', previous = '\0';
    for (const char *at = lookup->query; *at != '\0'; previous = *at++) {
        size_t number = quote == '\0' && previous != ':' ? find_parameter(lookup, &at, &marks) : 0;
        if (number > 0)
            buffer_printf(&out, "$%zu", number);
        else
            buffer_put_byte(&out, (uint8_t)*at);
        if (*at == quote)
            quote = '\0';
        else if (quote == '\0' && (*at == '\'' || *at == '"'))
            quote = *at;
    }
    return arena_text(arena, buffer_text(&out));
}

KEYWORD_READER(read_lookup) {
    static const struct keyword options[] = {
        {"ID", read_lookup_name, LOOKUP(id)},
        {"QUERY", read_query, LOOKUP(query)},
        {"PARAMS", read_assignments, LOOKUP(parameters)},
        {"EXEC", read_schedule},
        {"ERROR", read_failure},
        {"NOPARAMS BEFOREFILTER AFTERFILTER DBOP REQUIRED OPTIONAL"},
        {"TRACE MAXVARCHARLEN PARAMBUFSIZE", pass_value, NEEDLESS("a lookup needs no tuning")},
        {"SPNAME", read_lookup_name, LOOKUP(id),
         UNAVAILABLE("write QUERY 'SELECT * FROM name(:parameter)'")},
        {},
    };
    struct arena *arena = parser->phrase.arena;
    struct clauses *clauses = &parser->draft->clauses;
    struct match start = parser->match;
    if (clauses->lookup_count == LOOKUP_LIMIT)
        return parser_report(parser, SEVERITY_ERROR, "past the limit of %d lookups", LOOKUP_LIMIT);
    if (parser->scope == IN_EXTRACT)
        parser_report(parser, SEVERITY_WARNING,
                      "SQLEXEC is not available in an Extract, which will not start with it: "
                      "put it in the Replicat's MAP line");
    struct lookup *lookup = ARENA_PUSH(arena, clauses->lookups, clauses->lookup_count);
    size_t warnings = parser->phrase.problems->totals[SEVERITY_WARNING];
    lookup->place = place_format(arena, start.place);
    if (!parse_group(parser, options, lookup))
        return false;
    parser->match = start;
    bool refused = parser->phrase.problems->totals[SEVERITY_WARNING] > warnings;
    if (lookup->id == NULL || (lookup->query == NULL && !refused))
        return parser_report(parser, SEVERITY_ERROR, "SQLEXEC needs an ID and a QUERY");
    if (lookup->query != NULL)
        lookup->query = number_parameters(arena, lookup);
    return true;
}
