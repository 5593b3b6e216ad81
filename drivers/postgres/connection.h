/* A libpq connection with Strait's session settings, whose waits end when a stop is requested.
 * One thread uses it at a time. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/base/stop.h"

#include <libpq-fe.h>

#define APPLICATION_NAME "strait"
/* Milliseconds to wait for one of the application's locks while holding another. In a deadlock the
 * server ends whoever has waited for a second, and that must not be the application. */
#define LOCK_PATIENCE 400
/* Microseconds from 1970 to PostgreSQL's epoch. */
#define POSTGRES_EPOCH INT64_C(946684800000000)
/* How the data of a COPY in binary start: this with its NUL, and then zeros. */
#define COPY_SIGNATURE "PGCOPY\n\377\r\n"
#define COPY_HEADER_SIZE 19

enum connection_kind {
    CONNECTION_PLAIN,
    CONNECTION_SOURCE,
    CONNECTION_REPLICATION,
    CONNECTION_TARGET,
};

struct connection {
    PGconn *pg;
    enum connection_kind kind;
    const struct stop *stop; /* may be NULL */
    /* If set, called each second that a wait lasts. */
    void (*on_slow)(void *context);
    void *slow_context;
    const char **prepared; /* the SQL of connection_query_often */
    size_t prepared_count;
};

#define AUTO_CONNECTION CLEANUP(connection_release) struct connection
#define AUTO_RESULT CLEANUP(result_release) PGresult

struct connection *connection_open(const char *conninfo, enum connection_kind kind,
                                   const struct stop *stop, struct error *error);
/* Accepts NULL. */
void connection_close(struct connection *connection);
/* Also waits briefly for the session to end, so that the server has room for another. */
void connection_close_fully(struct connection *connection);
void connection_release(struct connection **connection);
/* UTF8, or SQL_ASCII for a source that does not know what its bytes mean. */
const char *connection_encoding(const struct connection *connection);
bool connection_set_encoding(struct connection *connection, const char *encoding,
                             struct error *error);

/* Runs SQL with any number of text parameters, and gives its last result, or NULL on an error.
 * Without parameters it may hold several statements. A COPY is left in progress. */
#define connection_query(connection, error, ...)                                                   \
    connection_query_list(connection, error, (const char *const[]){__VA_ARGS__},                   \
                          COUNT_OF(((const char *const[]){__VA_ARGS__})))
/* The same, for when only success matters. */
#define connection_run(connection, error, ...)                                                     \
    result_discard(connection_query(connection, error, __VA_ARGS__))
PGresult *connection_query_list(struct connection *connection, struct error *error,
                                const char *const *sql_and_parameters, size_t count);
/* The same for a string constant with parameters, which is parsed and planned only once. */
#define connection_query_often(connection, error, ...)                                             \
    connection_query_prepared(connection, error, (const char *const[]){__VA_ARGS__},               \
                              COUNT_OF(((const char *const[]){__VA_ARGS__})))
PGresult *connection_query_prepared(struct connection *connection, struct error *error,
                                    const char *const *sql_and_parameters, size_t count);
/* Drops all of the session's prepared statements. */
bool connection_deallocate(struct connection *connection, struct error *error);
/* Ends a failed transaction, and leaves the caller's error alone. */
void connection_roll_back(struct connection *connection);

/* Sends what libpq holds. */
bool connection_flush(struct connection *connection, struct error *error);
/* Waits for input and reads it. */
bool connection_receive(struct connection *connection, struct error *error);
/* PQgetResult without blocking past a stop. `*result` is NULL at the end of a statement. */
bool connection_next(struct connection *connection, PGresult **result, struct error *error);
/* The last result of what was sent, as connection_query gives it. */
PGresult *connection_finish(struct connection *connection, struct error *error);
/* Fills the error from a failed result, or from the connection if that is NULL. Returns false. */
bool connection_fail(struct connection *connection, const PGresult *result, struct error *error);

/* Ends a replication stream, and drops what is left of it. */
bool connection_end_stream(struct connection *connection, struct error *error);
/* Runs a COPY FROM STDIN on all of `data`, and checks that it makes `rows` rows. */
bool connection_copy_in(struct connection *connection, const char *sql, const void *data,
                        size_t size, size_t rows, struct error *error);
/* Runs a COPY TO STDOUT, and passes each row to `take`. */
typedef bool copy_taker(void *context, const char *row, size_t size, struct error *error);
bool connection_copy_out(struct connection *connection, const char *sql, copy_taker *take,
                         void *context, struct error *error);

void result_release(PGresult **result);
/* Frees the result; false if it is NULL. */
bool result_discard(PGresult *result);
/* Cells by column name. NULL reads as "", 0 and false. */
const char *result_text(const PGresult *result, int row, const char *column);
int64_t result_number(const PGresult *result, int row, const char *column);
bool result_flag(const PGresult *result, int row, const char *column);

bool error_has_state(const struct error *error, const char *prefix);

struct number_text {
    char text[24];
};

/* A number as a parameter. */
struct number_text number_text(int64_t number);
