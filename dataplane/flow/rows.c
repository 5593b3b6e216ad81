#include "dataplane/flow/rows.h"

#define BLOCK_SIZE 16
#define EACH_BYTE UINT64_C(0x0101010101010101)

/* The characters that are written with a backslash, and the letters that follow it. */
static const char special[] = "\\\t\n\r\b\f\v", letters[] = "\\tnrbfv";

static struct value unescape(struct arena *arena, const char *text, size_t size) {
    if (memchr(text, '\\', size) == NULL)
        return value_of(text, size);
    if (size == 2 && text[0] == '\\' && text[1] == 'N')
        return (struct value){.kind = VALUE_NULL};
    char *plain = arena_take(arena, size), *out = plain;
    for (size_t i = 0; i < size; i++) {
        const char *letter = NULL;
        if (text[i] == '\\' && i + 1 < size)
            letter = memchr(letters, text[++i], sizeof letters - 1);
        *out++ = *(letter != NULL ? &special[letter - letters] : &text[i]);
    }
    return value_of(plain, (size_t)(out - plain));
}

bool rows_read(struct scan *lines, struct arena *arena, struct value *values, size_t count) {
    const char *at = (const char *)lines->at, *end = memchr(at, '\n', scan_left(lines));
    if (end == NULL)
        return false;
    scan_bytes(lines, (size_t)(end - at) + 1);
    bool plain = memchr(at, '\\', (size_t)(end - at)) == NULL;
    for (size_t i = 0; i < count; i++) {
        const char *tab = memchr(at, '\t', (size_t)(end - at));
        if ((tab == NULL) != (i + 1 == count))
            return false;
        size_t size = (size_t)((tab != NULL ? tab : end) - at);
        values[i] = plain ? value_of(at, size) : unescape(arena, at, size);
        at = tab != NULL ? tab + 1 : end;
    }
    return at == end;
}

static void write_value(struct buffer *out, struct value value) {
    uint8_t *start = buffer_reserve(out, 2 * (size_t)value.size), *at = start;
    for (uint32_t i = 0; i < value.size; i++) {
        uint8_t byte = (uint8_t)value.text[i];
        const char *found =
            byte < ' ' || byte == '\\' ? memchr(special, byte, sizeof special - 1) : NULL;
        if (found != NULL)
            *at++ = '\\';
        *at++ = found != NULL ? (uint8_t)letters[found - special] : byte;
    }
    out->size += (size_t)(at - start);
}

/* Counts the control characters and backslashes. May read the 15 bytes after them. */
static size_t count_special(const uint8_t *bytes, size_t size) {
    typedef uint8_t block __attribute__((vector_size(BLOCK_SIZE)));
    size_t found = 0;
    for (size_t done = 0; done < size; done += BLOCK_SIZE) {
        block part;
        uint64_t halves[2];
        memcpy(&part, bytes + done, sizeof part);
        part = (block)((part < ' ') | (part == '\\')) & 1;
        memcpy(halves, &part, sizeof halves);
        found += (halves[0] + halves[1]) * EACH_BYTE >> 56;
    }
    return found;
}

/* Few rows need an escape, and one look at a whole line is faster than one at each value. */
static bool write_plainly(struct buffer *out, const struct value *values, size_t count) {
    size_t room = BLOCK_SIZE, expected = count;
    for (size_t i = 0; i < count; i++)
        room += values[i].size + strlen("\\N\t");
    uint8_t *start = buffer_reserve(out, room), *at = start;
    for (size_t i = 0; i < count; i++) {
        struct value value = values[i].kind == VALUE_TEXT ? values[i] : value_of("\\N", 2);
        expected += values[i].kind != VALUE_TEXT;
        copy_bytes(at, value.text, value.size);
        at += value.size;
        *at++ = '\t';
    }
    memset(at, ' ', BLOCK_SIZE);
    if (count == 0 || count_special(start, (size_t)(at - start)) != expected)
        return false;
    at[-1] = '\n';
    out->size += (size_t)(at - start);
    return true;
}

void rows_write(struct buffer *out, const struct value *values, size_t count) {
    if (write_plainly(out, values, count))
        return;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_put_byte(out, '\t');
        if (values[i].kind == VALUE_TEXT)
            write_value(out, values[i]);
        else
            buffer_put_text(out, "\\N");
    }
    buffer_put_byte(out, '\n');
}
