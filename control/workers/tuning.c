#include "control/workers/tuning.h"

#include "control/home/registry.h"
#include "dataplane/port/waiter.h"
#include "drivers/apply.h"
#include "drivers/capture.h"

#include <inttypes.h>
#include <sys/sysinfo.h>

#define MEGABIT (1000 * 1000 / 8)

/* clang-format off */
const struct tunable tunables[SETTING_COUNT] = {
    [SETTING_BATCH] = {"batch_mb", CONFIG_REPLICAT, MIB, 1, 1024,
        "Megabytes of changes in one target transaction; more folds better, less commits sooner"},
    [SETTING_APPLIERS] = {"apply_parallelism", CONFIG_REPLICAT, 1, 1, APPLY_PARALLELISM_LIMIT,
        "Target connections that apply a backlog at once; commits stay in source order"},
    [SETTING_COMPRESSION] = {"compression_level", CONFIG_EXTRACT, 1, 1, 19,
        "The zstd level of new frames; higher saves disk and bandwidth, and costs CPU"},
    [SETTING_READERS] = {"read_parallelism", CONFIG_EXTRACT, 1, 1, 64,
        "Source connections that a load copies on at once"},
    [SETTING_WRITERS] = {"write_parallelism", CONFIG_REPLICAT, 1, 1, 64,
        "Target connections that a load copies and builds indexes on at once"},
    [SETTING_LOAD_RATE] = {"load_rate_mb", CONFIG_EXTRACT, MIB, 0, 1000000,
        "Megabytes a second that a load may read; 0 for no limit"},
    [SETTING_LOAD_BUDGET] = {"load_budget_mb", CONFIG_EXTRACT, MIB, 1, 100000000,
        "Megabytes of unapplied trail at which a load pauses"},
    [SETTING_SOURCE_POLL] = {"source_poll_us", CONFIG_EXTRACT, 1, 1, 50000,
        "Microseconds between reads of the source while behind; caught up, it reads at once"},
    [SETTING_BANDWIDTH] = {"bandwidth_mbits", CONFIG_MANAGER, MEGABIT, 0, 1000000,
        "The cap in megabits a second for all pumps together; 0 for none"},
    [SETTING_PORT_POLL] = {"port_poll_us", CONFIG_MANAGER, 1, 1, 100000,
        "The longest sleep between polls of an idle DPDK port; less cuts lag, and costs CPU"},
};
/* clang-format on */

int64_t tuning_configured(enum setting setting, const struct config *config) {
    const struct load_config *load = &config->extract.load;
    int writers = config->replicat.load_parallelism;
    switch (setting) {
    case SETTING_BATCH:
        return (int64_t)config->replicat.batch_bytes;
    case SETTING_APPLIERS:
        return config->replicat.parallelism > 0 ? config->replicat.parallelism
                                                : APPLY_PARALLELISM_USUAL;
    case SETTING_COMPRESSION:
        return config->extract.compression;
    case SETTING_READERS:
        return load->parallelism > 0 ? load->parallelism : MIN(MAX(get_nprocs() / 2, 2), 8);
    case SETTING_WRITERS:
        return writers > 0 ? writers : MIN(MAX(get_nprocs(), 2), 8);
    case SETTING_LOAD_RATE:
        return (int64_t)load->rate;
    case SETTING_LOAD_BUDGET:
        return (int64_t)load->budget;
    case SETTING_SOURCE_POLL:
        return SOURCE_POLL_USUAL;
    case SETTING_BANDWIDTH:
        return (int64_t)config->manager.link.megabits * MEGABIT;
    default:
        return USUAL_NAP;
    }
}

int64_t tuning_default(enum setting setting) {
    struct problems problems = {};
    struct config *empty = config_parse(NULL, "mgr.prm", "", 0, &problems);
    int64_t value = tuning_configured(setting, empty);
    config_free(empty);
    problems_free(&problems);
    return value;
}

static char *entry_name(const char *owner, enum setting setting) {
    return memory_printf("%s.%s", owner, tunables[setting].name);
}

bool tuning_read(struct home *home, const char *owner, enum setting setting, int64_t *value,
                 struct error *error) {
    AUTO_FREE char *name = entry_name(owner, setting);
    AUTO_FREE char *text = NULL;
    if (!registry_setting(home, name, &text, error))
        return false;
    *value = text != NULL ? strtoll(text, NULL, 10) : SETTING_UNSET;
    return true;
}

bool tuning_write(struct home *home, const char *owner, enum setting setting, int64_t value,
                  struct error *error) {
    AUTO_FREE char *name = entry_name(owner, setting);
    AUTO_FREE char *text = memory_printf("%" PRId64, value);
    return registry_set(home, name, value != SETTING_UNSET ? text : NULL, error);
}

bool tuning_load(struct home *home, const char *owner, struct counters *counters,
                 struct error *error) {
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        int64_t value;
        if (!tuning_read(home, owner, setting, &value, error))
            return false;
        counters_tune(counters, setting, value);
    }
    return true;
}
