/* COMPARECOLS, RESOLVECONFLICT and GETBEFORECOLS. */
#include "control/params/grammar.h"
#include "dataplane/flow/conflict.h"

#define METHOD_BIT(method) (1u << (method))
#define WHOLE_ROW_METHODS                                                                          \
    (METHOD_BIT(METHOD_OVERWRITE) | METHOD_BIT(METHOD_IGNORE) | METHOD_BIT(METHOD_DISCARD))

static struct conflict_rules *rules_of(struct parser *parser) {
    struct clauses *clauses = &parser->draft->clauses;
    struct arena *arena = parser->phrase.arena;
    if (clauses->conflicts == NULL) {
        clauses->conflicts = arena_zeroed(arena, 1, sizeof *clauses->conflicts);
        clauses->conflicts->place = place_format(arena, parser->match.place);
    }
    return clauses->conflicts;
}

static KEYWORD_READER(read_comparison) {
    /* In the order of enum comparison_kind. */
    static const struct keyword kinds[] = {
        {"ALL KEY KEYANDMODIFIED KEYINCLUDING ALLEXCLUDING", read_variant,
         offsetof(struct comparison, kind)},
        {},
    };
    struct comparison *comparison = field;
    *comparison = (struct comparison){.given = true};
    return parse_keyword(parser, kinds, "choice of columns", comparison) &&
           (comparison->kind < COMPARE_INCLUDING ||
            read_columns(parser, keyword, &comparison->columns));
}

static const struct keyword comparisons[] = {
    {"ON"},
    {"UPDATE", read_comparison, offsetof(struct conflict_rules, on_update)},
    {"DELETE", read_comparison, offsetof(struct conflict_rules, on_delete)},
    {},
};

KEYWORD_READER(read_compared_columns) {
    return parse_group(parser, comparisons, rules_of(parser));
}

/* PostgreSQL logs either the key or the whole old row. */
KEYWORD_READER(read_before_columns) {
    parser->draft->rule.switches.update_befores = true;
    return parse_group(parser, comparisons, &(struct conflict_rules){});
}

static bool read_method(struct parser *parser, struct resolution *resolution) {
    /* In the order of enum conflict_method. */
    static const struct keyword methods[] = {
        {"USEMAX USEMAXEQ USEMIN USEMINEQ USEDELTA OVERWRITE IGNORE DISCARD", read_variant,
         offsetof(struct resolution, method)},
        {},
    };
    static const unsigned allowed[] = {
        [INSERT_ROW_EXISTS] = ~METHOD_BIT(METHOD_DELTA),
        [UPDATE_ROW_EXISTS] = ~0U,
        [UPDATE_ROW_MISSING] = WHOLE_ROW_METHODS,
        [DELETE_ROW_EXISTS] = WHOLE_ROW_METHODS,
        [DELETE_ROW_MISSING] = METHOD_BIT(METHOD_IGNORE) | METHOD_BIT(METHOD_DISCARD),
    };
    if (!parse_keyword(parser, methods, "method", resolution))
        return false;
    if ((allowed[resolution->type] & METHOD_BIT(resolution->method)) == 0)
        return parser_report(parser, SEVERITY_ERROR, "%s cannot resolve this type of conflict",
                             parser->match.name);
    if (resolution->method >= METHOD_DELTA)
        return true;
    return read_columns(parser, NULL, &resolution->decider) &&
           (resolution->decider.count == 1 ||
            parser_report(parser, SEVERITY_ERROR, "%s takes one column", parser->match.name));
}

/* (name, method [, COLS (column, ...)]) */
static bool read_resolution(struct parser *parser, enum conflict_type type) {
    static const struct keyword options[] = {
        {"COLS", read_columns, offsetof(struct resolution, columns)},
        {},
    };
    struct phrase *phrase = &parser->phrase;
    struct conflict_rules *rules = rules_of(parser);
    struct resolution *resolution =
        ARENA_PUSH(phrase->arena, rules->resolutions, rules->resolution_count);
    resolution->type = type;
    if (!phrase_expect_symbol(phrase, '(') || phrase_word(phrase, "DEFAULT or a name") == NULL)
        return false;
    phrase_pass_commas(phrase);
    if (!read_method(parser, resolution) || !parse_options(parser, options, resolution))
        return false;
    bool whole = type > UPDATE_ROW_EXISTS || resolution->method == METHOD_DISCARD;
    if (whole && resolution->columns.count > 0)
        return parser_report(parser, SEVERITY_ERROR, "this resolution is for the whole row");
    for (const struct resolution *other = rules->resolutions; other < resolution; other++)
        if (other->type == type && other->columns.count + resolution->columns.count == 0)
            return parser_report(parser, SEVERITY_ERROR,
                                 "a type of conflict has one resolution without COLS");
    struct clauses *clauses = &parser->draft->clauses;
    if (resolution->method == METHOD_DISCARD)
        *(struct error_rule *)ARENA_PUSH(phrase->arena, clauses->error_rules,
                                         clauses->error_rule_count) =
            (struct error_rule){.state = STATE_DISCARDED, .action = ACTION_DISCARD};
    return phrase_expect_symbol(phrase, ')');
}

KEYWORD_READER(read_resolutions) {
    static const struct keyword types[] = {{CONFLICT_TYPES, read_variant}, {}};
    struct phrase *phrase = &parser->phrase;
    enum conflict_type type;
    rules_of(parser);
    if (!phrase_expect_symbol(phrase, '(') ||
        !parse_keyword(parser, types, "type of conflict", &type))
        return false;
    phrase_pass_commas(phrase);
    do {
        if (!read_resolution(parser, type))
            return false;
        phrase_pass_commas(phrase);
    } while (!phrase_at_close(phrase));
    return phrase_expect_symbol(phrase, ')');
}
