#include "control/workers/vitals.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_LOOK (300 * MILLISECOND)
#define CLOCK_INTERVAL (5 * SECOND)
#define CLOCK_PATIENCE SECOND

/* A total that the kernel keeps for the main thread, which runs the loop. */
struct gauge {
    enum counter counter;
    int file; /* -1 if the kernel or the CPU does not offer it */
    uint64_t last;
};

struct vitals {
    struct worker *worker;
    struct stop *stop;
    pthread_t thread;
    int64_t clock_due;
};

static int open_hardware_counter(uint64_t event) {
    struct perf_event_attr wish = {.type = PERF_TYPE_HARDWARE,
                                   .size = sizeof wish,
                                   .config = event,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &wish, getpid(), -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static uint64_t read_gauge(const struct gauge *gauge) {
    if (gauge->file < 0)
        return 0;
    uint64_t total;
    if (gauge->counter != COUNTER_LOOP_TIME)
        return read(gauge->file, &total, sizeof total) == sizeof total ? total : gauge->last;
    char nanoseconds[32] = "";
    return pread(gauge->file, nanoseconds, sizeof nanoseconds - 1, 0) > 0
               ? strtoull(nanoseconds, NULL, 10) / 1000
               : gauge->last;
}

/* An Extract learns the source's clock from its driver, and every later stage from the Extract. */
static void compare_clocks(struct vitals *vitals) {
    struct worker *worker = vitals->worker;
    const struct group *group = &worker->group;
    if (group->kind == GROUP_EXTRACT || clock_steady() < vitals->clock_due)
        return;
    json_auto_t *request = json_pack("{s:s}", "request", CLOCK_REQUEST);
    struct error unreachable; /* the last offset stands */
    int64_t before = clock_wall();
    json_auto_t *reply = home_ask_upstream(
        worker->home, group->kind == GROUP_COLLECTOR ? group->output : group->input, request,
        CLOCK_PATIENCE, &unreachable);
    const json_t *time = json_object_get(reply, "time");
    if (!json_is_integer(time))
        return;
    counters_compare_clocks(worker->counters, before, json_integer_value(time), clock_wall());
    vitals->clock_due = clock_steady() + CLOCK_INTERVAL;
}

static void *watch(void *context) {
    struct vitals *vitals = context;
    pthread_setname_np(pthread_self(), "vitals");
    struct gauge gauges[] = {
        {.counter = COUNTER_LOOP_TIME, .file = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC)},
        {.counter = COUNTER_CYCLES, .file = open_hardware_counter(PERF_COUNT_HW_CPU_CYCLES)},
        {.counter = COUNTER_INSTRUCTIONS,
         .file = open_hardware_counter(PERF_COUNT_HW_INSTRUCTIONS)},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        gauges[i].last = read_gauge(&gauges[i]);
    for (int64_t pause = FIRST_LOOK; stop_sleep(vitals->stop, pause); pause = SECOND) {
        for (struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
            uint64_t total = read_gauge(gauge);
            counters_add(vitals->worker->counters, gauge->counter, total - gauge->last);
            gauge->last = total;
        }
        compare_clocks(vitals);
    }
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        file_close(&gauges[i].file);
    return NULL;
}

struct vitals *vitals_start(struct worker *worker) {
    struct vitals *vitals = memory_zeroed(1, sizeof *vitals);
    *vitals = (struct vitals){.worker = worker, .stop = stop_new()};
    counters_set(worker->counters, COUNTER_TARGET_SINCE, 0);
    vitals->thread = thread_start(watch, vitals);
    return vitals;
}

void vitals_finish(struct vitals *vitals) {
    if (vitals == NULL)
        return;
    stop_request(vitals->stop);
    pthread_join(vitals->thread, NULL);
    stop_free(vitals->stop);
    free(vitals);
}

json_t *vitals_answer_clock(const struct worker *worker) {
    return json_pack("{s:I}", "time", (json_int_t)counters_source_clock(worker->counters));
}
