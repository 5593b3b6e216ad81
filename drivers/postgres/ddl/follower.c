#include "drivers/postgres/ddl/follower.h"

#include "dataplane/flow/clauses.h"
#include "drivers/postgres/identity.h"
#include "drivers/postgres/peers/versions.h"
#include "drivers/postgres/sql.h"

#include <ctype.h>

static const char triggers_sql[] = {
#embed "bounds.sql" suffix(, )
#embed "triggers.sql" suffix(, )
    0};
static const char handover_sql[] = {
#embed "handover.sql" suffix(, )
    0};
static const char guard_sql[] = {
#embed "guard.sql" suffix(, )
    0};

/* Lets a follower that does not own strait.events have it published. */
static const char enrolment[] =
    "CREATE FUNCTION strait.publish_events(owner text) RETURNS void LANGUAGE plpgsql"
    " SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$ BEGIN"
    "  IF EXISTS (SELECT FROM pg_publication WHERE pubname = owner || '_i')"
    "     AND NOT strait.publishes(owner, 'strait.events'::regclass) THEN"
    "    EXECUTE format('ALTER PUBLICATION %I ADD TABLE strait.events', owner || '_i');"
    "  END IF;"
    " END $$;\n";

static const char removal[] =
    "DO $$ BEGIN"
    "  IF EXISTS (SELECT FROM strait.followers) OR current_setting('is_superuser') = 'off' THEN"
    "    RETURN;"
    "  END IF;"
    "  PERFORM set_config('strait.busy', 'on', true);"
    "  DROP EVENT TRIGGER IF EXISTS strait_caller_start, strait_caller_end, strait_command_start,"
    "    strait_command_rewrite, strait_command_drop, strait_command_end;"
    "  DROP FUNCTION strait.matches, strait.names, strait.selects, strait.publishes, strait.emit,"
    "    strait.count_command, strait.identify, strait.unpublish, strait.send_rows,"
    "    strait.definition, strait.take, strait.touched, strait.fills, strait.publish, strait.tell,"
    "    strait.tell_drops, strait.follow, strait.release, strait.restore, strait.note_caller, strait.on_event,"
    "    strait.borrows, strait.try_publish, strait.rewatch, strait.tell_applied, strait.tell_redefined,"
    "    strait.close_off, strait.bounded_tables,"
    "    strait.record_bounds, strait.follow_bounds, strait.tend_bounds, strait.former_bound, strait.publish_events;"
    "  DROP TYPE strait.command;"
    "  DROP SEQUENCE strait.outer_commands, strait.inner_commands;"
    "  DROP TABLE strait.followers, strait.awaited, strait.events, strait.bounds;"
    " END $$";

static void put_regexp(struct buffer *out, const char *pattern) {
    AUTO_BUFFER regexp = {};
    for (; *pattern != '\0'; pattern++) {
        if (*pattern == '*' || *pattern == '?') {
            buffer_put_text(&regexp, *pattern == '*' ? ".*" : ".");
            continue;
        }
        pattern += pattern[0] == '\\' && pattern[1] != '\0';
        if (ispunct((unsigned char)*pattern))
            buffer_put_byte(&regexp, '\\');
        buffer_put_byte(&regexp, (uint8_t)*pattern);
    }
    sql_put(out, out->size > 0 ? ", '^' || %L || '$'" : "'^' || %L || '$'", buffer_text(&regexp));
}

static void put_pattern(struct buffer *out, const struct table_pattern *pattern) {
    put_regexp(out, pattern->schema);
    put_regexp(out, pattern->name);
}

static char *enrol_sql(const struct endpoint *source) {
    const struct selection *selection = &source->selection;
    AUTO_BUFFER included = {};
    AUTO_BUFFER excluded = {};
    AUTO_BUFFER filtered = {};
    for (size_t i = 0; i < selection->rule_count; i++) {
        const struct table_rule *rule = &selection->rules[i];
        put_pattern(&included, &rule->source);
        if (rule->switches.update_befores || source->peering.latest_wins ||
            (rule->clauses != NULL && rule->clauses->filter_count > 0))
            put_pattern(&filtered, &rule->source);
    }
    for (size_t i = 0; i < selection->excluded_count; i++)
        put_pattern(&excluded, &selection->excluded[i]);
    struct owner_name owner = owner_name(source);
    return sql_make(
        "INSERT INTO strait.followers AS f"
        " VALUES (%L, ARRAY[%s]::text[], ARRAY[%s]::text[], ARRAY[%s]::text[], %s)"
        " ON CONFLICT (owner)"
        " DO UPDATE SET included = excluded.included, left_out = excluded.left_out,"
        "   filtered = excluded.filtered, whole = excluded.whole WHERE f <> excluded;"
        "SELECT strait.publish_events(%L); COMMIT; SELECT strait.tend_bounds()",
        owner.text, buffer_text(&included), buffer_text(&excluded), buffer_text(&filtered),
        selection_is_whole(selection) ? "true" : "false", owner.text);
}

static const char able_sql[] =
    "SELECT coalesce(has_table_privilege(f.oid, 'INSERT'), current_setting('is_superuser') = 'on') AS able"
    " FROM (SELECT) AS one LEFT JOIN pg_namespace n ON n.nspname = 'strait'"
    " LEFT JOIN pg_class f ON f.relnamespace = n.oid AND f.relname = 'followers'";

bool follower_update(struct connection *connection, const struct endpoint *source,
                     struct error *error) {
    if (!source->ddl.enabled)
        return follower_withdraw(connection, source, error);
    bool served;
    if (!follower_is_served(connection, source, &served, error))
        return false;
    if (!served) {
        log_warning(
            EVENT_SOURCE,
            "DDL is not followed, because user %s may not create event triggers: new tables are "
            "loaded, and other schema changes must be made on the target first. Hint: have a "
            "superuser run the script that `strait doctor` prints",
            PQuser(connection->pg));
        return true;
    }
    AUTO_FREE char *definition = memory_printf("%s%s", enrolment, triggers_sql);
    AUTO_FREE char *enrol = enrol_sql(source);
    return (schema_begin(connection, error) && identity_install(connection, error) &&
            schema_install(connection, "followers", definition, error) &&
            connection_run(connection, error, enrol)) ||
           error_wrap(error, "cannot install the triggers that follow DDL");
}

bool follower_is_served(struct connection *connection, const struct endpoint *source, bool *served,
                        struct error *error) {
    AUTO_RESULT *able = connection_query(connection, error, able_sql);
    *served = able != NULL && source->ddl.enabled && result_flag(able, 0, "able");
    return able != NULL;
}

bool follower_withdraw(struct connection *connection, const struct endpoint *source,
                       struct error *error) {
    AUTO_RESULT *usable = connection_query(
        connection, error,
        "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'strait' AND relname = 'followers' AND has_table_privilege(c.oid, 'DELETE')");
    if (PQntuples(usable) == 0)
        return usable != NULL;
    return schema_begin(connection, error) &&
           connection_run(connection, error, "DELETE FROM strait.followers WHERE owner = $1",
                          owner_name(source).text) &&
           connection_run(connection, error, removal) &&
           connection_run(connection, error, "COMMIT");
}

/* TRIGGER, on any table, would attach the user's code to a superuser's writes. */
static const char grants[] =
    "GRANT USAGE ON SCHEMA strait TO %I;\n"
    "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA strait TO %I;\n"
    "REVOKE ALL ON strait.events, strait.awaited, strait.bounds FROM %I;\n"
    "GRANT EXECUTE ON FUNCTION strait.publish_events, strait.tend_bounds, strait.former_bound,\n"
    "    strait.bounded_tables, strait.watch, strait.publish_versions, strait.drop_stamper,\n"
    "    strait.resend TO %I;\n"
    "COMMIT;\n";

/* The last grant is for a transaction of its own, and does nothing if the first has failed. */
static const char opening[] =
    "\n-- A statement that began before the guard was there would escape it.\n"
    "BEGIN\n"
    "    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'strait_guard') THEN\n"
    "        RETURN;\n"
    "    END IF;\n"
    "    WHILE EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()\n"
    "                     AND state = 'active' AND xact_start IS NOT NULL AND query_start < now()\n"
    "                     AND pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum))\n"
    "    LOOP\n"
    "        PERFORM pg_sleep(0.1), pg_stat_clear_snapshot();\n"
    "    END LOOP;\n"
    "    GRANT CREATE ON SCHEMA strait TO %I;\n"
    "END";

#define BEGIN_SCRIPT                                                                               \
    "BEGIN ISOLATION LEVEL READ COMMITTED;\n"                                                      \
    "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL strait.busy = on;\n"

bool follower_script(struct connection *connection, struct buffer *script, struct error *error) {
    AUTO_RESULT *guard = connection_query(
        connection, error, "SELECT FROM pg_event_trigger WHERE evtname = 'strait_guard'");
    const char *user = PQuser(connection->pg);
    AUTO_FREE char *format = schema_format_sql();
    buffer_put_text(script, "-- The rest lets Strait follow DDL.\n" BEGIN_SCRIPT);
    if (PQntuples(guard) == 0)
        sql_put(script, "%s%s;\n%s;\n%s;\n%s%s%s%s", handover_sql, schema_creation, format,
                identity_definition, enrolment, triggers_sql, versions_definition, guard_sql);
    sql_put(script, grants, user, user, user, user);
    AUTO_FREE char *body = sql_make(opening, user);
    buffer_put_text(script, BEGIN_SCRIPT);
    sql_put(script, "DO %L;\nCOMMIT;\n", body);
    return guard != NULL;
}
