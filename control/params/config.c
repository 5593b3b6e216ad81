/* Cuts a parameter file into statements, reads each, and checks the whole. */
#include "control/params/config.h"

#include "control/params/expand.h"
#include "control/params/grammar.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

static const struct config defaults = {
    .group = "",
    .discard = {.path = "", .limit = 50 * MIB},
    .manager = {.port = DEFAULT_PORT,
                .http = {.address = "127.0.0.1"},
                .low_disk = 1024 * MIB,
                .lag_info = -1,
                .lag_critical = -1},
    .extract = {.compression = 1,
                .load = {.budget = 1024 * MIB, .dump_program = "pg_dump"},
                .long_transaction = HOUR,
                .long_transaction_check = 5 * MINUTE},
    .replicat = {.batch_bytes = 32 * MIB},
};

struct statement {
    struct lexemes lexemes;
    bool unfinished; /* a TABLE or MAP without its semicolon */
};

struct statements {
    struct statement *items;
    size_t count;
};

static bool starts_rule(const struct lexeme *lexeme) {
    return lexeme_is_word(lexeme, "TABLE") || lexeme_is_word(lexeme, "MAP");
}

/* Whether the line that starts at `next` belongs to the statement before it. Inside parentheses a
 * parameter's name may well be a column's, so only another TABLE or MAP ends a rule there. */
static bool continues(const struct lexeme *first, const struct lexeme *last,
                      const struct lexeme *next, int depth) {
    struct match match;
    if (!starts_rule(first))
        return (depth > 0 || lexeme_is_symbol(last, ',')) &&
               !keyword_find(parameters, next, &match);
    if (depth > 0)
        return !starts_rule(next) || (next[1].kind != LEXEME_BARE && next[1].kind != LEXEME_NAME);
    return last == first || !keyword_find(parameters, next, &match) ||
           keyword_find(rule_clauses, next, &match) || lexeme_is_symbol(&next[1], '.');
}

static struct statement cut_statement(struct phrase *phrase) {
    const struct lexeme *first = phrase_next(phrase), *last = first;
    bool closed = false;
    for (int depth = 0; !closed && !phrase_at_end(phrase);) {
        const struct lexeme *next = phrase_peek(phrase);
        if (next != last + 1 && !lexeme_is_symbol(next, ';') &&
            !continues(first, last, next, depth))
            break;
        closed = lexeme_is_symbol(phrase_next(phrase), ';');
        depth += lexeme_nesting(next);
        last = closed ? last : next;
    }
    return (struct statement){{first, (size_t)(last - first) + 1}, starts_rule(first) && !closed};
}

static struct statements cut_statements(struct phrase phrase) {
    struct statements statements = {};
    while (!phrase_at_end(&phrase))
        if (!phrase_accept_symbol(&phrase, ';'))
            ARRAY_PUSH(statements.items, statements.count) = cut_statement(&phrase);
    return statements;
}

/* The first parameter that only one kind of process takes decides, if no line names a group. */
static unsigned find_scope(const struct statements *statements, const char *path) {
    const char *name = basename(path);
    unsigned scope = 0;
    for (size_t i = 0; i < statements->count; i++) {
        struct match match;
        if (!keyword_find(parameters, statements->items[i].lexemes.items, &match))
            continue;
        unsigned scopes = match.keyword->read == read_rule && strcmp(match.name, "MAP") == 0
                              ? IN_REPLICAT
                              : match.keyword->scopes;
        if (match.keyword->read == read_group_name)
            return scopes;
        if (scope == 0 && __builtin_popcount(scopes) == 1)
            scope = scopes;
    }
    if (strcasecmp(name, "mgr.prm") == 0)
        return IN_MANAGER;
    if (strcasecmp(name, "GLOBALS") == 0)
        return IN_GLOBALS;
    return scope != 0 ? scope : IN_ANY;
}

static void read_statement(struct parser *parser, const struct statement *statement) {
    struct phrase *phrase = &parser->phrase;
    *phrase = phrase_over(phrase->arena, statement->lexemes, phrase->problems);
    parser->match = (struct match){};
    if (!parse_keyword(parser, parameters, "parameter", parser->config))
        return;
    phrase_pass_commas(phrase);
    /* Switches are often written side by side. */
    while (keyword_find(parameters, phrase_peek(phrase), &parser->match) &&
           parser->match.keyword->read != read_rule) {
        if (!parse_keyword(parser, parameters, "parameter", parser->config))
            return;
        phrase_pass_commas(phrase);
    }
    if (!phrase_at_end(phrase))
        phrase_expected(phrase, "the end of the parameter");
    else if (statement->unfinished)
        phrase_fail(phrase, "expected \";\" here, to end the TABLE or MAP of line %d",
                    statement->lexemes.items->place.line);
}

static bool has_statement(const struct statements *statements, const char *word) {
    for (size_t i = 0; i < statements->count; i++)
        if (lexeme_is_word(statements->items[i].lexemes.items, word))
            return true;
    return false;
}

static void check_extract(struct parser *parser) {
    const struct extract_config *extract = &parser->config->extract;
    if (extract->output_count == 0)
        parser_report(parser, SEVERITY_ERROR, "an Extract needs an EXTTRAIL or RMTTRAIL line");
    for (size_t i = 0; i < extract->output_count; i++)
        if (extract->outputs[i].selection.rule_count == 0 && !extract->pass_through)
            parser_report(parser, SEVERITY_WARNING, "no TABLE line follows the trail %s",
                          extract->outputs[i].trail != NULL ? extract->outputs[i].trail : "task");
}

/* What a group's file must have. Files that are made to be included need none of it. */
static void check_group(struct parser *parser, const struct statements *statements,
                        const char *path) {
    const struct config *config = parser->config;
    if (config->group[0] == '\0' && !config->extract.source_is_table &&
        !config->replicat.special_run) {
        const char *extension = strrchr(path, '.');
        if (extension != NULL && strcasecmp(extension, ".prm") == 0 &&
            !has_statement(statements, "DEFSFILE"))
            parser_report(parser, SEVERITY_ERROR, "no %s line names the group",
                          parser->scope == IN_EXTRACT ? "EXTRACT" : "REPLICAT");
    } else if (parser->scope == IN_EXTRACT) {
        check_extract(parser);
    } else if (config->replicat.selection.rule_count == 0) {
        parser_report(parser, SEVERITY_WARNING, "a Replicat needs a MAP line");
    }
}

static void complete(struct parser *parser) {
    struct config *config = parser->config;
    if (parser->scope == IN_EXTRACT)
        config->kind = CONFIG_EXTRACT;
    else if (parser->scope == IN_REPLICAT)
        config->kind = CONFIG_REPLICAT;
    else
        config->group = "MGR";
    if (config->discard.path != NULL && config->discard.path[0] == '\0')
        config->discard.path = arena_printf(&config->arena, "dirrpt/%s.dsc", config->group);
    config->replicat.selection.exclude_wildcards_only = parser->wildcards_only;
    struct output_config *outputs = (struct output_config *)config->extract.outputs;
    for (size_t i = 0; i < config->extract.output_count; i++)
        outputs[i].selection.exclude_wildcards_only = parser->wildcards_only;
}

struct config *config_parse(const char *home, const char *path, const char *text, size_t size,
                            struct problems *problems) {
    struct config *config = memory_zeroed(1, sizeof *config);
    *config = defaults;
    size_t errors = problems->totals[SEVERITY_ERROR];
    path = arena_text(&config->arena, path);
    struct lexemes lexemes = expand_file(&config->arena, home, path, text, size, problems);
    struct parser parser = {phrase_over(&config->arena, lexemes, problems), config};
    struct statements statements = cut_statements(parser.phrase);
    parser.scope = find_scope(&statements, path);
    for (size_t i = 0; i < statements.count; i++)
        read_statement(&parser, &statements.items[i]);
    /* After an error, what seems to be missing may only have been misspelt. */
    parser.match.place = (struct place){path, 1, 1};
    if (problems->totals[SEVERITY_ERROR] == errors &&
        (parser.scope == IN_EXTRACT || parser.scope == IN_REPLICAT))
        check_group(&parser, &statements, path);
    complete(&parser);
    free(statements.items);
    problems_sort(problems);
    return config;
}

static bool accept(const struct problems *problems, const char *path, struct error *error) {
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];
        if (problem->severity == SEVERITY_NOTICE)
            continue;
        error_set(error, ERROR_FAILED, "%s:%d:%d: %s", problem->place.file, problem->place.line,
                  problem->place.column, problem->message);
        return error_hint(error, "Mend the file; \"strait check %s\" lists every problem.", path);
    }
    return true;
}

static void log_notices(const struct problems *problems) {
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *notice = &problems->items[i];
        log_info(EVENT_GENERAL, "%s:%d:%d: %s", notice->place.file, notice->place.line,
                 notice->place.column, notice->message);
    }
}

static struct config *load(const char *home, const char *path, bool logging, struct error *error) {
    AUTO_BUFFER text = {};
    if (!file_read(path, PARAMS_FILE_LIMIT, &text, error))
        return NULL;
    CLEANUP(problems_free) struct problems problems = {};
    struct config *config = config_parse(home, path, buffer_text(&text), text.size, &problems);
    if (!accept(&problems, path, error)) {
        config_free(config);
        return NULL;
    }
    if (logging)
        log_notices(&problems);
    return config;
}

struct config *config_load(const char *home, const char *path, struct error *error) {
    return load(home, path, true, error);
}

struct config *config_inspect(const char *home, const char *path, struct error *error) {
    return load(home, path, false, error);
}

void config_free(struct config *config) {
    if (config != NULL)
        arena_free(&config->arena);
    free(config);
}
