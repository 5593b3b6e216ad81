/* Statements and their parameters, made on one thread and run on the executor's. */
#pragma once

#include "drivers/postgres/apply/statement.h"

/* What a statement was for, in case it fails. */
struct blame {
    const struct table *table; /* NULL for Strait's own bookkeeping */
    struct destination *destination;
    bool folded;           /* it stands for changes of many transactions, or out of order */
    enum record_kind kind; /* these three are for a change on its own */
    struct mark start;     /* of its transaction */
    const char *key;
};

struct command {
    struct command *next;
    struct statement *statement;
    const char **values; /* for COPY, the one value is the data */
    int *sizes;
    int count;
    bool copies, prepares;
    bool early;   /* it need not wait for earlier batches to commit */
    int64_t rows; /* that it must touch, or -1 */
    struct blame blame;
};

struct tally {
    _Atomic uint64_t *counter;
    uint64_t amount;
};

/* A zeroed struct is empty. */
struct script {
    struct arena arena;
    struct command *first, *last;
    struct buffer scratch;
    bool early; /* for the commands that are added */

    /* Set if it runs beside others. */
    uint64_t turn;
    const char *opening;

    /* Set if it ends the transaction. The counts are added once that has committed. */
    bool commits, loading;
    struct mark mark;
    uint64_t transactions, rows, applied_rows;
    struct tally *tallies;
    size_t tally_count;
};

void script_reset(struct script *script);
void script_free(struct script *script);

/* Adds a command that need touch no certain number of rows. Copies the values; NULL is NULL. */
struct command *script_add(struct script *script, struct statement *statement,
                           const struct value *values, size_t count);
/* The same for SQL that is not worth preparing, which it copies. */
struct command *script_add_sql(struct script *script, const char *sql, const struct value *values,
                               size_t count);

/* The same for SQL that is, and lasts. */
struct command *script_add_prepared(struct script *script, const char *name, const char *sql,
                                    const struct value *values, size_t count);

/* For a whole transaction: puts `opening` in the place of its BEGIN, and then the early commands,
 * `gate` and the rest. Copies the SQL. */
void script_take_turn(struct script *script, uint64_t turn, const char *opening, const char *gate);

/* These add a command that must touch each change's row. They add none, and return NULL, if the
 * statement is for values in binary and one of them has to go as text. */
struct command *script_add_row(struct script *script, struct statement *statement,
                               struct net_change change);
struct command *script_add_set(struct script *script, struct statement *statement,
                               const struct net_change *changes, size_t count);
struct command *script_add_copy(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count);
/* The first `updates` changes are updates, and the rest deletes. */
struct command *script_add_scan(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count, size_t updates);

static inline struct value value_of_text(const char *text) {
    return value_of(text, strlen(text));
}
