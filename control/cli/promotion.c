/* Makes a target the primary when its source cannot be reached. */
#include "control/cli/cutover.h"

#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"
#include "drivers/admin.h"

#include <unistd.h>

#define POLL_INTERVAL (5 * MILLISECOND)
#define LOAD_PATIENCE (10 * SECOND)
#define SOURCE_PATIENCE SECOND

static void warn_of_live_source(struct course *course) {
    json_auto_t *request = step_request(REQUEST_SOURCE_STEP, STEP_FENCE_STATE, NULL);
    struct error lost;
    if (reply_discard(home_ask_upstream(course->stretch.home, course->reader.input, request,
                                        SOURCE_PATIENCE, &lost)))
        say(stderr,
            "strait: warning: the source still answers, and is not fenced. What it commits "
            "from now on will not reach the target.");
}

/* Waits until the Replicat has applied the trail as it now is. Indexes are built after their rows,
 * so a load counts as cut short only once nothing has come of it for a while. */
static bool drain(struct course *course, struct error *error) {
    struct home *home = course->stretch.home;
    struct mark head;
    if (!trail_head(course->reader.input, &head, error))
        return false;
    if (head.trail.identity == 0)
        return error_refuse(error, "Restore the source from a backup.",
                            "nothing has arrived from the source");
    for (int64_t behind_at = clock_steady();; usleep(POLL_INTERVAL)) {
        struct presence_state state;
        if (!course_start_group(home, course->reader.name, error))
            return false;
        presence_read(home, course->reader.name, &state);
        const struct progress *progress = &state.status.progress;
        if (source_position_compare(progress->applied.source, head.source) < 0)
            behind_at = clock_steady();
        else if (!progress->loading)
            return true;
        else if (clock_steady() - behind_at >= LOAD_PATIENCE)
            return error_refuse(error,
                                "If `strait status` shows indexes being built, run this again. "
                                "Otherwise the tables that it shows as loading lack rows.",
                                "a load has not finished");
    }
}

static bool read_position(void *mark, const struct endpoint *endpoint,
                          UNUSED const struct config *config, struct error *error) {
    return driver_for(endpoint->connection)->admin->read_position(endpoint, mark, error);
}

/* The source may come back, and must not write over what the target has taken since. */
static bool retire_replicat(struct course *course, struct mark *last, struct error *error) {
    struct home *home = course->stretch.home;
    AUTO_FREE char *setting = memory_printf(PROMOTED_SETTING, course->reader.name);
    AUTO_FREE char *promoted = NULL;
    if (!registry_setting(home, setting, &promoted, error) ||
        (promoted == NULL && !drain(course, error)) || !registry_set(home, setting, "yes", error) ||
        !process_hold(home, course->reader.name, true, error))
        return false;
    process_stop(home, course->reader.name);
    return setup_visit(home, &course->reader, read_position, last, error);
}

bool promotion_run(struct course *course, int64_t margin, bool json, struct error *error) {
    struct home *home = course->stretch.home;
    if (course->reader.kind != GROUP_REPLICAT)
        return error_refuse(error, "Run it in the home of \"strait receive\".",
                            "--source-lost runs in the target's home");
    warn_of_live_source(course);
    struct mark last;
    if (!retire_replicat(course, &last, error))
        return false;
    json_auto_t *advanced =
        course_take_step(home, &course->reader, STEP_SEQUENCES_ADVANCE,
                         json_pack("{s:I}", "margin", (json_int_t)margin), error);
    if (advanced == NULL ||
        !reply_discard(course_take_step(home, &course->reader, STEP_FENCE_LIFT, NULL, error)))
        return false;
    struct position_text position = driver_for("")->format_position(last.source);
    struct time_text time = clock_format(last.time);
    json_int_t count = request_number(advanced, "count");
    if (json) {
        json_auto_t *report =
            json_pack("{s:i,s:b,s:s,s:s,s:I,s:I}", "version", CUTOVER_FORMAT_VERSION, "writable",
                      true, "position", position.text, "time", time.text, "sequences", count,
                      "margin", (json_int_t)margin);
        say_json(report);
        return true;
    }
    say(stdout, "The trail is drained, and %s is stopped for good.", course->reader.name);
    say(stdout, "Last commit applied: all up to position %s, at %s. Any later one is lost.",
        position.text, time.text);
    say(stdout, "Advanced %lld sequences by up to %lld values.", count, (json_int_t)margin);
    say(stdout, "The target may take writes.");
    return true;
}
