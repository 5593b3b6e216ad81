#include "drivers/postgres/capture/first_start.h"

#include "dataplane/base/log.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/capture/setup.h"
#include "drivers/postgres/ddl/follower.h"
#include "drivers/postgres/load/dump.h"
#include "drivers/postgres/peers/lineage.h"

#include <unistd.h>

static bool check_target(struct connection *connection, const struct capture_job *job,
                         struct source_tables *tables, struct findings *findings,
                         struct error *error) {
    AUTO_FREE char *manifest = source_manifest(connection, tables, error);
    if (manifest == NULL)
        return false;
    json_auto_t *request =
        json_pack("{s:s, s:o}", "request", "target.check", "manifest", request_text(manifest));
    json_auto_t *reply = job->ask_target(job->context, request, error);
    /* A Replicat in this home has logged its warnings here already. */
    if (strcmp(request_member(reply, "instance"), job->source->instance) != 0)
        findings_decode(findings, "target", json_object_get(reply, "warnings"));
    return reply != NULL;
}

static bool check_both(struct connection *connection, const struct capture_job *job,
                       struct source_tables *tables, struct error *error) {
    bool loading = job->load.enabled;
    CLEANUP(findings_free) struct findings findings = {};
    if (!source_check(connection, job->source, tables, loading, &findings, error) ||
        !findings_pass(&findings, error))
        return false;
    if (loading && !(dump_check_program(connection, job->load.dump_program, error) &&
                     check_target(connection, job, tables, &findings, error)))
        return false;
    findings_log(&findings, EVENT_SOURCE);
    return true;
}

bool first_start(struct connection *connection, const struct capture_job *job,
                 struct source_state *state, struct error *error) {
    /* The file stands for an earlier attempt that was killed half-way. */
    if (access(job->state_path, F_OK) == 0 && !source_remove(job->source, error))
        return false;
    AUTO_TABLES tables = {};
    if (!source_tables_list(connection, job->source, &tables, error) ||
        !check_both(connection, job, &tables, error) ||
        !source_state_write(job->state_path, state, error))
        return false;
    /* The surveys take up a later peer's tables: they open those that it was given, and load the
     * others to the rest. Its event triggers must not take up any before the slot is there to stay.
     */
    bool later = job->source->peering.first != NULL;
    if (later)
        tables.count = 0;
    if (!source_create(connection, job->source, &tables, job->counters, state, error)) {
        first_start_undo(job);
        return false;
    }
    /* The schema and the list of tables are those at the slot's start, so DDL follows on from them.
     */
    if (!source_tables_list(connection, job->source, &tables, error) ||
        !(job->load.enabled || connection_run(connection, error, "COMMIT")))
        return false;
    for (const struct source_table *table = tables.items; table < tables.items + tables.count;
         table++) {
        source_state_note_entry(state, table);
        if (job->load.enabled && table->published)
            source_state_add_load(state, table->oid, &table->table, LOAD_FIRST);
    }
    state->schema_pending = job->load.enabled;
    return (job->load.enabled || lineage_introduce(connection, job->source, error)) &&
           source_state_write(job->state_path, state, error) &&
           (!later || follower_update(connection, job->source, error));
}

void first_start_undo(const struct capture_job *job) {
    struct error error;
    if (access(job->state_path, F_OK) != 0)
        return;
    if (source_state_write(job->state_path, &(struct source_state){}, &error) &&
        source_remove(job->source, &error))
        unlink(job->state_path);
    else
        log_failure(LOG_LEVEL_WARNING, EVENT_SOURCE, &error);
}
