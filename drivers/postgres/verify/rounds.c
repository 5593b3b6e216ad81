/* A difference at an exact point is real. At any other, a few rows were in flight, and others will
 * be at the next: only keys that differ again and again are believed. */
#include "drivers/postgres/verify/rounds.h"

#include "dataplane/base/clock.h"

/* A snapshot holds vacuum back, so no table is started in one that is older than this. */
#define ROUND_TIME MINUTE
#define ATTEMPT_LIMIT 10
#define INTERRUPTION_LIMIT 5
/* Small tables share a request. */
#define BATCH_TABLES 200
#define BATCH_BYTES (64 * MIB)

struct round {
    struct docket *docket;
    uint32_t laggard; /* 0 at an exact point */
    bool awaits_load;
};

static void settle(struct trial *trial, const char *verdict, const char *reason) {
    trial->verdict = verdict;
    text_format(trial->reason, sizeof trial->reason, "%s", reason);
}

static void postpone(struct trial *trial, const char *last_verdict, const char *reason) {
    if (++trial->attempts >= ATTEMPT_LIMIT)
        settle(trial, last_verdict, reason);
}

void rounds_reopen(struct trial *trial) {
    outcome_free(&trial->outcome);
    *trial = (struct trial){.pair = trial->pair};
}

void rounds_free(struct docket *docket) {
    for (size_t i = 0; i < docket->count; i++) {
        outcome_free(&docket->trials[i].outcome);
        json_decref(docket->trials[i].pair);
    }
    free(docket->trials);
}

static bool is_asked_for(const struct verify_job *job, const json_t *pair) {
    const json_t *origins = json_object_get(pair, "origins");
    for (size_t i = 0; i < json_array_size(origins); i++) {
        struct table names = verify_names(json_array_get(origins, i));
        if (selection_takes(&job->tables, &names))
            return true;
    }
    return false;
}

static struct trial *find_trial(struct docket *docket, const json_t *pair) {
    const char *name = request_member(pair, "table");
    /* The first round has nothing to find, and it is the only one with many tables to place. */
    for (size_t i = 0; docket->closed && i < docket->count; i++)
        if (!docket->trials[i].listed &&
            strcmp(request_member(docket->trials[i].pair, "table"), name) == 0)
            return &docket->trials[i];
    if (docket->closed || !is_asked_for(docket->job, pair))
        return NULL;
    ARRAY_PUSH(docket->trials, docket->count) = (struct trial){};
    return &docket->trials[docket->count - 1];
}

/* Definitions may have changed since the last round. */
static bool list_pairs(struct docket *docket, struct error *error) {
    json_t *offer = sides_ask(docket->sides, SIDE_SOURCE, "tables", NULL, error);
    if (offer == NULL)
        return false;
    json_auto_t *reply = sides_ask(docket->sides, SIDE_TARGET, "pairs", offer, error);
    if (reply == NULL)
        return false;
    for (size_t i = 0; i < docket->count; i++)
        docket->trials[i].listed = false;
    const json_t *pairs = json_object_get(reply, "pairs");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        struct trial *trial = find_trial(docket, json_array_get(pairs, i));
        if (trial == NULL)
            continue;
        json_decref(trial->pair);
        trial->pair = json_incref(json_array_get(pairs, i));
        trial->listed = true;
    }
    docket->closed = true;
    return true;
}

/* Whether the table can be read in this round. */
static bool admit(struct round *round, struct trial *trial) {
    const char *skipped = request_member(trial->pair, "skipped");
    const char *fault = request_member(trial->pair, "fault");
    if (!trial->listed) {
        settle(trial, VERDICT_SKIPPED, "it has been dropped or renamed meanwhile");
    } else if (skipped[0] != '\0') {
        settle(trial, VERDICT_SKIPPED, skipped);
    } else if (request_flag(trial->pair, "loading")) {
        round->awaits_load = true;
        postpone(trial, VERDICT_FAILED, "it has not been loaded; ggserr.log says why");
    } else if (fault[0] != '\0') {
        postpone(trial, VERDICT_FAILED, fault);
    } else {
        return true;
    }
    return false;
}

static bool judge(struct round *round, struct trial *trial, struct error *error) {
    struct outcome *outcome = &trial->outcome;
    if (outcome->count > 0 && !narrow_to_keys(round->docket->sides, trial->pair, outcome, error))
        return false;
    if (outcome->moved)
        postpone(trial, VERDICT_SKIPPED, "it is truncated or rewritten all the time");
    else if (outcome->fault != NULL)
        postpone(trial, VERDICT_FAILED, outcome->fault);
    else if (outcome->count == 0)
        settle(trial, VERDICT_EQUAL, "");
    else if (round->laggard == 0)
        settle(trial, VERDICT_DIFFERENT, "");
    else if (round->laggard == trial->laggard)
        postpone(
            trial, VERDICT_FAILED,
            "a commit on the source does not become visible; does it wait for a synchronous standby?");
    else
        postpone(trial, VERDICT_DIFFERENT, "");
    trial->laggard = round->laggard;
    if (trial->verdict == NULL && outcome->sampled)
        outcome_free(outcome);
    return true;
}

/* Takes the next few open tables from `*next` on. */
static bool try_batch(struct round *round, size_t *next, struct error *error) {
    struct docket *docket = round->docket;
    struct trial *batch[BATCH_TABLES];
    json_auto_t *pairs = json_array();
    size_t count = 0, bytes = 0;
    while (*next < docket->count && count < BATCH_TABLES && bytes < BATCH_BYTES) {
        struct trial *trial = &docket->trials[(*next)++];
        if (trial->verdict != NULL || !admit(round, trial))
            continue;
        if (trial->outcome.count > 0) {
            if (!judge(round, trial, error))
                return false;
            continue;
        }
        batch[count++] = trial;
        json_array_append(pairs, trial->pair);
        bytes += (size_t)request_number(trial->pair, "bytes");
    }
    struct outcome outcomes[BATCH_TABLES];
    if (count > 0 && !narrow_start(docket->sides, pairs, outcomes, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        outcome_free(&batch[i]->outcome);
        batch[i]->outcome = outcomes[i];
    }
    for (size_t i = 0; i < count; i++)
        if (!judge(round, batch[i], error))
            return false;
    return true;
}

static bool run_round(struct round *round, struct error *error) {
    struct docket *docket = round->docket;
    if (!sides_meet(docket->sides, false, &round->laggard, error) || !list_pairs(docket, error))
        return false;
    int64_t deadline = clock_steady() + ROUND_TIME;
    for (size_t next = 0; next < docket->count && clock_steady() < deadline;)
        if (!try_batch(round, &next, error))
            return false;
    return true;
}

static bool is_open(const struct docket *docket) {
    for (size_t i = 0; i < docket->count; i++)
        if (docket->trials[i].verdict == NULL)
            return true;
    return !docket->closed;
}

bool rounds_run(struct docket *docket, struct error *error) {
    const struct verify_job *job = docket->job;
    bool behind = true;
    for (int interruptions = 0; is_open(docket);) {
        if (behind) {
            sides_part(docket->sides);
            if (!job->catch_up(job->context, error))
                return false;
        }
        struct round round = {.docket = docket};
        bool whole = run_round(&round, error);
        interruptions = whole ? 0 : interruptions + 1;
        if (!whole && (!error_is_retryable(error) || interruptions == INTERRUPTION_LIMIT))
            return false;
        /* Ranges from a round that was cut short may not be all that differ by now. */
        for (size_t i = 0; !whole && i < docket->count; i++)
            if (docket->trials[i].verdict == NULL)
                outcome_free(&docket->trials[i].outcome);
        behind = !whole || round.awaits_load;
    }
    return true;
}
