/* Preflight checks that are one query each. */
#pragma once

#include "drivers/driver.h"
#include "drivers/postgres/connection.h"

struct check {
    const char *subject;
    enum finding_level level;
    int since; /* the first server version to which it applies */
    /* Yields a message and a remedy for each fault. It may use $1. */
    const char *sql;
};

/* Adds each check's faults, or one FINDING_OK if it has none. */
bool checks_run(struct connection *connection, const struct check *checks, size_t count,
                const char *parameter, struct findings *findings, struct error *error);
