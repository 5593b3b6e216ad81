#include "drivers/postgres/capture/continuity.h"

#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

#define RELOAD_REMEDY                                                                              \
    "the target needs a reload: run `strait remove`, empty the target's tables and start again"

/* A history has a line for each earlier timeline: its number, and where the next one left it. */
static uint64_t fork_of(const char *history, int64_t timeline) {
    for (const char *line = history; *line != '\0'; line += strspn(line, "\n")) {
        char *end = NULL;
        if (strtoll(line, &end, 10) == timeline && *end == '\t') {
            AUTO_FREE char *position =
                memory_printf("%.*s", (int)strcspn(end + 1, "\t\n"), end + 1);
            return lsn_parse(position);
        }
        line += strcspn(line, "\n");
    }
    return 0;
}

static bool check_timeline(struct connection *stream, int64_t known, int64_t current,
                           uint64_t resume, struct error *error) {
    uint64_t fork = 0;
    if (current > known) {
        AUTO_FREE char *command = sql_make("TIMELINE_HISTORY %u", (size_t)current);
        AUTO_RESULT *history = connection_query(stream, error, command);
        if (history == NULL)
            return false;
        fork = fork_of(result_text(history, 0, "content"), known);
    }
    return fork >= resume ||
           error_refuse(error, RELOAD_REMEDY,
                        "the source is on timeline %d, which forked from timeline %d at %s, but "
                        "the trail holds changes up to %s",
                        (int)current, (int)known, lsn_format(fork).text, lsn_format(resume).text);
}

static bool check_cluster(struct connection *stream, uint64_t resume, struct source_state *state,
                          struct error *error) {
    AUTO_RESULT *identity = connection_query(stream, error, "IDENTIFY_SYSTEM");
    if (identity == NULL)
        return false;
    const char *system = result_text(identity, 0, "systemid");
    int64_t timeline = result_number(identity, 0, "timeline");
    if (state->system[0] != '\0' && strcmp(state->system, system) != 0)
        return error_refuse(error, "connect to the original source, or use a new home for this one",
                            "another cluster answers at the source's address: its system "
                            "identifier is %s, not %s",
                            system, state->system);
    if (state->timeline != 0 && timeline != state->timeline &&
        !check_timeline(stream, state->timeline, timeline, resume, error))
        return false;
    if (lsn_parse(result_text(identity, 0, "xlogpos")) < resume)
        return error_refuse(error, RELOAD_REMEDY,
                            "the source's WAL ends at %s, before the trail's %s: it has been "
                            "restored to an earlier point",
                            result_text(identity, 0, "xlogpos"), lsn_format(resume).text);
    text_format(state->system, sizeof state->system, "%s", system);
    state->timeline = timeline;
    return true;
}

static bool check_slot(struct connection *stream, const char *name, uint64_t resume,
                       int64_t database, struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SELECT d.oid, s.slot_name, s.confirmed_flush_lsn, s.wal_status"
        " FROM pg_database d LEFT JOIN pg_replication_slots s ON s.slot_name = %L"
        " WHERE d.datname = current_database()",
        name);
    AUTO_RESULT *slot = connection_query(stream, error, sql);
    if (slot == NULL)
        return false;
    if (result_number(slot, 0, "oid") != database)
        return error_refuse(error, "connect to the original source, or use a new home for this one",
                            "database %s is not the one that this home replicates",
                            PQdb(stream->pg));
    if (result_text(slot, 0, "slot_name")[0] == '\0')
        return error_refuse(error, RELOAD_REMEDY,
                            "replication slot %s is missing on the source, which leaves a gap "
                            "after %s",
                            name, lsn_format(resume).text);
    if (strcmp(result_text(slot, 0, "wal_status"), "lost") == 0)
        return error_refuse(error, RELOAD_REMEDY ", with a larger max_slot_wal_keep_size",
                            "the source has invalidated replication slot %s and lost its WAL, "
                            "which leaves a gap after %s",
                            name, lsn_format(resume).text);
    const char *confirmed = result_text(slot, 0, "confirmed_flush_lsn");
    return lsn_parse(confirmed) <= resume ||
           error_refuse(error, RELOAD_REMEDY,
                        "there is a gap: the trail ends at %s, but replication slot %s starts at "
                        "%s; it was recreated or advanced, or trail files were lost",
                        lsn_format(resume).text, name, confirmed);
}

bool continuity_prove(struct connection *stream, const struct endpoint *source, uint64_t resume,
                      struct source_state *state, struct error *error) {
    return check_cluster(stream, resume, state, error) &&
           check_slot(stream, owner_name(source).text, resume, state->database, error);
}

/* Adding or dropping a table leaves a publication's own row alone. Freezing and a physical copy
 * keep its xmin, and an upgrade makes another cluster. */
static const char publications_sql[] =
    "SELECT p.oid, (p.xmin::text::int8 << 31) # i.xmin::text::int8 AS revision,"
    "  p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot AS whole,"
    "  i.pubinsert AND i.pubtruncate AND NOT i.pubviaroot AS inserts"
    " FROM pg_publication p, pg_publication i WHERE p.pubname = $1::text AND i.pubname = $1 || '_i'";

bool continuity_check_publication(struct connection *connection, const struct endpoint *source,
                                  int64_t publication, int64_t *revision, struct error *error) {
    struct owner_name name = owner_name(source);
    AUTO_RESULT *found = connection_query(connection, error, publications_sql, name.text);
    if (found == NULL)
        return false;
    if (PQntuples(found) == 0 || result_number(found, 0, "oid") != publication)
        return error_refuse(
            error, RELOAD_REMEDY,
            "publication %s was dropped or altered on the source, so changes may be "
            "missing",
            name.text);
    *revision = result_number(found, 0, "revision");
    bool whole = result_flag(found, 0, "whole");
    if (whole && result_flag(found, 0, "inserts"))
        return true;
    error_set(error, ERROR_FAILED,
              "publication %s%s was altered on the source, so changes may be missing", name.text,
              whole ? "_i" : "");
    return error_hint(
        error,
        "run ALTER PUBLICATION %s%s SET (publish = 'insert, %struncate', "
        "publish_via_partition_root = false) and start again, which reloads every table",
        name.text, whole ? "_i" : "", whole ? "" : "update, delete, ");
}

bool continuity_mark(struct connection *connection, uint64_t *lsn, struct error *error) {
    /* Its commit also flushes what earlier, asynchronous commits have left unflushed. */
    AUTO_RESULT *mark =
        connection_query(connection, error, "SELECT pg_logical_emit_message(true, 'strait', '')");
    if (mark != NULL)
        *lsn = lsn_parse(PQgetvalue(mark, 0, 0));
    return mark != NULL;
}
