/* The lines of a RECORD_ROWS, one at a time, as values. */
#pragma once

#include "dataplane/trail/record.h"

/* Reads the next line into `count` values, which point into it or into `arena`. False if it has
 * another number of them. */
bool rows_read(struct scan *lines, struct arena *arena, struct value *values, size_t count);
/* Appends a line. Whatever is not text becomes NULL. */
void rows_write(struct buffer *out, const struct value *values, size_t count);
