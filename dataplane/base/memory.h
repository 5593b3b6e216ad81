/* Heap memory. Running out aborts: every stage resumes from its checkpoint. */
#pragma once

#include "dataplane/base/error.h"

#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED [[maybe_unused]]
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Runs function(&variable) when the variable leaves its scope. */
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(memory_release)

__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *memory_text(const char *text);
__attribute__((returns_nonnull)) char *memory_printf(const char *format, ...) PRINTF_LIKE(1, 2);
void memory_release(void *pointer_to_pointer);
/* snprintf for messages and labels, which may be cut short. */
void text_format(char *text, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);
/* Turns control characters into spaces, so that a name from outside can neither start a line of
 * its own nor drive a terminal. Returns `text`. */
char *text_flatten(char *text);

/* Makes room for one more element in an array that only this function has grown. */
__attribute__((returns_nonnull)) void *memory_grow(void *array, size_t count, size_t size);
/* Adds an element to such an array and yields it, to be assigned. */
#define ARRAY_PUSH(array, count)                                                                   \
    (*((array) = memory_grow(array, count, sizeof(typeof(*(array)))), &(array)[(count)++]))
