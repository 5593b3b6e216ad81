/* A batch that runs beside others holds an advisory lock for its turn, and waits on the target for
 * the lock of the turn before. So the target sees every wait between them: where a later batch
 * blocks an earlier one, directly or through other sessions, it finds a deadlock and ends it. */
#include "drivers/postgres/apply/crew.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "drivers/postgres/apply/care.h"
#include "drivers/postgres/apply/executor.h"
#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/sql.h"

#define REST_AFTER (10 * SECOND)

struct hand {
    struct connection *connection;
    struct executor *executor;
    uint64_t turn; /* of its latest script, or 0 if that ran alone */
    bool stale;    /* its prepared statements are for routes that are gone */
};

struct crew {
    struct origin *origin;
    const struct apply_job *job;
    int bell;
    struct turns turns;

    struct hand hands[APPLY_PARALLELISM_LIMIT]; /* the first has the main session */
    size_t count;
    bool unicode; /* the main session's encoding, as last seen while it was idle */
    size_t most;  /* that the target is thought to admit */
    int64_t used_at;
    struct care care;
};

static struct hand *add_hand(struct crew *crew, struct connection *connection) {
    crew->hands[crew->count] =
        (struct hand){.connection = connection,
                      .executor = executor_new(connection, crew->job, &crew->turns, crew->bell)};
    return &crew->hands[crew->count++];
}

struct crew *crew_new(struct origin *origin, const struct apply_job *job, int bell) {
    struct crew *crew = memory_zeroed(1, sizeof *crew);
    *crew =
        (struct crew){.origin = origin, .job = job, .bell = bell, .most = APPLY_PARALLELISM_LIMIT};
    turns_init(&crew->turns, job->counters);
    add_hand(crew, origin->connection);
    return crew;
}

static void close_hands(struct crew *crew) {
    for (; crew->count > 1; crew->count--) {
        executor_free(crew->hands[crew->count - 1].executor);
        connection_close(crew->hands[crew->count - 1].connection);
    }
}

void crew_free(struct crew *crew) {
    if (crew == NULL)
        return;
    struct error ignored;
    crew_wait(crew, &ignored);
    close_hands(crew);
    executor_free(crew->hands[0].executor);
    free(crew);
}

size_t crew_width(struct crew *crew, struct trail_position at) {
    const struct apply_job *job = crew->job;
    size_t wanted = apply_parallelism(job);
    if (wanted <= 1 || !apply_may_overlap(job) || care_lasts(&crew->care, at))
        return 1;
    return MIN(wanted, crew->most);
}

struct standing crew_standing(struct crew *crew, size_t width) {
    uint64_t open = turns_open(&crew->turns);
    return (struct standing){.turn = turns_issued(&crew->turns) + 1, .ahead = MIN(open, width - 1)};
}

bool crew_is_hired(const struct crew *crew) {
    return crew->count > 1;
}

bool crew_is_busy(struct crew *crew) {
    for (size_t i = 0; i < crew->count; i++)
        if (executor_is_busy(crew->hands[i].executor))
            return true;
    return false;
}

bool crew_has_room(struct crew *crew, size_t width) {
    return turns_open(&crew->turns) < width &&
           (crew->hands[0].turn != 0 || !executor_is_busy(crew->hands[0].executor));
}

bool crew_wait(struct crew *crew, struct error *error) {
    struct error failure;
    bool fine = true;
    for (size_t i = 0; i < crew->count; i++) {
        if (executor_wait(crew->hands[i].executor, &failure))
            continue;
        fine = false;
        if (crew->hands[i].turn == turns_first_failed(&crew->turns))
            *error = failure;
    }
    return fine;
}

/* NULL if the target has no connection or origin to spare. */
static struct hand *hire(struct crew *crew) {
    const struct apply_job *job = crew->job;
    struct error error;
    bool replica;
    struct connection *connection = target_connect(job->target, job->stop, false, &replica, &error);
    bool asked = apply_parallelism_is_set(job);
    if (connection != NULL && (asked || origin_has_plenty(crew->origin, connection, &error)) &&
        origin_share(crew->origin, connection, &error))
        return add_hand(crew, connection);
    connection_close(connection);
    crew->most = crew->count;
    error_wrap(&error, "APPLY_PARALLELISM is held to %zu", crew->most);
    if (asked && !stop_requested(job->stop))
        log_failure(LOG_LEVEL_WARNING, EVENT_TARGET, &error);
    return NULL;
}

/* The first that is free, since its session has the warmest caches; or the next to be. */
static struct hand *choose(struct crew *crew, size_t width) {
    struct hand *oldest = crew->hands;
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
        if (!executor_is_busy(hand->executor))
            return hand;
        if (hand->turn < oldest->turn)
            oldest = hand;
    }
    struct hand *hired = crew->count < MIN(width, crew->most) ? hire(crew) : NULL;
    return hired != NULL ? hired : oldest;
}

static bool brief(struct crew *crew, struct hand *hand, struct error *error) {
    if (hand == crew->hands) {
        crew->unicode = strcmp(connection_encoding(hand->connection), "UTF8") == 0;
        return true;
    }
    if (hand->stale && !executor_deallocate(hand->executor, error))
        return false;
    hand->stale = false;
    return connection_set_encoding(hand->connection, crew->unicode ? "UTF8" : "SQL_ASCII", error);
}

static void give_turn(struct crew *crew, struct hand *hand, struct script *script) {
    struct owner_name owner = owner_name(crew->job->target);
    hand->turn = turns_issue(&crew->turns);
    AUTO_FREE char *opening =
        sql_make("BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('turn ' || %L, %u))",
                 owner.text, (size_t)hand->turn);
    AUTO_FREE char *gate =
        sql_make("SELECT pg_advisory_xact_lock_shared(hashtextextended('turn ' || %L, %u))",
                 owner.text, (size_t)hand->turn - 1);
    script_take_turn(script, hand->turn, opening, gate);
}

bool crew_start(struct crew *crew, struct script *script, size_t width, struct error *error) {
    struct hand *first = crew->hands;
    if ((width == 1 || first->turn == 0 || crew->count > width) && !crew_wait(crew, error))
        return false;
    if (width == 1) {
        first->turn = 0;
        return executor_start(first->executor, script, error);
    }
    if (crew->count > width && !crew_dismiss(crew, error))
        return false;
    struct hand *hand = choose(crew, width);
    if (!executor_wait(hand->executor, error) || turns_first_failed(&crew->turns) != 0) {
        crew_wait(crew, error);
        return false;
    }
    if (!brief(crew, hand, error))
        return false;
    give_turn(crew, hand, script);
    crew->used_at = clock_steady();
    return executor_start(hand->executor, script, error);
}

const struct blame *crew_blame(struct crew *crew) {
    return crew->hands[0].turn == 0 ? executor_blame(crew->hands[0].executor) : NULL;
}

void crew_take_care(struct crew *crew, struct trail_position through) {
    care_take(&crew->care, through);
}

void crew_recover(struct crew *crew) {
    for (size_t i = 0; i < crew->count; i++)
        executor_recover(crew->hands[i].executor);
    turns_recover(&crew->turns);
}

struct mark crew_committed(const struct crew *crew) {
    return crew->turns.last.mark;
}

bool crew_is_flushed(const struct crew *crew) {
    return !crew->turns.last.unflushed;
}

bool crew_deallocate(struct crew *crew, struct error *error) {
    for (size_t i = 1; i < crew->count; i++)
        crew->hands[i].stale = true;
    return crew_wait(crew, error) && executor_deallocate(crew->hands[0].executor, error);
}

bool crew_dismiss(struct crew *crew, struct error *error) {
    bool any = crew->count > 1;
    close_hands(crew);
    crew->most = APPLY_PARALLELISM_LIMIT;
    return !any || origin_sweep(crew->origin->connection, crew->job->target, error);
}

bool crew_rest(struct crew *crew, struct error *error) {
    return clock_steady() - crew->used_at < REST_AFTER || crew_dismiss(crew, error);
}
