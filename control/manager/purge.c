/* PURGEOLDEXTRACTS. No rule, load or full disk ever takes a file at or past any reader's
 * checkpoint, whether that reader is running or not. */
#include "control/home/registry.h"
#include "control/manager/state.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/files.h"

#include <sys/statvfs.h>

/* With less than this free on a trail's disk, its keep rule gives way. */
#define LOW_SPACE (256 * MIB)

struct needs {
    uint32_t first_file; /* that some reader needs */
    bool loading;
    bool kept; /* unless a rule says otherwise; the trail of an Extract's own pump is not */
};

static const struct purge_rule keep_nothing = {.keep_files = 1};

static bool reads(const struct charge *charge, const char *trail) {
    return strcmp(charge->group.input, trail) == 0;
}

/* False if nothing reads the trail, or if some reader's place in it is unknown. */
static bool find_needs(struct manager *manager, const char *trail, struct needs *needs) {
    *needs = (struct needs){.first_file = UINT32_MAX};
    struct mark head, checkpoint;
    struct error ignored; /* the reader reports what is wrong with its checkpoint */
    if (!trail_head(trail, &head, &ignored))
        return false;
    for (size_t i = 0; i < manager->group_count; i++) {
        const struct charge *reader = &manager->groups[i];
        if (!reads(reader, trail))
            continue;
        if (!home_read_checkpoint(manager->home, reader->group.name, &checkpoint, &ignored) ||
            checkpoint.trail.identity == 0 || checkpoint.trail.identity != head.trail.identity)
            return false;
        needs->first_file = MIN(needs->first_file, MIN(checkpoint.trail.file, head.trail.file));
        char owner[GROUP_NAME_SIZE];
        needs->kept |= !group_pump_owner(&reader->group, owner);
        needs->loading |= reader->state.status.progress.loading;
    }
    return needs->first_file != UINT32_MAX;
}

/* The last line that names a trail is the one in force. */
static const struct purge_rule *rule_for(struct manager *manager, const char *trail) {
    const struct manager_config *config = &manager->config->manager;
    AUTO_FREE char *name = home_trail_name(manager->home, trail);
    for (size_t i = config->purge_count; i-- > 0;) {
        AUTO_FREE char *pattern = home_trail_name(manager->home, config->purges[i].trails);
        if (wildcard_matches(pattern, name))
            return &config->purges[i];
    }
    return NULL;
}

static bool space_is_low(const char *trail, const struct trail_file *file) {
    AUTO_FREE char *path = trail_file_path(trail, file->number);
    struct statvfs disk;
    return statvfs(path, &disk) == 0 && disk.f_bavail * disk.f_frsize < LOW_SPACE;
}

/* How many of the oldest `unneeded` files the rule lets go. */
static size_t count_expired(const struct purge_rule *rule, const struct trail_file *files,
                            size_t count, size_t unneeded) {
    size_t expired = 0;
    while (expired < unneeded && count - expired > (size_t)rule->keep_files &&
           clock_wall() - files[expired].modified >= rule->keep_time)
        expired++;
    return expired;
}

static bool is_due(const struct manager *manager, const struct purge_rule *rule, int64_t now) {
    return rule->frequency == 0 || now / rule->frequency != manager->purged / rule->frequency;
}

static void purge_trail(struct manager *manager, const char *trail, int64_t now) {
    AUTO_FREE struct trail_file *files = NULL;
    size_t count = 0, unneeded = 0;
    struct needs needs;
    struct error error;
    if (!find_needs(manager, trail, &needs) || !trail_list(trail, &files, &count, &error))
        return;
    while (unneeded < count && files[unneeded].number < needs.first_file)
        unneeded++;
    const struct purge_rule *rule = rule_for(manager, trail);
    if (rule == NULL && !needs.kept)
        rule = &keep_nothing;
    if (unneeded == 0 || (rule == NULL && !needs.loading))
        return;

    size_t going = unneeded;
    const char *reason = "which the load has applied";
    if (!needs.loading && space_is_low(trail, files)) {
        reason = "sooner than PURGEOLDEXTRACTS says, because the disk is nearly full";
    } else if (!needs.loading) {
        going = is_due(manager, rule, now) ? count_expired(rule, files, count, unneeded) : 0;
        reason = rule != &keep_nothing ? "by PURGEOLDEXTRACTS" : "which the other host has";
    }
    if (going == 0)
        return;
    AUTO_FREE char *last = trail_file_path(trail, files[going - 1].number);
    if (trail_purge(trail, files[going - 1].number + 1, &error))
        log_info(EVENT_PURGED, "Purged %zu trail file%s, up to %s, %s", going,
                 going == 1 ? "" : "s", last, reason);
    else
        log_failure(LOG_LEVEL_WARNING, EVENT_PURGED, &error);
}

void purge_trails(struct manager *manager) {
    int64_t now = clock_steady();
    for (size_t i = 0; i < manager->group_count; i++) {
        const char *trail = manager->groups[i].group.input;
        size_t first_reader = 0;
        while (!reads(&manager->groups[first_reader], trail))
            first_reader++;
        if (*trail != '\0' && first_reader == i)
            purge_trail(manager, trail, now);
    }
    manager->purged = now;
}
