#include "control/logdump/session.h"

#include "control/logdump/show.h"
#include "control/logdump/sieve.h"
#include "control/params/words.h"
#include "dataplane/base/spelling.h"
#include "dataplane/flow/decimal.h"
#include "dataplane/trail/files.h"

#include <editline/readline.h>
#include <inttypes.h>
#include <unistd.h>

#define DEFAULT_VALUE_LIMIT 140

struct session {
    const char *home;
    struct walk *walk;
    struct sieve sieve;
    struct display display;
    const struct word *at, *end; /* the rest of the command */
    uint32_t position;
    bool at_start, failed, finished;
    struct error error;
};

struct command {
    const char *name, *short_name, *syntax, *help;
    bool (*run)(struct session *session);
    bool needs_file;
};

static bool accept(struct session *session, const char *keyword) {
    bool found = session->at < session->end && !session->at->quoted &&
                 strcasecmp(session->at->text, keyword) == 0;
    session->at += found;
    return found;
}

static bool expected(struct session *session, const char *what) {
    return error_set(&session->error, ERROR_USAGE, "expected %s", what);
}

/* Leaves `*number` alone if the command has no more words. */
static bool take_number(struct session *session, int64_t *number) {
    if (session->at == session->end)
        return true;
    const char *text = session->at++->text;
    return (decimal_to_integer(datum_of(text, strlen(text), COLUMN_TEXT), number) && *number >= 0 &&
            *number <= UINT32_MAX) ||
           expected(session, "a number");
}

static bool has_files(const char *name) {
    AUTO_FREE struct trail_file *files = NULL;
    size_t count = 0;
    struct error ignored;
    return access(name, F_OK) == 0 || (trail_list(name, &files, &count, &ignored) && count > 0);
}

char *session_find_trail(const char *home, const char *name) {
    if (home == NULL || name[0] == '/' || has_files(name))
        return memory_text(name);
    return memory_printf("%s/%s", home, name);
}

static bool announce_file(struct session *session) {
    session->at_start = true;
    session->position = 0;
    printf("Current LogTrail is %s\n", session->walk->path);
    return true;
}

static bool run_open(struct session *session) {
    if (session->at == session->end)
        return expected(session, "a trail file's name");
    AUTO_FREE char *path = session_find_trail(session->home, session->at++->text);
    bool whole_trail;
    return walk_open(session->walk, path, &whole_trail, &session->error) && announce_file(session);
}

static bool run_next_trail(struct session *session) {
    return walk_next_file(session->walk, &session->error) && announce_file(session);
}

/* Moves to the next record that passes the filter; false at the end of the file. */
static bool advance(struct session *session, struct walk *walk, uint64_t *damaged) {
    for (enum walk_step step; (step = walk_next(walk)) != WALK_END;) {
        if (step == WALK_RECORD && sieve_passes(&session->sieve, walk))
            return true;
        if (step == WALK_DAMAGED) {
            show_damage(&session->display, walk);
            session->failed = true;
            ++*damaged;
        }
    }
    return false;
}

static bool step(struct session *session) {
    uint64_t damaged = 0;
    if (session->at_start)
        show_file_header(&session->display, session->walk);
    session->at_start = false;
    bool found = advance(session, session->walk, &damaged);
    session->position = found ? session->walk->rba : session->walk->offset;
    if (!found)
        printf("End of file at RBA %" PRIu32 "\n", session->position);
    return found;
}

static bool run_next(struct session *session) {
    int64_t count = 1;
    if (!take_number(session, &count))
        return false;
    for (; count > 0 && step(session); count--)
        show_record(&session->display, session->walk);
    return true;
}

static bool run_skip(struct session *session) {
    int64_t count = 1;
    if (!take_number(session, &count))
        return false;
    while (count > 0 && step(session))
        count--;
    return true;
}

static void seek(struct session *session, uint32_t rba) {
    walk_seek(session->walk, rba);
    session->position = rba;
    session->at_start = rba == 0;
}

static bool run_position(struct session *session) {
    int64_t rba = -1;
    if (accept(session, "FIRST"))
        rba = 0;
    else if (accept(session, "EOF") || accept(session, "LAST"))
        rba = walk_file_size(session->walk);
    else if (!take_number(session, &rba))
        return expected(session, "an RBA, FIRST or EOF");
    if (rba > walk_file_size(session->walk))
        return error_set(&session->error, ERROR_USAGE, "the file ends at RBA %" PRIu32,
                         walk_file_size(session->walk));
    if (rba >= 0)
        seek(session, (uint32_t)rba);
    printf("Reading forward from RBA %" PRIu32 "\n", session->position);
    return true;
}

static bool run_scan_header(struct session *session) {
    if (accept(session, "PREV")) {
        uint32_t limit = session->position, previous = 0;
        walk_seek(session->walk, 0);
        for (enum walk_step met; (met = walk_next(session->walk)) != WALK_END;) {
            if (met == WALK_RECORD && session->walk->rba >= limit)
                break;
            previous = met == WALK_RECORD ? session->walk->rba : previous;
        }
        seek(session, previous);
    }
    return run_next(session);
}

static bool run_scan_end(struct session *session) {
    struct walk *walk = session->walk;
    if (walk->transaction == NULL && !step(session))
        return true;
    for (uint64_t current = walk->transactions; step(session);) {
        if (walk->transactions != current) {
            puts("End of Transaction found");
            show_record(&session->display, walk);
            break;
        }
    }
    return true;
}

static void walk_release(struct walk **walk) {
    walk_free(*walk);
}

/* These two read the file afresh, so that the position stays. */
static bool run_count(struct session *session) {
    bool by_table = accept(session, "DETAIL") || session->display.detail != DETAIL_OFF, whole_trail;
    CLEANUP(walk_release) struct walk *walk = walk_new();
    CLEANUP(census_free) struct census census = {};
    if (!walk_open(walk, session->walk->path, &whole_trail, &session->error))
        return false;
    walk_seek(walk, session->walk->start);
    while (advance(session, walk, &census.damaged))
        census_add(&census, walk);
    census_show(&census, &session->display, walk->path, by_table);
    return true;
}

static bool run_definitions(struct session *session) {
    bool whole_trail;
    CLEANUP(walk_release) struct walk *walk = walk_new();
    CLEANUP(map_free) struct map shown = {};
    if (!walk_open(walk, session->walk->path, &whole_trail, &session->error))
        return false;
    walk_seek(walk, UINT32_MAX);
    for (enum walk_step met; (met = walk_next(walk)) != WALK_END;)
        if (met == WALK_TABLES)
            show_definitions(&session->display, walk, &shown);
    return true;
}

static bool set_switch(struct session *session, bool *setting) {
    *setting = !accept(session, "OFF");
    if (*setting && !accept(session, "ON"))
        accept(session, "DETAIL");
    return true;
}

static bool run_header(struct session *session) {
    return set_switch(session, &session->display.header);
}

static bool run_file_header(struct session *session) {
    return set_switch(session, &session->display.file_header);
}

static bool run_tokens(struct session *session) {
    return set_switch(session, &session->display.tokens);
}

static bool run_detail(struct session *session) {
    bool on;
    set_switch(session, &on);
    enum detail detail = accept(session, "DATA") ? DETAIL_DATA : DETAIL_COLUMNS;
    session->display.detail = on ? MAX(detail, session->display.detail) : DETAIL_OFF;
    return true;
}

static bool run_record_length(struct session *session) {
    int64_t limit = (int64_t)session->display.value_limit;
    if (!take_number(session, &limit))
        return false;
    session->display.value_limit = (size_t)limit;
    printf("Reclen set to %" PRId64 "\n", limit);
    return true;
}

static const struct {
    const char *name;
    enum criterion_kind kind;
} criteria[] = {
    {"FILENAME", CRITERION_TABLE},   {"TABLE", CRITERION_TABLE},
    {"ANSINAME", CRITERION_TABLE},   {"RECTYPE", CRITERION_OPERATION},
    {"IOTYPE", CRITERION_OPERATION}, {"STRING", CRITERION_TEXT},
    {"XID", CRITERION_XID},          {"STARTTIME", CRITERION_SINCE},
    {"ENDTIME", CRITERION_UNTIL},
};

static bool add_criterion(struct session *session, bool excludes) {
    for (size_t i = 0; i < COUNT_OF(criteria); i++) {
        if (!accept(session, criteria[i].name))
            continue;
        enum criterion_kind kind = criteria[i].kind;
        if (session->at == session->end)
            return expected(session, "a value");
        const struct word *word = session->at++;
        /* A date and its time are two words. */
        bool has_clock = (kind == CRITERION_SINCE || kind == CRITERION_UNTIL) &&
                         session->at < session->end && strchr(session->at->text, ':') != NULL;
        AUTO_FREE char *text =
            has_clock ? memory_printf("%s %s", word->text, session->at++->text)
                      : memory_text(kind == CRITERION_TABLE ? word->written : word->text);
        return sieve_add(&session->sieve, kind, excludes, text, &session->error);
    }
    return expected(session, "FILENAME, RECTYPE, STRING, XID, STARTTIME or ENDTIME");
}

static void show_filter(const struct sieve *sieve) {
    printf("Data filters are %s\nInclude Match %s\n", sieve->disabled ? "DISABLED" : "ENABLED",
           sieve->mode == SIEVE_ALL ? "ALL" : "ANY");
    for (const struct criterion *at = sieve->criteria; at < sieve->criteria + sieve->count; at++) {
        size_t i = 0;
        while (criteria[i].kind != at->kind)
            i++;
        printf("%s %s %s\n", at->excludes ? "Exclude" : "Include", criteria[i].name, at->text);
    }
}

static bool run_filter(struct session *session) {
    struct sieve *sieve = &session->sieve;
    bool excludes = false;
    if (session->at == session->end || accept(session, "SHOW"))
        show_filter(sieve);
    while (session->at < session->end) {
        if (accept(session, "CLEAR"))
            sieve_free(sieve);
        else if (accept(session, "INCLUDE") || accept(session, "INC"))
            excludes = false;
        else if (accept(session, "EXCLUDE") || accept(session, "EXC"))
            excludes = true;
        else if (accept(session, "ON") || accept(session, "ENABLE"))
            sieve->disabled = false;
        else if (accept(session, "OFF") || accept(session, "DISABLE"))
            sieve->disabled = true;
        else if (accept(session, "ALL"))
            sieve->mode = SIEVE_ALL;
        else if (accept(session, "ANY"))
            sieve->mode = SIEVE_ANY;
        else if (!accept(session, "MATCH") && !accept(session, ";") && !accept(session, "FILTER") &&
                 !add_criterion(session, excludes))
            return false;
    }
    return true;
}

static bool run_exit(struct session *session) {
    return session->finished = true;
}

static bool run_help(struct session *session);

// clang-format off
static const struct command commands[] = {
    {"OPEN", "FROM", "file", "Opens a trail file, or a trail's first", run_open, false},
    {"NEXTTRAIL", "NT", "", "Opens the trail's next file", run_next_trail, true},
    {"NEXT", "N", "[n]", "Shows the next record, or n", run_next, true},
    {"SKIP", "SKIP", "[n]", "Passes records without showing them", run_skip, true},
    {"POSITION", "POS", "[rba | FIRST | EOF]", "Sets or shows the position", run_position, true},
    {"SCANFORHEADER", "SFH", "[PREV]", "Shows the next record that can be read, or the transaction before",
     run_scan_header, true},
    {"SCANFORENDTRANS", "SFET", "", "Shows the first record of the next transaction", run_scan_end, true},
    {"COUNT", "COUNT", "[DETAIL]", "Counts from the last POS to the end of the file", run_count, true},
    {"DEFINITIONS", "DEFS", "", "Shows the file's table definitions", run_definitions, true},
    {"FILTER", "FILT", "[INCLUDE | EXCLUDE] FILENAME table | RECTYPE operation | STRING text | XID n |\n"
     "    STARTTIME time | ENDTIME time | MATCH ANY | MATCH ALL | ON | OFF | CLEAR | SHOW",
     "Chooses the records that are shown and counted", run_filter, false},
    {"GHDR", "GHDR", "ON | OFF", "Shows each record's transaction and frame", run_header, false},
    {"DETAIL", "DETAIL", "ON | OFF | DATA", "Shows columns, and with DATA their values", run_detail, false},
    {"FILEHEADER", "FILEHEADER", "ON | OFF", "Shows a file's header before its first record",
     run_file_header, false},
    {"USERTOKEN", "GGSTOKEN", "ON | OFF", "Shows tokens", run_tokens, false},
    {"RECLEN", "RECLEN", "n", "Shows this many bytes of each value; 0 for all", run_record_length, false},
    {"HELP", "?", "", "Shows this list", run_help, false},
    {"EXIT", "QUIT", "", "Leaves logdump", run_exit, false},
};
// clang-format on

static bool run_help(struct session *session) {
    session->at = session->end;
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        bool has_short = strcmp(command->name, command->short_name) != 0;
        printf("%s%s%s %s\n        %s\n", command->name, has_short ? " | " : "",
               has_short ? command->short_name : "", command->syntax, command->help);
    }
    return true;
}

static bool run_command(struct session *session) {
    struct spelling spelling = {.wrong = session->at->text};
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        spelling_offer(&spelling, command->name, strlen(command->name));
        if (!accept(session, command->name) && !accept(session, command->short_name))
            continue;
        if (command->needs_file && session->walk->path == NULL)
            return error_set(&session->error, ERROR_USAGE, "no trail file is open; use OPEN");
        if (!command->run(session))
            return false;
        accept(session, ";");
        return session->at == session->end ||
               error_set(&session->error, ERROR_USAGE, "%s does not take \"%s\"", command->name,
                         session->at->text);
    }
    return error_set(&session->error, ERROR_USAGE, "unknown command %.64s%s", spelling.wrong,
                     spelling_hint(&spelling).text);
}

static void run_line(struct session *session, const char *line) {
    CLEANUP(arena_free) struct arena arena = {};
    struct word *words;
    size_t count;
    bool done = words_split(&arena, line, &words, &count, &session->error);
    if (done && count > 0) {
        session->at = words;
        session->end = words + count;
        done = run_command(session);
    }
    if (!done)
        printf("ERROR: %s\n", session->error.message);
    session->failed |= !done;
    fflush(stdout);
}

static char *read_line(bool interactive, unsigned number) {
    char *line = NULL;
    if (interactive) {
        AUTO_FREE char *prompt = memory_printf("Logdump %u > ", number);
        line = readline(prompt);
        if (line != NULL && line[0] != '\0')
            add_history(line);
    } else if (getline(&line, &(size_t){}, stdin) < 0) {
        free(line);
        return NULL;
    }
    return line;
}

bool session_run(const char *home) {
    struct session session = {
        .home = home, .walk = walk_new(), .display = {.value_limit = DEFAULT_VALUE_LIMIT}};
    bool interactive = isatty(STDIN_FILENO);
    if (interactive)
        puts("Strait logdump " STRAIT_VERSION ". HELP lists the commands.");
    for (unsigned number = 1; !session.finished; number++) {
        AUTO_FREE char *line = read_line(interactive, number);
        if (line == NULL)
            break;
        run_line(&session, line);
    }
    sieve_free(&session.sieve);
    walk_free(session.walk);
    return interactive || !session.failed;
}
