/* The SQL that applies changes to a route's table. Every parameter is text, or an array with an
 * element per row. */
#pragma once

#include "drivers/postgres/apply/route.h"

enum statement_form {
    FORM_INSERT,
    FORM_COPY,
    FORM_UPDATE, /* leaves the key alone, and finds no row whose fixed columns differ */
    FORM_DELETE,
    FORM_REKEY,   /* an update that sets the key too */
    FORM_REPLACE, /* an update of fixed columns, as a delete and an insert in one statement */
    /* Updates and deletes without a key, in one scan. $1 counts them all and $2 the updates,
     * which come first; the parameters of new values have elements only for those. */
    FORM_SCAN,
};

enum statement_binding {
    BINDING_ROW,    /* text, for one row */
    BINDING_TEXTS,  /* arrays of text, or COPY's lines */
    BINDING_BINARY, /* the same in the types of binary.h, which the server need not parse */
    BINDING_FEW,    /* the same, for updates or deletes so few that planning would weigh */
    BINDING_COUNT,
};

struct parameter {
    const struct binary_type *type; /* NULL for text */
    uint16_t column;
    bool old;
};

struct statement {
    const char *sql;
    const struct parameter *parameters; /* of FORM_SCAN: from $3 on */
    size_t parameter_count;
    /* A statement with a name is prepared once. Those that join a set are planned each time,
     * because a join planned for a small table is ruinous once the table has grown; but for
     * BINDING_FEW, which leaves the planner no choice. */
    char name[24];
};

/* `known` has a byte per column: whether the changes give its new value. The statement lives as
 * long as the route, or else in `passing`. */
struct statement *statement_for(struct routes *routes, struct route *route,
                                enum statement_form form, enum statement_binding binding,
                                const uint8_t *known, struct arena *passing);
