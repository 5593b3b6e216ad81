/* `strait cutover`. All that can be done while the source is live comes first. What is left for
 * the time without writes depends on the last moments' changes, not on the tables' sizes. */
#include "control/cli/cutover.h"

#include "control/cli/blueprint.h"
#include "control/cli/guardian.h"
#include "control/cli/reversal.h"
#include "control/cli/verb.h"
#include "control/cli/verify.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <unistd.h>

#define PREPARED_SETTING "%s.prepared"
#define USUAL_MARGIN 100000
#define LARGEST_MARGIN INT64_C(1000000000000)
#define LONGEST_TIMEOUT 1000000
/* The fence waits for a round of catching up that is this short, or for the last round. */
#define SHORT_ROUND (250 * MILLISECOND)
#define ROUND_LIMIT 5
#define LIFT_PATIENCE (10 * SECOND)
#define LIFT_INTERVAL (100 * MILLISECOND)

struct cutover {
    const struct arguments *arguments;
    struct home *home;
    struct course course;
    bool json, reverse;
    FILE *progress;
    int64_t timeout, margin;
    json_t *report;
    struct carried carried;
};

static void put_fact(struct cutover *cutover, const char *name, json_t *value) {
    json_object_set_new(cutover->report, name, value);
}

static bool tell_source(struct cutover *cutover, const char *step, struct error *error) {
    return reply_discard(passage_source(&cutover->course.passage, step, NULL, error));
}

/* Each phase finds the same things to note. */
static bool carry(struct cutover *cutover, enum carry_phase phase, struct error *error) {
    json_array_clear(cutover->carried.notes);
    return driver_for("")->cutover->carry(&cutover->course.passage, phase, &cutover->carried,
                                          error);
}

static bool catch_up(struct cutover *cutover, struct error *error) {
    return stretch_catch_up(&cutover->course.stretch, false, error);
}

static bool compare(struct cutover *cutover, struct error *error) {
    json_auto_t *verdicts = json_array();
    struct table_rule all = {.source = {"*", "*"}};
    struct verify_job job = {.tables = {.rules = &all, .rule_count = 1}};
    if (!verify_stretch(&cutover->course.stretch, job, verdicts, error))
        return false;
    json_int_t rows = 0, equal = 0;
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *table = json_array_get(verdicts, i);
        const char *verdict = request_member(table, "verdict");
        const char *name = request_member(table, "table");
        if (strcmp(verdict, VERDICT_SKIPPED) == 0) {
            say(cutover->progress, "%s is not compared: %s", name, request_member(table, "reason"));
            continue;
        }
        if (strcmp(verdict, VERDICT_FAILED) == 0)
            return error_refuse(error, "Remove the cause; ggserr.log may say how.",
                                "table %s cannot be compared: %s", name,
                                request_member(table, "reason"));
        if (strcmp(verdict, VERDICT_EQUAL) != 0)
            return error_refuse(error,
                                "See `strait verify`, and mend it with --repair. If the target is "
                                "meant to differ, add --skip-compare.",
                                "table %s is not equal on source and target", name);
        rows += request_number(table, "rows");
        equal++;
    }
    put_fact(cutover, "compared_rows", json_integer(rows));
    say(cutover->progress, "Compared %lld rows in %lld tables: they are equal.", rows, equal);
    return true;
}

/* The slow part, which `again` repeats even if it has been done. */
static bool prepare(struct cutover *cutover, bool again, struct error *error) {
    AUTO_FREE char *setting = memory_printf(PREPARED_SETTING, cutover->course.reader.name);
    AUTO_FREE char *prepared = NULL;
    if (!registry_setting(cutover->home, setting, &prepared, error) || !catch_up(cutover, error) ||
        (cutover->reverse && !reversal_plan(&cutover->course, error)))
        return false;
    if (prepared != NULL && !again)
        return carry(cutover, CARRY_CATCH_UP, error);
    return registry_set(cutover->home, setting, NULL, error) &&
           (arguments_has(cutover->arguments, "skip-compare") || compare(cutover, error)) &&
           carry(cutover, CARRY_PREPARE, error) &&
           registry_set(cutover->home, setting, "yes", error);
}

static bool close_in(struct cutover *cutover, struct error *error) {
    for (int round = 0; round < ROUND_LIMIT; round++) {
        int64_t began = clock_steady();
        if (!catch_up(cutover, error))
            return false;
        if (clock_steady() - began < SHORT_ROUND)
            break;
    }
    return true;
}

static void print_notes(FILE *stream, const json_t *notes) {
    for (size_t i = 0; i < json_array_size(notes); i++)
        say(stream, "%s", json_string_value(json_array_get(notes, i)));
}

static bool build_fence(struct cutover *cutover, struct error *error) {
    json_auto_t *fence = passage_source(&cutover->course.passage, STEP_FENCE_BUILD, NULL, error);
    if (fence == NULL)
        return error_wrap(error, "cannot build the fence");
    put_fact(cutover, "undo", json_incref(json_object_get(fence, "undo")));
    print_notes(cutover->progress, json_object_get(fence, "notes"));
    say(cutover->progress, "Fencing the source. To undo that: strait cutover --undo --home %s",
        home_folder(cutover->home));
    say(cutover->progress, "Or run this on the source, and reconnect:");
    say(cutover->progress, "  %s", request_member(fence, "undo"));
    return true;
}

/* A failback ends in a database that an earlier cutover has fenced. */
static bool open_target(struct cutover *cutover, struct error *error) {
    return reply_discard(passage_target(&cutover->course.passage, STEP_FENCE_LIFT, NULL, error));
}

static bool turn_round(struct cutover *cutover, struct error *error) {
    struct course *course = &cutover->course;
    if (reversal_complete(cutover->home, error) && course_open(cutover->home, course, error) &&
        reply_discard(
            course_take_step(cutover->home, &course->writer, STEP_FENCE_LIFT, NULL, error)) &&
        course_start_group(cutover->home, course->writer.name, error) &&
        course_start_group(cutover->home, course->reader.name, error))
        return true;
    error_wrap(error, "the target has taken over and keeps its changes, but they do not flow back");
    return error_hint(error, "Remove the cause, and start the instance again.");
}

static bool switch_over(struct cutover *cutover, struct error *error) {
    guardian_arm();
    if (!build_fence(cutover, error) || !close_in(cutover, error))
        return false;
    int64_t fenced_at = clock_steady();
    alarm((unsigned)cutover->timeout);
    if (!tell_source(cutover, STEP_FENCE_RAISE, error))
        return error_wrap(error, "cannot fence the source");
    if (!catch_up(cutover, error) || !carry(cutover, CARRY_FINAL, error) ||
        (cutover->reverse && !reversal_enrol(&cutover->course, error)) ||
        !tell_source(cutover, STEP_FENCE_FINISH, error))
        return false;
    guardian_disarm();
    if (cutover->reverse && !reversal_commit(&cutover->course, error)) {
        guardian_arm();
        return false;
    }
    if (!(cutover->reverse ? turn_round(cutover, error) : open_target(cutover, error)))
        return false;
    put_fact(cutover, "downtime_seconds", json_real((double)(clock_steady() - fenced_at) / SECOND));
    log_info(EVENT_COMMAND, "cutover: the source is fenced, and the target may take writes");
    return true;
}

static void print_outcome(struct cutover *cutover, bool writable) {
    const struct carried *carried = &cutover->carried;
    put_fact(cutover, "writable", json_boolean(writable));
    put_fact(cutover, "reversed", json_boolean(writable && cutover->reverse));
    put_fact(cutover, "large_objects", json_integer(carried->objects));
    put_fact(cutover, "materialized_views", json_integer(carried->views));
    put_fact(cutover, "unlogged_tables", json_integer(carried->tables));
    put_fact(cutover, "sequences", json_integer(carried->sequences));
    put_fact(cutover, "notes", json_incref(carried->notes));
    if (cutover->json) {
        say_json(cutover->report);
        return;
    }
    print_notes(stdout, carried->notes);
    say(stdout, "Copied %lld large objects, and refreshed %lld materialized views.",
        carried->objects, carried->views);
    if (!writable) {
        say(stdout, "Prepared. The source still takes writes; \"strait cutover\" ends that.");
        return;
    }
    say(stdout, "Copied %lld unlogged tables, and set %lld sequences.", carried->tables,
        carried->sequences);
    say(stdout, cutover->reverse
                    ? "Changes now flow back to the old source. To fail back, cut over again."
                    : "The source stays fenced until you undo that or run \"strait remove\".");
    say(stdout, "The target may take writes. Writes were stopped for %.3f seconds.",
        json_real_value(json_object_get(cutover->report, "downtime_seconds")));
}

/* Copying again would overwrite what the target has taken since. */
static bool repeat_outcome(struct cutover *cutover, struct error *error) {
    if (cutover->reverse)
        return error_refuse(
            error, "If the target has taken no write, run \"strait cutover --undo\" first.",
            "the cutover is over, so --reverse could miss the target's writes");
    if (!open_target(cutover, error))
        return false;
    put_fact(cutover, "writable", json_true());
    if (cutover->json)
        say_json(cutover->report);
    else
        say(stdout, "The cutover is over: the source is fenced, and the target may take writes.");
    return true;
}

static bool migrate(struct cutover *cutover, struct error *error) {
    bool only_prepare = arguments_has(cutover->arguments, "prepare");
    if ((cutover->reverse && !reversal_check(&cutover->course, error)) || !catch_up(cutover, error))
        return false;
    json_auto_t *fence = passage_source(&cutover->course.passage, STEP_FENCE_STATE, NULL, error);
    if (fence == NULL)
        return false;
    if (request_flag(fence, "finished"))
        return repeat_outcome(cutover, error);
    if (!prepare(cutover, only_prepare, error) || (!only_prepare && !switch_over(cutover, error)))
        return false;
    print_outcome(cutover, !only_prepare);
    return true;
}

/* The Extract's failure may be the very reason for lifting the fence. */
static json_t *lift(struct course *course, struct error *error) {
    for (int64_t began = clock_steady();; usleep(LIFT_INTERVAL)) {
        json_t *reply = passage_source(&course->passage, STEP_FENCE_LIFT, NULL, error);
        if (reply == NULL && course->writer.kind == GROUP_EXTRACT)
            reply = course_take_step(course->stretch.home, &course->writer, STEP_FENCE_LIFT, NULL,
                                     error);
        if (reply != NULL || !error_is_retryable(error) || clock_steady() - began >= LIFT_PATIENCE)
            return reply;
    }
}

static bool undo(struct course *course, bool *lifted, struct error *error) {
    json_auto_t *reply = lift(course, error);
    if (reply == NULL) {
        error_wrap(error, "the source may still be fenced");
        return error_hint(error, "Run \"strait cutover --undo\" in the source's home.");
    }
    *lifted = request_flag(reply, "lifted");
    if (*lifted)
        log_info(EVENT_COMMAND, "cutover: the fence is lifted");
    return reversal_abandon(course, error);
}

static void undo_unfinished(const void *folder) {
    struct error error;
    struct course course;
    bool lifted;
    AUTO_HOME *home = home_open(folder, false, &error);
    if (home != NULL && course_open(home, &course, &error) && undo(&course, &lifted, &error))
        say(stderr,
            "strait: the cutover is undone: the source takes writes, and the target must not");
    else
        say(stderr, "strait: error: %s. %s", error.message, error.hint);
}

static bool run_undo(struct cutover *cutover, struct error *error) {
    bool lifted = false;
    if (!undo(&cutover->course, &lifted, error))
        return false;
    put_fact(cutover, "lifted", json_boolean(lifted));
    if (cutover->json)
        say_json(cutover->report);
    else
        say(stdout, lifted
                        ? "The source takes writes again. It lacks any that the target has taken."
                        : "The source is not fenced.");
    return true;
}

static bool dispatch(struct cutover *cutover, struct error *error) {
    home_open_log(cutover->home, "CUTOVER");
    bool lost = arguments_has(cutover->arguments, "source-lost");
    if (reversal_is_pending(cutover->home))
        return error_refuse(error, "Start the instance again, which completes it.",
                            "a cutover with --reverse has been cut short after its switch");
    if (blueprint_is_both_ways(cutover->home))
        return error_refuse(
            error,
            "Move the application's writes to the peer that stays, run \"strait wait\", and then \"strait remove\".",
            "%s runs --both-ways, where every database takes writes and there is nothing to cut over",
            home_folder(cutover->home));
    if (!course_open(cutover->home, &cutover->course, error))
        return false;
    if (lost)
        return promotion_run(&cutover->course, cutover->margin, cutover->json, error);
    return arguments_has(cutover->arguments, "undo") ? run_undo(cutover, error)
                                                     : migrate(cutover, error);
}

static bool check_options(const struct arguments *arguments, struct error *error) {
    static const char *const modes[] = {"source-lost", "undo"};
    static const char *const others[] = {"undo", "prepare", "reverse", "skip-compare", "timeout"};
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++)
        for (size_t other = mode; other < COUNT_OF(others); other++)
            if (arguments_has(arguments, modes[mode]) && arguments_has(arguments, others[other]))
                return error_set(error, ERROR_USAGE, "--%s does not go with --%s", others[other],
                                 modes[mode]);
    return !arguments_has(arguments, "margin") || arguments_has(arguments, "source-lost") ||
           error_set(error, ERROR_USAGE, "--margin goes with --source-lost");
}

/* The guardian shares the lock, and must not share an open registry. */
static int lock_home(const char *folder, struct error *error) {
    AUTO_HOME *home = home_open(folder, false, error);
    return home != NULL ? course_lock(home, error) : -1;
}

static bool run_cutover(const struct arguments *arguments, struct error *error) {
    json_auto_t *report = json_pack("{s:i}", "version", CUTOVER_FORMAT_VERSION);
    json_auto_t *notes = json_array();
    struct cutover cutover = {.arguments = arguments,
                              .json = arguments_has(arguments, "json"),
                              .reverse = arguments_has(arguments, "reverse"),
                              .progress = arguments_has(arguments, "json") ? stderr : stdout,
                              .margin = USUAL_MARGIN,
                              .report = report,
                              .carried.notes = notes};
    if (!check_options(arguments, error) ||
        !arguments_number(arguments, "margin", 0, LARGEST_MARGIN, &cutover.margin, error) ||
        !arguments_number(arguments, "timeout", 1, LONGEST_TIMEOUT, &cutover.timeout, error))
        return false;
    AUTO_CLOSE int lock = lock_home(arguments->home, error);
    if (lock < 0 || !guardian_start(undo_unfinished, arguments->home, error))
        return false;
    AUTO_HOME *home = cutover.home = home_open(arguments->home, false, error);
    bool done = home != NULL && dispatch(&cutover, error);
    guardian_end();
    return done;
}

const struct verb verb_cutover = {
    .name = "cutover",
    .summary = "End a migration: fence the source, and hand over to the target",
    .description =
        "Compares rows, copies large objects and refreshes materialized views, unless --prepare has.\n"
        "Then it fences the source against writes, drains, copies what is left, sets sequences, and\n"
        "says when the target may take writes. If it fails or is interrupted, the fence is lifted.\n"
        "It runs in either host's home while the instance runs.",
    .options =
        (const struct verb_option[]){
            {.name = "prepare", .help = "Do only the slow part, while the source is live"},
            {.name = "reverse", .help = "Replicate back to the old source, with no reload"},
            {.name = "skip-compare", .help = "Do not compare the rows"},
            {"timeout", "SECONDS", .help = "Give up once the source has been fenced this long"},
            {.name = "undo", .help = "Lift the fence"},
            {.name = "source-lost", .help = "Promote the target without its source"},
            {"margin", "COUNT", .help = "With --source-lost: values that sequences skip (100000)"},
            OPTION_JSON,
            {},
        },
    .run = run_cutover,
};
