#include "dataplane/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t more) {
    buffer->capacity = MAX(MAX(2 * buffer->capacity, buffer->size + more), 256);
    buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf((char *)buffer_reserve(buffer, size + 1), size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

void buffer_put_escaped(struct buffer *buffer, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte == '\n')
            buffer_put_text(buffer, "\\n");
        else if (byte < ' ' || byte == 0x7f)
            buffer_printf(buffer, "\\x%02x", byte);
        else
            buffer_put_byte(buffer, byte);
    }
}

void buffer_put_hexadecimal(struct buffer *buffer, const void *data, size_t size) {
    for (const uint8_t *byte = data; size > 0; size--, byte++) {
        buffer_put_byte(buffer, (uint8_t)"0123456789abcdef"[*byte >> 4]);
        buffer_put_byte(buffer, (uint8_t)"0123456789abcdef"[*byte & 15]);
    }
}

void buffer_put_quoted(struct buffer *buffer, const char *text, char quote) {
    buffer_put_byte(buffer, (uint8_t)quote);
    for (; *text != '\0'; text++) {
        if (*text == quote)
            buffer_put_byte(buffer, (uint8_t)quote);
        buffer_put_byte(buffer, (uint8_t)*text);
    }
    buffer_put_byte(buffer, (uint8_t)quote);
}

char *buffer_text(struct buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return (char *)buffer->data;
}

void buffer_consume(struct buffer *buffer, size_t size) {
    buffer->size -= size;
    if (buffer->size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_reset(struct buffer *buffer, size_t keep) {
    if (buffer->capacity > keep)
        buffer_free(buffer);
    buffer->size = 0;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){};
}
