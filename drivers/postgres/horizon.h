/* Which transactions a server had ended at some recent moment. */
#pragma once

#include "dataplane/base/clock.h"
#include "drivers/postgres/connection.h"

/* For a select list. */
#define HORIZON_SQL "pg_snapshot_xmin(pg_current_snapshot())::xid AS horizon"

/* A zeroed struct knows of none. */
struct horizon {
    uint32_t xid; /* all before it had ended */
    int64_t taken_at;
};

static inline struct horizon horizon_of(const PGresult *result) {
    return (struct horizon){(uint32_t)result_number(result, 0, "horizon"), clock_steady()};
}

/* Xids wrap around, so an old horizon tells nothing. */
static inline bool horizon_is_fresh(struct horizon horizon) {
    return horizon.taken_at != 0 && clock_steady() - horizon.taken_at < SECOND;
}

static inline bool horizon_has_passed(struct horizon horizon, uint32_t xid) {
    return horizon_is_fresh(horizon) && (int32_t)(xid - horizon.xid) < 0;
}
