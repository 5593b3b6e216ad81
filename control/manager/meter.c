#include "control/manager/meter.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

static void track_position(struct meter *meter, const struct group *group,
                           const struct group_status *status) {
    struct mark head;
    struct error ignored;
    bool behind = group->input[0] != '\0' && trail_head(group->input, &head, &ignored) &&
                  source_position_compare(status->done.source, head.source) < 0;
    if (!behind)
        meter->stuck_since = 0;
    else if (meter->stuck_since == 0 ||
             trail_position_compare(meter->position, status->done.trail) != 0)
        meter->stuck_since = meter->samples[0].time;
    meter->position = status->done.trail;
}

void meter_sample(struct meter *meter, struct home *home, const struct group *group,
                  const struct group_status *status) {
    struct counters *counters = presence_counters(home, group->name);
    if (counters == NULL)
        return;
    memmove(meter->samples + 1, meter->samples, sizeof meter->samples - sizeof *meter->samples);
    meter->count = MIN(meter->count + 1, METER_SAMPLES);
    meter->samples[0].time = clock_steady();
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        meter->samples[0].values[counter] = counters_get(counters, counter);
    counters_close(counters);
    track_position(meter, group, status);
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

int64_t meter_lag(const struct meter *meter) {
    int64_t stuck = meter->stuck_since != 0 ? meter->samples[0].time - meter->stuck_since : 0;
    return MAX((int64_t)meter->samples[0].values[COUNTER_LAG], stuck);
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
