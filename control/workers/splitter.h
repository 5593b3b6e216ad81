/* MAXTRANSOPS: says where a source transaction is cut, and passes over the part of one that the
 * target has already. It counts the trail's changes, so a MAP may be mended in between. */
#pragma once

#include "drivers/apply.h"

/* Set `limit`, which is 0 for no cuts, and zero the rest. */
struct splitter {
    uint64_t limit;
    bool watching; /* the open transaction's records have to be shown to splitter_judge */
    bool may_cut;
    struct portion seen, applied;
    uint64_t cut_at;
};

enum split_step {
    SPLIT_FAILED,
    SPLIT_GIVE,
    SPLIT_SKIP, /* the target has it */
    SPLIT_CUT,  /* commit `*before`, then give it */
};

/* `applied` is the target's portion. */
void splitter_begin(struct splitter *splitter, const struct transaction *transaction,
                    const struct portion *applied);
/* Takes any record but BEGIN. */
enum split_step splitter_judge(struct splitter *splitter, const struct record *record,
                               struct portion *before, struct error *error);
