#include "dataplane/base/memory.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *block) {
    if (block == NULL) {
        fputs("strait: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size) {
    return checked(calloc(MAX(count, 1), size));
}

void *memory_resize(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, MAX(count, 1), size));
}

char *memory_text(const char *text) {
    return checked(strdup(text));
}

char *memory_printf(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void text_format(char *text, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, capacity, format, arguments);
    va_end(arguments);
}

char *text_flatten(char *text) {
    for (char *at = text; *at != '\0'; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    return text;
}

void memory_release(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

void *memory_grow(void *array, size_t count, size_t size) {
    /* The capacity is the next power of two, so it needs no field of its own. */
    bool full = (count & (count - 1)) == 0;
    return full ? memory_resize(array, 2 * count, size) : array;
}
