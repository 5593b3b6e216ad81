/* A fold_row follows one row through the batch. With a key, it is found by the key's text, which
 * the source reports exactly as stored. Without, it is found by its whole current image, and rows
 * with equal images are interchangeable, so any one of them will do. */
#include "dataplane/flow/fold.h"

#include <stddef.h>

struct fold_row {
    struct fold_row *next;
    struct fold_row *twin;      /* keyless: another row with the same image */
    const struct value *before; /* the row as the target has it; NULL if it has none */
    struct value *after;        /* NULL if the row is gone */
    uint64_t changed_at;
};

/* The values of a row, after what is known of them all, which spares going through them again. */
struct image {
    uint32_t size;
    bool whole;
    struct value values[];
};

static struct image *image_of(const struct value *values) {
    return (struct image *)((char *)values - offsetof(struct image, values));
}

static struct value *copy_image(const struct fold *fold, struct arena *arena,
                                const struct value *values) {
    size_t count = fold->table->column_count, size = image_size(fold->table, values);
    struct image *copy = arena_take(arena, sizeof *copy + count * sizeof *values + size);
    char *room = (char *)(copy->values + count);
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        struct value value = values[i];
        if (value.kind == VALUE_TEXT) {
            copy_bytes(room, value.text, value.size);
            value.text = room;
            room += value.size;
        } else {
            whole &= value.kind == VALUE_NULL;
        }
        copy->values[i] = value;
    }
    *copy = (struct image){.size = (uint32_t)size, .whole = whole};
    return copy->values;
}

/* Lays the change over `values`, or over nothing if that is NULL. */
static struct value *merge_new(const struct fold *fold, struct arena *arena, struct value *values,
                               const struct record *change) {
    size_t count = fold->table->column_count;
    if (values == NULL && change->before == NULL)
        return copy_image(fold, arena, change->after);
    struct image *image = values != NULL
                              ? image_of(values)
                              : arena_zeroed(arena, 1, sizeof *image + count * sizeof *values);
    image->whole = true;
    for (size_t i = 0; i < count; i++) {
        struct value value = change_new_value(change, i), *kept = &image->values[i];
        if ((value_is_known(value) || kept->kind == VALUE_ABSENT) && !value_equal(value, *kept)) {
            image->size += value.size - kept->size;
            *kept = value;
            if (value.kind == VALUE_TEXT)
                kept->text = arena_copy(arena, value.text, value.size);
        }
        image->whole &= value_is_known(*kept);
    }
    return image->values;
}

static struct fold_row *add_row(struct fold *fold, struct arena *arena) {
    struct fold_row *row = arena_zeroed(arena, 1, sizeof *row);
    *(fold->last != NULL ? &fold->last->next : &fold->first) = row;
    fold->last = row;
    fold->row_count++;
    row->changed_at = ++fold->clock;
    return row;
}

static struct fold_row *add_new_row(struct fold *fold, struct arena *arena) {
    fold->new_count++;
    return add_row(fold, arena);
}

static size_t identity_width(const struct fold *fold) {
    return fold->key_count > 0 ? fold->key_count : fold->table->column_count;
}

static size_t identity_column(const struct fold *fold, size_t place) {
    return fold->key_count > 0 ? fold->key[place] : place;
}

static struct map_slot *claim(struct fold *fold, struct arena *arena, const struct value *image) {
    struct buffer *name = &fold->scratch;
    name->size = 0;
    buffer_put_byte(name, 0);
    for (size_t i = 0; i < identity_width(fold); i++) {
        struct value value = image[identity_column(fold, i)];
        buffer_put_varint(name, value.kind + (uint64_t)value.size);
        if (value.kind == VALUE_TEXT)
            buffer_append(name, value.text, value.size);
    }
    struct map_slot *slot = map_claim(&fold->rows, name->data, name->size);
    if (slot->key == name->data)
        slot->key = arena_copy(arena, name->data, name->size);
    return slot;
}

static void index_row(struct fold *fold, struct arena *arena, struct fold_row *row) {
    struct map_slot *slot = claim(fold, arena, row->after);
    row->twin = slot->value;
    slot->value = row;
}

/* Inserts are indexed only once something looks for a row, which in a log table is never. */
static void index_inserts(struct fold *fold, struct arena *arena) {
    struct fold_row *row = fold->last_indexed != NULL ? fold->last_indexed->next : fold->first;
    for (; row != NULL; row = row->next)
        index_row(fold, arena, row);
}

static void add_keyless(struct fold *fold, struct arena *arena, const struct record *change) {
    struct map_slot *slot = claim(fold, arena, change->before);
    struct fold_row *row = slot->value;
    if (row != NULL) {
        slot->value = row->twin;
    } else {
        row = add_row(fold, arena);
        row->before = copy_image(fold, arena, change->before);
    }
    row->after = change->after != NULL ? merge_new(fold, arena, row->after, change) : NULL;
    if (row->after != NULL)
        index_row(fold, arena, row);
}

static bool changes_key(const struct fold *fold, const struct record *change) {
    for (size_t i = 0; change->before != NULL && i < fold->key_count; i++)
        if (!value_equal(change->before[fold->key[i]], change_new_value(change, fold->key[i])))
            return true;
    return false;
}

/* Whether the update, laid over what the batch knows of its row, gives every column. */
static bool gives_whole_row(const struct fold *fold, const struct fold_row *row,
                            const struct record *change) {
    for (size_t i = 0; i < fold->table->column_count; i++)
        if (!value_is_known(change_new_value(change, i)) &&
            (row == NULL || !value_is_known(row->after[i])))
            return false;
    return true;
}

static bool add_keyed(struct fold *fold, struct arena *arena, const struct record *change) {
    struct map_slot *slot = claim(fold, arena, change_old_image(change));
    struct fold_row *row = slot->value;
    /* A change to a row that the batch has deleted is for the target to report. */
    if (row != NULL && row->after == NULL)
        return false;
    bool rekey = change->after != NULL && changes_key(fold, change);
    if (rekey && !(fold->may_rekey && gives_whole_row(fold, row, change)))
        return false;

    bool stays = change->after != NULL && !rekey;
    if (!stays && row != NULL && row->before == NULL && fold->keeps_inserts)
        return false;
    if (row == NULL) {
        slot->value = row = add_row(fold, arena);
        row->before =
            stays ? merge_new(fold, arena, NULL, change) : copy_image(fold, arena, change->before);
        row->after = stays ? (struct value *)row->before : NULL;
    } else if (stays) {
        merge_new(fold, arena, row->after, change);
    }
    row->changed_at = ++fold->clock;
    if (stays)
        return true;

    const struct value *known = row->after;
    row->after = NULL;
    if (rekey) {
        struct fold_row *moved = add_new_row(fold, arena);
        moved->after =
            merge_new(fold, arena, known != NULL ? copy_image(fold, arena, known) : NULL, change);
        index_row(fold, arena, moved);
    }
    return true;
}

bool fold_add(struct fold *fold, struct arena *arena, const struct record *change) {
    if (change->kind == RECORD_INSERT) {
        add_new_row(fold, arena)->after = merge_new(fold, arena, NULL, change);
        return true;
    }
    index_inserts(fold, arena);
    bool folded = true;
    if (fold->key_count > 0)
        folded = add_keyed(fold, arena, change);
    else
        add_keyless(fold, arena, change);
    fold->last_indexed = fold->last;
    return folded;
}

static uint64_t order_of(const struct fold *fold, const struct value *image) {
    struct value value = image[fold->key[0]];
    uint64_t order = 0;
    if (value.kind != VALUE_TEXT)
        return 0;
    if (fold->table->columns[fold->key[0]].type != COLUMN_INTEGER) {
        memcpy(&order, value.text, MIN(value.size, sizeof order));
        return be64toh(order);
    }
    for (size_t i = 0; i < value.size; i++)
        order = order * 10 + (uint8_t)(value.text[i] - '0');
    return order;
}

/* A radix sort, by each byte in which the orders differ. Returns `changes` or a copy. */
static struct net_change *sort(struct arena *arena, struct net_change *changes, size_t count) {
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= changes[i].order ^ changes[0].order;
    struct net_change *spare = arena_take(arena, differing != 0 ? count * sizeof *spare : 0);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) == 0)
            continue;
        uint32_t starts[256 + 1] = {};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(changes[i].order >> shift) + 1]++;
        for (size_t byte = 1; byte < 256; byte++)
            starts[byte] += starts[byte - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(changes[i].order >> shift)]++] = changes[i];
        struct net_change *sorted = spare;
        spare = changes;
        changes = sorted;
    }
    return changes;
}

struct net_changes fold_take(struct fold *fold, struct arena *arena) {
    size_t found = fold->row_count - fold->new_count;
    struct net_changes net = {
        .deletes = arena_take(arena, found * sizeof(struct net_change)),
        .updates = arena_take(arena, found * sizeof(struct net_change)),
        .inserts = arena_take(arena, fold->new_count * sizeof(struct net_change)),
    };
    for (const struct fold_row *row = fold->first; row != NULL; row = row->next) {
        if (row->before == NULL && row->after == NULL)
            continue;
        const struct image *image = image_of(row->after != NULL ? row->after : row->before);
        struct net_change change = {.before = row->before,
                                    .after = row->after,
                                    .size = image->size,
                                    .whole = row->after == NULL || image->whole};
        if (fold->by_time)
            change.order = row->changed_at;
        else if (row->before != NULL && fold->key_count > 0)
            change.order = order_of(fold, row->before);
        if (row->before != NULL && row->after != NULL)
            net.updates[net.update_count++] = change;
        else if (row->before != NULL)
            net.deletes[net.delete_count++] = change;
        else
            net.inserts[net.insert_count++] = change;
    }
    net.deletes = sort(arena, net.deletes, net.delete_count);
    net.updates = sort(arena, net.updates, net.update_count);
    net.inserts = sort(arena, net.inserts, net.insert_count);
    fold_free(fold);
    return net;
}

void fold_free(struct fold *fold) {
    map_free(&fold->rows);
    buffer_free(&fold->scratch);
    fold->first = fold->last = fold->last_indexed = NULL;
    fold->row_count = fold->new_count = 0;
}
