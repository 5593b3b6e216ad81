#include "drivers/postgres/apply/turns.h"

#include "dataplane/base/clock.h"

void turns_init(struct turns *turns, struct counters *counters) {
    *turns = (struct turns){.counters = counters};
    pthread_mutex_init(&turns->lock, NULL);
    pthread_cond_init(&turns->changed, NULL);
}

/* Only the owner's thread touches `issued`. */
uint64_t turns_issue(struct turns *turns) {
    return ++turns->issued;
}

uint64_t turns_issued(struct turns *turns) {
    return turns->issued;
}

static uint64_t read_locked(struct turns *turns, const uint64_t *member) {
    pthread_mutex_lock(&turns->lock);
    uint64_t value = *member;
    pthread_mutex_unlock(&turns->lock);
    return value;
}

uint64_t turns_open(struct turns *turns) {
    return turns->issued - read_locked(turns, &turns->committed);
}

uint64_t turns_first_failed(struct turns *turns) {
    return read_locked(turns, &turns->failed);
}

void turns_recover(struct turns *turns) {
    turns->seated = turns->committed = turns->issued;
    turns->failed = 0;
}

void turns_start(struct turns *turns) {
    pthread_mutex_lock(&turns->lock);
    if (turns->running++ == 0) {
        turns->counted_to = clock_steady();
        counters_set(turns->counters, COUNTER_TARGET_SINCE, (uint64_t)clock_wall());
    }
    pthread_mutex_unlock(&turns->lock);
}

static bool is_doomed(const struct turns *turns, uint64_t turn) {
    return turns->failed != 0 && turns->failed < turn;
}

/* With the lock held. */
static bool follow(struct turns *turns, const uint64_t *progress, uint64_t turn,
                   struct error *error) {
    while (*progress + 1 < turn && !is_doomed(turns, turn))
        pthread_cond_wait(&turns->changed, &turns->lock);
    return !is_doomed(turns, turn) || error_set(error, ERROR_FAILED, "an earlier batch has failed");
}

bool turns_take_seat(struct turns *turns, uint64_t turn, struct error *error) {
    pthread_mutex_lock(&turns->lock);
    bool seated = follow(turns, &turns->seated, turn, error);
    if (seated)
        turns->seated = turn;
    pthread_cond_broadcast(&turns->changed);
    pthread_mutex_unlock(&turns->lock);
    return seated;
}

bool turns_await(struct turns *turns, uint64_t turn, struct error *error) {
    pthread_mutex_lock(&turns->lock);
    bool arrived = follow(turns, &turns->committed, turn, error);
    pthread_mutex_unlock(&turns->lock);
    return arrived;
}

void turns_end(struct turns *turns, uint64_t turn, bool succeeded) {
    pthread_mutex_lock(&turns->lock);
    int64_t now = clock_steady();
    turns->running--;
    counters_set(turns->counters, COUNTER_TARGET_SINCE,
                 turns->running > 0 ? (uint64_t)clock_wall() : 0);
    counters_add(turns->counters, COUNTER_TARGET_TIME, (uint64_t)(now - turns->counted_to));
    turns->counted_to = now;
    if (turn != 0 && succeeded)
        turns->committed = turn;
    else if (turn != 0 && !is_doomed(turns, turn))
        turns->failed = turn;
    pthread_cond_broadcast(&turns->changed);
    pthread_mutex_unlock(&turns->lock);
}
