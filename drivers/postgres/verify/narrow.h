/* Finds where a pair's two sides differ, at the point that their sessions have met at. */
#pragma once

#include "drivers/postgres/verify/sides.h"

/* Past this many differing keys, a table gets a sample of them, and is mended by a reload. */
#define DIFFERENCE_LIMIT 4096

struct difference {
    int64_t range;
    int64_t rows[SIDE_COUNT];
    char *key, *first; /* of a range that is one key; see queries_sum */
};

/* A zeroed struct is empty. */
struct outcome {
    bool moved;   /* the table was truncated or rewritten meanwhile */
    char *fault;  /* why a server could not read it, or NULL */
    int64_t rows; /* that the source has in the ranges looked at */
    struct difference *differences;
    size_t count;
    int bits;     /* of the ranges */
    bool sampled; /* there are more differences than these */
};

void outcome_free(struct outcome *outcome);
/* Request members for the rows in its differences' ranges. */
json_t *outcome_ranges(const struct outcome *outcome);

/* Compares whole tables, each as one range. */
bool narrow_start(struct sides *sides, json_t *pairs, struct outcome *outcomes,
                  struct error *error);
/* Looks at the outcome's ranges again, and leaves in it the keys that differ. */
bool narrow_to_keys(struct sides *sides, json_t *pair, struct outcome *outcome,
                    struct error *error);
