#include "drivers/postgres/apply/ledger.h"

#include "drivers/postgres/identity.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/versions.h"
#include "drivers/postgres/sql.h"

#include <inttypes.h>

static const char definition[] =
    "CREATE TABLE strait.checkpoints ("
    "  owner text PRIMARY KEY, trail bigint NOT NULL DEFAULT 0, epoch bigint NOT NULL DEFAULT 0,"
    "  file bigint NOT NULL DEFAULT 0, frame_offset bigint NOT NULL DEFAULT 0,"
    "  frame_index bigint NOT NULL DEFAULT 0, source_position text NOT NULL DEFAULT '',"
    "  source_time bigint NOT NULL DEFAULT 0, encoding text NOT NULL DEFAULT 'UTF8',"
    "  portion text NOT NULL DEFAULT '');"
    "CREATE TABLE strait.loads ("
    "  number bigint GENERATED ALWAYS AS IDENTITY UNIQUE, owner text, schema_name text,"
    "  table_name text, state text NOT NULL, staged boolean NOT NULL, bytes bigint NOT NULL,"
    "  definition bytea NOT NULL, source_id text NOT NULL, snapshot text NOT NULL DEFAULT '',"
    "  PRIMARY KEY (owner, schema_name, table_name));"
    "CREATE TABLE strait.steps ("
    "  number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner text NOT NULL,"
    "  plan text NOT NULL, id integer NOT NULL, parent integer NOT NULL, phase text NOT NULL,"
    "  schema_name text NOT NULL, table_name text NOT NULL, label text NOT NULL,"
    "  optional boolean NOT NULL, sql text NOT NULL);"
    "CREATE INDEX ON strait.steps (parent);"
    "CREATE INDEX ON strait.steps (table_name);"
    "CREATE TABLE strait.chunks ("
    "  owner text, file bigint, rba bigint, part bigint, PRIMARY KEY (owner, file, rba, part));"
    "CREATE TABLE strait.mirrors (root regclass PRIMARY KEY);"
    "CREATE TABLE strait.handovers (ticket text NOT NULL, fields text[] NOT NULL);"
    "CREATE INDEX ON strait.handovers (ticket);"
    "CREATE TABLE strait.held ("
    "  load bigint, number bigint GENERATED ALWAYS AS IDENTITY, changes bytea NOT NULL,"
    "  PRIMARY KEY (load, number));"
    "ALTER TABLE strait.held ALTER changes SET STORAGE EXTERNAL";

static const char save_sql[] =
    "UPDATE strait.checkpoints SET trail = $2::text::bigint, epoch = $3::text::bigint,"
    "  file = $4::text::bigint, frame_offset = $5::text::bigint, frame_index = $6::text::bigint,"
    "  source_position = $7, source_time = $8::text::bigint, encoding = $9, portion = $10"
    " WHERE owner = $1";

static const char pass_sql[] =
    "UPDATE strait.peers SET source_hop = coalesce(nullif($2, ''), source_hop),"
    "  passed = greatest(nullif($3, '') COLLATE \"C\", passed)"
    " WHERE owner = $1";

/* See plan_for in commands.c. */
static const char apply_settings[] =
    "SET enable_seqscan = off; SET enable_hashjoin = off;"
    "SET enable_mergejoin = off; SET enable_nestloop = on;"
    "SET max_parallel_workers_per_gather = 0;"
    "SET plan_cache_mode = force_generic_plan;"
    "SET work_mem = '64MB'; SET check_function_bodies = off";

/* A load's commits need no flush: the checkpoint that counts on them comes later in the WAL. */
static const char bulk_settings[] =
    "SET synchronous_commit = off; SET check_function_bodies = off;"
    "SET maintenance_work_mem = '256MB'";

struct connection *target_connect(const struct endpoint *target, const struct stop *stop, bool bulk,
                                  bool *replica, struct error *error) {
    struct connection *connection =
        connection_open(target->connection, CONNECTION_TARGET, stop, error);
    if (connection == NULL)
        return NULL;
    *replica = connection_run(connection, error,
                              "SELECT set_config('session_replication_role', 'replica', false)"
                              " WHERE current_setting('session_replication_role') <> 'replica'");
    if ((*replica || error_has_state(error, "42501")) &&
        connection_run(connection, error, bulk ? bulk_settings : apply_settings))
        return connection;
    connection_close(connection);
    return NULL;
}

struct connection *target_connect_helper(const struct endpoint *target, const struct stop *stop,
                                         struct error *error) {
    bool replica;
    struct connection *connection = target_connect(target, stop, true, &replica, error);
    if (connection == NULL || origin_lend(connection, target, error))
        return connection;
    connection_close(connection);
    return NULL;
}

static bool lock_owner(struct connection *connection, const char *owner, struct error *error) {
    return connection_run(connection, error, "SELECT pg_advisory_lock(hashtextextended($1, 0))",
                          owner);
}

struct portion_text {
    char text[128];
};

static struct portion_text format_portion(const struct portion *portion) {
    struct portion_text result = {""};
    if (portion->changes > 0)
        text_format(result.text, sizeof result.text, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %s",
                    portion->xid, portion->changes, portion->digest,
                    source_position_format(portion->position).text);
    return result;
}

static struct portion parse_portion(const char *text) {
    struct portion portion = {};
    char *rest;
    portion.xid = strtoull(text, &rest, 10);
    portion.changes = strtoull(rest, &rest, 10);
    portion.digest = strtoull(rest, &rest, 10);
    source_position_parse(rest + strspn(rest, " "), &portion.position);
    return portion;
}

/* Only the main session has the owner's lock, but any that could still commit has locked the row.
 */
static PGresult *read_row(struct ledger *ledger, struct connection *connection,
                          struct error *error) {
    PGresult *row = connection_query(connection, error,
                                     "SELECT * FROM strait.checkpoints WHERE owner = $1 FOR SHARE",
                                     ledger->owner.text);
    ledger->portion = parse_portion(PQntuples(row) > 0 ? result_text(row, 0, "portion") : "");
    return row;
}

bool ledger_roll_back(struct ledger *ledger, struct connection *connection, struct error *error) {
    ledger->hop.text[0] = ledger->passed.text[0] = '\0';
    return ledger->portion.changes == 0 || result_discard(read_row(ledger, connection, error));
}

bool ledger_open(struct ledger *ledger, struct connection *connection,
                 const struct endpoint *target, struct error *error) {
    *ledger = (struct ledger){.owner = owner_name(target), .encoding = "UTF8"};
    bool present;
    if (!lock_owner(connection, ledger->owner.text, error) ||
        !checkpoint_table_open(&ledger->copy, connection, target, error) ||
        !schema_has(connection, "checkpoints", &present, error))
        return false;
    if (!present)
        return true;
    if (!schema_install(connection, "checkpoints", definition, error))
        return false;
    AUTO_RESULT *row = read_row(ledger, connection, error);
    ledger->installed = PQntuples(row) > 0;
    if (!ledger->installed)
        return row != NULL;
    ledger->checkpoint = (struct mark){
        .trail = {.identity = (uint64_t)result_number(row, 0, "trail"),
                  .epoch = (uint32_t)result_number(row, 0, "epoch"),
                  .file = (uint32_t)result_number(row, 0, "file"),
                  .offset = (uint32_t)result_number(row, 0, "frame_offset"),
                  .index = (uint32_t)result_number(row, 0, "frame_index")},
        .time = result_number(row, 0, "source_time"),
    };
    source_position_parse(result_text(row, 0, "source_position"), &ledger->checkpoint.source);
    text_format(ledger->encoding, sizeof ledger->encoding, "%s", result_text(row, 0, "encoding"));
    return connection_set_encoding(connection, ledger->encoding, error);
}

bool ledger_install(struct ledger *ledger, struct connection *connection, struct error *error) {
    if (ledger->installed)
        return true;
    ledger->installed =
        schema_begin(connection, error) && identity_install(connection, error) &&
        schema_install(connection, "checkpoints", definition, error) &&
        connection_run(connection, error, "INSERT INTO strait.checkpoints VALUES ($1)",
                       ledger->owner.text) &&
        connection_run(connection, error, "COMMIT");
    return ledger->installed || error_wrap(error, "cannot set up the schema strait on the target");
}

/* Inside a frame a mark has its last commit's position, and at the end the one after it. */
void ledger_pass(struct ledger *ledger, const char *path, uint64_t xid, const struct mark *end) {
    const char *comma = strrchr(path, ',');
    text_format(ledger->hop.text, sizeof ledger->hop.text, "%s", comma != NULL ? comma + 1 : path);
    if (xid != 0)
        ledger->passed =
            source_position_format(lsn_position(lsn_of(end->source) + (end->trail.index > 0)));
}

void ledger_pass_load(struct ledger *ledger, const struct mark *end) {
    struct position_text passed = source_position_format(end->source);
    if (strcmp(passed.text, ledger->passed.text) > 0)
        ledger->passed = passed;
}

void ledger_save(struct ledger *ledger, struct script *script, const struct mark *mark) {
    struct number_text numbers[] = {
        number_text((int64_t)mark->trail.identity),
        number_text(mark->trail.epoch),
        number_text(mark->trail.file),
        number_text(mark->trail.offset),
        number_text(mark->trail.index),
        number_text(mark->time),
    };
    struct position_text source = source_position_format(mark->source);
    struct portion_text portion = format_portion(&ledger->portion);
    struct value values[] = {
        value_of_text(ledger->owner.text), value_of_text(numbers[0].text),
        value_of_text(numbers[1].text),    value_of_text(numbers[2].text),
        value_of_text(numbers[3].text),    value_of_text(numbers[4].text),
        value_of_text(source.text),        value_of_text(numbers[5].text),
        value_of_text(ledger->encoding),   value_of_text(portion.text),
    };
    script_add_prepared(script, "checkpoint", save_sql, values, COUNT_OF(values))->rows = 1;
    struct value passage[] = {values[0], value_of_text(ledger->hop.text),
                              value_of_text(ledger->passed.text)};
    if (ledger->hop.text[0] != '\0' || ledger->passed.text[0] != '\0')
        script_add_prepared(script, "passage", pass_sql, passage, COUNT_OF(passage));
    checkpoint_table_save(&ledger->copy, script, mark);
}

bool ledger_move(struct ledger *ledger, struct connection *connection, const struct mark *mark,
                 struct error *error) {
    /* Whoever goes back asks for all to be applied again. */
    if (mark->trail.identity != ledger->checkpoint.trail.identity ||
        trail_position_compare(mark->trail, ledger->checkpoint.trail) < 0)
        ledger->portion = (struct portion){};
    CLEANUP(script_free) struct script script = {};
    ledger_save(ledger, &script, mark);
    AUTO_FREE const char **words = memory_zeroed((size_t)script.first->count + 1, sizeof *words);
    words[0] = save_sql;
    for (int i = 0; i < script.first->count; i++)
        words[i + 1] =
            arena_copy(&script.arena, script.first->values[i], (size_t)script.first->sizes[i]);
    return connection_run(connection, error, "SET synchronous_commit = on") &&
           result_discard(
               connection_query_list(connection, error, words, (size_t)script.first->count + 1));
}

bool ledger_remove(const struct endpoint *target, struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(target->connection, CONNECTION_TARGET, NULL, error);
    struct owner_name owner = owner_name(target);
    AUTO_FREE char *body = sql_make(
        "DECLARE me text = %L; old bigint; sandbox regprocedure; BEGIN"
        "  IF to_regclass('strait.checkpoints') IS NULL THEN RETURN; END IF;"
        "  FOR old IN DELETE FROM strait.loads WHERE owner = me RETURNING number LOOP"
        "    DELETE FROM strait.held WHERE load = old;"
        "    EXECUTE 'DROP TABLE IF EXISTS strait.stage_' || old;"
        "  END LOOP;"
        "  DELETE FROM strait.steps WHERE owner = me;"
        "  DELETE FROM strait.chunks WHERE owner = me;"
        "  DELETE FROM strait.checkpoints WHERE owner = me;"
        "  IF NOT EXISTS (SELECT FROM strait.checkpoints) THEN"
        "    DROP TABLE strait.checkpoints, strait.loads, strait.steps, strait.chunks, strait.held,"
        "      strait.mirrors, strait.handovers;"
        "    FOR sandbox IN SELECT oid FROM pg_proc"
        "        WHERE pronamespace = 'strait'::regnamespace AND proname ~ '^as_\\d+$' LOOP"
        "      EXECUTE 'DROP FUNCTION ' || sandbox;"
        "    END LOOP;"
        "  END IF;"
        " END",
        owner.text);
    AUTO_FREE char *sql = sql_make("DO %L", body);
    return connection != NULL && lock_owner(connection, owner.text, error) &&
           origin_remove(connection, target, error) && versions_leave(connection, target, error) &&
           checkpoint_table_forget(connection, target, error) && schema_begin(connection, error) &&
           connection_run(connection, error, sql) && connection_run(connection, error, "COMMIT") &&
           identity_restore(connection, 0, error) && schema_drop_if_empty(connection, error);
}
