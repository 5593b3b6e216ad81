/* The tables that an Extract takes, and the lines of its parameter file that choose them. */
#pragma once

#include "control/home/registry.h"
#include "control/params/words.h"
#include "dataplane/base/map.h"

/* A set of a source's tables. A zeroed struct is empty. */
struct roll {
    struct arena arena;
    const char **names; /* each as a parameter file writes it */
    size_t count;
    struct map index;
};

#define AUTO_ROLL CLEANUP(roll_free) struct roll

/* The tables that match `pattern` or, if that is NULL, those that the Extract takes. */
bool roll_read(struct home *home, const struct group *extract, const struct table_pattern *pattern,
               struct roll *roll, struct error *error);
bool roll_has(const struct roll *roll, const char *name);
/* How many of `some` are in `all`. */
size_t roll_overlap(const struct roll *some, const struct roll *all);
void roll_free(struct roll *roll);

struct parameter_line {
    const char *text;              /* with its end */
    const char *keyword, *operand; /* as written; "" if it has none */
};

/* A group's parameter file, which lives in `arena`. */
bool lines_read(struct home *home, const char *group, struct arena *arena,
                struct parameter_line **lines, size_t *count, struct error *error);
/* Leaves out lines whose text is NULL. `exclusions` go where they hold for every trail, and
 * `ending` goes last. */
bool lines_write(struct home *home, const char *group, const struct parameter_line *lines,
                 size_t count, const char *exclusions, const char *ending, struct error *error);
