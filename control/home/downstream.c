#include "control/home/presence.h"
#include "control/home/registry.h"
#include "dataplane/base/clock.h"

/* How long a list of readers is trusted: groups are seldom added or deleted. */
#define REFRESH_INTERVAL (2 * SECOND)

struct follower {
    char name[GROUP_NAME_SIZE];
    enum group_kind kind;
    struct counters *counters; /* NULL until the group has run */
};

struct downstream {
    struct home *home;
    char *trail;
    struct follower *readers;
    size_t count;
    int64_t refresh_due;
};

struct downstream *downstream_open(struct home *home, const char *trail) {
    struct downstream *downstream = memory_zeroed(1, sizeof *downstream);
    downstream->home = home;
    downstream->trail = memory_text(trail);
    return downstream;
}

static void forget_readers(struct downstream *downstream) {
    for (size_t i = 0; i < downstream->count; i++)
        counters_close(downstream->readers[i].counters);
    free(downstream->readers);
}

/* A registry that cannot be read leaves the last list in force. */
static void refresh(struct downstream *downstream) {
    downstream->refresh_due = clock_steady() + REFRESH_INTERVAL;
    AUTO_GROUPS groups = {};
    struct error ignored;
    if (!registry_readers(downstream->home, downstream->trail, &groups, &ignored))
        return;
    forget_readers(downstream);
    downstream->readers = memory_zeroed(groups.count, sizeof *downstream->readers);
    downstream->count = groups.count;
    for (size_t i = 0; i < groups.count; i++) {
        memcpy(downstream->readers[i].name, groups.items[i].name, GROUP_NAME_SIZE);
        downstream->readers[i].kind = groups.items[i].kind;
    }
}

static bool is_behind(const struct mark *a, const struct mark *b) {
    int order = source_position_compare(a->source, b->source);
    return order != 0 ? order < 0 : trail_position_compare(a->trail, b->trail) < 0;
}

static void note_failure(const struct follower *reader, const struct group_status *status,
                         struct error *failure) {
    bool abended = status->phase == GROUP_ABENDED;
    if (abended || status->phase == GROUP_RETRYING) {
        *failure = status->error;
        failure->code = abended ? ERROR_FAILED : ERROR_TRANSIENT;
        error_wrap(failure, "%s %s %s", group_program(reader->kind), reader->name,
                   abended ? "abended" : "is retrying");
    } else if (status->phase == GROUP_STOPPED && failure->code == ERROR_NONE) {
        error_set(failure, ERROR_TRANSIENT, "%s %s is stopped", group_program(reader->kind),
                  reader->name);
    } else if (status->phase == GROUP_RUNNING && status->progress.failure.code != ERROR_NONE) {
        /* What a pump heard is news only while its link is up. */
        *failure = status->progress.failure;
    }
}

void downstream_read(struct downstream *downstream, struct progress *progress) {
    if (clock_steady() >= downstream->refresh_due)
        refresh(downstream);
    *progress = (struct progress){};
    for (size_t i = 0; i < downstream->count; i++) {
        struct follower *reader = &downstream->readers[i];
        if (reader->counters == NULL)
            reader->counters = presence_counters(downstream->home, reader->name);
        struct group_status status = {};
        if (reader->counters != NULL)
            counters_status(reader->counters, &status);
        if (i == 0 || is_behind(&status.progress.applied, &progress->applied))
            progress->applied = status.progress.applied;
        progress->loading |= status.progress.loading;
        if (!progress_has_abend(progress))
            note_failure(reader, &status, &progress->failure);
    }
}

void downstream_close(struct downstream *downstream) {
    if (downstream == NULL)
        return;
    forget_readers(downstream);
    free(downstream->trail);
    free(downstream);
}
