#include "drivers/postgres/apply/values.h"

#define BIGINT_OID 20
#define BIGINT_DIGITS 19

static bool read_integer(struct value value, int64_t *number) {
    size_t sign = value.size > 1 && value.text[0] == '-';
    uint64_t magnitude = 0;
    bool digits = value.size > 0 && value.size - sign <= BIGINT_DIGITS;
    for (size_t i = sign; digits && i < value.size; i++) {
        uint8_t digit = (uint8_t)(value.text[i] - '0');
        digits = digit <= 9;
        magnitude = magnitude * 10 + digit;
    }
    *number = (int64_t)(sign ? -magnitude : magnitude);
    return digits && magnitude <= INT64_MAX;
}

static bool image_has_integers(const struct route *route, const struct value *image) {
    int64_t number;
    for (size_t i = 0; image != NULL && i < route->table->column_count; i++)
        if (route->columns[i].integer && image[i].kind == VALUE_TEXT &&
            !read_integer(image[i], &number))
            return false;
    return true;
}

bool values_are_integers(const struct route *route, const struct net_change *changes,
                         size_t count) {
    for (const struct net_change *change = changes; change < changes + count; change++)
        if (!image_has_integers(route, change->after) ||
            (change->before != change->after && !image_has_integers(route, change->before)))
            return false;
    return true;
}

void values_put_array(struct buffer *out, struct parameter parameter,
                      const struct net_change *changes, size_t count) {
    /* Dimensions, flags, type, size and first index. */
    uint32_t header[] = {1, 0, parameter.integer ? BIGINT_OID : TEXT_OID, (uint32_t)count, 1};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buffer_put_big(out, header[i], 4);
    for (size_t i = 0; i < count; i++) {
        struct value value = value_for(parameter, &changes[i]);
        int64_t number;
        if (value.kind != VALUE_TEXT) {
            buffer_put_big(out, UINT32_MAX, 4);
        } else if (parameter.integer && read_integer(value, &number)) {
            buffer_put_big(out, sizeof number, 4);
            buffer_put_big(out, (uint64_t)number, sizeof number);
        } else {
            buffer_put_big(out, value.size, 4);
            buffer_append(out, value.text, value.size);
        }
    }
}

/* Ends the field with a tab. */
static void put_field(struct buffer *out, struct value value) {
    static const uint8_t escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    if (value.kind != VALUE_TEXT) {
        buffer_put_text(out, "\\N\t");
        return;
    }
    uint8_t *at = buffer_reserve(out, 2 * (size_t)value.size + 1);
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = (uint8_t)value.text[i];
        if (__builtin_expect(escapes[byte] != 0, false)) {
            *at++ = '\\';
            byte = escapes[byte];
        }
        *at++ = byte;
    }
    *at++ = '\t';
    out->size = (size_t)(at - out->data);
}

void values_put_lines(struct buffer *out, const struct statement *statement,
                      const struct net_change *changes, size_t count) {
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < statement->parameter_count; i++)
            put_field(out, value_for(statement->parameters[i], &changes[row]));
        out->size -= statement->parameter_count > 0;
        buffer_put_byte(out, '\n');
    }
}
