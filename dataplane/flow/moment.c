#include "dataplane/flow/moment.h"

#include "dataplane/base/clock.h"

#include <ctype.h>
#include <time.h>

#define DAY (24 * HOUR)
#define JULIAN_DAY_OF_1970 2440588
#define LAST_YEAR 290000 /* microseconds overflow soon after */

enum field {
    FIELD_NONE,
    FIELD_YEAR,
    FIELD_SHORT_YEAR,
    FIELD_CENTURY,
    FIELD_MONTH_NAME,
    FIELD_MONTH,
    FIELD_DAY_OF_YEAR,
    FIELD_DAY,
    FIELD_WEEKDAY_FROM_0,
    FIELD_WEEKDAY_FROM_1,
    FIELD_WEEKDAY_NAME,
    FIELD_HOUR,
    FIELD_MINUTE,
    FIELD_SECOND,
    FIELD_FRACTION,
    FIELD_JULIAN_TIME,
    FIELD_JULIAN_DAY,
    FIELD_UNIX_TIME,
};

/* A name comes before those that it starts with. */
static const struct descriptor {
    const char *name;
    enum field field;
    int width;
} descriptors[] = {
    {"YYYY", FIELD_YEAR, 4},           {"YY", FIELD_SHORT_YEAR, 2},
    {"MMM", FIELD_MONTH_NAME, 3},      {"MM", FIELD_MONTH, 2},
    {"DDD", FIELD_DAY_OF_YEAR, 3},     {"DD", FIELD_DAY, 2},
    {"HH24", FIELD_HOUR, 2},           {"HH", FIELD_HOUR, 2},
    {"MI", FIELD_MINUTE, 2},           {"SS", FIELD_SECOND, 2},
    {"FFFFFF", FIELD_FRACTION, 6},     {"FFF", FIELD_FRACTION, 3},
    {"DOW0", FIELD_WEEKDAY_FROM_0, 1}, {"DOW1", FIELD_WEEKDAY_FROM_1, 1},
    {"DOWA", FIELD_WEEKDAY_NAME, 3},   {"CC", FIELD_CENTURY, 2},
    {"JTSGMT", FIELD_JULIAN_TIME, 18}, {"JTSLCT", FIELD_JULIAN_TIME, 18},
    {"JTS", FIELD_JULIAN_TIME, 18},    {"JUL", FIELD_JULIAN_DAY, 7},
    {"CDATE", FIELD_UNIX_TIME, 12},
};

static const char month_names[] = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC";
static const char weekday_names[] = "SUNMONTUEWEDTHUFRISAT";

static bool scan_word(struct scan *scan, const char *word) {
    size_t size = strlen(word);
    bool found = scan_left(scan) >= size && strncasecmp((const char *)scan->at, word, size) == 0;
    scan->at += found ? size : 0;
    return found;
}

/* NULL if an ordinary character is next, which is not passed. */
static const struct descriptor *scan_descriptor(struct scan *format) {
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (toupper(*format->at) == descriptors[i].name[0] &&
            scan_word(format, descriptors[i].name))
            return &descriptors[i];
    return NULL;
}

static bool at_digit(const struct scan *scan) {
    return scan_left(scan) > 0 && isdigit(*scan->at);
}

static int64_t scan_digits(struct scan *scan, int width) {
    int64_t number = 0;
    scan->failed |= !at_digit(scan);
    for (; width > 0 && at_digit(scan); width--)
        number = number * 10 + (*scan->at++ - '0');
    return number;
}

static int scan_fraction(struct scan *scan) {
    int microseconds = 0;
    for (int place = 100000; at_digit(scan); place /= 10)
        microseconds += place * (*scan->at++ - '0');
    return microseconds;
}

static int scan_name(struct scan *scan, const char *names) {
    const uint8_t *name = scan_bytes(scan, 3);
    for (size_t i = 0; name != NULL && names[3 * i] != '\0'; i++)
        if (strncasecmp(names + 3 * i, (const char *)name, 3) == 0)
            return (int)i;
    scan->failed = true;
    return 0;
}

static int64_t floor_divide(int64_t dividend, int64_t divisor) {
    return dividend / divisor - (dividend % divisor < 0);
}

int64_t moment_day(int64_t moment) {
    return floor_divide(moment, DAY);
}

static struct moment_parts split(int64_t moment, struct tm *calendar) {
    time_t seconds = floor_divide(moment, SECOND);
    gmtime_r(&seconds, calendar);
    return (struct moment_parts){.century = -1,
                                 .year = calendar->tm_year + 1900,
                                 .month = calendar->tm_mon + 1,
                                 .day = calendar->tm_mday,
                                 .hour = calendar->tm_hour,
                                 .minute = calendar->tm_min,
                                 .second = calendar->tm_sec,
                                 .microsecond = (int)((moment % SECOND + SECOND) % SECOND)};
}

static void set_part(struct moment_parts *parts, enum field field, int64_t number) {
    int *const plain[] = {
        [FIELD_YEAR] = &parts->year,       [FIELD_SHORT_YEAR] = &parts->year,
        [FIELD_CENTURY] = &parts->century, [FIELD_MONTH] = &parts->month,
        [FIELD_DAY] = &parts->day,         [FIELD_DAY_OF_YEAR] = &parts->day_of_year,
        [FIELD_HOUR] = &parts->hour,       [FIELD_MINUTE] = &parts->minute,
        [FIELD_SECOND] = &parts->second,
    };
    struct tm calendar;
    parts->short_year |= field == FIELD_SHORT_YEAR;
    if (field < COUNT_OF(plain) && plain[field] != NULL)
        *plain[field] = (int)number;
    else if (field == FIELD_JULIAN_TIME)
        *parts = split(number - MOMENT_JULIAN_EPOCH, &calendar);
    else if (field == FIELD_JULIAN_DAY)
        *parts = split((number - JULIAN_DAY_OF_1970) * DAY, &calendar);
    else if (field == FIELD_UNIX_TIME)
        *parts = split(number * SECOND, &calendar);
}

bool moment_read(struct moment_parts *parts, struct datum format, struct datum value) {
    struct scan wanted = scan_over(format.text, format.size);
    struct scan given = scan_over(value.text, value.size);
    while (scan_left(&wanted) > 0 && scan_left(&given) > 0 && !given.failed) {
        const struct descriptor *descriptor = scan_descriptor(&wanted);
        if (descriptor == NULL) {
            given.failed = at_digit(&given) && *given.at != *wanted.at;
            given.at++;
            wanted.at++;
        } else if (descriptor->field == FIELD_MONTH_NAME) {
            parts->month = scan_name(&given, month_names) + 1;
        } else if (descriptor->field == FIELD_WEEKDAY_NAME) {
            scan_name(&given, weekday_names);
        } else if (descriptor->field == FIELD_FRACTION) {
            parts->microsecond = scan_fraction(&given);
        } else {
            set_part(parts, descriptor->field, scan_digits(&given, descriptor->width));
        }
    }
    return !given.failed && value.size > 0;
}

static bool is_leap(int64_t year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int64_t days_before(int64_t year) {
    int64_t past = year - 1;
    return 365 * past + floor_divide(past, 4) - floor_divide(past, 100) + floor_divide(past, 400);
}

bool moment_join(const struct moment_parts *parts, int64_t *moment) {
    static const int starts[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int year = parts->year, month = parts->month;
    if (parts->short_year)
        year += parts->century >= 0 ? parts->century * 100 : year < 50 ? 2000 : 1900;
    if (abs(year) > LAST_YEAR || month < 1 || month > 12 || parts->day < 1 ||
        parts->day > starts[month] - starts[month - 1] + (month == 2 && is_leap(year)) ||
        parts->day_of_year > 365 + is_leap(year) || parts->hour > 24 || parts->minute > 59 ||
        parts->second > 60)
        return false;
    int day = parts->day_of_year > 0
                  ? parts->day_of_year
                  : starts[month - 1] + (month > 2 && is_leap(year)) + parts->day;
    *moment = (days_before(year) - days_before(1970) + day - 1) * DAY + parts->hour * HOUR +
              parts->minute * MINUTE + parts->second * SECOND + parts->microsecond;
    return true;
}

static int scan_after(struct scan *scan, const char *separator) {
    return scan_word(scan, separator) ? (int)scan_digits(scan, 2) : 0;
}

static int64_t scan_zone(struct scan *scan) {
    bool west = scan_word(scan, "-");
    if (scan_word(scan, "Z") || (!west && !scan_word(scan, "+")))
        return 0;
    int64_t offset = scan_digits(scan, 2) * HOUR;
    offset += scan_after(scan, ":") * MINUTE;
    offset += scan_after(scan, ":") * SECOND;
    return west ? -offset : offset;
}

bool moment_parse(struct datum value, int64_t *moment) {
    struct scan scan = scan_over(value.text, value.size);
    if (scan_word(&scan, "infinity") || scan_word(&scan, "-infinity")) {
        *moment = value.text[0] == '-' ? INT64_MIN : INT64_MAX;
        return scan_left(&scan) == 0;
    }
    struct moment_parts parts = {.year = (int)scan_digits(&scan, 7)};
    parts.month = scan_after(&scan, "-");
    parts.day = scan_after(&scan, "-");
    if (scan_left(&scan) > 1 && strchr(" T:", *scan.at) != NULL && isdigit(scan.at[1])) {
        scan.at++;
        parts.hour = (int)scan_digits(&scan, 2);
        parts.minute = scan_after(&scan, ":");
        parts.second = scan_after(&scan, ":");
        parts.microsecond = scan_word(&scan, ".") ? scan_fraction(&scan) : 0;
    }
    int64_t zone = scan_zone(&scan);
    if (scan_word(&scan, " BC"))
        parts.year = 1 - parts.year;
    if (scan.failed || scan_left(&scan) > 0 || !moment_join(&parts, moment))
        return false;
    *moment -= zone;
    return true;
}

static char *put_digits(char *out, int64_t number, int width) {
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (int64_t rest = number; rest != 0 || end - at < width; rest /= 10)
        *--at = (char)('0' + llabs(rest % 10));
    if (number < 0)
        *--at = '-';
    return mempcpy(out, at, (size_t)(end - at));
}

static char *put_field(char *out, const struct descriptor *descriptor, int64_t moment,
                       const struct moment_parts *parts, const struct tm *calendar) {
    if (descriptor->field == FIELD_MONTH_NAME)
        return mempcpy(out, month_names + 3 * calendar->tm_mon, 3);
    if (descriptor->field == FIELD_WEEKDAY_NAME)
        return mempcpy(out, weekday_names + 3 * calendar->tm_wday, 3);
    const int64_t numbers[] = {
        [FIELD_YEAR] = parts->year,
        [FIELD_SHORT_YEAR] = parts->year % 100,
        [FIELD_CENTURY] = parts->year / 100,
        [FIELD_MONTH] = parts->month,
        [FIELD_DAY_OF_YEAR] = calendar->tm_yday + 1,
        [FIELD_DAY] = parts->day,
        [FIELD_WEEKDAY_FROM_0] = calendar->tm_wday,
        [FIELD_WEEKDAY_FROM_1] = calendar->tm_wday + 1,
        [FIELD_HOUR] = parts->hour,
        [FIELD_MINUTE] = parts->minute,
        [FIELD_SECOND] = parts->second,
        [FIELD_FRACTION] = parts->microsecond / (descriptor->width == 3 ? 1000 : 1),
        [FIELD_JULIAN_TIME] = (int64_t)((uint64_t)moment + MOMENT_JULIAN_EPOCH),
        [FIELD_JULIAN_DAY] = moment_day(moment) + JULIAN_DAY_OF_1970,
        [FIELD_UNIX_TIME] = floor_divide(moment, SECOND),
    };
    return put_digits(out, numbers[descriptor->field],
                      descriptor->field >= FIELD_JULIAN_TIME ? 1 : descriptor->width);
}

struct datum moment_write(struct arena *arena, struct datum format, int64_t moment) {
    struct tm calendar;
    struct moment_parts parts = split(moment, &calendar);
    /* JTS, of three letters, is the longest for its name: up to twenty characters. */
    char *text = arena_take(arena, 7 * (size_t)format.size + 1), *out = text;
    for (struct scan wanted = scan_over(format.text, format.size); scan_left(&wanted) > 0;) {
        const struct descriptor *descriptor = scan_descriptor(&wanted);
        if (descriptor != NULL)
            out = put_field(out, descriptor, moment, &parts, &calendar);
        else
            *out++ = (char)*wanted.at++;
    }
    return datum_of(text, (size_t)(out - text), COLUMN_TEXT);
}
