#include "drivers/postgres/cutover/fence.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/sql.h"

#include <unistd.h>

/* A transaction that is about to commit may, so that its client knows the outcome. */
#define WRITER_GRACE (250 * MILLISECOND)
#define WRITER_PATIENCE (5 * SECOND)
#define WRITER_POLL_INTERVAL (2 * MILLISECOND)
#define RAISE_ATTEMPTS 20
/* The application queues behind a statement that waits for a table's lock. */
#define BRIEF_LOCKS "SET lock_timeout = '50ms'"

/* The flag's bits. */
enum {
    FENCE_UP = 1,
    FENCE_BUILT = 2,
    FENCE_DEFAULT = 4, /* the database's read-only default is the fence's */
    FENCE_FINISHED = 8,
};

/* Of the flag, the function and each trigger. */
struct fence_name {
    char text[40];
};

static struct fence_name fence_name(const struct step *step) {
    struct fence_name name;
    text_format(name.text, sizeof name.text, "strait_fence_%s", step->endpoint->instance);
    return name;
}

static const char definition[] =
    "CREATE SEQUENCE strait.%I MINVALUE 0;"
    "CREATE FUNCTION strait.%I() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
    " SET search_path = pg_catalog, pg_temp AS $$ BEGIN"
    "  IF pg_sequence_last_value(format('strait.%s', TG_NAME)::regclass) & 1 = 1"
    "     AND current_setting('application_name') <> '" APPLICATION_NAME
    "' THEN"
    "    RAISE read_only_sql_transaction USING HINT = 'Connect to the new database.',"
    "      MESSAGE = TG_RELID::regclass || ' is read-only: strait cutover has fenced it';"
    "  END IF;"
    "  RETURN NULL;"
    " END $$";

/* A statement fires the triggers of the table that it names, so parents need them too. */
static const char unguarded_sql[] =
    "WITH RECURSIVE family (relation) AS (SELECT unnest($1::oid[])"
    "  UNION SELECT inhparent FROM family JOIN pg_inherits ON inhrelid = relation)"
    " SELECT format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s"
    " EXECUTE FUNCTION strait.%1$I()', $2::text, c.oid::regclass) AS sql, c.oid::regclass AS name"
    " FROM family JOIN pg_class c ON c.oid = relation WHERE pg_has_role(relowner, 'USAGE')"
    "   AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = $2::text)";

static const char guarded_sql[] =
    "SELECT format('DROP TRIGGER IF EXISTS %I ON %s', tgname, tgrelid::regclass) AS sql,"
    "  tgrelid::regclass AS name FROM pg_trigger WHERE tgname = $1";

#define OTHER_SESSIONS                                                                             \
    " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"        \
    "   AND usesysid IS NOT NULL AND split_part(application_name, ':', 1) <> '" APPLICATION_NAME   \
    "'"                                                                                            \
    "   AND backend_type = 'client backend'"

/* Transactions that may have written: to the tables $1, or with $2 to any. A prepared one has no
 * process, and takes over the name of the one that prepared it. */
static const char writers_sql[] =
    "SELECT coalesce(array_agg(DISTINCT virtualtransaction), '{}') AS writers FROM pg_locks l"
    " WHERE locktype = 'relation' AND pid IS DISTINCT FROM pg_backend_pid()"
    "   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    "   AND mode ~ '^(Row|ShareRow|Access|)ExclusiveLock'"
    "   AND (relation = ANY ($1::oid[]) OR $2 AND (pid IS NULL OR pid IN (SELECT pid" OTHER_SESSIONS
    ")))";

static const char remaining_sql[] =
    "SELECT DISTINCT pid FROM pg_locks WHERE virtualtransaction = ANY ($1::text[])"
    "   OR pid IS NULL AND relation = ANY ($2::oid[]) AND mode ~ 'Exclusive'"
    "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

bool fence_exists(const struct step *step, bool *exists, struct error *error) {
    return schema_has(step->connection, fence_name(step).text, exists, error);
}

static bool read_flag(const struct step *step, int64_t *flag, struct error *error) {
    AUTO_RESULT *found = connection_query(
        step->connection, error,
        "SELECT pg_sequence_last_value(c.oid) AS flag FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'strait' AND relname = $1",
        fence_name(step).text);
    *flag = PQntuples(found) > 0 ? result_number(found, 0, "flag") : 0;
    return found != NULL;
}

static bool write_flag(const struct step *step, int64_t flag, struct error *error) {
    return connection_run(step->connection, error,
                          "SELECT setval(format('strait.%I', $1::text)::regclass, $2)",
                          fence_name(step).text, number_text(flag).text);
}

json_t *fence_state(const struct step *step, struct error *error) {
    int64_t flag;
    return read_flag(step, &flag, error)
               ? json_pack("{s:b}", "finished", (flag & FENCE_FINISHED) != 0)
               : NULL;
}

/* What a fence covers. */
struct reach {
    struct buffer tables; /* an array of OIDs */
    bool database;        /* the database as a whole is moving */
    bool may_alter;       /* the user may change its settings */
    bool read_only;       /* it has a read-only default already */
};

#define AUTO_REACH CLEANUP(reach_free) struct reach

static void reach_free(struct reach *reach) {
    buffer_free(&reach->tables);
}

static bool find_reach(const struct step *step, struct reach *reach, struct error *error) {
    AUTO_TABLES tables = {};
    if (!source_tables_list(step->connection, step->endpoint, &tables, error))
        return false;
    bool first = true;
    buffer_put_byte(&reach->tables, '{');
    for (const struct source_table *item = tables.items; item < tables.items + tables.count;
         item++) {
        if (!item->selected || item->kind != 'r' || item->of_extension)
            continue;
        if (!source_check_taken(item, PQuser(step->connection->pg), error))
            return false;
        sql_separate(&reach->tables, &first, ",");
        buffer_printf(&reach->tables, "%u", item->oid);
    }
    buffer_put_byte(&reach->tables, '}');
    struct selection included = step->endpoint->selection;
    included.excluded_count = 0;
    reach->database = selection_is_whole(&included);
    AUTO_RESULT *database = connection_query(
        step->connection, error,
        "SELECT pg_has_role(datdba, 'USAGE') AS owned, EXISTS (SELECT FROM pg_db_role_setting"
        "    WHERE setdatabase = d.oid AND setrole = 0"
        "      AND 'default_transaction_read_only=on' = ANY (setconfig)) AS read_only"
        " FROM pg_database d WHERE datname = current_database()");
    if (database == NULL)
        return false;
    reach->may_alter = result_flag(database, 0, "owned");
    reach->read_only = result_flag(database, 0, "read_only");
    return true;
}

static bool sets_default(const struct reach *reach, int64_t flag) {
    return (flag & FENCE_DEFAULT) != 0 ||
           (reach->database && reach->may_alter && !reach->read_only);
}

/* Runs a statement on each table, and takes over the list. `*passed` tells whether a table's lock
 * was not to be had, and then `error` names it. */
static bool try_each(const struct step *step, PGresult *list, bool *passed, struct error *error) {
    AUTO_RESULT *statements = list;
    struct error busy = {};
    if (statements == NULL || !connection_run(step->connection, error, BRIEF_LOCKS))
        return false;
    for (int row = 0; row < PQntuples(statements); row++) {
        if (connection_run(step->connection, error, result_text(statements, row, "sql")) ||
            error_has_state(error, "42P01"))
            continue;
        if (!error_has_state(error, "55P03") && !error_has_state(error, "40P01"))
            return false;
        error_refuse(&busy, "end the transactions that use it, and try again",
                     "table %s stays locked", result_text(statements, row, "name"));
    }
    if (!connection_run(step->connection, error, "SET lock_timeout = 0"))
        return false;
    *passed = busy.code != ERROR_NONE;
    *error = busy;
    return true;
}

static bool add_triggers(const struct step *step, struct reach *reach, bool *passed,
                         struct error *error) {
    return try_each(step,
                    connection_query(step->connection, error, unguarded_sql,
                                     buffer_text(&reach->tables), fence_name(step).text),
                    passed, error);
}

static char *default_sql(const struct step *step, bool read_only) {
    return sql_make(read_only ? "ALTER DATABASE %I SET default_transaction_read_only = on"
                              : "ALTER DATABASE %I RESET default_transaction_read_only",
                    PQdb(step->connection->pg));
}

static json_t *describe(const struct step *step, const struct reach *reach, int64_t flag) {
    AUTO_FREE char *reset = default_sql(step, false);
    AUTO_FREE char *undo = memory_printf(
        "BEGIN READ WRITE; SELECT setval('strait.%s', 0); %s%sCOMMIT;", fence_name(step).text,
        sets_default(reach, flag) ? reset : "", sets_default(reach, flag) ? "; " : "");
    json_t *notes = json_array();
    if (!reach->database || !reach->may_alter)
        step_note(notes,
                  "The fence covers the replicated tables, but not DDL, sequences or large "
                  "objects, because %s.",
                  reach->database ? "Strait's user does not own the database"
                                  : "only a part of the database is replicated");
    return json_pack("{s:o, s:o}", "undo", request_text(undo), "notes", notes);
}

json_t *fence_build(const struct step *step, struct error *error) {
    struct connection *connection = step->connection;
    struct fence_name name = fence_name(step);
    AUTO_FREE char *sql = sql_make(definition, name.text, name.text, "%I");
    AUTO_REACH reach = {};
    int64_t flag;
    bool passed;
    if (!schema_begin(connection, error) || !schema_install(connection, name.text, sql, error) ||
        !read_flag(step, &flag, error) || !write_flag(step, flag | FENCE_BUILT, error) ||
        !connection_run(connection, error, "COMMIT") || !find_reach(step, &reach, error) ||
        !add_triggers(step, &reach, &passed, error))
        return NULL;
    return describe(step, &reach, flag);
}

/* Another role's session may be out of this user's reach. The triggers stop its writes. */
static bool end_sessions(const struct step *step, const PGresult *sessions, struct error *error) {
    for (int row = 0; row < PQntuples(sessions); row++)
        if (!connection_run(step->connection, error, "SELECT pg_terminate_backend($1)",
                            number_text(result_number(sessions, row, "pid")).text) &&
            !error_has_state(error, "42501"))
            return false;
    return sessions != NULL;
}

/* A session keeps the read-only default that it started with. */
static bool end_other_sessions(const struct step *step, struct error *error) {
    AUTO_RESULT *sessions = connection_query(step->connection, error, "SELECT pid" OTHER_SESSIONS);
    return end_sessions(step, sessions, error);
}

static bool refuse_writer(const PGresult *remaining, struct error *error) {
    if (PQgetisnull(remaining, 0, 0))
        return error_refuse(error, "commit or roll back those that pg_prepared_xacts lists",
                            "a prepared transaction has written to the source");
    return error_refuse(error, "end that session, or grant pg_signal_backend to Strait's user",
                        "process %s has an open transaction that writes to the source",
                        result_text(remaining, 0, "pid"));
}

/* Waits for the transactions that are writing now, and ends those that linger. */
static bool clear_writers(const struct step *step, struct reach *reach, struct error *error) {
    AUTO_RESULT *writers =
        connection_query(step->connection, error, writers_sql, buffer_text(&reach->tables),
                         reach->database && reach->may_alter ? "t" : "f");
    if (writers == NULL)
        return false;
    bool ended = false;
    for (int64_t began = clock_steady();; usleep(WRITER_POLL_INTERVAL)) {
        AUTO_RESULT *remaining =
            connection_query(step->connection, error, remaining_sql,
                             result_text(writers, 0, "writers"), buffer_text(&reach->tables));
        if (PQntuples(remaining) == 0)
            return remaining != NULL;
        if (clock_steady() - began >= WRITER_PATIENCE)
            return refuse_writer(remaining, error);
        if (!ended && clock_steady() - began >= WRITER_GRACE) {
            if (!end_sessions(step, remaining, error))
                return false;
            ended = true;
        }
    }
}

/* A step that arrives after its cutover has been undone finds the fence no longer built. */
static bool add_to_flag(const struct step *step, int64_t needed, int64_t added,
                        const struct reach *reach, struct error *error) {
    int64_t flag;
    if (!schema_begin(step->connection, error) || !read_flag(step, &flag, error))
        return false;
    if ((flag & needed) == 0)
        return error_refuse(error, "run `strait cutover` again", "the fence has been lifted");
    AUTO_FREE char *sql = default_sql(step, true);
    bool altering = reach != NULL && sets_default(reach, flag);
    return write_flag(step, flag | added | (altering ? FENCE_DEFAULT : 0), error) &&
           (!altering || connection_run(step->connection, error, sql)) &&
           connection_run(step->connection, error, "COMMIT");
}

json_t *fence_raise(const struct step *step, struct error *error) {
    AUTO_REACH reach = {};
    if (!find_reach(step, &reach, error) ||
        !add_to_flag(step, FENCE_BUILT, FENCE_UP, &reach, error))
        return NULL;
    bool passed = true;
    for (int attempt = 0; passed && attempt < RAISE_ATTEMPTS; attempt++) {
        /* The tables are listed again, for any that a last transaction has made. */
        AUTO_REACH now = {};
        if (!clear_writers(step, &reach, error) ||
            (reach.database && reach.may_alter &&
             !(end_other_sessions(step, error) && clear_writers(step, &reach, error))) ||
            !find_reach(step, &now, error) || !add_triggers(step, &now, &passed, error))
            return NULL;
    }
    return step_done(!passed);
}

json_t *fence_finish(const struct step *step, struct error *error) {
    return step_done(add_to_flag(step, FENCE_UP, FENCE_FINISHED, NULL, error));
}

/* Gives the flag as it was. */
static bool lower(const struct step *step, int64_t *flag, struct error *error) {
    AUTO_FREE char *sql = default_sql(step, false);
    /* The flag does not roll back, so it is cleared only once the default is gone. */
    return schema_begin(step->connection, error) && read_flag(step, flag, error) &&
           write_flag(step, *flag & FENCE_DEFAULT, error) &&
           ((*flag & FENCE_DEFAULT) == 0 || connection_run(step->connection, error, sql)) &&
           connection_run(step->connection, error, "COMMIT") && write_flag(step, 0, error);
}

static bool dismantle(const struct step *step, bool *passed, struct error *error) {
    struct connection *connection = step->connection;
    struct fence_name name = fence_name(step);
    AUTO_FREE char *sql =
        sql_make("DROP FUNCTION IF EXISTS strait.%I CASCADE; DROP SEQUENCE IF EXISTS strait.%I",
                 name.text, name.text);
    return try_each(step, connection_query(connection, error, guarded_sql, name.text), passed,
                    error) &&
           (*passed || (schema_begin(connection, error) && connection_run(connection, error, sql) &&
                        connection_run(connection, error, "COMMIT")));
}

/* A trigger on a table that is in use stays, idle, until `strait remove`. */
json_t *fence_lift(const struct step *step, struct error *error) {
    bool exists, passed;
    int64_t flag = 0;
    if (!fence_exists(step, &exists, error) ||
        (exists && !(lower(step, &flag, error) &&
                     ((flag & FENCE_DEFAULT) == 0 || end_other_sessions(step, error)) &&
                     dismantle(step, &passed, error))))
        return NULL;
    return json_pack("{s:b}", "lifted", (flag & FENCE_UP) != 0);
}

bool fence_remove(const struct step *step, struct error *error) {
    bool exists;
    int64_t flag;
    if (!fence_exists(step, &exists, error) || (exists && !lower(step, &flag, error)))
        return false;
    for (int64_t began = clock_steady(); exists; usleep(100 * WRITER_POLL_INTERVAL)) {
        if (!dismantle(step, &exists, error))
            return false;
        if (!exists || clock_steady() - began >= WRITER_PATIENCE)
            break;
    }
    return !exists;
}
