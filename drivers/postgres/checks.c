#include "drivers/postgres/checks.h"

bool checks_run(struct connection *connection, const struct check *checks, size_t count,
                const char *parameter, struct findings *findings, struct error *error) {
    for (const struct check *check = checks; check < checks + count; check++) {
        if (PQserverVersion(connection->pg) < check->since)
            continue;
        AUTO_RESULT *faults =
            connection_query_list(connection, error, (const char *const[]){check->sql, parameter},
                                  strstr(check->sql, "$1") != NULL ? 2 : 1);
        if (faults == NULL)
            return error_wrap(error, "cannot check the %s", check->subject);
        if (PQntuples(faults) == 0)
            findings_add(findings, FINDING_OK, check->subject, "", "%s", "");
        for (int row = 0; row < PQntuples(faults); row++)
            findings_add(findings, check->level, check->subject, PQgetvalue(faults, row, 1), "%s",
                         PQgetvalue(faults, row, 0));
    }
    return true;
}
