#include "dataplane/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t clock_steady(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void) {
    return read_clock(CLOCK_REALTIME);
}

struct time_text clock_format(int64_t wall) {
    struct time_text result = {""};
    time_t seconds = wall / SECOND;
    struct tm parts = {};
    localtime_r(&seconds, &parts);
    size_t used = strftime(result.text, sizeof result.text, "%F %T", &parts);
    snprintf(result.text + used, sizeof result.text - used, ".%06d", (int)(wall % SECOND));
    return result;
}
