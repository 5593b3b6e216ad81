#include "drivers/postgres/sql.h"

#include <stdarg.h>

/* Every connection has standard_conforming_strings on and an encoding in which no character
 * holds a quote's byte, so doubling the quote is all that is needed. */
static void put_formatted(struct buffer *out, const char *format, va_list arguments) {
    for (; *format != '\0'; format++) {
        if (*format != '%') {
            buffer_put_byte(out, (uint8_t)*format);
            continue;
        }
        char kind = *++format;
        if (kind == 'T') {
            buffer_put_quoted(out, va_arg(arguments, const char *), '"');
            buffer_put_byte(out, '.');
        }
        if (kind == 'T' || kind == 'I' || kind == 'L')
            buffer_put_quoted(out, va_arg(arguments, const char *), kind == 'L' ? '\'' : '"');
        else if (kind == 's')
            buffer_put_text(out, va_arg(arguments, const char *));
        else if (kind == 'u')
            buffer_printf(out, "%zu", va_arg(arguments, size_t));
        else
            abort();
    }
}

void sql_put(struct buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_formatted(out, format, arguments);
    va_end(arguments);
}

char *sql_make(const char *format, ...) {
    struct buffer out = {};
    va_list arguments;
    va_start(arguments, format);
    put_formatted(&out, format, arguments);
    va_end(arguments);
    return buffer_text(&out);
}

void sql_put_element(struct buffer *array, const char *text) {
    bool first = array->size == 0;
    array->size -= !first;
    buffer_put_text(array, first ? "{\"" : ",\"");
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\')
            buffer_put_byte(array, '\\');
        buffer_put_byte(array, (uint8_t)*text);
    }
    buffer_put_text(array, "\"}");
}

void sql_separate(struct buffer *out, bool *first, const char *separator) {
    if (!*first)
        buffer_put_text(out, separator);
    *first = false;
}
