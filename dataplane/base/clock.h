/* Time, in microseconds. Deadlines and rates use the steady clock, which never jumps. */
#pragma once

#include <stdint.h>

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

int64_t clock_steady(void);
/* Since 1970 UTC. */
int64_t clock_wall(void);

struct time_text {
    char text[32];
};

/* Local time as YYYY-MM-DD HH:MM:SS.UUUUUU; print a prefix of it for less precision. */
struct time_text clock_format(int64_t wall);
