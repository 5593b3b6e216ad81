#include "control/home/stretch.h"

#include "control/home/presence.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#include <unistd.h>

#define POLL_INTERVAL (5 * MILLISECOND)
/* How long a Manager's group may be away, as while it starts or reconnects. */
#define ABSENCE_GRACE (10 * SECOND)
/* How long a Replicat's old abend may still be heard of after it has been started. */
#define REVIVAL_GRACE (3 * SECOND)

bool stretch_list(struct home *home, struct group_list *readers, struct error *error) {
    AUTO_GROUPS groups = {};
    if (!registry_list(home, &groups, error))
        return false;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++)
        if (!group->task && (group->kind == GROUP_REPLICAT ||
                             (group->kind == GROUP_PUMP && group->remote[0] != '\0')))
            ARRAY_PUSH(readers->items, readers->count) = *group;
    return readers->count > 0 ||
           error_refuse(error, "Start the instance first, or name its home with --home.",
                        "nothing in %s sends or applies changes", home_folder(home));
}

json_t *stretch_ask_source(void *context, json_t *request, struct error *error) {
    const struct stretch *stretch = context;
    return home_ask_upstream(stretch->home, stretch->reader->input, request, 0, error);
}

json_t *stretch_ask_target(void *context, json_t *request, struct error *error) {
    const struct stretch *stretch = context;
    return home_ask_reader(stretch->home, stretch->reader, request, 0, error);
}

/* Whether an obstacle has lasted too long. Clear `*since` while there is none. */
static bool has_lasted(struct home *home, int64_t *since) {
    struct presence_state manager;
    presence_read(home, MANAGER_NAME, &manager);
    if (*since == 0)
        *since = clock_steady();
    return clock_steady() - *since >= (manager.alive ? ABSENCE_GRACE : SECOND);
}

/* False, with the cause, unless the group is at work. ERROR_TRANSIENT if it may yet come back. */
static bool is_working(struct home *home, const struct group *group, struct group_status *status,
                       struct error *error) {
    struct presence_state state;
    presence_read(home, group->name, &state);
    *status = state.status;
    if (status->phase == GROUP_RUNNING)
        return true;
    bool abended = status->phase == GROUP_ABENDED && !state.killed;
    *error = status->error;
    if (error->code == ERROR_NONE)
        error_refuse(error, "Start the instance, and try again.", "it is %s",
                     state.alive ? "still starting" : "not running");
    error->code = abended ? ERROR_FAILED : ERROR_TRANSIENT;
    return error_wrap(error, "%s %s%s", group_program(group->kind), group->name,
                      abended ? " abended" : "");
}

static bool is_writer_working(const struct stretch *stretch, struct error *error) {
    AUTO_GROUPS writers = {};
    struct group_status status;
    return registry_writers(stretch->home, stretch->reader->input, &writers, error) &&
           (writers.count == 0 || is_working(stretch->home, writers.items, &status, error));
}

/* For requests whose reply has a position. */
static json_t *ask_position(struct stretch *stretch, json_t *request,
                            struct source_position *position, struct error *error) {
    for (int64_t away_since = 0;; usleep(10 * POLL_INTERVAL)) {
        json_t *reply = stretch_ask_source(stretch, request, error);
        if (reply != NULL) {
            source_position_parse(request_member(reply, "position"), position);
            return reply;
        }
        if (!error_is_retryable(error) ||
            (!is_writer_working(stretch, error) && !error_is_retryable(error)))
            return NULL;
        if (strcmp(error->state, STATE_BUSY) == 0)
            away_since = 0;
        else if (has_lasted(stretch->home, &away_since))
            return NULL;
    }
}

/* Whether the Replicat's trail has reached the position. */
static bool is_delivered(const struct stretch *stretch, const struct group_status *status,
                         struct source_position position) {
    struct mark end = status->done;
    struct error ignored; /* the Replicat reports a trail that cannot be read */
    if (stretch->reader->kind == GROUP_REPLICAT)
        trail_head(stretch->reader->input, &end, &ignored);
    return source_position_compare(end.source, position) >= 0;
}

static bool follow(struct stretch *stretch, struct source_position position, bool mending,
                   struct error *error) {
    int64_t away_since = 0, revived_at = 0;
    for (;; usleep(POLL_INTERVAL)) {
        struct group_status status;
        bool working = is_working(stretch->home, stretch->reader, &status, error);
        /* A reload mends only a Replicat, and nothing reaches one through a pump that abended. */
        if (!working && error->code == ERROR_FAILED && stretch->reader->kind == GROUP_PUMP)
            return false;
        if (working && progress_has_abend(&status.progress)) {
            *error = status.progress.failure;
            error->code = ERROR_FAILED;
            working = false;
        }
        if (working && !status.progress.loading &&
            source_position_compare(status.progress.applied.source, position) >= 0)
            return true;
        bool abended = !working && error->code == ERROR_FAILED;
        if (abended && mending && revived_at == 0 && is_delivered(stretch, &status, position)) {
            json_auto_t *request = json_pack("{s:s}", "request", REQUEST_REVIVE);
            json_auto_t *reply = stretch_ask_target(stretch, request, error);
            if (reply == NULL)
                return false;
            revived_at = clock_steady();
        }
        if (abended &&
            (!mending || (revived_at != 0 && clock_steady() - revived_at > REVIVAL_GRACE)))
            return false;
        if ((working || abended) && is_writer_working(stretch, error))
            away_since = 0;
        else if (has_lasted(stretch->home, &away_since))
            return false;
    }
}

bool stretch_catch_up(struct stretch *stretch, bool mending, struct error *error) {
    json_auto_t *request = json_pack("{s:s}", "request", "source.mark");
    struct source_position position;
    json_auto_t *reply = ask_position(stretch, request, &position, error);
    return reply != NULL && follow(stretch, position, mending, error);
}

bool stretch_reload(struct stretch *stretch, const char *schema, const char *table, json_t *names,
                    struct error *error) {
    json_auto_t *request = json_pack("{s:s,s:o,s:o}", "request", "source.reload", "schema",
                                     request_text(schema), "table", request_text(table));
    struct source_position position;
    json_auto_t *reply = ask_position(stretch, request, &position, error);
    json_array_extend(names, json_object_get(reply, "tables"));
    return reply != NULL && follow(stretch, position, true, error);
}
