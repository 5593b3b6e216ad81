/* Groups that nobody starts by name: the pump of an Extract that names RMTHOST, and the Replicat
 * that an RMTTASK sends to. */
#include "control/home/registry.h"
#include "control/manager/process.h"
#include "control/manager/state.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

static bool has_backlog(const struct charge *pump) {
    uint64_t bytes = 0;
    struct error ignored;
    trail_backlog(pump->group.input, pump->state.status.done.trail, &bytes, &ignored);
    return bytes > 0;
}

/* It runs while its Extract does, and afterwards until it has sent everything. */
static void tend_pump(struct manager *manager, struct charge *pump, const struct charge *owner) {
    struct error ignored;
    bool owner_runs = owner != NULL && owner->state.alive;
    if (pump->state.alive) {
        if (!owner_runs && !has_backlog(pump))
            json_decref(home_tell(manager->home, pump->group.name, "stop", SECOND, &ignored));
        return;
    }
    if (pump->start_due != NEVER)
        return;
    bool owner_is_newer = owner_runs && owner->state.status.started > pump->state.status.updated;
    if (owner_is_newer)
        process_hold(manager->home, pump->group.name, false, &ignored);
    bool may_run = pump->state.killed || pump->state.status.phase == GROUP_STOPPED;
    if (owner_is_newer || (may_run && (owner_runs || has_backlog(pump)) &&
                           !process_is_held(manager->home, pump->group.name)))
        pump->start_due = 0;
}

/* It starts each time that a sender connects. */
static void tend_task(struct manager *manager, struct charge *task) {
    char trail[PATH_MAX];
    setup_task_trail(task->group.name, trail);
    if (strcmp(strrchr(trail, '/'), strrchr(task->group.input, '/')) != 0)
        return;
    bool present = false;
    for (size_t i = 0; i < manager->group_count; i++)
        present |= strcmp(manager->groups[i].group.output, task->group.input) == 0 &&
                   (manager->groups[i].state.status.phase == GROUP_RUNNING ||
                    manager->groups[i].state.status.error.code == ERROR_NO_SPACE);
    if (present && !task->sender_present && !task->state.alive)
        task->start_due = 0;
    task->sender_present = present;
}

void companion_tend(struct manager *manager, struct charge *charge) {
    char owner[GROUP_NAME_SIZE];
    if (group_pump_owner(&charge->group, owner))
        tend_pump(manager, charge, supervise_find(manager, owner));
    else if (charge->group.kind == GROUP_REPLICAT && charge->group.task)
        tend_task(manager, charge);
}
