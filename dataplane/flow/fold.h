/* One table's net changes in a batch. Applying all deletes, then all updates, then all inserts
 * leaves the table as the changes in their own order would. One thread uses a fold. */
#pragma once

#include "dataplane/base/map.h"
#include "dataplane/trail/record.h"

/* With a key, `before` is any image that holds the key; without, it is the whole old row. */
struct net_change {
    const struct value *before; /* NULL for an insert */
    const struct value *after;  /* NULL for a delete; an update's may hold VALUE_UNCHANGED */
    /* The rest are set by fold_take. */
    uint64_t order; /* sorts roughly as the first key column does, unless by_time */
    uint32_t size;  /* of the texts in `after`, or else in `before` */
    bool whole;     /* `after` gives every column, or is NULL */
};

struct net_changes {
    struct net_change *deletes, *updates, *inserts;
    size_t delete_count, update_count, insert_count;
};

/* Set the first six members and zero the rest. */
struct fold {
    const struct table *table;
    const uint16_t *key; /* columns whose values no two rows share; none if rows may be equal */
    size_t key_count;
    bool may_rekey;     /* a key change may become a delete and an insert */
    bool by_time;       /* `order` is that of each row's last change, for inserts too */
    bool keeps_inserts; /* an insert and a later delete do not cancel */

    struct fold_row *first, *last;
    size_t row_count, new_count; /* the new ones are those that the target lacks */
    uint64_t clock;
    struct fold_row *last_indexed;
    struct map rows;
    struct buffer scratch;
};

/* Takes an insert, update or delete, copying it into the arena. False if it cannot be folded: the
 * caller then applies what the fold holds, and after that the change on its own. */
bool fold_add(struct fold *fold, struct arena *arena, const struct record *change);
/* Empties the fold. The result is in the arena. Deletes and updates with a key are sorted, so that
 * they visit the index in order. */
struct net_changes fold_take(struct fold *fold, struct arena *arena);
void fold_free(struct fold *fold);

/* Sorted changes lie all over their arena, so a loop over them calls this to fetch some ahead. */
static inline void net_changes_prefetch(const struct net_change *changes, size_t count, size_t at) {
    enum {
        AHEAD = 8,
        LINE = 64,
        LINES = 3
    };
    if (at + AHEAD >= count)
        return;
    const struct net_change *change = &changes[at + AHEAD];
    const char *image = (const char *)(change->after != NULL ? change->after : change->before);
    for (size_t line = 0; line < LINES; line++)
        __builtin_prefetch(image + line * LINE);
}

/* The image by which a change finds its row. */
static inline const struct value *change_old_image(const struct record *change) {
    return change->before != NULL ? change->before : change->after;
}

/* The new value of a column, taken from the old row where the update left it alone. */
static inline struct value change_new_value(const struct record *change, size_t column) {
    if (change->after[column].kind == VALUE_UNCHANGED && change->before != NULL &&
        value_is_known(change->before[column]))
        return change->before[column];
    return change->after[column];
}
