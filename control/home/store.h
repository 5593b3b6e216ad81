/* A small SQLite database with a format version, which only its owner can read. Several processes
 * may open one, and any thread may use it. */
#pragma once

#include "dataplane/base/memory.h"

struct store;

/* The arguments of a statement, bound as text to ?1, ?2 and so on. */
struct store_values {
    const char *const *items;
    size_t count;
};

#define VALUES(...)                                                                                \
    ((struct store_values){(const char *const[]){__VA_ARGS__},                                     \
                           COUNT_OF(((const char *const[]){__VA_ARGS__}))})
#define NO_VALUES ((struct store_values){NULL, 0})

/* Gets one row. A NULL column is ""; all are valid until it returns. */
typedef void store_row_handler(void *context, const char *const *columns);

/* With a `schema`, makes the database if need be; without, that is ERROR_MISSING. */
struct store *store_open(const char *path, int version, const char *schema, struct error *error);
void store_close(struct store *store);

bool store_query(struct store *store, const char *sql, struct store_values values,
                 store_row_handler *handler, void *context, struct error *error);
bool store_run(struct store *store, const char *sql, struct store_values values,
               struct error *error);
/* The first column of the last row, which the caller frees, or NULL in `*text` if there is none. */
bool store_text(struct store *store, const char *sql, struct store_values values, char **text,
                struct error *error);

/* A write transaction, which holds off other threads and processes. */
bool store_begin(struct store *store, struct error *error);
/* Commits if `succeeded`, else rolls back. True only after a commit. */
bool store_end(struct store *store, bool succeeded, struct error *error);
