#include "control/monitor/alerts.h"

#include "control/home/events.h"
#include "control/manager/meter.h"
#include "control/monitor/child.h"
#include "control/monitor/snapshot.h"
#include "dataplane/base/clock.h"

#define COMMAND_PATIENCE (30 * SECOND)
#define PARTING_TIME (5 * SECOND)

struct alerts {
    struct home *home;
    struct events *events;
    struct stop *stop, *give_up;
    pthread_t thread;
    bool disk_is_low;

    pthread_mutex_t lock; /* over the rest */
    char *command;        /* or NULL */
    uint64_t low_disk;
};

/* NULL if the event is no cause for alarm. */
static const char *alert_kind(const struct logged_event *event) {
    if (strcmp(event->level, "INFO") == 0)
        return NULL;
    switch (event->code) {
    case EVENT_ABENDED:
        return "abend";
    case EVENT_LAG:
        return "lag";
    case EVENT_LONG_TRANSACTION:
        return "long_transaction";
    case EVENT_NO_SPACE:
    case EVENT_LOW_DISK:
        return "low_disk";
    default:
        return NULL;
    }
}

static void run_command(struct alerts *alerts, const char *command,
                        const struct logged_event *event) {
    json_auto_t *alert =
        json_pack("{s:i,s:s,s:o,s:s}", "version", 1, "alert", alert_kind(event), "home",
                  request_text(home_folder(alerts->home)), "instance", home_instance(alerts->home));
    json_object_update_new(alert, events_describe(event));
    AUTO_FREE char *text = json_dumps(alert, 0);
    AUTO_FREE char *line = memory_printf("%s\n", text);
    struct child child = {.words = (char *[]){"/bin/sh", "-c", (char *)command, NULL},
                          .folder = home_folder(alerts->home),
                          .input = line,
                          .patience = COMMAND_PATIENCE,
                          .stop = alerts->give_up};
    AUTO_BUFFER output = {};
    struct error error;
    if (!child_run(&child, &output, &error))
        log_warning(EVENT_GENERAL, "ALERTCOMMAND failed: %s%s%.300s", error.message,
                    output.size > 0 ? ": " : "", buffer_text(&output));
}

/* Free space must rise a tenth above the limit before it counts as enough again. */
static void check_disk(struct alerts *alerts, uint64_t limit) {
    struct disk_space disk = snapshot_disk(alerts->home);
    bool low = disk.total > 0 && disk.free < limit + (alerts->disk_is_low ? limit / 10 : 0);
    if (low && !alerts->disk_is_low)
        log_warning(EVENT_LOW_DISK,
                    "the disk of dirdat has only %s free. Hint: Add space, or get the reader that "
                    "\"strait status\" names going, so that trails can be purged.",
                    amount_bytes((double)disk.free).text);
    else if (!low && alerts->disk_is_low)
        log_info(EVENT_LOW_DISK, "the disk of dirdat has %s free",
                 amount_bytes((double)disk.free).text);
    alerts->disk_is_low = low;
}

static void *keep_watch(void *context) {
    struct alerts *alerts = context;
    pthread_setname_np(pthread_self(), "alerts");
    for (bool going = true; going;) {
        going = stop_sleep(alerts->stop, SECOND);
        pthread_mutex_lock(&alerts->lock);
        AUTO_FREE char *command = alerts->command != NULL ? memory_text(alerts->command) : NULL;
        uint64_t low_disk = alerts->low_disk;
        pthread_mutex_unlock(&alerts->lock);
        if (going)
            check_disk(alerts, low_disk);
        struct logged_event event;
        while (!stop_requested(alerts->give_up) && events_next(alerts->events, &event))
            if (command != NULL && alert_kind(&event) != NULL)
                run_command(alerts, command, &event);
    }
    stop_request(alerts->give_up);
    return NULL;
}

void alerts_configure(struct alerts *alerts, const struct manager_config *config) {
    pthread_mutex_lock(&alerts->lock);
    free(alerts->command);
    alerts->command = config->alert_command != NULL ? memory_text(config->alert_command) : NULL;
    alerts->low_disk = config->low_disk;
    pthread_mutex_unlock(&alerts->lock);
}

struct alerts *alerts_start(struct home *home, const struct manager_config *config) {
    struct alerts *alerts = memory_zeroed(1, sizeof *alerts);
    *alerts = (struct alerts){.home = home,
                              .events = events_open(home, 0),
                              .stop = stop_new(),
                              .give_up = stop_new(),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    alerts_configure(alerts, config);
    alerts->thread = thread_start(keep_watch, alerts);
    return alerts;
}

void alerts_stop(struct alerts *alerts) {
    stop_request(alerts->stop);
    stop_sleep(alerts->give_up, PARTING_TIME);
    stop_request(alerts->give_up);
    pthread_join(alerts->thread, NULL);
    events_close(alerts->events);
    stop_free(alerts->stop);
    stop_free(alerts->give_up);
    pthread_mutex_destroy(&alerts->lock);
    free(alerts->command);
    free(alerts);
}
