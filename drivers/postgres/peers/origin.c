#include "drivers/postgres/peers/origin.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

#define DEFAULT_TAG "00"
#define LANE_LIMIT 256
/* A clone of a database has its publications, but not its slots. */
#define SLOTS_HERE                                                                                 \
    " FROM pg_replication_slots"                                                                   \
    " WHERE database = current_database() AND starts_with(slot_name, 'strait_')"

bool origin_hop(struct connection *connection, const struct endpoint *source,
                const struct source_state *state, struct hop *hop, struct error *error) {
    AUTO_RESULT *row = connection_query(
        connection, error, "SELECT left(md5($1 || '/' || $2), 8) || left(md5($3), 8) AS hop",
        state->system, number_text(state->database).text, owner_name(source).text);
    if (row != NULL)
        text_format(hop->text, sizeof hop->text, "%s", result_text(row, 0, "hop"));
    return row != NULL;
}

static bool is_excluded(const struct peering *peering, const char *tag) {
    for (size_t i = 0; i < peering->excluded_tag_count; i++)
        if (strcmp(peering->excluded_tags[i], ANY_TAG) == 0 ||
            strcasecmp(peering->excluded_tags[i], tag) == 0)
            return true;
    return false;
}

bool origin_read(const struct endpoint *source, const char *name, char path[ORIGIN_NAME_SIZE]) {
    char copy[ORIGIN_NAME_SIZE], *rest = copy;
    text_format(copy, sizeof copy, "%s", name);
    strsep(&rest, ":");
    strsep(&rest, ":");
    const char *tag = strsep(&rest, ":");
    bool own = rest != NULL && strncmp(name, "strait_", strlen("strait_")) == 0;
    bool taken = source->peering.replicates != REPLICATES_IGNORE &&
                 !(own && is_excluded(&source->peering, tag));
    text_format(path, ORIGIN_NAME_SIZE, "%.400s", !taken ? "" : own ? rest : name);
    return taken;
}

void origin_path(const struct transaction *transaction, char path[ORIGIN_NAME_SIZE]) {
    text_format(path, ORIGIN_NAME_SIZE, "%s%s%s", transaction->origin,
                transaction->origin[0] != '\0' ? "," : "", transaction->source);
}

/* A transaction without a time of its own would keep its predecessor's, or the year 2000. */
static bool take(struct connection *connection, const struct endpoint *target, size_t lane,
                 const char *path, struct error *error) {
    const char *tag = target->peering.tag != NULL ? target->peering.tag : DEFAULT_TAG;
    AUTO_FREE char *name = memory_printf("%s:%zu:%s:%s", owner_name(target).text, lane, tag, path);
    AUTO_FREE char *sql = sql_make(
        "SELECT pg_replication_origin_create(%L)"
        " WHERE NOT EXISTS (SELECT FROM pg_replication_origin WHERE roname = %L);"
        "SELECT pg_replication_origin_session_setup(%L);"
        "SELECT pg_replication_origin_xact_setup('0/0', now())",
        name, name, name);
    return connection_run(connection, error, sql);
}

static bool is_captured(struct connection *connection, bool *captured, struct error *error) {
    AUTO_RESULT *slots = connection_query(connection, error, "SELECT" SLOTS_HERE);
    *captured = PQntuples(slots) > 0;
    return slots != NULL;
}

/* After `take` has failed. Replication one way needs no origin. */
static bool do_without(struct connection *connection, const struct endpoint *target,
                       struct error *error) {
    bool denied = error_has_state(error, "42501"), captured;
    if (!denied && !error_has_state(error, "53400") && !error_has_state(error, "55000"))
        return false;
    struct error cause = *error;
    if (!is_captured(connection, &captured, error))
        return false;
    error_wrap(&cause, "the Replicat has no replication origin, so changes could go in a loop");
    error_hint(&cause, "%s",
               denied ? "log in as a superuser, or grant the functions that two-way.md lists"
                      : "raise max_replication_slots (from 18 on, max_active_replication_origins)");
    if (target->peering.latest_wins) {
        *error = cause;
        error->code = ERROR_FAILED;
        return false;
    }
    if (captured)
        log_failure(LOG_LEVEL_WARNING, EVENT_TARGET, &cause);
    return true;
}

/* The path from the Replicat's own source; "" if it has never had an origin. */
static bool find_direct_path(struct connection *connection, const struct endpoint *target,
                             char path[ORIGIN_NAME_SIZE], struct error *error) {
    AUTO_RESULT *found =
        connection_query(connection, error,
                         "SELECT right(roname, 16) AS hop FROM pg_replication_origin"
                         " WHERE starts_with(roname, $1 || ':0:') ORDER BY roident DESC",
                         owner_name(target).text);
    text_format(path, ORIGIN_NAME_SIZE, "%s",
                PQntuples(found) > 0 ? result_text(found, 0, "hop") : "");
    return found != NULL;
}

bool origin_open(struct origin *origin, struct connection *connection,
                 const struct endpoint *target, struct error *error) {
    *origin = (struct origin){.target = target, .connection = connection};
    char path[ORIGIN_NAME_SIZE];
    return watch_exempt(connection, target, error) &&
           find_direct_path(connection, target, path, error) &&
           (path[0] == '\0' ||
            (origin_sweep(connection, target, error) && origin_switch(origin, path, error)));
}

void origin_close(struct origin *origin) {
    map_free(&origin->echoes);
    arena_free(&origin->arena);
}

bool origin_knows(const struct origin *origin, const char *path) {
    return strchr(path, ',') == NULL || map_find(&origin->echoes, path, strlen(path)) != NULL;
}

/* $1 is the path, and $2 the owner. The last hop is the Replicat's own source. */
static const char echo_sql[] =
    "WITH hops AS (SELECT unnest(trim_array(string_to_array($1, ','), 1)) AS hop)"
    " SELECT EXISTS (SELECT" SLOTS_HERE
    "    AND left(md5(slot_name), 8) IN (SELECT right(hop, 8) FROM hops)) AS returned,"
    "  EXISTS (SELECT" SLOTS_HERE
    ") AND EXISTS ("
    "    SELECT FROM strait.checkpoints, pg_replication_origin, hops"
    "     WHERE owner <> $2 AND starts_with(roname, owner || ':0:')"
    "       AND left(right(roname, 16), 8) = left(hop, 8)) AS meshed";

static bool judge(struct origin *origin, const char *path, struct error *error) {
    AUTO_RESULT *row = connection_query(origin->connection, error, echo_sql, path,
                                        owner_name(origin->target).text);
    if (row == NULL)
        return false;
    bool returned = result_flag(row, 0, "returned");
    bool meshed =
        result_flag(row, 0, "meshed") && origin->target->peering.replicates != REPLICATES_GET;
    if (meshed && !returned)
        log_info(EVENT_TARGET,
                 "changes forwarded along %s are left out, since another Replicat brings that "
                 "database's changes here directly; GETREPLICATES would apply them",
                 path);
    bool *echo = arena_take(&origin->arena, sizeof *echo);
    *echo = returned || meshed;
    map_put(&origin->echoes, arena_text(&origin->arena, path), strlen(path), echo);
    return true;
}

bool origin_is_echo(struct origin *origin, const char *path, bool *echo, struct error *error) {
    if (!origin_knows(origin, path) && !judge(origin, path, error))
        return false;
    const bool *known = map_find(&origin->echoes, path, strlen(path));
    *echo = known != NULL && *known;
    return true;
}

bool origin_switch(struct origin *origin, const char *path, struct error *error) {
    struct connection *connection = origin->connection;
    if (origin->held &&
        !connection_run(connection, error, "SELECT pg_replication_origin_session_reset()"))
        return false;
    text_format(origin->path, sizeof origin->path, "%s", path);
    origin->held = take(connection, origin->target, 0, path, error);
    return origin->held || do_without(connection, origin->target, error);
}

void origin_date(struct origin *origin, struct script *script, int64_t time) {
    struct number_text number = number_text(time != 0 ? time : clock_wall());
    struct value value = value_of_text(number.text);
    if (origin->held)
        script_add_prepared(script, "dating",
                            "SELECT pg_replication_origin_xact_setup('0/0',"
                            "  timestamptz 'epoch' + $1::text::float8 * interval '1 microsecond')",
                            &value, 1);
}

static bool take_spare(struct connection *connection, const struct endpoint *target,
                       const char *path, struct error *error) {
    for (size_t lane = 1; !take(connection, target, lane, path, error); lane++) {
        bool taken = error_has_state(error, "55006") || error_has_state(error, "23505");
        if (!taken || lane == LANE_LIMIT)
            return false;
    }
    return true;
}

bool origin_has_plenty(const struct origin *origin, struct connection *connection,
                       struct error *error) {
    if (!origin->held)
        return true;
    AUTO_RESULT *room =
        connection_query(connection, error,
                         "SELECT FROM pg_replication_origin HAVING 2 * count(*) < coalesce("
                         "  current_setting('max_active_replication_origins', true),"
                         "  current_setting('max_replication_slots'))::int");
    return room != NULL && (PQntuples(room) > 0 ||
                            error_set(error, ERROR_FAILED, "half of the origins are in use"));
}

bool origin_share(const struct origin *origin, struct connection *connection, struct error *error) {
    return watch_exempt(connection, origin->target, error) &&
           (!origin->held || take_spare(connection, origin->target, origin->path, error));
}

bool origin_lend(struct connection *connection, const struct endpoint *target,
                 struct error *error) {
    bool captured;
    char path[ORIGIN_NAME_SIZE] = "";
    if (!watch_exempt(connection, target, error) || !is_captured(connection, &captured, error) ||
        (captured && !find_direct_path(connection, target, path, error)))
        return false;
    return path[0] == '\0' || take_spare(connection, target, path, error) ||
           do_without(connection, target, error);
}

/* A session that has just been closed may hold its origin a moment longer. */
static bool drop(struct connection *connection, const struct endpoint *target, bool all,
                 struct error *error) {
    AUTO_FREE char *body = sql_make(
        "DECLARE old text; BEGIN"
        "  FOR old IN SELECT roname FROM pg_replication_origin WHERE starts_with(roname, %L || ':')"
        "                AND (%s OR split_part(roname, ':', 2) <> '0') LOOP"
        "    FOR attempt IN 1..%u LOOP"
        "      BEGIN PERFORM pg_replication_origin_drop(old); EXIT;"
        "      EXCEPTION WHEN object_in_use THEN"
        "        IF attempt = 1000 THEN RAISE; END IF;"
        "        PERFORM pg_sleep(0.01);"
        "      END;"
        "    END LOOP;"
        "  END LOOP;"
        " END",
        owner_name(target).text, all ? "true" : "false", (size_t)(all ? 1000 : 20));
    AUTO_FREE char *sql = sql_make("DO %L", body);
    return connection_run(connection, error, sql);
}

bool origin_sweep(struct connection *connection, const struct endpoint *target,
                  struct error *error) {
    return drop(connection, target, false, error) || error_has_state(error, "42501");
}

bool origin_remove(struct connection *connection, const struct endpoint *target,
                   struct error *error) {
    return drop(connection, target, true, error) ||
           error_wrap(error, "cannot drop the Replicat's replication origins");
}
