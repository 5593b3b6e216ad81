#include "drivers/postgres/verify/sides.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/verify/desk.h"

#include <inttypes.h>

#define PING_INTERVAL (DESK_PATIENCE_SECONDS * SECOND / 5)
/* How long to try for an exact point, which a comparison likes and a repair needs. */
#define COMPARISON_PATIENCE (500 * MILLISECOND)
#define REPAIR_PATIENCE (10 * SECOND)

struct sides {
    const struct verify_job *job;
    char session[24];
    int points;
    struct stop *closing;
    pthread_t keeper;
};

json_t *sides_ask(struct sides *sides, enum side side, const char *step, json_t *details,
                  struct error *error) {
    const struct verify_job *job = sides->job;
    json_auto_t *request = json_pack("{s:s,s:s,s:s}", "request",
                                     side == SIDE_SOURCE ? "source.verify" : "target.verify",
                                     "session", sides->session, "step", step);
    json_object_update_new(request, details);
    return (side == SIDE_SOURCE ? job->ask_source : job->ask_target)(job->context, request, error);
}

static void tell_both(struct sides *sides, const char *step) {
    struct error ignored; /* a session that is out of reach ends by itself */
    for (enum side side = 0; side < SIDE_COUNT; side++)
        json_decref(sides_ask(sides, side, step, NULL, &ignored));
}

static void *keep_alive(void *context) {
    struct sides *sides = context;
    while (stop_sleep(sides->closing, PING_INTERVAL))
        tell_both(sides, "ping");
    return NULL;
}

struct sides *sides_open(const struct verify_job *job) {
    struct sides *sides = memory_zeroed(1, sizeof *sides);
    uint64_t random;
    arc4random_buf(&random, sizeof random);
    text_format(sides->session, sizeof sides->session, "%016" PRIx64, random);
    sides->job = job;
    sides->closing = stop_new();
    sides->keeper = thread_start(keep_alive, sides);
    return sides;
}

void sides_part(struct sides *sides) {
    tell_both(sides, "close");
}

void sides_close(struct sides *sides) {
    stop_request(sides->closing);
    pthread_join(sides->keeper, NULL);
    sides_part(sides);
    stop_free(sides->closing);
    free(sides);
}

struct errand {
    struct sides *sides;
    const char *step;
    json_t *details, *reply;
    struct error error;
};

static void *ask_target(void *context) {
    struct errand *errand = context;
    errand->reply =
        sides_ask(errand->sides, SIDE_TARGET, errand->step, errand->details, &errand->error);
    return NULL;
}

bool sides_ask_both(struct sides *sides, const char *step, json_t *details[SIDE_COUNT],
                    json_t *replies[SIDE_COUNT], struct error *error) {
    /* Writing JSON marks it, so the threads must share none. */
    struct errand errand = {sides, step, json_deep_copy(details[SIDE_TARGET]), NULL, {}};
    json_decref(details[SIDE_TARGET]);
    pthread_t thread = thread_start(ask_target, &errand);
    json_auto_t *ours = sides_ask(sides, SIDE_SOURCE, step, details[SIDE_SOURCE], error);
    pthread_join(thread, NULL);
    json_auto_t *theirs = errand.reply;
    if (theirs == NULL)
        *error = errand.error;
    if (ours == NULL || theirs == NULL)
        return false;
    replies[SIDE_SOURCE] = json_incref(ours);
    replies[SIDE_TARGET] = json_incref(theirs);
    return true;
}

static json_t *place_point(struct sides *sides, struct error *error) {
    json_auto_t *details =
        json_pack("{s:o}", "point", json_sprintf("%s.%d", sides->session, ++sides->points));
    json_auto_t *armed = sides_ask(sides, SIDE_TARGET, "open", json_incref(details), error);
    return armed != NULL ? sides_ask(sides, SIDE_SOURCE, "open", json_incref(details), error)
                         : NULL;
}

static bool await_replicat(struct sides *sides, const char *after, bool hold, struct error *error) {
    for (;;) {
        json_auto_t *reply = sides_ask(sides, SIDE_TARGET, "await",
                                       json_pack("{s:s,s:b}", "after", after, "hold", hold), error);
        if (reply == NULL || request_flag(reply, "arrived"))
            return reply != NULL;
    }
}

bool sides_meet(struct sides *sides, bool hold, uint32_t *laggard, struct error *error) {
    int64_t deadline = clock_steady() + (hold ? REPAIR_PATIENCE : COMPARISON_PATIENCE);
    for (;;) {
        json_auto_t *point = place_point(sides, error);
        *laggard = (uint32_t)request_number(point, "laggard");
        if (point == NULL && strcmp(error->state, STATE_BUSY) != 0)
            return false;
        if (point == NULL)
            stop_sleep(sides->closing, 20 * MILLISECOND);
        else if (*laggard == 0 || clock_steady() >= deadline)
            return await_replicat(sides, request_member(point, "after"), hold, error);
    }
}
