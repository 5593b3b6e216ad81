/* What STATS and REPORTCOUNT show of a running group: its counters, less what they were at the
 * start, at midnight, on the hour and at the last RESET. A thread of its own keeps the time, so
 * the data path only ever adds to counters. */
#pragma once

#include "control/workers/worker.h"

struct statistics;

struct statistics *statistics_start(struct worker *worker);
void statistics_finish(struct statistics *statistics);

/* Answers {"request": "stats", "reset": bool}, on any thread, with
 * {"since": [time of each period], "tables": [{"source", "target", "periods": [[counter]]}]}. */
json_t *statistics_answer(struct statistics *statistics, const json_t *request);
/* Appends the totals of this run to the group's report. */
void statistics_report(struct statistics *statistics);

enum statistics_period {
    PERIOD_TOTAL,
    PERIOD_DAILY,
    PERIOD_HOURLY,
    PERIOD_LATEST,
    PERIOD_COUNT,
};

/* How to print an answer. */
struct statistics_view {
    enum group_kind kind;
    unsigned periods;    /* a bit for each */
    const char *tables;  /* a pattern, or NULL for all */
    bool totals_only;    /* one sum over the tables */
    int64_t rate_period; /* counts are given per this many microseconds; 0 for plain counts */
};

void statistics_print(const json_t *answer, const struct statistics_view *view, struct buffer *out);
