#include "drivers/postgres/connection.h"

#include "dataplane/base/file.h"
#include "drivers/postgres/sql.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#define OLDEST_SERVER 140000
#define COPY_SLICE (256 * KIB)

/* Values must read the same on every server, and no limit meant for applications may end Strait's
 * work. Settings that a server lacks are skipped. Behind a pooler the process ids differ and
 * nothing is set, so other clients of the pool inherit nothing. */
static const char pin_settings[] =
    "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES"
    "  ('search_path', 'pg_catalog, pg_temp'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),"
    "  ('TimeZone', 'UTC'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),"
    "  ('lc_monetary', 'C'), ('xmloption', 'content'), ('array_nulls', 'on'),"
    "  ('row_security', 'off'), ('standard_conforming_strings', 'on'),"
    "  ('quote_all_identifiers', 'off'), ('transform_null_equals', 'off'),"
    "  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),"
    "  ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),"
    "  ('default_transaction_read_only', 'off'),"
    "  ('default_transaction_isolation', 'read committed'), ('synchronous_commit', 'local'),"
    "  ('client_min_messages', 'error'), ('jit', 'off'), ('tcp_keepalives_idle', '15'),"
    "  ('tcp_keepalives_interval', '5'), ('client_connection_check_interval', '500')"
    ") AS pinned (name, value)"
    " WHERE pg_catalog.current_setting(name, true) IS NOT NULL"
    "   AND pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) %u";

static const char *side_of(enum connection_kind kind) {
    if (kind == CONNECTION_PLAIN)
        return "database";
    return kind == CONNECTION_TARGET ? "target" : "source";
}

/* libpq's messages run over several indented lines. */
static void flatten(char *text) {
    char *out = text;
    for (const char *in = text; *in != '\0'; in++) {
        bool space = strchr(" \t\n", *in) != NULL;
        if (!space)
            *out++ = *in;
        else if (in[1] != '\0' && strchr(" \t\n", in[1]) == NULL)
            *out++ = ' ';
    }
    *out = '\0';
}

/* libpq gives no SQLSTATE for a refused login, so its text has to tell. */
static void explain_refusal(PGconn *pg, enum connection_kind kind, struct error *error) {
    static const struct {
        const char *sign, *remedy;
        enum error_code code;
    } causes[] = {
        {"startup parameter",
         "this is a connection pooler, and Strait needs a direct connection: give the server's own host and port",
         ERROR_FAILED},
        {"password", "correct the user and password, in the connection string or in ~/.pgpass",
         ERROR_FAILED},
        {"authentication failed", "correct the user, or its method in pg_hba.conf", ERROR_FAILED},
        {"pg_hba.conf", "add a line for this host and user to pg_hba.conf", ERROR_FAILED},
        {"does not exist", "correct the name, or create what it names", ERROR_FAILED},
        {"WAL sender", "run ALTER ROLE ... REPLICATION for this user", ERROR_FAILED},
        {"start walsender", "run ALTER ROLE ... REPLICATION for this user", ERROR_FAILED},
        {"max_wal_senders", "raise max_wal_senders and restart the server", ERROR_TRANSIENT},
        {"permi", "give the user LOGIN, and CONNECT on the database", ERROR_FAILED},
        {"", "check the host and port, and that the server is running", ERROR_TRANSIENT},
    };
    size_t cause = 0;
    while (strstr(PQerrorMessage(pg), causes[cause].sign) == NULL)
        cause++;
    error_set(error, causes[cause].code, "cannot connect to the %s: %s", side_of(kind),
              PQerrorMessage(pg));
    flatten(error->message);
    error_hint(error, "%s", causes[cause].remedy);
}

static void ignore_notice(UNUSED void *context, UNUSED const char *message) {
}

static bool pin_session(struct connection *connection, struct error *error) {
    AUTO_FREE char *sql = sql_make(pin_settings, (size_t)PQbackendPID(connection->pg));
    AUTO_RESULT *pinned = connection_query(connection, error, sql);
    if (pinned == NULL)
        return false;
    if (PQserverVersion(connection->pg) < OLDEST_SERVER)
        return error_refuse(error, "upgrade it to PostgreSQL 14 or later",
                            "the %s runs PostgreSQL %s, which is too old",
                            side_of(connection->kind),
                            PQparameterStatus(connection->pg, "server_version"));
    if (PQntuples(pinned) == 0)
        return error_refuse(error, "give the PostgreSQL server's own host and port",
                            "the %s is behind a connection pooler, and Strait needs a direct "
                            "connection",
                            side_of(connection->kind));
    const char *stored = PQparameterStatus(connection->pg, "server_encoding");
    return connection->kind == CONNECTION_TARGET || strcmp(stored, "SQL_ASCII") != 0 ||
           connection_set_encoding(connection, stored, error);
}

/* libpq's own complaint would quote the string, password and all. */
static bool check_syntax(const char *conninfo, enum connection_kind kind, struct error *error) {
    if (strchr(conninfo, '=') == NULL && strstr(conninfo, "://") == NULL)
        return true;
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    PQconninfoFree(options);
    return options != NULL ||
           error_refuse(error,
                        "write postgresql://user@host:port/database or \"host=... dbname=...\", "
                        "and percent-encode special characters in a URI",
                        "the %s's connection string is not a valid URI or list of settings",
                        side_of(kind));
}

struct connection *connection_open(const char *conninfo, enum connection_kind kind,
                                   const struct stop *stop, struct error *error) {
    if (!check_syntax(conninfo, kind, error))
        return NULL;
    /* What stands before dbname is a default, and what stands after overrides the user's string. */
    const char *keywords[] = {"connect_timeout",      "keepalives_idle", "keepalives_interval",
                              "target_session_attrs", "dbname",          "application_name",
                              "client_encoding",      "replication",     NULL};
    const char *values[] = {"10",     "15",
                            "5",      "primary",
                            conninfo, APPLICATION_NAME,
                            "UTF8",   kind == CONNECTION_REPLICATION ? "database" : "off",
                            NULL};
    struct connection *connection = memory_zeroed(1, sizeof *connection);
    *connection = (struct connection){
        .pg = PQconnectdbParams(keywords, values, 1), .kind = kind, .stop = stop};
    if (PQstatus(connection->pg) != CONNECTION_OK) {
        explain_refusal(connection->pg, kind, error);
    } else {
        PQsetNoticeProcessor(connection->pg, ignore_notice, NULL);
        PQsetnonblocking(connection->pg, 1);
        if (pin_session(connection, error))
            return connection;
    }
    connection_close(connection);
    return NULL;
}

void connection_close(struct connection *connection) {
    if (connection == NULL)
        return;
    PQfinish(connection->pg);
    free(connection->prepared);
    free(connection);
}

/* The server keeps its socket open until its process ends. */
void connection_close_fully(struct connection *connection) {
    AUTO_CLOSE int copy = fcntl(PQsocket(connection->pg), F_DUPFD_CLOEXEC, 0);
    connection_close(connection);
    poll(&(struct pollfd){.fd = copy, .events = POLLRDHUP}, 1, 1000);
}

void connection_release(struct connection **connection) {
    connection_close(*connection);
}

const char *connection_encoding(const struct connection *connection) {
    return pg_encoding_to_char(PQclientEncoding(connection->pg));
}

bool connection_set_encoding(struct connection *connection, const char *encoding,
                             struct error *error) {
    /* Bytes of unknown meaning pass as the server's own. Called SQL_ASCII, they would escape the
     * checks of COPY. */
    const char *wanted = strcmp(encoding, "SQL_ASCII") == 0
                             ? PQparameterStatus(connection->pg, "server_encoding")
                             : "UTF8";
    if (strcmp(connection_encoding(connection), wanted) == 0)
        return true;
    /* A replication connection takes no parameters. */
    AUTO_FREE char *sql = sql_make("SET client_encoding = %L", wanted);
    return connection_run(connection, error, sql);
}

static enum error_code code_of(const char *state) {
    /* Lost connections, deadlocks, exhausted resources, busy objects, shutdowns, and a server
     * that has become a standby. */
    static const char *const passing[] = {"08", "40", "53", "55006", "55P03", "57", "25006"};
    if (strcmp(state, "53100") == 0)
        return ERROR_NO_SPACE;
    for (size_t i = 0; i < COUNT_OF(passing) && strcmp(state, "08P01") != 0; i++)
        if (strncmp(state, passing[i], strlen(passing[i])) == 0)
            return ERROR_TRANSIENT;
    return ERROR_FAILED;
}

bool connection_fail(struct connection *connection, const PGresult *result, struct error *error) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (state == NULL) {
        error_set(error, ERROR_TRANSIENT, "lost the connection to the %s: %s",
                  side_of(connection->kind), PQerrorMessage(connection->pg));
        flatten(error->message);
        return false;
    }
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    bool lost = PQstatus(connection->pg) != CONNECTION_OK;
    /* Catalog functions fail so on an object that is dropped or detached while they look. */
    bool raced = connection->kind == CONNECTION_SOURCE && strcmp(state, "XX000") == 0;
    error_set(error, lost || raced ? ERROR_TRANSIENT : code_of(state), "%.500s%s%.300s",
              PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail != NULL ? ": " : "",
              detail != NULL ? detail : "");
    flatten(error->message);
    text_format(error->state, sizeof error->state, "%s", state);
    return error_hint(error, "%s", hint != NULL ? hint : "");
}

static bool await(struct connection *connection, short events, struct error *error) {
    struct pollfd watched[] = {
        {.fd = PQsocket(connection->pg), .events = events},
        {.fd = connection->stop != NULL ? stop_descriptor(connection->stop) : -1, .events = POLLIN},
    };
    if (watched[0].fd < 0)
        return connection_fail(connection, NULL, error);
    while (poll(watched, COUNT_OF(watched), 1000) <= 0)
        if (connection->on_slow != NULL)
            connection->on_slow(connection->slow_context);
    if (watched[1].revents != 0)
        return error_set(error, ERROR_TRANSIENT, "stopped on request");
    return PQconsumeInput(connection->pg) || connection_fail(connection, NULL, error);
}

bool connection_flush(struct connection *connection, struct error *error) {
    int unsent;
    /* Reading meanwhile keeps a server with a full socket from waiting on us. */
    while ((unsent = PQflush(connection->pg)) > 0)
        if (!await(connection, POLLIN | POLLOUT, error))
            return false;
    return unsent == 0 || connection_fail(connection, NULL, error);
}

bool connection_receive(struct connection *connection, struct error *error) {
    return await(connection, POLLIN, error);
}

bool connection_next(struct connection *connection, PGresult **result, struct error *error) {
    while (PQisBusy(connection->pg))
        if (!connection_receive(connection, error))
            return false;
    *result = PQgetResult(connection->pg);
    return true;
}

PGresult *connection_finish(struct connection *connection, struct error *error) {
    if (!connection_flush(connection, error))
        return NULL;
    PGresult *last = NULL, *next = NULL;
    bool failed = false, alive;
    while ((alive = connection_next(connection, &next, error)) && next != NULL) {
        ExecStatusType status = PQresultStatus(next);
        if (status == PGRES_FATAL_ERROR && !failed)
            failed = !connection_fail(connection, next, error);
        PQclear(last);
        last = next;
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            break;
    }
    if (alive && last == NULL)
        connection_fail(connection, NULL, error);
    if (alive && !failed)
        return last;
    PQclear(last);
    return NULL;
}

PGresult *connection_query_list(struct connection *connection, struct error *error,
                                const char *const *sql_and_parameters, size_t count) {
    const char *sql = sql_and_parameters[0];
    if (count == 1 ? PQsendQuery(connection->pg, sql)
                   : PQsendQueryParams(connection->pg, sql, (int)count - 1, NULL,
                                       sql_and_parameters + 1, NULL, NULL, 0))
        return connection_finish(connection, error);
    connection_fail(connection, NULL, error);
    return NULL;
}

PGresult *connection_query_prepared(struct connection *connection, struct error *error,
                                    const char *const *sql_and_parameters, size_t count) {
    const char *sql = sql_and_parameters[0];
    size_t place = 0;
    while (place < connection->prepared_count && connection->prepared[place] != sql)
        place++;
    char name[32];
    text_format(name, sizeof name, "often%zu", place);
    if (place == connection->prepared_count) {
        PQsendPrepare(connection->pg, name, sql, 0, NULL);
        if (!result_discard(connection_finish(connection, error)))
            return NULL;
        ARRAY_PUSH(connection->prepared, connection->prepared_count) = sql;
    }
    PQsendQueryPrepared(connection->pg, name, (int)count - 1, sql_and_parameters + 1, NULL, NULL,
                        0);
    return connection_finish(connection, error);
}

bool connection_deallocate(struct connection *connection, struct error *error) {
    if (!connection_run(connection, error, "DEALLOCATE ALL"))
        return false;
    connection->prepared_count = 0;
    return true;
}

void connection_roll_back(struct connection *connection) {
    struct error ignored;
    if (PQtransactionStatus(connection->pg) != PQTRANS_IDLE)
        connection_run(connection, &ignored, "ROLLBACK");
}

bool connection_copy_in(struct connection *connection, const char *sql, const void *data,
                        size_t size, size_t rows, struct error *error) {
    if (!connection_run(connection, error, sql))
        return false;
    for (size_t sent = 0; sent < size; sent += COPY_SLICE) {
        if (PQputCopyData(connection->pg, (const char *)data + sent,
                          (int)MIN(size - sent, COPY_SLICE)) != 1)
            break;
        if (!connection_flush(connection, error))
            return false;
    }
    PQputCopyEnd(connection->pg, NULL);
    AUTO_RESULT *result = connection_finish(connection, error);
    if (result == NULL)
        return false;
    return strtoull(PQcmdTuples(result), NULL, 10) == rows ||
           error_refuse(error, "look for a trigger on the target that discards rows",
                        "%s of %zu rows were inserted", PQcmdTuples(result), rows);
}

static bool take_rows(struct connection *connection, copy_taker *take, void *context,
                      struct error *error) {
    for (;;) {
        char *row = NULL;
        int size = PQgetCopyData(connection->pg, &row, 1);
        if (size < 0)
            return result_discard(connection_finish(connection, error));
        bool going = size > 0 ? take(context, row, (size_t)size, error)
                              : connection_receive(connection, error);
        PQfreemem(row);
        if (!going)
            return false;
    }
}

bool connection_copy_out(struct connection *connection, const char *sql, copy_taker *take,
                         void *context, struct error *error) {
    return connection_run(connection, error, sql) && take_rows(connection, take, context, error);
}

static bool drop_row(UNUSED void *context, UNUSED const char *row, UNUSED size_t size,
                     UNUSED struct error *error) {
    return true;
}

bool connection_end_stream(struct connection *connection, struct error *error) {
    if (PQputCopyEnd(connection->pg, NULL) != 1)
        return connection_fail(connection, NULL, error);
    return connection_flush(connection, error) && take_rows(connection, drop_row, NULL, error);
}

void result_release(PGresult **result) {
    PQclear(*result);
}

bool result_discard(PGresult *result) {
    bool present = result != NULL;
    PQclear(result);
    return present;
}

const char *result_text(const PGresult *result, int row, const char *column) {
    return PQgetvalue(result, row, PQfnumber(result, column));
}

int64_t result_number(const PGresult *result, int row, const char *column) {
    return strtoll(result_text(result, row, column), NULL, 10);
}

bool result_flag(const PGresult *result, int row, const char *column) {
    return result_text(result, row, column)[0] == 't';
}

bool error_has_state(const struct error *error, const char *prefix) {
    return strncmp(error->state, prefix, strlen(prefix)) == 0;
}

struct number_text number_text(int64_t number) {
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, number);
    return result;
}
