#include "drivers/postgres/load/parcel.h"

struct parcel_item {
    struct record record;
    struct scan table; /* encoded, since only the capturing thread may use the catalog */
};

struct parcel *parcel_new(enum parcel_kind kind) {
    struct parcel *parcel = memory_zeroed(1, sizeof *parcel);
    parcel->kind = kind;
    return parcel;
}

void parcel_free(struct parcel *parcel) {
    while (parcel != NULL) {
        struct parcel *next = parcel->next;
        arena_free(&parcel->arena);
        buffer_free(&parcel->rows);
        free(parcel->items);
        free(parcel->oids);
        free(parcel);
        parcel = next;
    }
}

void parcel_release(struct parcel **parcel) {
    parcel_free(*parcel);
}

void parcel_add(struct parcel *parcel, struct record record) {
    struct arena *arena = &parcel->arena;
    AUTO_BUFFER table = {};
    if (record.table != NULL)
        table_encode(&table, record.table);
    record = record_copy(arena, &record);
    record.table = NULL;
    ARRAY_PUSH(parcel->items, parcel->item_count) = (struct parcel_item){
        .record = record,
        .table = scan_over(arena_copy(arena, table.data, table.size), table.size)};
}

bool parcel_write_inside(const struct parcel *parcel, struct outlet *outlet, struct error *error) {
    for (size_t i = 0; i < parcel->item_count; i++) {
        struct parcel_item item = parcel->items[i];
        if (scan_left(&item.table) > 0)
            item.record.table = catalog_decode(outlet_catalog(outlet), &item.table);
        if (!outlet_add(outlet, &item.record, error))
            return false;
    }
    return true;
}

bool parcel_write(const struct parcel *parcel, struct outlet *outlet, struct error *error) {
    outlet_begin_own(outlet);
    return parcel_write_inside(parcel, outlet, error) &&
           outlet_commit(outlet, outlet_position(outlet), error);
}
