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
};

void meter_sample(struct meter *meter, struct home *home, const struct group *group);
/* Per second. */
double meter_rate(const struct meter *meter, enum counter counter);
/* How far a group is behind the source now, by the source's clock. It grows while the group is
 * stalled or stopped, and while one that has finished nothing yet has work to do. */
int64_t meter_lag(const uint64_t values[COUNTER_COUNT], const struct group *group,
                  const struct presence_state *state);
/* The age of `time` on the source's clock; but `measured` while heartbeats explain that age. */
int64_t meter_age(const uint64_t values[COUNTER_COUNT], int64_t time, int64_t measured);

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
