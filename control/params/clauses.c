/* The clauses of TABLE and MAP lines, declared once, and those that choose rows and columns. */
#include "control/params/formula.h"
#include "control/params/grammar.h"
#include "dataplane/base/map.h"

#define CLAUSE(field) offsetof(struct rule_draft, clauses.field)

static KEYWORD_READER(read_target) {
    struct table_pattern *target = &parser->draft->rule.target;
    if (target->name != NULL)
        return parser_report(parser, SEVERITY_ERROR,
                             "a line has one TARGET; write another line for another");
    return phrase_pattern(&parser->phrase, target);
}

static bool read_column_name(struct phrase *phrase, struct column_name *column) {
    column->place = place_format(phrase->arena, phrase_peek(phrase)->place);
    column->name = phrase_name(phrase, "a column's name");
    return column->name != NULL;
}

KEYWORD_READER(read_columns) {
    struct phrase *phrase = &parser->phrase;
    struct column_list *list = field;
    if (!phrase_expect_symbol(phrase, '('))
        return false;
    do {
        if (!read_column_name(phrase, ARENA_PUSH(phrase->arena, list->items, list->count)))
            return false;
        phrase_pass_commas(phrase);
    } while (!phrase_at_close(phrase));
    return phrase_expect_symbol(phrase, ')');
}

/* The operation after ON or IGNORE; 0, with nothing passed, if that is not what comes next. */
static unsigned accept_operation(struct phrase *phrase, const char *word) {
    static const char *const names[] = {
        [RECORD_INSERT] = "INSERT", [RECORD_UPDATE] = "UPDATE", [RECORD_DELETE] = "DELETE"};
    for (int kind = RECORD_INSERT; kind <= RECORD_DELETE; kind++) {
        struct phrase ahead = *phrase;
        if (phrase_accept_word(&ahead, word) && phrase_accept_word(&ahead, names[kind])) {
            *phrase = ahead;
            return OPERATION_BIT(kind);
        }
    }
    return 0;
}

static KEYWORD_READER(read_filter) {
    struct phrase *phrase = &parser->phrase;
    struct clauses *clauses = &parser->draft->clauses;
    struct filter *filter = ARENA_PUSH(phrase->arena, clauses->filters, clauses->filter_count);
    unsigned only = 0, ignored = 0, found;
    if (!phrase_expect_symbol(phrase, '('))
        return false;
    for (; !phrase_at_close(phrase); phrase_pass_commas(phrase)) {
        if ((found = accept_operation(phrase, "ON")) != 0) {
            only |= found;
        } else if ((found = accept_operation(phrase, "IGNORE")) != 0) {
            ignored |= found;
        } else if (lexeme_is_word(phrase_peek(phrase), "RAISEERROR")) {
            parser_report(parser, SEVERITY_WARNING,
                          "RAISEERROR is not available, and a group will not start with it: "
                          "use EVENTACTIONS");
            pass_rest(parser, keyword, field);
        } else if (filter->test.place != NULL) {
            return phrase_expected(phrase, "an operator or \")\"");
        } else if (!formula_parse(phrase, &filter->test)) {
            return false;
        }
    }
    filter->operations = (only != 0 ? only : ALL_OPERATIONS) & ~ignored;
    return (filter->test.place != NULL || phrase_expected(phrase, "a condition")) &&
           phrase_expect_symbol(phrase, ')');
}

static bool read_assignment(struct parser *parser, struct assignments *list, struct map *seen) {
    struct phrase *phrase = &parser->phrase;
    struct clauses *clauses = &parser->draft->clauses;
    if (list == &clauses->columns &&
        (phrase_accept_word(phrase, "USEDEFAULTS") || phrase_accept_word(phrase, "USEDEFAULT")))
        return clauses->use_defaults = true;
    struct place place = phrase_peek(phrase)->place;
    struct assignment *assignment = ARENA_PUSH(phrase->arena, list->items, list->count);
    const char **name = &assignment->target.name;
    if (!read_column_name(phrase, &assignment->target))
        return false;
    /* The names of tokens often have hyphens, as in TK-HOST. */
    if (list == &clauses->tokens)
        while (phrase_accept_symbol(phrase, '-'))
            *name = arena_printf(phrase->arena, "%.200s-%s", *name, phrase_next(phrase)->text);
    if (map_find(seen, *name, strlen(*name)) != NULL)
        return problems_add(phrase->problems, SEVERITY_ERROR, place, "%s is given a value twice",
                            *name);
    map_put(seen, *name, strlen(*name), list);
    return phrase_expect_symbol(phrase, '=') && formula_parse(phrase, &assignment->value);
}

KEYWORD_READER(read_assignments) {
    struct phrase *phrase = &parser->phrase;
    struct assignments *list = field;
    CLEANUP(map_free) struct map seen = {};
    if (list->count > 0)
        return parser_report(parser, SEVERITY_ERROR, "a line has one %s", parser->match.name);
    if (!phrase_expect_symbol(phrase, '('))
        return false;
    for (; !phrase_at_close(phrase); phrase_pass_commas(phrase)) {
        if (list->count == TABLE_COLUMN_LIMIT)
            return phrase_fail(phrase, "past the limit of %d columns", TABLE_COLUMN_LIMIT);
        if (!read_assignment(parser, list, &seen))
            return false;
    }
    return phrase_expect_symbol(phrase, ')');
}

static KEYWORD_READER(read_column_map) {
    parser->draft->clauses.has_column_map = true;
    return read_assignments(parser, keyword, field);
}

static KEYWORD_READER(read_exception_map) {
    struct rule_draft *draft = parser->draft;
    if (draft->is_exception || draft->clauses.exception != NULL)
        return parser_report(parser, SEVERITY_ERROR, "a MAP has one MAPEXCEPTION");
    struct table_rule *rule = arena_zeroed(parser->phrase.arena, 1, sizeof *rule);
    *rule = (struct table_rule){.source = draft->rule.source,
                                .place = place_format(parser->phrase.arena, parser->match.place)};
    draft->clauses.exception = rule;
    return phrase_expect_symbol(&parser->phrase, '(') && parse_clauses(parser, rule) &&
           (rule->target.name != NULL || phrase_expected(&parser->phrase, "TARGET")) &&
           phrase_expect_symbol(&parser->phrase, ')');
}

static KEYWORD_READER(read_history) {
    parser->draft->clauses.history = HISTORY_TABLE + parser->match.variant;
    return true;
}

/* HISTORY and JOURNAL stand for INSERTALLRECORDS and these columns, after any of the line's own. */
static bool expand_history(struct parser *parser, struct rule_draft *draft) {
    static const char columns[] =
        "strait_operation = @GETENV ('GGHEADER', 'OPTYPE'),"
        "strait_image = @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR'),"
        "strait_time = @GETENV ('GGHEADER', 'COMMITTIMESTAMP'),"
        "strait_position = @GETENV ('GGHEADER', 'LOGPOSITION'),"
        "strait_sequence = @GETENV ('RECORD', 'SEQUENCE'),"
        "strait_xid = @GETENV ('TRANSACTION', 'XID')";
    if (!rule_renames(&draft->rule))
        return phrase_fail(&parser->phrase, "HISTORY and JOURNAL need a TARGET of another name");
    struct phrase line = parser->phrase;
    struct lexemes lexemes =
        lexer_split(line.arena, "HISTORY", columns, strlen(columns), line.problems);
    CLEANUP(map_free) struct map seen = {};
    parser->phrase = phrase_over(line.arena, lexemes, line.problems);
    while (!phrase_at_end(&parser->phrase) &&
           read_assignment(parser, &draft->clauses.columns, &seen))
        phrase_pass_commas(&parser->phrase);
    parser->phrase = line;
    free((void *)lexemes.items);
    draft->clauses.use_defaults |= !draft->clauses.has_column_map;
    draft->clauses.has_column_map = draft->rule.switches.insert_all = true;
    return true;
}

static KEYWORD_READER(pass_group) {
    return phrase_pass_group(&parser->phrase);
}

// clang-format off
const struct keyword rule_clauses[] = {
    {"TARGET", read_target, .syntax = "tables",
     .help = "The name on the target, in which * stands for the source's"},
    {"COLS", read_columns, CLAUSE(kept), .syntax = "(column, ...)",
     .help = "Keeps only these columns"},
    {"COLSEXCEPT", read_columns, CLAUSE(dropped), .syntax = "(column, ...)",
     .help = "Drops these columns"},
    {"KEYCOLS", read_columns, CLAUSE(key), .syntax = "(column, ...)",
     .help = "The columns that identify a row, by their names after mapping"},
    {"WHERE FILTER", read_filter, .syntax = "([ON operation,] [IGNORE operation,] condition)",
     .help = "Keeps the rows, or the changes, for which the condition is true"},
    {"COLMAP", read_column_map, CLAUSE(columns),
     .syntax = "([USEDEFAULTS,] column = expression, ...)",
     .help = "Computes the target's columns. USEDEFAULTS also copies those of the same name"},
    {"TOKENS", read_assignments, CLAUSE(tokens), .syntax = "(name = expression, ...)",
     .help = "Stores values with each record, for @TOKEN further on"},
    {"INSERTALLRECORDS NOINSERTALLRECORDS", SWITCH(insert_all),
     .help = "As the parameter, for this line"},
    {"HISTORY JOURNAL", read_history, .scopes = IN_REPLICAT,
     .help = "Creates the target, and records every change in it; see history.md"},
    {"HANDLECOLLISIONS NOHANDLECOLLISIONS", SWITCH(handle_collisions), .scopes = IN_REPLICAT,
     .help = "As the parameter, for this line"},
    {"INSERTMISSINGUPDATES NOINSERTMISSINGUPDATES", SWITCH(insert_missing_updates),
     .scopes = IN_REPLICAT,
     .help = "As the parameter, for this line"},
    {"REPERROR", read_error_rule, .scopes = IN_REPLICAT, .syntax = "(DEFAULT | code, action)",
     .help = "As the parameter, and before it, for this line"},
    {"GETBEFORECOLS", read_before_columns, .scopes = IN_EXTRACT, .syntax = "(ON UPDATE ALL, ...)",
     .help = "Captures whole old rows, whichever columns it names"},
    {"COMPARECOLS", read_compared_columns, .scopes = IN_REPLICAT,
     .syntax = "(ON UPDATE | ON DELETE ALL | KEY | KEYANDMODIFIED | KEYINCLUDING (column, ...) | "
               "ALLEXCLUDING (column, ...), ...)",
     .help = "The old values that the target's row must still have; see two-way.md"},
    {"RESOLVECONFLICT", read_resolutions, .scopes = IN_REPLICAT,
     .syntax = "(type, (DEFAULT | name, method [, COLS (column, ...)]), ...)",
     .help = "What to do where it has not, or is missing, or is there before its insert"},
    {"EXCEPTIONSONLY", read_flag, CLAUSE(exceptions_only), .scopes = IN_REPLICAT,
     .help = "This line records the exceptions of the MAP before it"},
    {"MAPEXCEPTION", read_exception_map, .scopes = IN_REPLICAT,
     .syntax = "(TARGET table [, clause]...)",
     .help = "Where this line's exceptions are recorded"},
    {"EVENTACTIONS", read_events, CLAUSE(events),
     .syntax = "(IGNORE | DISCARD | LOG [INFO | WARNING] | STOP | ABORT, ...)",
     .help = "What to do when a change passes this line's filters"},
    {"SQLEXEC", read_lookup,
     .syntax = "(ID name, QUERY 'sql', PARAMS (name = expression, ...) | NOPARAMS [, EXEC ONCE] "
               "[, ERROR RAISE])",
     .help = "Runs a query on the target for each change; its columns are name.column"},

    {"DEF TARGETDEF", pass_value, NEEDLESS("trails describe themselves")},
    {"INSERTAPPEND NOINSERTAPPEND COORDINATED", NEEDLESS("Replicat plans its own batches")},
    {"THREAD THREADRANGE", pass_group, NEEDLESS("Replicat plans its own batches")},
    {"FETCHCOLS FETCHCOLSEXCEPT FETCHMODCOLS FETCHMODCOLSEXCEPT", pass_group,
     NEEDLESS("a table's replica identity decides which columns a change carries")},
    {"FETCHBEFOREFILTER NOTRIMSPACES NOTRIMVARSPACES MAPINVISIBLECOLUMNS",
     NEEDLESS("every column is mapped as it is")},

    {"SQLPREDICATE", pass_value, UNAVAILABLE("use WHERE or FILTER")},
    {"TRIMSPACES TRIMVARSPACES", UNAVAILABLE("use COLMAP with @STRRTRIM")},
    {"CHARSET", pass_value, UNAVAILABLE("text is read in the source database's encoding")},
    {"EXITPARAM", pass_value, UNAVAILABLE("Strait loads no outside code")},
    {},
};
// clang-format on

/* A qualified name is a result of one of the line's first `known` lookups, or else a column
 * with its table's name before it. */
static void settle_names(const struct clauses *clauses, size_t known,
                         struct expression *expression) {
    for (size_t i = 0; i < expression->count; i++)
        settle_names(clauses, known, &expression->arguments[i]);
    if (expression->kind != EXPRESSION_LOOKUP)
        return;
    for (size_t i = 0; i < known; i++) {
        if (strcmp(clauses->lookups[i].id, expression->qualifier) == 0) {
            expression->selector = (int)i;
            return;
        }
    }
    expression->kind = EXPRESSION_COLUMN;
}

static void settle_assignments(const struct clauses *clauses, size_t known,
                               const struct assignments *list) {
    for (size_t i = 0; i < list->count; i++)
        settle_names(clauses, known, (struct expression *)&list->items[i].value);
}

static void settle_clauses(const struct clauses *clauses) {
    for (size_t i = 0; i < clauses->lookup_count; i++)
        settle_assignments(clauses, i, &clauses->lookups[i].parameters);
    for (size_t i = 0; i < clauses->filter_count; i++)
        settle_names(clauses, clauses->lookup_count,
                     (struct expression *)&clauses->filters[i].test);
    settle_assignments(clauses, clauses->lookup_count, &clauses->columns);
    settle_assignments(clauses, clauses->lookup_count, &clauses->tokens);
}

bool parse_clauses(struct parser *parser, struct table_rule *rule) {
    static const struct clauses none;
    struct rule_draft *outer = parser->draft, draft;
    /* Padding included, since the clauses are compared as bytes below. */
    memset(&draft, 0, sizeof draft);
    draft.rule = *rule;
    draft.is_exception = outer != NULL;
    parser->draft = &draft;
    bool parsed = parse_options(parser, rule_clauses, &draft) &&
                  (draft.clauses.history == HISTORY_NONE || expand_history(parser, &draft));
    parser->draft = outer;
    *rule = draft.rule;
    if (!parsed)
        return false;
    settle_clauses(&draft.clauses);
    if (memcmp((const char *)&draft.clauses, (const char *)&none, sizeof none) != 0)
        rule->clauses = (const void *)arena_copy(parser->phrase.arena, &draft.clauses, sizeof none);
    return true;
}
