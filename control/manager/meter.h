/* A group's rates and lag, from samples of its counters about a second apart. */
#pragma once

#include "control/home/presence.h"

#define METER_SAMPLES 4

struct meter_sample {
    int64_t time;
    uint64_t values[COUNTER_COUNT];
};

/* A zeroed struct has no samples. */
struct meter {
    struct meter_sample samples[METER_SAMPLES]; /* newest first */
    size_t count;
    struct trail_position position;
    int64_t stuck_since; /* it has had trail to read, and not moved; or 0 */
};

void meter_sample(struct meter *meter, struct home *home, const struct group *group,
                  const struct group_status *status);
/* Per second. */
double meter_rate(const struct meter *meter, enum counter counter);
/* The group's own figure, or how long it has been stuck if that is longer. */
int64_t meter_lag(const struct meter *meter);

const char *counter_name(enum counter counter);

struct amount_text {
    char text[32];
};

/* 12.3 MB */
struct amount_text amount_bytes(double bytes);
/* HH:MM:SS, with hours that do not wrap. */
struct amount_text amount_time(int64_t duration);
/* Appends a load's bytes, tables, rate and time left. */
void meter_describe_load(const uint64_t values[COUNTER_COUNT], double rate, struct buffer *out);
