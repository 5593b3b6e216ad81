/* The expressions of WHERE, FILTER, COLMAP and TOKENS. The parser builds a tree, expression_bind
 * copies it for one table with its columns found, and expression_evaluate runs that copy. */
#pragma once

#include "dataplane/trail/record.h"

#include <locale.h>

/* Anything but DATUM_VALUE spreads: a function of it is itself, the later kind winning. */
enum datum_kind {
    DATUM_VALUE,
    DATUM_NULL,
    DATUM_MISSING, /* the record does not carry it */
    DATUM_INVALID, /* it could not be computed */
};

/* Every value is text. Its type decides how it compares. */
struct datum {
    const char *text;
    uint32_t size;
    uint8_t kind; /* enum datum_kind */
    uint8_t type; /* enum column_type */
    bool padded;  /* trailing blanks do not count in comparisons */
};

enum expression_kind {
    EXPRESSION_CONSTANT,
    EXPRESSION_COLUMN,
    EXPRESSION_LOOKUP, /* a result of SQLEXEC */
    EXPRESSION_CALL,   /* of a function or an operator */
};

struct expression {
    enum expression_kind kind;
    const char *place;
    struct datum constant;        /* for a column, its type */
    const char *name, *qualifier; /* of a column, or of a result and its lookup */
    const struct function *function;
    struct expression *arguments;
    size_t count;
    int selector; /* a column's or lookup's number, or what a function's `prepare` worked out */
    int height;
};

struct evaluation;

enum function_trait {
    TRAIT_LAZY = 1,  /* evaluates its own arguments */
    TRAIT_EVENT = 2, /* tells of the change or the moment, and not of one state of the row */
    TRAIT_READS_BEFORE = 4,
    TRAIT_SPLITS = 8,    /* shares a table among groups */
    TRAIT_LOOKS_UP = 16, /* of a binding: it reads a result of SQLEXEC */
};

enum preparation {
    PREPARED,
    PREPARED_UNAVAILABLE, /* GoldenGate has it, and Strait does not */
    PREPARED_WRONG,
};

/* `values` are the call's arguments, all DATUM_VALUE; or NULL with TRAIT_LAZY. */
typedef struct datum function_body(struct evaluation *evaluation, const struct expression *call,
                                   const struct datum *values);

#define FUNCTION_ARGUMENT_LIMIT 256

struct function {
    const char *name;
    function_body *run; /* NULL if it is unavailable */
    size_t least, most; /* arguments */
    unsigned traits;
    /* Checks what can be checked without a table; may be NULL. */
    enum preparation (*prepare)(struct expression *call, struct error *error);
    const char *syntax, *help; /* NULL for an operator */
};

/* Functions, without their @, and operators. It ends with a zeroed one. */
extern const struct function functions[];
const struct function *function_find(const char *name);

/* What the expressions bound with it read. Set the first four members, and zero the rest. */
struct binding {
    struct arena *arena;
    const struct table *table;
    const int *key; /* the columns that @RANGE hashes if it names none */
    size_t key_count;
    unsigned traits;
    const struct column *first_column;
    bool many_columns;
    const struct column *outside_key;        /* a column read that is not part of the key */
    const struct column *before_outside_key; /* the same, for those read from the old row */
    bool in_before;
};

bool expression_bind(struct binding *binding, const struct expression *expression,
                     struct expression *bound, struct error *error);
/* The column's place in the table; or -1, with an error that starts with `place`. */
int table_find_column(const struct table *table, const char *name, const char *place,
                      struct error *error);

/* The failure that an exception MAP is told about. */
struct last_error {
    const char *state, *message;
    bool in_mapping; /* and not in the database */
};

/* What an expression can see, for one thread. */
struct evaluation {
    struct arena arena; /* results, until the owner resets it */
    struct decimals *decimals;
    locale_t unicode;
    const struct record *record;
    const struct value *row; /* the image that a plain column name reads, or NULL */
    const struct transaction *transaction;
    struct trail_position position;
    uint64_t sequence; /* of the record in its transaction, from 1 */
    const char *group;
    const struct last_error *last_error; /* or NULL */
    struct position_text (*format_position)(struct source_position position);
    struct datum (*look_up)(struct evaluation *evaluation, const struct expression *result);
    const char *unchanged; /* set to a column that was wanted, but that the update did not send */
    const char *fault;     /* set to why a value is DATUM_INVALID */
};

void evaluation_open(struct evaluation *evaluation);
void evaluation_close(struct evaluation *evaluation);
struct datum expression_evaluate(struct evaluation *evaluation, const struct expression *bound);
/* Whether a value counts as true: it is neither zero, false nor empty. */
bool datum_is_true(struct datum datum);

static inline struct datum datum_of(const char *text, size_t size, enum column_type type) {
    return (struct datum){.text = text, .size = (uint32_t)size, .type = (uint8_t)type};
}

static inline struct datum datum_status(enum datum_kind kind) {
    return (struct datum){.text = "", .kind = (uint8_t)kind};
}
