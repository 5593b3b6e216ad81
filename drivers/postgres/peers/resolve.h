/* COMPARECOLS and RESOLVECONFLICT. Each change is one statement that locks its row, compares it,
 * applies the resolution and records the conflict. */
#pragma once

#include "dataplane/flow/conflict.h"
#include "drivers/postgres/apply/statement.h"

/* The statement for an insert, update or delete. It takes whole rows, and lives as long as the
 * route. NULL if the rules do not fit the table. */
struct statement *resolve_statement(struct routes *routes, struct route *route,
                                    const struct conflict_rules *rules, enum record_kind kind,
                                    struct error *error);
