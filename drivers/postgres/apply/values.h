/* The values of many changes, in the forms in which the server takes them. */
#pragma once

#include "drivers/postgres/apply/statement.h"

static inline struct value value_for(struct parameter parameter, const struct net_change *change) {
    return (parameter.old ? change->before : change->after)[parameter.column];
}

/* Whether all that the changes have for the route's integer columns is plain digits that fit a
 * bigint. An expression may give other spellings, which only the server can judge. */
bool values_are_integers(const struct route *route, const struct net_change *changes, size_t count);
/* One parameter of each change, as a binary array, which needs no escaping and no parsing. */
void values_put_array(struct buffer *out, struct parameter parameter,
                      const struct net_change *changes, size_t count);
/* A line of COPY text for each change. */
void values_put_lines(struct buffer *out, const struct statement *statement,
                      const struct net_change *changes, size_t count);
