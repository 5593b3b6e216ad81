/* Chooses which records logdump shows and counts. A zeroed sieve passes all. */
#pragma once

#include "control/logdump/walk.h"
#include "dataplane/flow/selection.h"

enum criterion_kind {
    CRITERION_TABLE,
    CRITERION_OPERATION,
    CRITERION_TEXT,
    CRITERION_XID,
    CRITERION_SINCE,
    CRITERION_UNTIL,
    CRITERION_FROM,
    CRITERION_TO,
    CRITERION_KINDS,
};

enum sieve_mode {
    SIEVE_ANY,       /* a record must meet one of the criteria */
    SIEVE_ALL,       /* all of them */
    SIEVE_EACH_KIND, /* one of each kind */
};

struct criterion {
    enum criterion_kind kind;
    bool excludes; /* a record that meets it never passes */
    const char *text;
    struct table_pattern tables;
    int64_t number;
};

struct sieve {
    struct arena arena;
    enum sieve_mode mode;
    bool disabled;
    struct criterion *criteria;
    size_t count;
};

/* Fails as ERROR_USAGE if `text` is not of that kind. */
bool sieve_add(struct sieve *sieve, enum criterion_kind kind, bool excludes, const char *text,
               struct error *error);
bool sieve_passes(const struct sieve *sieve, const struct walk *walk);
/* Leaves it zeroed. */
void sieve_free(struct sieve *sieve);

/* Insert, Update, Delete, Truncate, Load or Note. */
const char *operation_name(enum record_kind kind);
