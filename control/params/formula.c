#include "control/params/formula.h"

#include "dataplane/base/spelling.h"

#include <ctype.h>

/* From the loosest. */
enum level {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_OPERAND,
};

static bool parse_level(struct phrase *phrase, enum level level, int depth, struct expression *out);

static struct expression constant(const char *text, enum column_type type) {
    return (struct expression){.constant = datum_of(text, strlen(text), type)};
}

static bool finish_call(struct phrase *phrase, struct place place, struct expression *call) {
    const struct function *function = call->function;
    const char *mark = isalpha((unsigned char)function->name[0]) ? "@" : "";
    call->kind = EXPRESSION_CALL;
    for (size_t i = 0; i < call->count; i++)
        call->height = MAX(call->height, call->arguments[i].height + 1);
    if (call->height > FORMULA_HEIGHT_LIMIT)
        return problems_add(phrase->problems, SEVERITY_ERROR, place,
                            "past the limit of %d operators in a row", FORMULA_HEIGHT_LIMIT);
    if (call->count < function->least || call->count > function->most)
        return problems_add(phrase->problems, SEVERITY_ERROR, place,
                            "@%s cannot take %zu argument%s; write @%s %s", function->name,
                            call->count, call->count == 1 ? "" : "s", function->name,
                            function->syntax != NULL ? function->syntax : "(...)");
    struct error error;
    enum preparation outcome =
        function->prepare != NULL ? function->prepare(call, &error) : PREPARED;
    if (function->run == NULL)
        problems_add(phrase->problems, SEVERITY_WARNING, place,
                     "@%s is not available, and a group will not start with it", function->name);
    else if (outcome != PREPARED)
        problems_add(phrase->problems,
                     outcome == PREPARED_WRONG ? SEVERITY_ERROR : SEVERITY_WARNING, place,
                     "%s%s: %s", mark, function->name, error.message);
    return outcome != PREPARED_WRONG;
}

/* `right` is NULL for an operator with one operand. The result replaces `left`. */
static bool apply_operator(struct phrase *phrase, struct place place, const char *name,
                           struct expression *left, const struct expression *right) {
    struct expression call = {.function = function_find(name),
                              .arguments = arena_zeroed(phrase->arena, 2, sizeof call),
                              .count = right != NULL ? 2 : 1};
    call.arguments[0] = *left;
    if (right != NULL)
        call.arguments[1] = *right;
    *left = call;
    return finish_call(phrase, place, left);
}

static bool refuse_function(struct phrase *phrase, struct place place, const char *name) {
    struct spelling spelling = {.wrong = name};
    for (const struct function *function = functions; function->name != NULL; function++)
        if (function->syntax != NULL)
            spelling_offer(&spelling, function->name, strlen(function->name));
    return problems_add(phrase->problems, SEVERITY_ERROR, place, "unknown function @%.64s%s", name,
                        spelling_hint(&spelling).text);
}

static bool parse_call(struct phrase *phrase, struct place place, int depth,
                       struct expression *out) {
    if (phrase_peek(phrase)->kind != LEXEME_BARE)
        return phrase_expected(phrase, "a function's name");
    const char *name = phrase_next(phrase)->text;
    *out = (struct expression){.function = function_find(name),
                               .place = place_format(phrase->arena, place)};
    if (out->function == NULL)
        return refuse_function(phrase, place, name);
    if (phrase_accept_symbol(phrase, '(')) {
        for (bool more = !phrase_at_close(phrase); more; more = phrase_accept_symbol(phrase, ','))
            if (!parse_level(phrase, LEVEL_OR, depth + 1,
                             ARENA_PUSH(phrase->arena, out->arguments, out->count)))
                return false;
        if (!phrase_expect_symbol(phrase, ')'))
            return false;
    }
    return finish_call(phrase, place, out);
}

static bool parse_number(struct phrase *phrase, struct expression *out) {
    struct place place = phrase_peek(phrase)->place;
    const char *whole = phrase_peek(phrase)->kind == LEXEME_BARE ? phrase_next(phrase)->text : "0";
    const char *fraction = "";
    if (phrase_accept_symbol(phrase, '.') && phrase_peek(phrase)->glued &&
        phrase_peek(phrase)->kind == LEXEME_BARE)
        fraction = phrase_next(phrase)->text;
    const char *text =
        arena_printf(phrase->arena, "%s%s%s", whole, fraction[0] != '\0' ? "." : "", fraction);
    *out = constant(text, COLUMN_DECIMAL);
    return text[strspn(text, "0123456789.")] == '\0' ||
           problems_add(phrase->problems, SEVERITY_ERROR, place,
                        "%.64s is not a number; a text takes single quotes", text);
}

/* column, lookup.column, or the old form BEFORE.column. */
static bool parse_name(struct phrase *phrase, struct place place, struct expression *out) {
    *out = (struct expression){EXPRESSION_COLUMN, place_format(phrase->arena, place),
                               .name = phrase_name(phrase, "a column, a value or a function")};
    while (out->name != NULL && phrase_accept_symbol(phrase, '.')) {
        out->qualifier = out->name;
        out->name = phrase_name(phrase, "a column");
    }
    if (out->name == NULL)
        return false;
    if (lexeme_is_symbol(phrase_peek(phrase), '('))
        return problems_add(phrase->problems, SEVERITY_ERROR, place,
                            "a function's name starts with @");
    if (out->qualifier != NULL && strcmp(out->qualifier, "before") == 0)
        return apply_operator(phrase, place, "BEFORE", out, NULL);
    if (out->qualifier != NULL)
        out->kind = EXPRESSION_LOOKUP;
    return true;
}

static bool parse_operand(struct phrase *phrase, int depth, struct expression *out) {
    const struct lexeme *first = phrase_peek(phrase);
    if (phrase_accept_symbol(phrase, '('))
        return parse_level(phrase, LEVEL_OR, depth + 1, out) && phrase_expect_symbol(phrase, ')');
    if (phrase_accept_symbol(phrase, '@'))
        return parse_call(phrase, first->place, depth, out);
    if (phrase_accept_symbol(phrase, '-') || phrase_accept_symbol(phrase, '+')) {
        struct expression operand;
        *out = constant("0", COLUMN_DECIMAL);
        return parse_level(phrase, LEVEL_OPERAND, depth + 1, &operand) &&
               apply_operator(phrase, first->place, first->text, out, &operand);
    }
    if (first->kind == LEXEME_TEXT) {
        *out = constant(phrase_next(phrase)->text, COLUMN_TEXT);
        return true;
    }
    if (lexeme_is_symbol(first, '.') ||
        (first->kind == LEXEME_BARE && isdigit((unsigned char)first->text[0])))
        return parse_number(phrase, out);
    return parse_name(phrase, first->place, out);
}

static bool accept_symbols(struct phrase *phrase, const char *symbols) {
    struct phrase ahead = *phrase;
    for (; *symbols != '\0'; symbols++)
        if (!phrase_accept_symbol(&ahead, *symbols))
            return false;
    *phrase = ahead;
    return true;
}

/* The name of the operator of that level that it passed, or NULL. */
static const char *accept_operator(struct phrase *phrase, enum level level) {
    static const struct {
        enum level level;
        const char *written, *name;
    } operators[] = {
        {LEVEL_OR, "OR", "OR"},         {LEVEL_AND, "AND", "AND"},
        {LEVEL_COMPARISON, "<>", "<>"}, {LEVEL_COMPARISON, "!=", "<>"},
        {LEVEL_COMPARISON, "<=", "<="}, {LEVEL_COMPARISON, ">=", ">="},
        {LEVEL_COMPARISON, "<", "<"},   {LEVEL_COMPARISON, ">", ">"},
        {LEVEL_COMPARISON, "=", "="},   {LEVEL_SUM, "+", "+"},
        {LEVEL_SUM, "-", "-"},          {LEVEL_PRODUCT, "*", "*"},
        {LEVEL_PRODUCT, "/", "/"},      {LEVEL_PRODUCT, "\\", "\\"},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].level == level && (phrase_accept_word(phrase, operators[i].written) ||
                                            accept_symbols(phrase, operators[i].written)))
            return operators[i].name;
    return NULL;
}

static bool parse_level(struct phrase *phrase, enum level level, int depth,
                        struct expression *out) {
    struct place place = phrase_peek(phrase)->place;
    if (depth > FORMULA_NESTING_LIMIT)
        return phrase_fail(phrase, "past the limit of %d nested parentheses and calls",
                           FORMULA_NESTING_LIMIT);
    if (level == LEVEL_OPERAND)
        return parse_operand(phrase, depth, out);
    if (level == LEVEL_NOT && phrase_accept_word(phrase, "NOT"))
        return parse_level(phrase, level, depth + 1, out) &&
               apply_operator(phrase, place, "NOT", out, NULL);
    if (!parse_level(phrase, level + 1, depth, out))
        return false;
    for (;;) {
        place = phrase_peek(phrase)->place;
        const char *name = accept_operator(phrase, level);
        struct expression right;
        if (name == NULL)
            return true;
        if (!parse_level(phrase, level + 1, depth, &right) ||
            !apply_operator(phrase, place, name, out, &right))
            return false;
    }
}

bool formula_parse(struct phrase *phrase, struct expression *expression) {
    struct place place = phrase_peek(phrase)->place;
    if (!parse_level(phrase, LEVEL_OR, 0, expression))
        return false;
    expression->place = place_format(phrase->arena, place);
    return true;
}
