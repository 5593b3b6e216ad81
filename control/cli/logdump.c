/* strait logdump: one pass over trails by flags, or commands if no trail is named. */
#include "control/cli/verb.h"
#include "control/logdump/session.h"
#include "control/logdump/show.h"
#include "control/logdump/sieve.h"

#include <inttypes.h>
#include <stdio.h>

struct dump {
    struct walk *walk;
    struct sieve sieve;
    struct display display;
    struct census census;
    struct map shown;
    bool count, check, definitions, follow;
    int64_t left; /* records that may still be shown */
};

static const struct verb_option options[] = {
    /* In the order of enum criterion_kind. */
    {"table", "PATTERN", "Only these tables", true, false},
    {"operation", "NAME", "Only insert, update, delete, truncate, load or note", true, false},
    {"contains", "TEXT", "Only rows with this text in a value", true, false},
    {"xid", "N", "Only this source transaction", true, false},
    {"since", "TIME", "Only commits from YYYY-MM-DD [HH:MM:SS] on", false, false},
    {"until", "TIME", "Only commits up to that time", false, false},
    {"from", "SEQNO[:RBA]", "Only from this position on", false, false},
    {"to", "SEQNO[:RBA]", "Only up to this position", false, false},
    {.name = "limit", .value = "N", .help = "Stop after N records"},
    {.name = "count", .help = "Count the records, by operation and table"},
    {.name = "check", .help = "Check every frame and record, and show only damage"},
    {.name = "definitions", .help = "Show the table definitions"},
    {.name = "follow", .help = "Wait for more at the end"},
    {.name = "json", .help = "Print one JSON object a line"},
    {},
};

static void dump_free(struct dump *dump) {
    walk_free(dump->walk);
    sieve_free(&dump->sieve);
    map_free(&dump->shown);
}

static void dump_file(struct dump *dump) {
    struct walk *walk = dump->walk;
    for (enum walk_step step; dump->left > 0 && (step = walk_next(walk)) != WALK_END;) {
        if (step == WALK_DAMAGED) {
            dump->census.damaged++;
            show_damage(&dump->display, walk);
        } else if (step == WALK_TABLES && dump->definitions) {
            show_definitions(&dump->display, walk, &dump->shown);
        } else if (step == WALK_RECORD && sieve_passes(&dump->sieve, walk)) {
            census_add(&dump->census, walk);
            dump->left--;
            if (!dump->count && !dump->check && !dump->definitions)
                show_record(&dump->display, walk);
        }
    }
}

static bool dump_trail(struct dump *dump, const char *path, struct error *error) {
    bool whole_trail;
    if (!walk_open(dump->walk, path, &whole_trail, error))
        return false;
    for (;;) {
        dump_file(dump);
        if (dump->left == 0 || (!whole_trail && !dump->follow))
            return true;
        if (walk_advance(dump->walk, error))
            continue;
        if (error->code != ERROR_MISSING || !dump->follow)
            return error->code == ERROR_MISSING;
        if (fflush(stdout) != 0)
            return error_system(error, "cannot write the output");
        if (!walk_wait(dump->walk, error))
            return false;
    }
}

static bool read_options(const struct arguments *arguments, struct dump *dump,
                         struct error *error) {
    dump->display.json = arguments_has(arguments, "json");
    dump->count = arguments_has(arguments, "count");
    dump->check = arguments_has(arguments, "check");
    dump->definitions = arguments_has(arguments, "definitions");
    dump->follow = arguments_has(arguments, "follow");
    if (dump->follow && (dump->count || arguments->operand_count > 1))
        return error_set(error, ERROR_USAGE, "--follow takes one trail, and no --count");
    for (int kind = 0; kind < CRITERION_KINDS; kind++) {
        const char *text;
        for (size_t i = 0; (text = arguments_value_at(arguments, options[kind].name, i)) != NULL;
             i++)
            if (!sieve_add(&dump->sieve, kind, false, text, error))
                return error_wrap(error, "--%s", options[kind].name);
    }
    return arguments_number(arguments, "limit", 1, INT64_MAX, &dump->left, error);
}

static bool run_logdump(const struct arguments *arguments, struct error *error) {
    const char *home = arguments->home != NULL ? arguments->home : getenv("STRAIT_HOME");
    if (arguments->operand_count == 0) {
        if (arguments->option_count > (size_t)(arguments->home != NULL))
            return error_set(error, ERROR_USAGE, "these options need a TRAIL");
        *error = (struct error){.code = ERROR_FAILED};
        return session_run(home);
    }
    CLEANUP(dump_free)
    struct dump dump = {.walk = walk_new(),
                        .sieve = {.mode = SIEVE_EACH_KIND},
                        .display = {.tokens = true, .detail = DETAIL_DATA},
                        .left = INT64_MAX};
    if (!read_options(arguments, &dump, error))
        return false;
    uint64_t damaged = 0;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        AUTO_FREE char *path = session_find_trail(home, arguments->operands[i]);
        dump.census = (struct census){};
        bool read = dump_trail(&dump, path, error);
        if (read && (dump.count || dump.check))
            census_show(&dump.census, &dump.display, path, dump.count);
        damaged += dump.census.damaged;
        census_free(&dump.census);
        if (!read)
            return false;
    }
    return damaged == 0 || error_set(error, ERROR_DAMAGED, "found damage in %" PRIu64 " place%s",
                                     damaged, damaged == 1 ? "" : "s");
}

const struct verb verb_logdump = {
    .name = "logdump",
    .operands = "[TRAIL]...",
    .most_operands = SIZE_MAX,
    .summary = "Read trails",
    .description =
        "TRAIL is a whole trail, such as dirdat/lt, or one of its files. Damage is\n"
        "skipped and reported, and makes the exit status 1. With no TRAIL, logdump\n"
        "reads commands; HELP lists them.",
    .options = options,
    .run = run_logdump,
};
