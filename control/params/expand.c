#include "control/params/expand.h"

#include "control/params/phrase.h"
#include "dataplane/base/file.h"
#include "dataplane/base/map.h"
#include "dataplane/base/spelling.h"

#include <libgen.h>
#include <sys/stat.h>

struct macro {
    const char *name;
    const char **parameters;
    size_t parameter_count;
    struct lexemes body;
};

struct list {
    struct lexeme *items;
    size_t count;
};

struct expander {
    struct arena *arena;
    struct problems *problems;
    const char *home;
    struct map macros; /* by name in lower case */
    char macro_character;
    struct list out;
    int parentheses;
    size_t lexemes, bytes, files; /* the work done so far, against the limits */
    bool exhausted;
};

static void expand(struct expander *expander, struct lexemes input, int depth);

static void list_free(struct list *list) {
    free(list->items);
}

static bool exhaust(struct expander *expander, struct place place, const char *what, size_t limit) {
    if (!expander->exhausted)
        problems_add(expander->problems, SEVERITY_ERROR, place, "past the limit of %zu %s", limit,
                     what);
    expander->exhausted = true;
    return false;
}

static bool spend(struct expander *expander, struct place place, size_t lexemes, size_t bytes) {
    expander->lexemes += lexemes;
    expander->bytes += bytes;
    if (expander->lexemes > PARAMS_LEXEME_LIMIT)
        return exhaust(expander, place, "words and symbols, with includes and macros expanded",
                       PARAMS_LEXEME_LIMIT);
    if (expander->bytes > PARAMS_TEXT_LIMIT)
        return exhaust(expander, place, "bytes, with includes and macros expanded",
                       PARAMS_TEXT_LIMIT);
    return !expander->exhausted;
}

/* Touching bare lexemes become one, so that a macro can supply a fragment of a name. */
static void emit(struct expander *expander, const struct lexeme *lexeme) {
    struct list *out = &expander->out;
    struct lexeme *last = out->count > 0 ? &out->items[out->count - 1] : NULL;
    if (last != NULL && lexeme->glued && lexeme->kind == LEXEME_BARE && last->kind == LEXEME_BARE) {
        if (spend(expander, lexeme->place, 0, strlen(last->text)))
            last->text = arena_printf(expander->arena, "%s%s", last->text, lexeme->text);
        return;
    }
    ARRAY_PUSH(out->items, out->count) = *lexeme;
    int depth = expander->parentheses + lexeme_nesting(lexeme);
    expander->parentheses = lexeme_is_symbol(lexeme, ';') ? 0 : MAX(depth, 0);
}

static bool at_statement_start(const struct expander *expander) {
    if (expander->out.count == 0)
        return true;
    const struct lexeme *last = &expander->out.items[expander->out.count - 1];
    return expander->parentheses == 0 &&
           (last->kind == LEXEME_NEWLINE || lexeme_is_symbol(last, ';'));
}

static void expand_text(struct expander *expander, const char *path, const char *text, size_t size,
                        int depth) {
    struct lexemes lexemes = lexer_split(expander->arena, path, text, size, expander->problems);
    if (spend(expander, lexemes.items[lexemes.count - 1].place, lexemes.count, size))
        expand(expander, lexemes, depth);
    free((void *)lexemes.items);
}

/* NULL unless it is a regular file: a pipe or a device could block for ever. */
static const char *find_included(struct expander *expander, const char *name, const char *from) {
    AUTO_FREE char *copy = memory_text(from);
    const char *folders[] = {expander->home, dirname(copy)};
    for (size_t i = 0; i < COUNT_OF(folders) && expander->home != NULL; i++) {
        const char *path = name;
        if (name[0] != '/')
            path = arena_printf(expander->arena, "%s/%s", folders[i],
                                strncmp(name, "./", 2) == 0 ? name + 2 : name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return path;
    }
    return NULL;
}

/* The rest of the line, which the phrase then passes. */
static struct phrase take_line(struct phrase *phrase) {
    const struct lexeme *start = phrase->at;
    while (phrase->at < phrase->end && phrase->at->kind != LEXEME_NEWLINE)
        phrase->at++;
    struct phrase line = phrase_over(
        phrase->arena, (struct lexemes){start, (size_t)(phrase->at - start)}, phrase->problems);
    phrase_next(&line);
    return line;
}

static bool include(struct expander *expander, struct phrase line, int depth) {
    struct place place = phrase_peek(&line)->place;
    const char *name = phrase_word(&line, "a file's name");
    if (name == NULL)
        return false;
    phrase_accept_symbol(&line, ';');
    if (!phrase_at_end(&line))
        return phrase_expected(&line, "the end of the line");
    if (++expander->files > PARAMS_INCLUDE_LIMIT)
        return exhaust(expander, place, "included files", PARAMS_INCLUDE_LIMIT);
    const char *path = find_included(expander, name, place.file);
    if (path == NULL)
        return problems_add(expander->problems, SEVERITY_ERROR, place,
                            "cannot include %s: no such file in the home or beside this one", name);
    AUTO_BUFFER text = {};
    struct error error;
    if (!file_read(path, PARAMS_FILE_LIMIT, &text, &error))
        return problems_add(expander->problems, SEVERITY_ERROR, place, "%s", error.message);
    expand_text(expander, path, buffer_text(&text), text.size, depth + 1);
    return true;
}

static void set_macro_character(struct expander *expander, struct phrase line) {
    if (lexeme_is_word(phrase_peek(&line), "$") || lexeme_is_word(phrase_peek(&line), "#"))
        expander->macro_character = phrase_peek(&line)->text[0];
    else
        phrase_expected(&line, "# or $");
}

static bool is_macro_name(const struct expander *expander, const struct lexeme *lexeme) {
    return lexeme->kind == LEXEME_BARE && lexeme->text[0] == expander->macro_character &&
           lexeme->text[1] != '\0';
}

static const char *read_macro_name(struct expander *expander, struct phrase *phrase) {
    if (is_macro_name(expander, phrase_peek(phrase)))
        return phrase_name(phrase, "a name");
    phrase_fail(phrase, "expected a name that starts with %c", expander->macro_character);
    return NULL;
}

static bool read_heading(struct expander *expander, struct phrase *phrase, struct macro *macro) {
    macro->name = read_macro_name(expander, phrase);
    if (macro->name == NULL)
        return false;
    if (phrase_accept_word(phrase, "PARAMS") || phrase_accept_word(phrase, "PARAM")) {
        if (!phrase_expect_symbol(phrase, '('))
            return false;
        for (; !phrase_accept_symbol(phrase, ')'); phrase_pass_commas(phrase)) {
            if (macro->parameter_count == PARAMS_MACRO_PARAMETER_LIMIT)
                return phrase_fail(phrase, "past the limit of %d parameters for a macro",
                                   PARAMS_MACRO_PARAMETER_LIMIT);
            const char **name =
                ARENA_PUSH(expander->arena, macro->parameters, macro->parameter_count);
            *name = read_macro_name(expander, phrase);
            if (*name == NULL)
                return false;
        }
    }
    return phrase_accept_word(phrase, "BEGIN") || phrase_expected(phrase, "BEGIN");
}

/* Without the newlines at either end. */
static struct lexemes trimmed(const struct lexeme *start, const struct lexeme *end) {
    while (start < end && start->kind == LEXEME_NEWLINE)
        start++;
    while (start < end && end[-1].kind == LEXEME_NEWLINE)
        end--;
    return (struct lexemes){start, (size_t)(end - start)};
}

static bool define(struct expander *expander, struct phrase *phrase) {
    struct place place = phrase_next(phrase)->place;
    struct macro *macro = arena_zeroed(expander->arena, 1, sizeof *macro);
    bool named = read_heading(expander, phrase, macro);
    const struct lexeme *start = phrase->at, *end;
    do {
        end = phrase_next(phrase);
        if (end->kind == LEXEME_END)
            return problems_add(expander->problems, SEVERITY_ERROR, place,
                                "this MACRO has no \"END;\"");
    } while (!lexeme_is_word(end, "END") || !phrase_accept_symbol(phrase, ';'));
    if (!named)
        return false;
    macro->body = trimmed(start, end);
    macro->body.items = (const void *)arena_copy(expander->arena, macro->body.items,
                                                 macro->body.count * sizeof *start);
    map_put(&expander->macros, macro->name, strlen(macro->name), macro);
    return true;
}

/* Up to a comma or the closing parenthesis. Braces around an argument let it hold commas. */
static struct lexemes read_argument(struct phrase *phrase) {
    phrase_peek(phrase);
    const struct lexeme *start = phrase->at;
    for (int depth = 0; !phrase_at_end(phrase); phrase_next(phrase)) {
        const struct lexeme *next = phrase_peek(phrase);
        if (depth == 0 && (lexeme_is_symbol(next, ',') || lexeme_is_symbol(next, ')')))
            break;
        depth += lexeme_nesting(next) + lexeme_is_symbol(next, '{') - lexeme_is_symbol(next, '}');
    }
    struct lexemes argument = trimmed(start, phrase->at);
    if (argument.count >= 2 && lexeme_is_symbol(start, '{') &&
        lexeme_is_symbol(&start[argument.count - 1], '}'))
        return trimmed(start + 1, start + argument.count - 1);
    return argument;
}

static bool read_arguments(struct phrase *phrase, const struct lexeme *call,
                           const struct macro *macro, struct lexemes *arguments) {
    size_t count = 0;
    if (phrase->at < phrase->end && lexeme_is_symbol(phrase->at, '(')) {
        phrase_next(phrase);
        for (bool more = !phrase_at_close(phrase); more; more = phrase_accept_symbol(phrase, ',')) {
            arguments[MIN(count, macro->parameter_count)] = read_argument(phrase);
            count++;
        }
        if (!phrase_expect_symbol(phrase, ')'))
            return false;
    }
    return count == macro->parameter_count ||
           problems_add(phrase->problems, SEVERITY_ERROR, call->place,
                        "%s takes %zu arguments, not %zu", macro->name, macro->parameter_count,
                        count);
}

static struct lexemes substitute(const struct macro *macro, const struct lexemes *arguments,
                                 const struct lexeme *lexeme) {
    for (size_t i = 0; i < macro->parameter_count; i++)
        if (lexeme_is_word(lexeme, macro->parameters[i]))
            return arguments[i];
    return (struct lexemes){lexeme, 1};
}

static void call_macro(struct expander *expander, struct phrase *phrase, const struct macro *macro,
                       int depth) {
    const struct lexeme *call = phrase_next(phrase);
    struct lexemes arguments[PARAMS_MACRO_PARAMETER_LIMIT + 1] = {};
    if (!read_arguments(phrase, call, macro, arguments))
        return;
    CLEANUP(list_free) struct list body = {};
    for (size_t i = 0; i < macro->body.count; i++) {
        const struct lexeme *written = &macro->body.items[i];
        struct lexemes run = substitute(macro, arguments, written);
        if (!spend(expander, call->place, MAX(run.count, 1), 0))
            return;
        for (size_t j = 0; j < run.count; j++) {
            struct lexeme lexeme = run.items[j];
            if (j == 0)
                lexeme.glued = i == 0 ? call->glued : written->glued;
            if (!spend(expander, call->place, 0, strlen(lexeme.text)))
                return;
            ARRAY_PUSH(body.items, body.count) = lexeme;
        }
    }
    if (body.count > 0)
        expand(expander, (struct lexemes){body.items, body.count}, depth + 1);
}

static void refuse_call(struct expander *expander, struct phrase *phrase) {
    struct spelling spelling = {.wrong = phrase_peek(phrase)->text};
    const struct macro *macro;
    for (size_t place = 0; expander->problems->totals[SEVERITY_ERROR] < PROBLEM_LIMIT &&
                           (macro = map_next(&expander->macros, &place)) != NULL;)
        spelling_offer(&spelling, macro->name, strlen(macro->name));
    phrase_fail(phrase, "no macro %.64s is defined before this line%s", spelling.wrong,
                spelling_hint(&spelling).text);
    phrase_next(phrase);
    phrase_pass_group(phrase);
}

/* False if the next lexeme is ordinary text, as in the name c##admin. */
static bool try_call(struct expander *expander, struct phrase *phrase, int depth) {
    if (!is_macro_name(expander, phrase->at))
        return false;
    struct phrase ahead = *phrase;
    const char *name = phrase_name(&ahead, "a name");
    const struct macro *macro = map_find(&expander->macros, name, strlen(name));
    if (macro != NULL)
        call_macro(expander, phrase, macro, depth);
    else if (!phrase->at->glued && ahead.at < ahead.end && lexeme_is_symbol(ahead.at, '('))
        refuse_call(expander, phrase);
    else
        return false;
    return true;
}

static bool try_directive(struct expander *expander, struct phrase *phrase, int depth) {
    if (!at_statement_start(expander))
        return false;
    if (lexeme_is_word(phrase->at, "INCLUDE") || lexeme_is_word(phrase->at, "OBEY"))
        include(expander, take_line(phrase), depth);
    else if (lexeme_is_word(phrase->at, "MACRO"))
        define(expander, phrase);
    else if (lexeme_is_word(phrase->at, "MACROCHAR"))
        set_macro_character(expander, take_line(phrase));
    else
        return false;
    return true;
}

static void expand(struct expander *expander, struct lexemes input, int depth) {
    if (depth > PARAMS_DEPTH_LIMIT)
        exhaust(expander, input.items[0].place,
                "nested includes and macro calls; does one name itself?", PARAMS_DEPTH_LIMIT);
    struct phrase phrase = phrase_over(expander->arena, input, expander->problems);
    while (phrase.at < phrase.end && !expander->exhausted)
        if (!try_directive(expander, &phrase, depth) && !try_call(expander, &phrase, depth))
            emit(expander, phrase.at++);
}

struct lexemes expand_file(struct arena *arena, const char *home, const char *path,
                           const char *text, size_t size, struct problems *problems) {
    struct expander expander = {arena, problems, home, .macro_character = '#'};
    expand_text(&expander, path, text, size, 0);
    size_t count = expander.exhausted ? 0 : expander.out.count;
    struct lexeme *items = arena_zeroed(arena, count + 1, sizeof *items);
    if (count > 0)
        memcpy(items, expander.out.items, count * sizeof *items);
    list_free(&expander.out);
    map_free(&expander.macros);
    return (struct lexemes){items, count};
}
