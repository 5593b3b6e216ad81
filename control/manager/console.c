#include "control/manager/console.h"

#include "control/home/events.h"
#include "dataplane/base/clock.h"

#include <stdio.h>

struct console {
    struct events *events;
};

struct console *console_open(struct home *home) {
    struct console *console = memory_zeroed(1, sizeof *console);
    console->events = events_open(home, 0);
    return console;
}

void console_close(struct console *console) {
    if (console != NULL)
        events_close(console->events);
    free(console);
}

static bool is_abend(const struct logged_event *event) {
    return strcmp(event->level, "ERROR") == 0 &&
           (event->code == EVENT_ABENDED || strcmp(event->process, LINK_NAME) == 0);
}

void console_show_events(struct console *console) {
    for (struct logged_event event; events_next(console->events, &event);)
        if (!is_abend(&event))
            printf("%s  %-7s %s: %s\n", event.time, event.level, event.process, event.message);
    fflush(stdout);
}

void console_show_failure(const struct error *failure) {
    printf("%.19s  ERROR   %s%s%s\n", clock_format(clock_wall()).text, failure->message,
           error_joint(failure), failure->hint);
    fflush(stdout);
}

void console_show_progress(const char *group, const char *progress) {
    printf("%.19s  INFO    %s: loading: %s\n", clock_format(clock_wall()).text, group, progress);
    fflush(stdout);
}
