#include "drivers/postgres/postgres.h"

#include "drivers/postgres/admin.h"
#include "drivers/postgres/apply/check.h"
#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/apply/session.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/capture/session.h"
#include "drivers/postgres/capture/setup.h"
#include "drivers/postgres/cutover/step.h"
#include "drivers/postgres/grants.h"
#include "drivers/postgres/load/dump.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/verify/compare.h"

static bool probe(const char *conninfo, struct buffer *description, struct error *error) {
    AUTO_CONNECTION *connection = connection_open(conninfo, CONNECTION_PLAIN, NULL, error);
    if (connection != NULL)
        buffer_printf(description, "%s on %s:%s", PQdb(connection->pg), PQhost(connection->pg),
                      PQport(connection->pg));
    return connection != NULL;
}

/* Gives the manifest, or NULL if the source cannot be read. */
static char *check_source(const struct endpoint *source, struct findings *findings) {
    struct error error;
    AUTO_TABLES tables = {};
    AUTO_CONNECTION *connection =
        connection_open(source->connection, CONNECTION_SOURCE, NULL, &error);
    char *manifest = NULL;
    if (connection != NULL && source_tables_list(connection, source, &tables, &error) &&
        source_check(connection, source, &tables, true, findings, &error))
        manifest = source_manifest(connection, &tables, &error);
    if (manifest == NULL)
        findings_add_error(findings, "source", &error);
    else if (!dump_check_program(connection, "pg_dump", &error))
        findings_add_error(findings, "pg_dump", &error);
    return manifest;
}

static void check(const struct endpoint *source, const struct endpoint *target,
                  struct findings *findings) {
    AUTO_FREE char *manifest = source != NULL ? check_source(source, findings) : NULL;
    struct error error;
    if (target != NULL &&
        !target_check(target, manifest != NULL ? manifest : "{}", findings, &error))
        findings_add_error(findings, "target", &error);
}

static struct position_text format_position(struct source_position position) {
    return lsn_format(lsn_of(position));
}

static bool parse_position(const char *text, struct source_position *position) {
    *position = lsn_position(lsn_parse(text));
    return lsn_of(*position) != 0;
}

const struct driver postgres_driver = {
    .name = "postgres",
    .capture = &postgres_capture,
    .apply = &postgres_apply,
    .verify = &postgres_verify,
    .admin = &postgres_admin,
    .cutover = &postgres_cutover,
    .probe = probe,
    .check = check,
    .write_grants = grants_write,
    .remove_source = source_remove,
    .remove_target = ledger_remove,
    .format_position = format_position,
    .parse_position = parse_position,
};
