/* Dates and times as microseconds since 1970 UTC, read and written by the formats of @DATE. */
#pragma once

#include "dataplane/flow/expression.h"

#define MOMENT_FORMAT "YYYY-MM-DD HH:MI:SS.FFFFFF"
#define MOMENT_FORMAT_LIMIT 200
/* Microseconds from the start of the Julian period to 1970. */
#define MOMENT_JULIAN_EPOCH INT64_C(210866760000000000)

/* A moment that is put together from one or more values. */
struct moment_parts {
    int century, year, month, day, day_of_year, hour, minute, second, microsecond;
    bool short_year;
};

#define MOMENT_PARTS_EMPTY {.century = -1, .year = 1970, .month = 1, .day = 1}

/* Reads the parts that the format names. A value may stop before the format does. */
bool moment_read(struct moment_parts *parts, struct datum format, struct datum value);
/* False if there is no such date. */
bool moment_join(const struct moment_parts *parts, int64_t *moment);
/* Reads YYYY-MM-DD, then perhaps a time, then perhaps a zone; also BC, and the infinities. */
bool moment_parse(struct datum value, int64_t *moment);
/* The format must be no longer than MOMENT_FORMAT_LIMIT. */
struct datum moment_write(struct arena *arena, struct datum format, int64_t moment);
/* Days since 1970. */
int64_t moment_day(int64_t moment);
