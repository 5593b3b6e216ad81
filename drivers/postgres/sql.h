/* Builds SQL text. This is the one place where names and literals are quoted. */
#pragma once

#include "dataplane/base/buffer.h"

/* Appends `format`, in which %I is a name, %T a schema and a name, %L a literal, %s SQL as it
 * stands, and %u a size_t. */
void sql_put(struct buffer *out, const char *format, ...);
/* The same as a string, which the caller frees. */
char *sql_make(const char *format, ...);
/* Adds an element to the text of an array, which starts empty and is whole after each call. */
void sql_put_element(struct buffer *array, const char *text);
/* Appends `separator` unless `*first`, which it clears. */
void sql_separate(struct buffer *out, bool *first, const char *separator);
