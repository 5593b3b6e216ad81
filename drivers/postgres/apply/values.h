/* The values of many changes, in the forms in which the server takes them. What is in binary
 * fails for a value that binary.h leaves to the server. */
#pragma once

#include "drivers/postgres/apply/statement.h"

static inline struct value value_for(struct parameter parameter, const struct net_change *change) {
    return (parameter.old ? change->before : change->after)[parameter.column];
}

/* An array in the arena for each of `width` parameters, with an element per change. Arrays of text
 * need no escaping, and never fail. */
bool values_make_arrays(struct arena *arena, const struct parameter *parameters, size_t width,
                        const struct net_change *changes, size_t count, const char **arrays,
                        int *sizes);
/* A line of COPY text for each change. */
void values_put_lines(struct buffer *out, const struct statement *statement,
                      const struct net_change *changes, size_t count);

/* All the data of a COPY in binary. */
bool values_put_tuples(struct buffer *out, const struct statement *statement,
                       const struct net_change *changes, size_t count);
/* The same from lines of COPY text, which hold a value for each of `width` parameters. */
bool values_convert_lines(struct buffer *out, const struct parameter *parameters, size_t width,
                          struct scan lines);
