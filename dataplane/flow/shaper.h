/* Takes one record along one mapping. For mapper.c alone. */
#pragma once

#include "dataplane/base/map.h"
#include "dataplane/flow/mapper.h"

struct lookup_result {
    const struct value *image; /* for which `row` was read; NULL if it was not */
    struct lookup_row row;
};

struct shaper {
    struct evaluation evaluation; /* first, so that a lookup can find the shaper from it */
    const struct mapper_options *options;
    const struct mapping *mapping;
    struct lookup_result *results; /* of the mapping's lookups, for the image being read */
    struct map lasting_results;    /* of EXEC ONCE, by the lookup's place */
    struct arena lasting;
    const struct value *inherited; /* the target's old row, if another share has handed it over */
    struct buffer row, lines;
    struct error *error;
    bool lookup_failed, stop;
};

void shaper_open(struct shaper *shaper, const struct mapper_options *options);
void shaper_close(struct shaper *shaper);
bool shaper_follow(struct shaper *shaper, const struct mapping *mapping,
                   const struct record *record, struct error *error);

/* Returns DATUM_VALUE once the result is there, or the status that kept the lookup from running. */
enum datum_kind shaper_run_lookup(struct shaper *shaper, size_t number);
struct datum shaper_look_up(struct evaluation *evaluation, const struct expression *wanted);
/* Whether the target takes the line's queries, and they have the columns that it reads. None is
 * run. */
bool shaper_check_lookups(const struct mapper_options *options, const struct clauses *clauses,
                          struct error *error);

static inline struct value value_from(struct datum datum) {
    if (datum.kind == DATUM_VALUE)
        return value_of(datum.text, datum.size);
    return (struct value){.kind = datum.kind == DATUM_NULL ? VALUE_NULL : VALUE_ABSENT};
}
