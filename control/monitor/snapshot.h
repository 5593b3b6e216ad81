/* A home at one moment, as the JSON that `strait status --json` prints. The text report, `top`,
 * the check, the metrics and the page are all drawn from it. Any thread may take one. */
#pragma once

#include "control/manager/overview.h"

/* With `details`, each group also has its tables and histograms. */
json_t *snapshot_take(struct home *home, bool details, struct error *error);
/* The named group of a snapshot, borrowed; or NULL. */
json_t *snapshot_group(const json_t *snapshot, const char *name);

/* A member, or a member of a member, as in "disk.free_bytes"; NULL, 0 or "" if there is none. */
json_t *snapshot_at(const json_t *object, const char *path);
double snapshot_number(const json_t *object, const char *path);
const char *snapshot_text(const json_t *object, const char *path);

extern const char *const table_counter_names[TABLE_COUNTER_COUNT];

struct disk_space {
    uint64_t free, total;
};

/* Of the file system that holds dirdat; zeros if that cannot be read. */
struct disk_space snapshot_disk(const struct home *home);

/* notes.c: what is worth a sentence, as [{"subject", "level", "text"}]. A text is one line that is
 * safe for a terminal. */
json_t *notes_write(const struct overview *overview, const json_t *snapshot);
