#include "drivers/postgres/apply/care.h"

#include "dataplane/base/clock.h"

#define CARE_TIME (250 * MILLISECOND)

void care_take(struct care *care, struct trail_position through) {
    care->taken = true;
    care->through = through;
    /* Where the fast way fails again and again, each attempt only wastes a batch. */
    care->until = clock_steady() + (CARE_TIME << MIN(care->failures, 8));
    care->failures++;
}

bool care_lasts(struct care *care, struct trail_position at) {
    if (care->taken)
        care->taken =
            trail_position_compare(at, care->through) <= 0 || clock_steady() < care->until;
    return care->taken;
}
