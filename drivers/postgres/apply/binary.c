#include "drivers/postgres/apply/binary.h"

#include "dataplane/base/clock.h"
#include "dataplane/flow/moment.h"
#include "drivers/postgres/connection.h"

#include <errno.h>

#define BIGINT_DIGITS 19
#define NUMERIC_LONGEST 1000
#define NUMERIC_NEGATIVE 0x4000
#define JSONB_VERSION 1
#define DATE_LAYOUT "0000-00-00"
#define TIME_LAYOUT " 00:00:00"
#define TIMESTAMP_LAYOUT DATE_LAYOUT TIME_LAYOUT

static bool is_word(struct value value, const char *word) {
    return value_equal(value, value_of(word, strlen(word)));
}

static bool read_digits(const char *text, size_t count, uint64_t *number) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t digit = (uint8_t)(text[i] - '0');
        if (digit > 9)
            return false;
        sum = sum * 10 + digit;
    }
    *number = sum;
    return true;
}

static inline uint8_t *write_integer(uint8_t *out, struct value value, size_t width) {
    size_t sign = value.size > 1 && value.text[0] == '-';
    uint64_t magnitude;
    if (value.size == 0 || value.size - sign > BIGINT_DIGITS ||
        !read_digits(value.text + sign, value.size - sign, &magnitude) ||
        magnitude >= (UINT64_C(1) << (8 * width - 1)) + sign)
        return NULL;
    return binary_put_number(out, sign ? -magnitude : magnitude, width);
}

static uint8_t *write_int2(uint8_t *out, struct value value) {
    return write_integer(out, value, 2);
}

static uint8_t *write_int4(uint8_t *out, struct value value) {
    return write_integer(out, value, 4);
}

static uint8_t *write_int8(uint8_t *out, struct value value) {
    return write_integer(out, value, 8);
}

static uint8_t *write_bool(uint8_t *out, struct value value) {
    bool truth = is_word(value, "t");
    return truth || is_word(value, "f") ? binary_put_number(out, truth, 1) : NULL;
}

/* The server reads them with the same two functions. */
static uint8_t *write_float(uint8_t *out, struct value value, size_t width) {
    char text[32] = "", *end;
    memcpy(text, value.text, MIN(value.size, sizeof text - 1));
    if (value.size == 0 || strspn(text, "0123456789.e+-") != value.size)
        return NULL;
    union {
        float narrow;
        double wide;
        uint32_t narrow_bits;
        uint64_t wide_bits;
    } number;
    errno = 0;
    if (width == sizeof(float))
        number.narrow = strtof(text, &end);
    else
        number.wide = strtod(text, &end);
    if (errno != 0 || *end != '\0')
        return NULL;
    return binary_put_number(out, width == sizeof(float) ? number.narrow_bits : number.wide_bits,
                             width);
}

static uint8_t *write_float4(uint8_t *out, struct value value) {
    return write_float(out, value, sizeof(float));
}

static uint8_t *write_float8(uint8_t *out, struct value value) {
    return write_float(out, value, sizeof(double));
}

/* Groups of four digits, which start at the point and go both ways. The server drops the groups of
 * zeros at either end. */
static uint8_t *write_numeric(uint8_t *out, struct value value) {
    static const unsigned padding[] = {1, 1000, 100, 10};
    size_t sign = value.size > 1 && value.text[0] == '-';
    const char *at = value.text + sign, *end = value.text + value.size;
    const char *point = memchr(at, '.', (size_t)(end - at));
    size_t whole = (size_t)((point != NULL ? point : end) - at);
    size_t scale = point != NULL ? (size_t)(end - point) - 1 : 0;
    if (whole == 0 || value.size > NUMERIC_LONGEST)
        return NULL;
    size_t before = (whole + 3) / 4, groups = before + (scale + 3) / 4;
    uint64_t header[] = {groups, before - 1, sign ? NUMERIC_NEGATIVE : 0, scale};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        out = binary_put_number(out, header[i], 2);
    for (size_t i = 0; i < groups; i++) {
        at += i == before;
        size_t count = i == 0 ? (whole - 1) % 4 + 1 : MIN((size_t)(end - at), 4);
        uint64_t group;
        if (!read_digits(at, count, &group))
            return NULL;
        out = binary_put_number(out, i < before ? group : group * padding[count % 4], 2);
        at += count;
    }
    return out;
}

/* In the layout, 0 stands for any digit. Gives each run of digits as a number. Unrolled over a
 * constant layout, it takes a third of the time. */
static inline __attribute__((always_inline)) bool read_layout(const char *text, const char *layout,
                                                              int *numbers) {
    size_t size = strlen(layout);
    *numbers = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < size; i++) {
        uint8_t digit = (uint8_t)(text[i] - '0');
        if (layout[i] == '0' ? digit > 9 : text[i] != layout[i])
            return false;
        if (layout[i] == '0')
            *numbers = *numbers * 10 + digit;
        else
            *++numbers = 0;
    }
    return true;
}

static bool read_fraction(const char *text, size_t size, int *microseconds) {
    uint64_t fraction = 0;
    if (size > 0 &&
        (size < 2 || size > 7 || *text != '.' || !read_digits(text + 1, size - 1, &fraction)))
        return false;
    for (; size < 7; size++)
        fraction *= 10;
    *microseconds = (int)fraction;
    return true;
}

/* Gives microseconds since PostgreSQL's epoch. */
static bool read_moment(struct value value, bool timed, int64_t *moment) {
    size_t least = timed ? strlen(TIMESTAMP_LAYOUT) : strlen(DATE_LAYOUT);
    int date[3], time[4] = {};
    if (value.size < least || (!timed && value.size > least) ||
        !read_layout(value.text, DATE_LAYOUT, date) ||
        (timed && !read_layout(value.text + strlen(DATE_LAYOUT), TIME_LAYOUT, time)))
        return false;
    struct moment_parts parts = {.year = date[0],
                                 .month = date[1],
                                 .day = date[2],
                                 .hour = time[1],
                                 .minute = time[2],
                                 .second = time[3]};
    if (parts.year == 0 || parts.hour > 23 || parts.second > 59 ||
        !read_fraction(value.text + least, value.size - least, &parts.microsecond) ||
        !moment_join(&parts, moment))
        return false;
    *moment -= POSTGRES_EPOCH;
    return true;
}

static uint8_t *write_infinity(uint8_t *out, struct value value, size_t width) {
    uint64_t least = UINT64_C(1) << (8 * width - 1);
    if (is_word(value, "-infinity"))
        return binary_put_number(out, least, width);
    return is_word(value, "infinity") ? binary_put_number(out, least - 1, width) : NULL;
}

static uint8_t *write_date(uint8_t *out, struct value value) {
    int64_t moment;
    return read_moment(value, false, &moment)
               ? binary_put_number(out, (uint64_t)moment_day(moment), 4)
               : write_infinity(out, value, 4);
}

static uint8_t *write_timestamp(uint8_t *out, struct value value) {
    int64_t moment;
    return read_moment(value, true, &moment) ? binary_put_number(out, (uint64_t)moment, 8)
                                             : write_infinity(out, value, 8);
}

/* Sessions are pinned to UTC, so no zone means the same as +00. */
static uint8_t *write_timestamptz(uint8_t *out, struct value value) {
    size_t zone = strlen("+00");
    if (value.size > strlen(TIMESTAMP_LAYOUT) &&
        memcmp(value.text + value.size - zone, "+00", zone) == 0)
        value.size -= (uint32_t)zone;
    return write_timestamp(out, value);
}

static uint8_t *write_uuid(uint8_t *out, struct value value) {
    static const char layout[] = "00000000-0000-0000-0000-000000000000";
    if (value.size != strlen(layout))
        return NULL;
    size_t nibbles = 0;
    for (size_t i = 0; i < value.size; i++) {
        uint8_t digit = (uint8_t)(value.text[i] - '0'), letter = (uint8_t)(value.text[i] - 'a');
        if (layout[i] == '-' ? value.text[i] != '-' : digit > 9 && letter > 5)
            return NULL;
        if (layout[i] == '-')
            continue;
        uint8_t nibble = digit <= 9 ? digit : letter + 10;
        out[nibbles / 2] = nibbles % 2 == 0 ? (uint8_t)(nibble << 4) : out[nibbles / 2] | nibble;
        nibbles++;
    }
    return out + nibbles / 2;
}

static uint8_t *write_jsonb(uint8_t *out, struct value value) {
    *out++ = JSONB_VERSION;
    copy_bytes(out, value.text, value.size);
    return out + value.size;
}

static const struct binary_type types[] = {
    {"text", NULL, 25, 0, false},
    {"varchar", NULL, 1043, 0, false},
    {"bpchar", NULL, 1042, 0, false},
    {"json", NULL, 114, 0, false},
    {"jsonb", write_jsonb, 3802, 1, false},
    {"bool", write_bool, 16, 0, false},
    {"int2", write_int2, 21, 1, false},
    {"int4", write_int4, 23, 3, false},
    {"int8", write_int8, 20, 7, false},
    {"float4", write_float4, 700, 3, false},
    {"float8", write_float8, 701, 7, false},
    {"numeric", write_numeric, 1700, 9, true},
    {"date", write_date, 1082, 0, true},
    {"timestamp", write_timestamp, 1114, 0, true},
    {"timestamptz", write_timestamptz, 1184, 0, true},
    {"uuid", write_uuid, 2950, 0, true},
};

const struct binary_type *binary_type_of(uint32_t oid) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].oid == oid)
            return &types[i];
    return NULL;
}

const struct binary_type *binary_text(void) {
    return &types[0];
}
