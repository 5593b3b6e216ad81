#include "dataplane/base/log.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Set once at start-up: a process has one log. */
static struct {
    const char *name, *events, *report;
} destination;

void log_open(const char *name, const char *events, const char *report) {
    destination.name = memory_text(name);
    destination.events = memory_text(events);
    destination.report = report != NULL ? memory_text(report) : NULL;
}

/* Opened for each line, so that rotation needs no signal. One write keeps a line whole. */
static void append_line(const char *path, const struct buffer *line) {
    AUTO_CLOSE int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || !file_write_all(file, line->data, line->size))
        file_write_all(STDERR_FILENO, line->data, line->size);
}

void log_write_as(const char *name, const char *report, enum log_level level, enum log_event event,
                  const char *text) {
    static const char *const levels[] = {"INFO", "WARNING", "ERROR"};
    AUTO_BUFFER line = {};
    buffer_printf(&line, "%.19s  %-7s STR-%05d  %s: %s", clock_format(clock_wall()).text,
                  levels[level], event, name, text);
    text_flatten(buffer_text(&line));
    buffer_put_byte(&line, '\n');

    if (destination.events == NULL)
        file_write_all(STDERR_FILENO, line.data, line.size);
    else
        append_line(destination.events, &line);
    if (report != NULL)
        append_line(report, &line);
}

void log_write(enum log_level level, enum log_event event, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_write_as(destination.name != NULL ? destination.name : "strait", destination.report, level,
                 event, text);
}

void log_failure(enum log_level level, enum log_event event, const struct error *error) {
    log_write(level, event, "%s%s%s", error->message, error_joint(error), error->hint);
}
