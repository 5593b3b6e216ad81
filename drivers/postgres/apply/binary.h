/* Text values in PostgreSQL's binary forms, which the server takes without parsing. Only the
 * spellings that PostgreSQL itself writes are converted. An expression may give others, and those
 * are left for the server to judge. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/trail/record.h"

struct binary_type {
    const char *name;
    /* Returns the end of what it wrote, or NULL. Is NULL itself if the text is the binary form. */
    uint8_t *(*write)(uint8_t *out, struct value value);
    uint32_t oid;
    uint8_t growth; /* the most by which the binary form is longer than the text */
    bool costly;    /* parsing it takes the server longer than a row in binary does */
};

/* NULL for a type that goes as text only. */
const struct binary_type *binary_type_of(uint32_t oid);
const struct binary_type *binary_text(void);

static inline uint8_t *binary_put_number(uint8_t *out, uint64_t number, size_t width) {
    uint64_t big = htobe64(number);
    memcpy(out, (uint8_t *)&big + sizeof big - width, width);
    return out + width;
}

/* What binary_put may need beyond the size of the text. */
static inline size_t binary_overhead(const struct binary_type *type) {
    return sizeof(uint32_t) + type->growth;
}

/* Writes a length and a value, as arrays and COPY have them. Returns their end, or NULL. */
static inline uint8_t *binary_put(uint8_t *out, const struct binary_type *type,
                                  struct value value) {
    uint8_t *start = out + sizeof(uint32_t), *end = start + value.size;
    if (value.kind != VALUE_TEXT)
        return binary_put_number(out, UINT32_MAX, sizeof(uint32_t));
    if (type->write == NULL)
        copy_bytes(start, value.text, value.size);
    else if ((end = type->write(start, value)) == NULL)
        return NULL;
    binary_put_number(out, (uint64_t)(end - start), sizeof(uint32_t));
    return end;
}
