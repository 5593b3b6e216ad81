#include "control/manager/meter.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

/* Heartbeats come each second, so work that is older than this has stalled. */
#define STALLED_AFTER (1500 * MILLISECOND)

void meter_sample(struct meter *meter, struct home *home, const struct group *group) {
    struct counters *counters = presence_counters(home, group->name);
    if (counters == NULL)
        return;
    memmove(meter->samples + 1, meter->samples, sizeof meter->samples - sizeof *meter->samples);
    meter->count = MIN(meter->count + 1, METER_SAMPLES);
    meter->samples[0].time = clock_steady();
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        meter->samples[0].values[counter] = counters_get(counters, counter);
    counters_close(counters);
}

double meter_rate(const struct meter *meter, enum counter counter) {
    if (meter->count < 2)
        return 0;
    const struct meter_sample *last = &meter->samples[0],
                              *first = &meter->samples[meter->count - 1];
    if (last->values[counter] < first->values[counter])
        return 0;
    return (double)(last->values[counter] - first->values[counter]) * SECOND /
           (double)MAX(last->time - first->time, 1);
}

int64_t meter_age(const uint64_t values[COUNTER_COUNT], int64_t time, int64_t measured) {
    int64_t age = clock_wall() - (int64_t)values[COUNTER_CLOCK_OFFSET] - time;
    return age > STALLED_AFTER ? age : measured;
}

int64_t meter_lag(const uint64_t values[COUNTER_COUNT], const struct group *group,
                  const struct presence_state *state) {
    int64_t finished = (int64_t)values[COUNTER_SOURCE_TIME],
            measured = (int64_t)values[COUNTER_LAG];
    if (group->task && !state->alive)
        return measured;
    if (finished != 0)
        return meter_age(values, finished, measured);
    struct mark head;
    struct error ignored;
    if (group->input[0] == '\0')
        return state->alive ? MAX(clock_wall() - state->status.started, 0) : 0;
    bool has_work = trail_head(group->input, &head, &ignored) && head.trail.identity != 0;
    return has_work ? MAX(clock_wall() - group->added, 0) : 0;
}

const char *counter_name(enum counter counter) {
    static const char *const names[] = {
#define X(identifier, name, total, meaning) name,
        COUNTER_LIST(X)
#undef X
    };
    return names[counter];
}

struct amount_text amount_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    struct amount_text result;
    text_format(result.text, sizeof result.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return result;
}

struct amount_text amount_time(int64_t duration) {
    int64_t seconds = MAX(duration, 0) / SECOND;
    struct amount_text result;
    text_format(result.text, sizeof result.text, "%02ld:%02ld:%02ld", seconds / 3600,
                seconds / 60 % 60, seconds % 60);
    return result;
}

void meter_describe_load(const uint64_t values[COUNTER_COUNT], double rate, struct buffer *out) {
    double total = (double)values[COUNTER_LOAD_BYTES];
    double done = MIN((double)values[COUNTER_LOAD_BYTES_DONE], total);
    if (total == 0) {
        buffer_printf(out, "%lu rows so far", values[COUNTER_LOAD_ROWS]);
        return;
    }
    buffer_printf(out, "%s of %s (%.0f%%), %lu of %lu tables", amount_bytes(done).text,
                  amount_bytes(total).text, 100 * done / total, values[COUNTER_LOAD_TABLES_DONE],
                  values[COUNTER_LOAD_TABLES]);
    if (rate >= 1)
        buffer_printf(out, ", %s/s, %s left", amount_bytes(rate).text,
                      amount_time((int64_t)(MIN((total - done) / rate, 1e9) * SECOND)).text);
}
