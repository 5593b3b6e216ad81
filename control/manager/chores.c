/* What the Manager does by the clock. */
#include "control/home/registry.h"
#include "control/home/report.h"
#include "control/manager/console.h"
#include "control/manager/state.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

/* A long load's progress is shown less and less often, down to this. */
#define LONGEST_LOAD_SILENCE (10 * SECOND)

static void show_load(const struct charge *charge) {
    const struct meter *meter = &charge->meter;
    const struct group_status *status = &charge->state.status;
    AUTO_BUFFER text = {};
    meter_describe_load(meter->samples[0].values, meter_rate(meter, COUNTER_LOAD_BYTES_DONE),
                        &text);
    if (status->activity[0] != '\0')
        buffer_printf(&text, "; %s", status->activity);
    console_show_progress(charge->group.name, buffer_text(&text));
}

/* The Extract knows the totals. Once it has finished, the Replicat has the news. */
static const struct charge *find_load(const struct manager *manager) {
    for (size_t i = 0; i < manager->group_count; i++) {
        const struct charge *charge = &manager->groups[i];
        if (charge->state.status.phase == GROUP_RUNNING && charge->state.status.progress.loading &&
            (charge->group.kind == GROUP_EXTRACT || charge->group.kind == GROUP_REPLICAT))
            return charge;
    }
    return NULL;
}

static void follow_load(struct manager *manager) {
    const struct charge *loading = find_load(manager);
    int64_t now = clock_steady();
    if (loading == NULL) {
        manager->load_began = now;
    } else if (now - manager->load_shown >=
               MIN((now - manager->load_began) / 10, LONGEST_LOAD_SILENCE)) {
        manager->load_shown = now;
        show_load(loading);
    }
}

/* Passing LAGCRITICAL is logged at once; otherwise lag is logged at each LAGREPORT. */
static void check_lag(const struct manager_config *config, struct charge *charge, bool due) {
    int64_t lag = meter_lag(charge->meter.samples[0].values, &charge->group, &charge->state);
    bool critical = config->lag_critical >= 0 && lag >= config->lag_critical;
    bool changed = critical != charge->lagging;
    charge->lagging = critical;
    if (changed || (due && (critical || lag >= config->lag_info)))
        log_write(critical ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, EVENT_LAG,
                  "Lag for %s %s is %s (checkpoint updated %s ago)",
                  group_program(charge->group.kind), charge->group.name, amount_time(lag).text,
                  amount_time(clock_wall() - charge->state.status.updated).text);
}

static bool lag_report_is_due(struct manager *manager) {
    const struct manager_config *config = &manager->config->manager;
    int64_t interval = config->lag_report;
    if (interval == 0 && (config->lag_info >= 0 || config->lag_critical >= 0))
        interval = MINUTE;
    if (interval == 0 || clock_steady() - manager->lag_checked < interval)
        return false;
    manager->lag_checked = clock_steady();
    return true;
}

void chores_do(struct manager *manager) {
    bool lag_due = lag_report_is_due(manager);
    for (size_t i = 0; i < manager->group_count; i++) {
        struct charge *charge = &manager->groups[i];
        meter_sample(&charge->meter, manager->home, &charge->group);
        if (charge->state.alive && charge->group.kind != GROUP_COLLECTOR)
            check_lag(&manager->config->manager, charge, lag_due);
        report_limit(manager->home, charge->group.name);
    }
    if (manager->options.console)
        follow_load(manager);
    supervise_key(manager);
    purge_trails(manager);
    report_limit(manager->home, MANAGER_NAME);
    report_limit(manager->home, LINK_NAME);
    report_limit_events(manager->home);
}
