/* Random changes are made to a model table one by one, and to a copy through a fold. */
#include "dataplane/flow/fold.h"
#include "tests/unit/support.h"

#define WIDTH 3
#define ROWS 12

static const char *const texts[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11"};

struct row {
    bool present;
    struct value values[WIDTH];
};

struct trial {
    uint64_t seed;
    bool keyed;
    struct fold fold;
    struct arena arena;
    struct row source[ROWS], target[ROWS];
    size_t barriers;
};

static struct value any_value(struct trial *trial, size_t choices) {
    const char *text = texts[random_below(&trial->seed, choices)];
    return value_of(text, strlen(text));
}

static struct row *find(struct row *rows, const struct value *image, size_t width) {
    for (struct row *row = rows; row < rows + ROWS; row++) {
        size_t same = 0;
        while (row->present && same < width && value_equal(row->values[same], image[same]))
            same++;
        if (same == width)
            return row;
    }
    return NULL;
}

static struct row *find_old(struct trial *trial, const struct value *image) {
    struct row *row = find(trial->target, image, trial->keyed ? 1 : WIDTH);
    assert_non_null(row);
    return row;
}

/* The fold's arena is reset, so the model keeps its own spelling of each value. */
static void overwrite(struct row *row, const struct value *after) {
    for (size_t i = 0; i < WIDTH; i++)
        for (size_t t = 0; t < COUNT_OF(texts); t++)
            if (value_equal(after[i], value_of(texts[t], strlen(texts[t]))))
                row->values[i] = value_of(texts[t], strlen(texts[t]));
}

static void insert(struct trial *trial, const struct value *after) {
    assert_true(!trial->keyed || find(trial->target, after, 1) == NULL);
    struct row *row = trial->target;
    while (row->present)
        row++;
    *row = (struct row){.present = true};
    overwrite(row, after);
}

static void check_summaries(const struct trial *trial, const struct net_change *changes,
                            size_t count) {
    for (const struct net_change *change = changes; change < changes + count; change++) {
        const struct value *image = change->after != NULL ? change->after : change->before;
        bool whole = true;
        for (size_t i = 0; change->after != NULL && i < WIDTH; i++)
            whole &= value_is_known(image[i]);
        assert_int_equal(change->whole, whole);
        assert_int_equal(change->size, image_size(trial->fold.table, image));
        assert_true(change == changes || change[-1].order <= change->order);
    }
}

/* As one statement would, the updates all find their rows before any is changed. */
static void flush(struct trial *trial) {
    struct net_changes net = fold_take(&trial->fold, &trial->arena);
    check_summaries(trial, net.deletes, net.delete_count);
    check_summaries(trial, net.updates, net.update_count);
    check_summaries(trial, net.inserts, net.insert_count);
    for (size_t i = 0; i < net.delete_count; i++)
        find_old(trial, net.deletes[i].before)->present = false;
    struct row *updated[ROWS];
    for (size_t i = 0; i < net.update_count; i++) {
        updated[i] = find_old(trial, net.updates[i].before);
        updated[i]->present = false;
    }
    for (size_t i = 0; i < net.update_count; i++) {
        updated[i]->present = true;
        overwrite(updated[i], net.updates[i].after);
    }
    for (size_t i = 0; i < net.insert_count; i++)
        insert(trial, net.inserts[i].after);
    arena_reset(&trial->arena);
}

static void give(struct trial *trial, const struct record *change) {
    if (fold_add(&trial->fold, &trial->arena, change))
        return;
    trial->barriers++;
    if (change->after == NULL)
        abort();
    flush(trial);
    overwrite(find_old(trial, change_old_image(change)), change->after);
}

static void change_a_row(struct trial *trial) {
    struct row *row = &trial->source[random_below(&trial->seed, ROWS)];
    struct row old = *row;
    struct value after[WIDTH] = {any_value(trial, trial->keyed ? ROWS : 2), any_value(trial, 2),
                                 any_value(trial, 2)};
    struct record change = {.kind = RECORD_INSERT, .table = trial->fold.table, .after = after};
    bool key_free = !trial->keyed || find(trial->source, after, 1) == NULL;
    if (old.present && random_below(&trial->seed, 4) == 0) {
        change = (struct record){.kind = RECORD_DELETE, .before = old.values};
        row->present = false;
    } else if (old.present) {
        change.kind = RECORD_UPDATE;
        if (!key_free)
            after[0] = old.values[0];
        if (random_below(&trial->seed, 2) == 0)
            after[2] = (struct value){.kind = VALUE_UNCHANGED};
        change.before = key_free ? old.values : NULL;
        overwrite(row, after);
        if (trial->keyed)
            old.values[1] = old.values[2] = (struct value){.kind = VALUE_ABSENT};
    } else if (key_free) {
        row->present = true;
        overwrite(row, after);
    } else {
        return;
    }
    give(trial, &change);
}

static size_t run_trial(uint64_t seed, bool keyed) {
    static const struct column columns[WIDTH] = {{.type = COLUMN_INTEGER}};
    static const struct table table = {.column_count = WIDTH, .columns = columns};
    static const uint16_t key[] = {0};
    struct trial trial = {
        .seed = seed,
        .keyed = keyed,
        .fold = {.table = &table, .key = key, .key_count = keyed, .may_rekey = seed % 4 != 0}};
    for (int step = 0; step < 300; step++) {
        change_a_row(&trial);
        if (random_below(&trial.seed, 40) == 0)
            flush(&trial);
    }
    flush(&trial);
    for (const struct row *row = trial.source; row < trial.source + ROWS; row++) {
        struct row *twin = row->present ? find(trial.target, row->values, WIDTH) : NULL;
        assert_true(row->present == (twin != NULL));
        if (twin != NULL)
            twin->present = false;
    }
    for (const struct row *row = trial.target; row < trial.target + ROWS; row++)
        assert_false(row->present);
    arena_free(&trial.arena);
    return trial.barriers;
}

static void test_keyed_net_changes_equal_the_changes(UNUSED void **state) {
    size_t barriers = 0;
    for (uint64_t seed = 1; seed <= 500; seed++)
        barriers += run_trial(seed, true);
    assert_true(barriers > 0);
}

static void test_keyless_changes_always_fold(UNUSED void **state) {
    for (uint64_t seed = 1; seed <= 500; seed++)
        assert_int_equal(run_trial(seed, false), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keyed_net_changes_equal_the_changes),
        cmocka_unit_test(test_keyless_changes_always_fold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
