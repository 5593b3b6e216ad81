/* A comparison's two sessions, from the side that asks. One thread makes the calls. */
#pragma once

#include "drivers/verify.h"

enum side {
    SIDE_SOURCE,
    SIDE_TARGET,
    SIDE_COUNT
};

struct sides;

/* The sessions are kept alive until sides_close. */
struct sides *sides_open(const struct verify_job *job);
void sides_close(struct sides *sides);

/* Takes over `details`, the request's own members. */
json_t *sides_ask(struct sides *sides, enum side side, const char *step, json_t *details,
                  struct error *error);
/* Both at once. On success the caller owns the replies. */
bool sides_ask_both(struct sides *sides, const char *step, json_t *details[SIDE_COUNT],
                    json_t *replies[SIDE_COUNT], struct error *error);

/* Brings both sessions to a new point, trying for a while to get an exact one. With `hold`, the
 * Replicat stays there; see point_finish and point_await. */
bool sides_meet(struct sides *sides, bool hold, uint32_t *laggard, struct error *error);
/* Ends the sessions, and with them any snapshot or pause, until the next sides_meet. */
void sides_part(struct sides *sides);
