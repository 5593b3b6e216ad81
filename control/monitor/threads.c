/* Where threads may run is the kernel's word. Why is what each pinned thread left in its counters.
 */
#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/monitor/dials.h"
#include "dataplane/base/file.h"

#include <dirent.h>

#define RING_WORKER "iou-wrk"
#define UNPINNED "left to the scheduler: it has no device to be near"

static json_t *status_field(const char *status, const char *label) {
    const char *line = strstr(status, label);
    line = line != NULL ? line + strlen(label) : "";
    AUTO_FREE char *value = memory_printf("%.*s", (int)strcspn(line, "\n"), line);
    return request_text(value);
}

/* A collector's writer runs in the link process, and leaves its reason with the collector. */
static json_t *find_reason(struct home *home, const struct group_list *owners, int process,
                           int thread) {
    char reason[256] = UNPINNED;
    for (size_t i = 0; i < owners->count; i++) {
        struct counters *counters = presence_counters(home, owners->items[i].name);
        struct group_status status = {};
        if (counters != NULL)
            counters_status(counters, &status);
        if (status.pid == process)
            counters_placement(counters, thread, reason, sizeof reason);
        counters_close(counters);
    }
    return request_text(reason);
}

static void add_process(struct home *home, const struct group_list *owners, const char *owner,
                        json_t *threads) {
    struct presence_state state;
    presence_read(home, owner, &state);
    AUTO_FREE char *folder = memory_printf("/proc/%d/task", state.status.pid);
    DIR *tasks = state.alive ? opendir(folder) : NULL;
    if (tasks == NULL)
        return;
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
        int thread = (int)strtol(task->d_name, NULL, 10);
        AUTO_FREE char *path = memory_printf("%s/%d/status", folder, thread);
        AUTO_BUFFER status = {};
        struct error ended;
        if (thread == 0 || !file_read(path, 64 * KIB, &status, &ended))
            continue;
        const char *text = buffer_text(&status);
        json_t *name =
            thread == state.status.pid ? json_string("loop") : status_field(text, "Name:\t");
        json_t *reason =
            strstr(text, RING_WORKER) != NULL
                ? json_string(
                      "the kernel's, for io_uring: it follows the thread that it is named after")
                : find_reason(home, owners, state.status.pid, thread);
        json_array_append_new(threads,
                              json_pack("{s:s,s:o,s:i,s:o,s:o}", "owner", owner, "name", name, "id",
                                        thread, "cpus", status_field(text, "Cpus_allowed_list:\t"),
                                        "reason", reason));
    }
    closedir(tasks);
}

json_t *threads_list(struct home *home, struct error *error) {
    AUTO_GROUPS owners = {};
    if (!registry_list(home, &owners, error))
        return NULL;
    ARRAY_PUSH(owners.items, owners.count) = (struct group){.name = LINK_NAME};
    json_t *threads = json_array();
    for (const struct group *owner = owners.items; owner < owners.items + owners.count; owner++)
        if (owner->kind != GROUP_PUMP && owner->kind != GROUP_COLLECTOR)
            add_process(home, &owners, owner->name, threads);
    return threads;
}
