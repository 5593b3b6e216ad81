/* COMPARECOLS and RESOLVECONFLICT of one MAP line, as written. Zero is "not given". */
#pragma once

#include "dataplane/flow/clauses.h"

/* The SQLSTATE of a change whose conflict is resolved by DISCARD. */
#define STATE_DISCARDED "SD001"

#define CONFLICT_TYPES                                                                             \
    "INSERTROWEXISTS UPDATEROWEXISTS UPDATEROWMISSING DELETEROWEXISTS DELETEROWMISSING"

enum conflict_type {
    INSERT_ROW_EXISTS,
    UPDATE_ROW_EXISTS,
    UPDATE_ROW_MISSING,
    DELETE_ROW_EXISTS,
    DELETE_ROW_MISSING,
};

enum conflict_method {
    METHOD_MAX,
    METHOD_MAX_OR_EQUAL,
    METHOD_MIN,
    METHOD_MIN_OR_EQUAL,
    METHOD_DELTA,
    METHOD_OVERWRITE,
    METHOD_IGNORE,
    METHOD_DISCARD,
};

struct resolution {
    enum conflict_type type;
    enum conflict_method method;
    struct column_list decider; /* of the first four methods: one column */
    struct column_list columns; /* none: all that no other resolution names */
};

enum comparison_kind {
    COMPARE_ALL,
    COMPARE_KEY,
    COMPARE_MODIFIED,
    COMPARE_INCLUDING,
    COMPARE_EXCLUDING,
};

struct comparison {
    bool given;
    enum comparison_kind kind;
    struct column_list columns;
};

struct conflict_rules {
    const char *place;
    struct comparison on_update, on_delete;
    const struct resolution *resolutions;
    size_t resolution_count;
};
