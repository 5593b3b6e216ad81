/* A repair replaces the differing keys while the Replicat pauses at an exact point, so it stands
 * in the stream's order like a transaction of the source. A table that this does not mend is
 * reloaded. Either way it is compared again. */
#include "drivers/postgres/verify/compare.h"

#include "drivers/postgres/verify/desk.h"

#include "drivers/postgres/verify/queries.h"
#include "drivers/postgres/verify/rounds.h"

static bool has_verdict(const struct trial *trial, const char *verdict) {
    return strcmp(trial->verdict, verdict) == 0;
}

static int compare_keys(const void *a, const void *b) {
    return strverscmp(((const struct difference *)a)->key, ((const struct difference *)b)->key);
}

static json_t *describe_difference(const struct difference *difference) {
    int64_t ours = difference->rows[SIDE_SOURCE], theirs = difference->rows[SIDE_TARGET];
    const char *kind = ours > theirs ? "missing" : "extra";
    return json_pack("{s:s,s:s,s:I,s:I}", "key", difference->key, "kind",
                     ours == theirs ? "changed" : kind, "source_rows", (json_int_t)ours,
                     "target_rows", (json_int_t)theirs);
}

static json_t *describe(struct trial *trial) {
    struct outcome *outcome = &trial->outcome;
    if (outcome->count > 0)
        qsort(outcome->differences, outcome->count, sizeof *outcome->differences, compare_keys);
    json_t *differences = json_array();
    for (size_t i = 0; i < outcome->count && has_verdict(trial, VERDICT_DIFFERENT); i++)
        json_array_append_new(differences, describe_difference(&outcome->differences[i]));
    return json_pack("{s:s,s:s,s:o,s:I,s:O,s:o,s:b}", "table", request_member(trial->pair, "table"),
                     "verdict", trial->verdict, "reason", request_text(trial->reason), "rows",
                     (json_int_t)outcome->rows, "key", json_object_get(trial->pair, "key"),
                     "differences", differences, "complete", !outcome->sampled);
}

/* Request members for the differing rows of one side. */
static json_t *address_rows(const struct trial *trial, const char *side) {
    const struct outcome *outcome = &trial->outcome;
    json_t *details = outcome_ranges(outcome);
    json_object_set(details, "shape", json_object_get(trial->pair, side));
    json_auto_t *values = json_array();
    for (size_t i = 0; i < outcome->count; i++)
        if (strlen(outcome->differences[i].first) < SHOWN_KEY_LENGTH)
            json_array_append_new(values, json_string(outcome->differences[i].first));
    if (request_flag(trial->pair, "seekable") && json_array_size(values) == outcome->count)
        json_object_set(details, "seek", values);
    return details;
}

/* What goes wrong here shows in the next comparison. */
static void patch(struct sides *sides, const struct trial *trial) {
    struct error ignored;
    uint32_t laggard = 0;
    if (trial->outcome.sampled || !sides_meet(sides, true, &laggard, &ignored) || laggard != 0)
        return;
    json_t *rows = sides_ask(sides, SIDE_SOURCE, "rows", address_rows(trial, "source"), &ignored);
    if (rows == NULL)
        return;
    json_object_update_new(rows, address_rows(trial, "target"));
    json_decref(sides_ask(sides, SIDE_TARGET, "patch", rows, &ignored));
}

static bool reload(const struct verify_job *job, const struct trial *trial, struct error *error) {
    const json_t *origins = json_object_get(trial->pair, "origins");
    for (size_t i = 0; i < json_array_size(origins); i++) {
        struct table names = verify_names(json_array_get(origins, i));
        if (!job->reload(job->context, names.schema, names.name, error))
            return false;
    }
    return true;
}

/* `verdicts` has an entry for each trial. */
static bool repair(struct docket *docket, bool by_reload, json_t *verdicts, struct error *error) {
    for (struct trial *trial = docket->trials; trial < docket->trials + docket->count; trial++) {
        if (!has_verdict(trial, VERDICT_DIFFERENT))
            continue;
        if (!by_reload)
            patch(docket->sides, trial);
        sides_part(docket->sides);
        if (by_reload && !reload(docket->job, trial, error))
            return false;
        if (by_reload || !trial->outcome.sampled)
            rounds_reopen(trial);
    }
    if (!rounds_run(docket, error))
        return false;
    for (size_t i = 0; i < docket->count; i++) {
        json_t *verdict = json_array_get(verdicts, i);
        if (has_verdict(&docket->trials[i], VERDICT_EQUAL) &&
            strcmp(request_member(verdict, "verdict"), VERDICT_DIFFERENT) == 0)
            json_object_update_new(verdict, json_pack("{s:s,s:s}", "verdict", VERDICT_REPAIRED,
                                                      "repair", by_reload ? "reload" : "keys"));
    }
    return true;
}

static bool compare(const struct verify_job *job, json_t *all_verdicts, struct error *error) {
    CLEANUP(rounds_free) struct docket docket = {.job = job, .sides = sides_open(job)};
    json_auto_t *verdicts = json_array();
    bool done = rounds_run(&docket, error);
    for (size_t i = 0; done && i < docket.count; i++)
        json_array_append_new(verdicts, describe(&docket.trials[i]));
    if (done && job->repair)
        done = repair(&docket, false, verdicts, error) && repair(&docket, true, verdicts, error);
    sides_close(docket.sides);
    json_array_extend(all_verdicts, verdicts);
    return done;
}

const struct verify_driver postgres_verify = {
    .compare = compare,
    .open_desk = desk_open_target,
    .answer = desk_answer,
    .halt_desk = desk_halt,
    .close_desk = desk_close,
};
