#include "control/http/history.h"

#include "control/manager/overview.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/stop.h"

#define SAMPLE_INTERVAL (2 * SECOND)
#define SAMPLE_LIMIT (30 * MINUTE / SAMPLE_INTERVAL)

struct history {
    struct home *home;
    struct stop *stop;
    pthread_t thread;
    pthread_mutex_t lock;
    json_t *series;
};

/* The series are gathered afresh, so that a deleted group's goes. */
static void add_samples(struct history *history, const struct overview *overview) {
    json_t *series = json_object();
    pthread_mutex_lock(&history->lock);
    for (const struct group_view *view = overview->groups;
         view < overview->groups + overview->count; view++) {
        json_t *known = json_object_get(history->series, view->group.name);
        json_t *samples = known != NULL ? json_incref(known) : json_array();
        if (json_array_size(samples) == SAMPLE_LIMIT)
            json_array_remove(samples, 0);
        json_array_append_new(samples,
                              json_pack("[I,f,f]", (json_int_t)(clock_wall() / SECOND),
                                        (double)view->lag / SECOND, view->rates[COUNTER_ROWS]));
        json_object_set_new(series, view->group.name, samples);
    }
    json_decref(history->series);
    history->series = series;
    pthread_mutex_unlock(&history->lock);
}

static void *keep_sampling(void *context) {
    struct history *history = context;
    pthread_setname_np(pthread_self(), "history");
    while (stop_sleep(history->stop, SAMPLE_INTERVAL)) {
        AUTO_OVERVIEW overview = {};
        struct error ignored;
        if (overview_take(history->home, &overview, &ignored))
            add_samples(history, &overview);
    }
    return NULL;
}

struct history *history_start(struct home *home) {
    struct history *history = memory_zeroed(1, sizeof *history);
    *history = (struct history){.home = home,
                                .stop = stop_new(),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .series = json_object()};
    history->thread = thread_start(keep_sampling, history);
    return history;
}

void history_stop(struct history *history) {
    stop_request(history->stop);
    pthread_join(history->thread, NULL);
    stop_free(history->stop);
    pthread_mutex_destroy(&history->lock);
    json_decref(history->series);
    free(history);
}

json_t *history_read(struct history *history) {
    pthread_mutex_lock(&history->lock);
    json_t *copy = json_deep_copy(history->series);
    pthread_mutex_unlock(&history->lock);
    return copy;
}
