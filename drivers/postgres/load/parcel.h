/* One of Strait's own transactions, made on any thread for the capturing thread to write. */
#pragma once

#include "dataplane/flow/outlet.h"
#include "drivers/postgres/connection.h"

enum parcel_kind {
    PARCEL_NOTES,
    PARCEL_PLAN, /* once synced, the loads of `oids` may start */
    PARCEL_ROWS,
    PARCEL_END, /* once synced, its load is finished */
};

struct parcel {
    struct parcel *next;
    enum parcel_kind kind;
    struct arena arena;
    struct buffer rows;
    struct parcel_item *items;
    size_t item_count;
    Oid *oids;
    size_t oid_count;
    Oid load; /* with `attempt`, the load that it is a part of; or 0 */
    uint64_t attempt;
    uint64_t after; /* it stands after every commit before this position */
    bool *written;  /* if not NULL, set once it is in the outlet */
};

#define AUTO_PARCEL CLEANUP(parcel_release) struct parcel

struct parcel *parcel_new(enum parcel_kind kind);
/* Frees it and all that follow it. */
void parcel_free(struct parcel *parcel);
void parcel_release(struct parcel **parcel);

/* Copies the record's table and tokens. Its text stays where it is. */
void parcel_add(struct parcel *parcel, struct record record);
bool parcel_write(const struct parcel *parcel, struct outlet *outlet, struct error *error);
/* The same as a part of the transaction that is open. */
bool parcel_write_inside(const struct parcel *parcel, struct outlet *outlet, struct error *error);
