#include "drivers/postgres/capture/check.h"

#include "drivers/postgres/checks.h"
#include "drivers/postgres/sql.h"

/* $1 is the slot's name. */
static const struct check server_checks[] = {
    {"wal_level", FINDING_PROBLEM, 0,
     "SELECT format('the source has wal_level = %s, and Strait needs logical', setting),"
     "  'run ALTER SYSTEM SET wal_level = logical, and restart the server'"
     " FROM current_setting('wal_level') AS setting WHERE setting <> 'logical'"},
    {"replication privilege", FINDING_PROBLEM, 0,
     "SELECT format('user %I lacks the REPLICATION privilege on the source', rolname),"
     "  format('run ALTER ROLE %I REPLICATION', rolname)"
     " FROM pg_roles WHERE rolname = current_user AND NOT rolsuper AND NOT rolreplication"},
    {"replication slots", FINDING_PROBLEM, 0,
     "SELECT format('the source has no free replication slot: max_replication_slots is %s', most),"
     "  'drop an unused slot with pg_drop_replication_slot(), or raise max_replication_slots "
     "and restart the server'"
     " FROM current_setting('max_replication_slots') AS most"
     " WHERE most::int <= (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1)"},
    {"source database privilege", FINDING_PROBLEM, 0,
     "SELECT format('user %I lacks the CREATE privilege on the source database, which a "
     "publication needs', current_user),"
     "  format('run GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)"
     " WHERE NOT has_database_privilege(current_database(), 'CREATE')"},
    {"WAL retention", FINDING_WARNING, 0,
     "SELECT 'max_slot_wal_keep_size is unlimited, so a stopped Strait can fill the source''s disk',"
     "  'run ALTER SYSTEM SET max_slot_wal_keep_size to what the disk can spare'"
     " WHERE current_setting('max_slot_wal_keep_size') = '-1'"},
    {"large objects", FINDING_WARNING, 0,
     "SELECT 'the source has large objects, which are not replicated',"
     "  '`strait cutover` copies them'"
     " WHERE EXISTS (SELECT FROM pg_largeobject_metadata)"},
    {"failover", FINDING_WARNING, 170000,
     "SELECT 'the source has a standby, but synchronized_standby_slots is empty, so Strait may "
     "get ahead of it and be unable to follow a failover',"
     "  'name the standby''s physical slot in synchronized_standby_slots; on the standby set "
     "sync_replication_slots = on, hot_standby_feedback = on, primary_slot_name, and a "
     "dbname in primary_conninfo'"
     " WHERE current_setting('synchronized_standby_slots') = ''"
     "   AND EXISTS (SELECT FROM pg_stat_activity"
     "                WHERE backend_type = 'walsender' AND datid IS NULL)"},
};

bool source_check_synchronous(struct connection *connection, struct error *error) {
    AUTO_RESULT *names =
        connection_query(connection, error,
                         "SELECT names FROM current_setting('synchronous_standby_names') AS names"
                         " WHERE names ~* '(^|[\\s,(\"])(\\*|" APPLICATION_NAME ")($|[\\s,)\"])'");
    if (PQntuples(names) > 0)
        return error_refuse(error, "name the real standbys in synchronous_standby_names",
                            "the source has synchronous_standby_names = '%s', so it would count "
                            "Strait as a synchronous standby",
                            result_text(names, 0, "names"));
    return names != NULL;
}

static void check_left_out(const struct source_table *item, const char *name,
                           struct findings *findings) {
    if (item->kind == 'm')
        findings_add(findings, FINDING_WARNING, "materialized views",
                     "run REFRESH MATERIALIZED VIEW on the target; `strait cutover` does",
                     "the contents of materialized view %s are not replicated", name);
    else if (item->kind == 'f')
        findings_add(findings, FINDING_WARNING, "foreign tables", "",
                     "the rows of foreign table %s are not replicated", name);
    else if (!item->logged)
        findings_add(findings, FINDING_WARNING, "unlogged tables",
                     "run ALTER TABLE ... SET LOGGED if its rows matter before `strait cutover`",
                     "the rows of unlogged table %s are not replicated", name);
    else
        findings_add(findings, FINDING_WARNING, "extension tables", "",
                     "%s belongs to an extension, so its rows are not replicated", name);
}

void source_check_table(const struct source_table *item, const char *user, bool loading,
                        struct findings *findings) {
    const struct table *table = &item->table;
    AUTO_FREE char *name = memory_printf("%s.%s", table->schema, table->name);
    AUTO_BUFFER remedy = {};
    if (!source_table_is_wanted(item)) {
        check_left_out(item, name, findings);
    } else if (!item->owned && !item->published) {
        sql_put(&remedy, "grant the owner's role to %I, or leave the table out", user);
        findings_add(findings, FINDING_PROBLEM, "table privileges", buffer_text(&remedy),
                     "user %s lacks the owner's privileges on %s, which publishing it needs", user,
                     name);
    } else if (loading && !item->readable) {
        sql_put(&remedy, "run GRANT USAGE ON SCHEMA %I TO %I; GRANT SELECT ON %T TO %I",
                table->schema, user, table->schema, table->name, user);
        findings_add(findings, FINDING_PROBLEM, "table privileges", buffer_text(&remedy),
                     "user %s lacks the privilege to read %s", user, name);
    } else if (loading && item->hides_rows) {
        sql_put(&remedy, "run ALTER ROLE %I BYPASSRLS", user);
        findings_add(findings, FINDING_PROBLEM, "row security", buffer_text(&remedy),
                     "row-level security would hide rows of %s from user %s", name, user);
    } else if (!item->identified && !item->may_be_full) {
        findings_add(findings, FINDING_WARNING, "keys", "give it a primary key",
                     "%s has no key and a virtual generated column, so its updates and deletes "
                     "are not replicated",
                     name);
    } else if (!item->identified) {
        findings_add(findings, FINDING_OK, "keys", "",
                     "%s has no usable key, and will get REPLICA IDENTITY FULL", name);
    }
}

bool source_check_taken(const struct source_table *table, const char *user, struct error *error) {
    if (table->published || !source_table_is_wanted(table))
        return true;
    CLEANUP(findings_free) struct findings findings = {};
    source_check_table(table, user, true, &findings);
    const struct finding *problem = findings_problem(&findings);
    return problem == NULL ||
           error_refuse(error, problem->remedy, "a table is left out: %s", problem->message);
}

/* A name without wildcards that matches nothing is a slip of the hand. `roots` may have no
 * partitions yet. */
static void check_rule(const struct table_rule *rule, const struct source_tables *tables,
                       const PGresult *roots, struct findings *findings) {
    struct selection alone = {.rules = rule, .rule_count = 1};
    for (size_t i = 0; i < tables->count; i++)
        if (selection_takes(&alone, &tables->items[i].table))
            return;
    for (int row = 0; row < PQntuples(roots); row++)
        if (pattern_matches(&rule->source, result_text(roots, row, "nspname"),
                            result_text(roots, row, "relname")))
            return;
    bool wild = strpbrk(rule->source.name, "*?") != NULL;
    findings_add(findings, wild ? FINDING_WARNING : FINDING_PROBLEM, "tables",
                 "check the name; one with capital letters needs double quotes",
                 "no table on the source matches %s.%s", rule->source.schema, rule->source.name);
}

bool source_check(struct connection *connection, const struct endpoint *source,
                  const struct source_tables *tables, bool loading, struct findings *findings,
                  struct error *error) {
    if (!checks_run(connection, server_checks, COUNT_OF(server_checks), owner_name(source).text,
                    findings, error))
        return false;
    struct error refusal;
    if (!source_check_synchronous(connection, &refusal))
        findings_add_error(findings, "synchronous standby", &refusal);
    if (!schema_check_trust(connection, &refusal))
        findings_add_error(findings, "source schema", &refusal);
    if (findings_problem(findings) == NULL) {
        AUTO_CONNECTION *stream =
            connection_open(source->connection, CONNECTION_REPLICATION, connection->stop, &refusal);
        if (stream == NULL)
            findings_add_error(findings, "replication connection", &refusal);
    }
    AUTO_RESULT *roots = connection_query(
        connection, error,
        "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE relkind = 'p' AND NOT relispartition");
    if (roots == NULL)
        return false;
    for (size_t i = 0; i < source->selection.rule_count; i++)
        check_rule(&source->selection.rules[i], tables, roots, findings);
    for (size_t i = 0; i < tables->count; i++)
        if (tables->items[i].selected)
            source_check_table(&tables->items[i], PQuser(connection->pg), loading, findings);
    return true;
}

char *source_manifest(struct connection *connection, struct source_tables *tables,
                      struct error *error) {
    AUTO_RESULT *manifest = connection_query(
        connection, error,
        "SELECT json_strip_nulls(json_build_object("
        "  'started', pg_postmaster_start_time(), 'database', current_database(),"
        "  'version', current_setting('server_version_num')::int / 10000,"
        "  'encoding', current_setting('server_encoding'),"
        "  'bytes', (SELECT sum(relpages::int8) * current_setting('block_size')::int FROM pg_class"
        "    WHERE oid = ANY ($1::oid[]) OR oid IN ("
        "      SELECT reltoastrelid FROM pg_class WHERE oid = ANY ($1)"
        "      UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = ANY ($1))),"
        "  'extensions', (SELECT json_object_agg(extname, nspname ORDER BY e.oid)"
        "    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace),"
        "  'owners', (SELECT json_agg(DISTINCT pg_get_userbyid(relowner)) FROM pg_class"
        "    WHERE oid = ANY ($1)),"
        "  'row_security', EXISTS (SELECT FROM pg_class WHERE oid = ANY ($1) AND relforcerowsecurity),"
        "  'triggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ($1::oid[])),"
        "  'roles', (SELECT json_agg(DISTINCT r.rolname) FROM pg_roles r"
        "    WHERE r.oid IN (SELECT relowner FROM pg_class WHERE oid = ANY ($1::oid[]))"
        "       OR r.oid IN (SELECT refobjid FROM pg_shdepend s, pg_database d"
        "                     WHERE d.oid = s.dbid AND d.datname = current_database()"
        "                       AND s.classid = 'pg_class'::regclass AND s.objid = ANY ($1))),"
        "  'tables', (SELECT json_agg(json_build_object("
        "      'schema', n.nspname, 'name', c.relname,"
        "      'root_schema', rn.nspname, 'root_name', r.relname,"
        "      'columns', (SELECT json_agg(json_build_array(a.attname, t.typcategory,"
        "                    format_type(a.atttypid, a.atttypmod), a.attgenerated <> '',"
        "                    a.atttypid, a.atttypmod))"
        "                    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid"
        "                   WHERE a.attrelid = c.oid AND a.attnum > 0)))"
        "    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        "    LEFT JOIN pg_class r"
        "      ON r.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid) END"
        "    LEFT JOIN pg_namespace rn ON rn.oid = r.relnamespace"
        "   WHERE c.oid = ANY ($2::oid[])))) AS manifest",
        source_tables_oids(tables), source_tables_copied_oids(tables));
    return manifest != NULL ? memory_text(result_text(manifest, 0, "manifest")) : NULL;
}
