#include "control/workers/splitter.h"

#include <inttypes.h>
#include <xxhash.h>

void splitter_begin(struct splitter *splitter, const struct transaction *transaction,
                    const struct portion *applied) {
    bool resumes = applied->xid == transaction->xid && applied->changes > 0 &&
                   source_position_compare(applied->position, transaction->position) == 0;
    bool may_cut = splitter->limit > 0 && transaction->xid != 0;
    splitter->watching = resumes || may_cut;
    if (!splitter->watching)
        return;
    splitter->may_cut = may_cut;
    splitter->seen = (struct portion){.xid = transaction->xid, .position = transaction->position};
    splitter->applied = resumes ? *applied : splitter->seen;
    splitter->cut_at = splitter->applied.changes;
}

static uint64_t digest_image(uint64_t digest, const struct value *image, size_t count) {
    for (size_t i = 0; image != NULL && i < count; i++)
        digest = XXH3_64bits_withSeed(
            image[i].text, image[i].kind == VALUE_TEXT ? image[i].size : 0, digest + image[i].kind);
    return digest;
}

static void add_change(struct portion *portion, const struct record *change) {
    const struct table *table = change->table;
    uint64_t digest =
        XXH3_64bits_withSeed(table->name, strlen(table->name), portion->digest + change->kind);
    digest = digest_image(digest, change->before, table->column_count);
    portion->digest = digest_image(digest, change->after, table->column_count);
    portion->changes++;
}

/* An Extract that dies inside a transaction writes it again, perhaps under other parameters. */
static enum split_step pass_over(struct splitter *splitter, const struct record *change,
                                 struct error *error) {
    const struct portion *seen = &splitter->seen, *applied = &splitter->applied;
    if (change != NULL)
        add_change(&splitter->seen, change);
    if (change != NULL && (seen->changes < applied->changes || seen->digest == applied->digest))
        return SPLIT_SKIP;
    error_refuse(error,
                 "start the Replicat with SKIPTRANSACTION, and run `strait reload` for the "
                 "transaction's tables",
                 "MAXTRANSOPS has committed %" PRIu64 " changes of transaction %" PRIu64
                 ", which now starts with others in the trail",
                 applied->changes, applied->xid);
    return SPLIT_FAILED;
}

enum split_step splitter_judge(struct splitter *splitter, const struct record *record,
                               struct portion *before, struct error *error) {
    bool is_change = record->kind >= RECORD_INSERT && record->kind <= RECORD_TRUNCATE;
    if (splitter->seen.changes < splitter->applied.changes)
        return pass_over(splitter, is_change ? record : NULL, error);
    /* DDL and the rows that follow from it stay together, as do tables truncated together. */
    splitter->watching = is_change && splitter->may_cut;
    if (!splitter->watching)
        return SPLIT_GIVE;
    *before = splitter->seen;
    add_change(&splitter->seen, record);
    if (record->kind == RECORD_TRUNCATE || before->changes - splitter->cut_at < splitter->limit)
        return SPLIT_GIVE;
    splitter->cut_at = before->changes;
    return SPLIT_CUT;
}
