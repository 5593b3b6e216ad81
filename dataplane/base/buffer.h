/* A growing run of bytes, and a bounds-checked scan over bytes that someone else owns.
 * A zeroed buffer is empty. Numbers are little-endian unless the name says `big`. */
#pragma once

#include "dataplane/base/memory.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free) struct buffer

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends text for a person to read, on one line: control characters become \n or \x1b. */
void buffer_put_escaped(struct buffer *buffer, const char *text, size_t size);
/* Two digits for each byte. */
void buffer_put_hexadecimal(struct buffer *buffer, const void *data, size_t size);
/* Appends text between two quotes, and doubles each of them in it. */
void buffer_put_quoted(struct buffer *buffer, const char *text, char quote);
/* The contents with a NUL after them; valid until the buffer changes. */
char *buffer_text(struct buffer *buffer);
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Empties the buffer, and gives its memory back if it has grown past `keep`. */
void buffer_reset(struct buffer *buffer, size_t keep);
void buffer_free(struct buffer *buffer);

/* Room for `more` bytes at the end; the caller adds what it used to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t more) {
    if (buffer->data == NULL || more > buffer->capacity - buffer->size)
        buffer_grow(buffer, more);
    if (buffer->data == NULL)
        unreachable();
    return buffer->data + buffer->size;
}

/* memcpy for column values, most of which are so short that a call would cost more than the copy.
 */
static inline void copy_bytes(void *to, const void *from, size_t size) {
    uint8_t *out = to;
    const uint8_t *in = from;
    if (size > 16) {
        memcpy(out, in, size);
    } else if (size >= 8) {
        memcpy(out, in, 8);
        memcpy(out + size - 8, in + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, in, 4);
        memcpy(out + size - 4, in + size - 4, 4);
    } else if (size > 0) {
        out[0] = in[0];
        out[size / 2] = in[size / 2];
        out[size - 1] = in[size - 1];
    }
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size > 0)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void buffer_put_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_put_byte(struct buffer *buffer, uint8_t byte) {
    *buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

static inline void buffer_put_number(struct buffer *buffer, uint64_t number, size_t width) {
    uint64_t little = htole64(number);
    buffer_append(buffer, &little, width);
}

static inline void buffer_put_big(struct buffer *buffer, uint64_t number, size_t width) {
    uint64_t big = htobe64(number);
    buffer_append(buffer, (uint8_t *)&big + sizeof big - width, width);
}

/* Seven bits a byte, low bits first. */
static inline void buffer_put_varint(struct buffer *buffer, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        buffer_put_byte(buffer, (uint8_t)(number | 0x80));
    buffer_put_byte(buffer, (uint8_t)number);
}

/* The text and its NUL. */
static inline void buffer_put_string(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text) + 1);
}

/* Reading past the end sets `failed` and yields zeros, so a parser checks once, at its end. */
struct scan {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct scan scan_over(const void *data, size_t size) {
    const uint8_t *start = size > 0 ? data : (const void *)"";
    return (struct scan){.at = start, .end = start + size};
}

static inline size_t scan_left(const struct scan *scan) {
    return (size_t)(scan->end - scan->at);
}

/* NULL if fewer than `size` bytes are left. */
static inline const uint8_t *scan_bytes(struct scan *scan, size_t size) {
    if (size > scan_left(scan)) {
        scan->failed = true;
        scan->at = scan->end;
        return NULL;
    }
    scan->at += size;
    return scan->at - size;
}

static inline uint64_t scan_number(struct scan *scan, size_t width) {
    uint64_t little = 0;
    const uint8_t *bytes = scan_bytes(scan, width);
    if (bytes != NULL)
        memcpy(&little, bytes, width);
    return le64toh(little);
}

static inline uint64_t scan_big(struct scan *scan, size_t width) {
    return __builtin_bswap64(scan_number(scan, width)) >> (64 - 8 * width);
}

static inline uint8_t scan_byte(struct scan *scan) {
    return (uint8_t)scan_number(scan, 1);
}

static inline uint64_t scan_varint(struct scan *scan) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = scan_byte(scan);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    scan->failed = true;
    return 0;
}

/* A NUL-terminated string in place; "" on failure. */
static inline const char *scan_string(struct scan *scan) {
    const uint8_t *text = scan_bytes(scan, strnlen((const char *)scan->at, scan_left(scan)) + 1);
    return text != NULL ? (const char *)text : "";
}
