#include "dataplane/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BLOCK_SIZE (64 * KIB)

struct arena_block {
    struct arena_block *next;
    size_t size;
    char data[];
};

static char *add_block(struct arena *arena, size_t size) {
    struct arena_block *block = arena->spare;
    if (block != NULL && size == BLOCK_SIZE)
        arena->spare = block->next;
    else
        block = memory_resize(NULL, 1, sizeof *block + size);
    block->size = size;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *arena_take(struct arena *arena, size_t size) {
    size = (size + 7) & ~(size_t)7;
    arena->used += size;
    if (size > BLOCK_SIZE / 4)
        return add_block(arena, size);
    if (arena->next == NULL || size > (size_t)(arena->end - arena->next)) {
        arena->next = add_block(arena, BLOCK_SIZE);
        arena->end = arena->next + BLOCK_SIZE;
    }
    arena->next += size;
    return arena->next - size;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size) {
    return memset(arena_take(arena, count * size), 0, count * size);
}

char *arena_copy(struct arena *arena, const void *data, size_t size) {
    char *copy = arena_take(arena, size + 1);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_text(struct arena *arena, const char *text) {
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_take(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_push(struct arena *arena, void *array_address, size_t *count, size_t size) {
    char *array;
    memcpy(&array, array_address, sizeof array);
    /* The capacity is the count, rounded up to a power of two. */
    if ((*count & (*count - 1)) == 0) {
        char *grown = arena_take(arena, MAX(2 * *count, 1) * size);
        if (*count > 0)
            memcpy(grown, array, *count * size);
        array = grown;
        memcpy(array_address, &array, sizeof array);
    }
    return memset(array + (*count)++ * size, 0, size);
}

void arena_reset(struct arena *arena) {
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        if (block->size == BLOCK_SIZE) {
            block->next = arena->spare;
            arena->spare = block;
        } else {
            free(block);
        }
    }
    *arena = (struct arena){.spare = arena->spare};
}

void arena_free(struct arena *arena) {
    arena_reset(arena);
    while (arena->spare != NULL) {
        struct arena_block *block = arena->spare;
        arena->spare = block->next;
        free(block);
    }
}
