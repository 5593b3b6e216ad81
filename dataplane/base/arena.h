/* Memory that is freed all at once: one arena per batch or per parse, used by one thread.
 * A zeroed struct is an empty arena. */
#pragma once

#include "dataplane/base/memory.h"

struct arena {
    struct arena_block *blocks, *spare;
    char *next, *end;
    size_t used; /* bytes handed out since the last reset */
};

/* Uninitialised, and aligned to 8 bytes. */
__attribute__((returns_nonnull)) void *arena_take(struct arena *arena, size_t size);
__attribute__((returns_nonnull)) void *arena_zeroed(struct arena *arena, size_t count, size_t size);
/* Copies `size` bytes and adds a NUL. */
__attribute__((returns_nonnull)) char *arena_copy(struct arena *arena, const void *data,
                                                  size_t size);
char *arena_text(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds a zeroed element to an array that only this function has grown, and returns it. */
__attribute__((returns_nonnull)) void *arena_push(struct arena *arena, void *array_address,
                                                  size_t *count, size_t size);
#define ARENA_PUSH(arena, array, count)                                                            \
    arena_push(arena, &(array), &(count), sizeof(typeof(*(array))))
/* Frees the contents and keeps ordinary blocks for the next use. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
