#include "drivers/postgres/verify/narrow.h"

#include "dataplane/base/map.h"
#include "drivers/postgres/verify/queries.h"

/* Each step is a scan, so it splits ranges as finely as a reply of a few megabytes allows. */
#define RANGES_PER_REPLY 32768
#define KEYS_PER_REPLY 12000

static const char *const side_names[] = {"source", "target"};

static void drop_differences(struct outcome *outcome, size_t kept) {
    while (outcome->count > kept) {
        outcome->count--;
        free(outcome->differences[outcome->count].key);
        free(outcome->differences[outcome->count].first);
    }
}

void outcome_free(struct outcome *outcome) {
    drop_differences(outcome, 0);
    free(outcome->differences);
    free(outcome->fault);
    *outcome = (struct outcome){};
}

json_t *outcome_ranges(const struct outcome *outcome) {
    json_t *ranges = json_array();
    for (size_t i = 0; i < outcome->count; i++)
        json_array_append_new(ranges, json_integer(outcome->differences[i].range));
    return json_pack("{s:o,s:i}", "ranges", ranges, "known", outcome->bits);
}

enum {
    SUM_RANGE,
    SUM_ROWS,
    SUM_CHECKSUM,
    SUM_KEY,
    SUM_FIRST
};

static int64_t number_at(const json_t *sum, size_t place) {
    return json_integer_value(json_array_get(sum, place));
}

static char *text_at(const json_t *sum, size_t place) {
    const char *text = json_string_value(json_array_get(sum, place));
    return memory_text(text != NULL ? text : "");
}

/* Either sum may be NULL. */
static void add_if_different(struct outcome *outcome, const json_t *ours, const json_t *theirs) {
    if (number_at(ours, SUM_ROWS) == number_at(theirs, SUM_ROWS) &&
        json_equal(json_array_get(ours, SUM_CHECKSUM), json_array_get(theirs, SUM_CHECKSUM)))
        return;
    const json_t *either = ours != NULL ? ours : theirs;
    ARRAY_PUSH(outcome->differences, outcome->count) =
        (struct difference){.range = number_at(either, SUM_RANGE),
                            .rows = {number_at(ours, SUM_ROWS), number_at(theirs, SUM_ROWS)},
                            .key = text_at(either, SUM_KEY),
                            .first = text_at(either, SUM_FIRST)};
}

static struct outcome contrast(json_t *const replies[SIDE_COUNT], size_t place, int bits) {
    struct outcome outcome = {.bits = bits};
    const json_t *sums[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const json_t *result = json_array_get(json_object_get(replies[side], "results"), place);
        sums[side] = json_object_get(result, "sums");
        outcome.moved |= request_flag(result, "moved");
        if (sums[side] == NULL && outcome.fault == NULL)
            outcome.fault =
                memory_printf("on the %s: %s", side_names[side], request_member(result, "fault"));
    }
    if (outcome.fault != NULL)
        return outcome;

    size_t count = json_array_size(sums[SIDE_TARGET]);
    AUTO_FREE int64_t *ranges = memory_zeroed(count, sizeof *ranges);
    CLEANUP(map_free) struct map unmatched = {};
    for (size_t i = 0; i < count; i++) {
        json_t *sum = json_array_get(sums[SIDE_TARGET], i);
        ranges[i] = number_at(sum, SUM_RANGE);
        map_put(&unmatched, &ranges[i], sizeof *ranges, sum);
    }
    for (size_t i = 0; i < json_array_size(sums[SIDE_SOURCE]); i++) {
        const json_t *ours = json_array_get(sums[SIDE_SOURCE], i);
        int64_t range = number_at(ours, SUM_RANGE);
        const json_t *theirs = map_find(&unmatched, &range, sizeof range);
        if (theirs != NULL)
            map_claim(&unmatched, &range, sizeof range)->value = NULL;
        outcome.rows += number_at(ours, SUM_ROWS);
        add_if_different(&outcome, ours, theirs);
    }
    size_t at = 0;
    for (const json_t *theirs; (theirs = map_next(&unmatched, &at)) != NULL;)
        add_if_different(&outcome, NULL, theirs);
    return outcome;
}

/* Takes over `common`. */
static bool ask_sums(struct sides *sides, json_t *pairs, json_t *common, int bits,
                     struct outcome *outcomes, size_t count, struct error *error) {
    json_t *details[SIDE_COUNT], *replies[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        json_t *shapes = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append(shapes, json_object_get(json_array_get(pairs, i), side_names[side]));
        details[side] = json_pack("{s:o,s:i}", "shapes", shapes, "bits", bits);
        json_object_update(details[side], common);
    }
    json_decref(common);
    if (!sides_ask_both(sides, "sums", details, replies, error))
        return false;
    for (size_t i = 0; i < count; i++)
        outcomes[i] = contrast(replies, i, bits);
    json_decref(replies[SIDE_SOURCE]);
    json_decref(replies[SIDE_TARGET]);
    return true;
}

bool narrow_start(struct sides *sides, json_t *pairs, struct outcome *outcomes,
                  struct error *error) {
    return ask_sums(sides, pairs, json_object(), 0, outcomes, json_array_size(pairs), error);
}

static int64_t rows_of(const struct difference *difference) {
    return difference->rows[SIDE_SOURCE] > difference->rows[SIDE_TARGET]
               ? difference->rows[SIDE_SOURCE]
               : difference->rows[SIDE_TARGET];
}

static int next_bits(const struct outcome *outcome) {
    int64_t rows = 0;
    for (size_t i = 0; i < outcome->count; i++)
        rows += rows_of(&outcome->differences[i]);
    int bits = outcome->bits + 1;
    for (size_t ranges = 4 * outcome->count; ranges <= RANGES_PER_REPLY; ranges *= 2)
        bits++;
    return rows <= KEYS_PER_REPLY ? PLACE_BITS : MIN(bits, PLACE_BITS);
}

/* Keeps few enough ranges that the next step can be the last. */
static void sample(struct outcome *outcome) {
    size_t kept = 1;
    for (int64_t rows = rows_of(outcome->differences); kept < DIFFERENCE_LIMIT; kept++) {
        rows += rows_of(&outcome->differences[kept]);
        if (rows > KEYS_PER_REPLY)
            break;
    }
    drop_differences(outcome, kept);
    outcome->sampled = true;
}

bool narrow_to_keys(struct sides *sides, json_t *pair, struct outcome *outcome,
                    struct error *error) {
    json_auto_t *pairs = json_pack("[O]", pair);
    do {
        struct outcome finer = {};
        if (!ask_sums(sides, pairs, outcome_ranges(outcome), next_bits(outcome), &finer, 1, error))
            return false;
        finer.rows = outcome->rows;
        finer.sampled = outcome->sampled;
        outcome_free(outcome);
        *outcome = finer;
        if (outcome->count > DIFFERENCE_LIMIT)
            sample(outcome);
    } while (outcome->count > 0 && outcome->bits < PLACE_BITS);
    return true;
}
