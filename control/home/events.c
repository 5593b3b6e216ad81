#include "control/home/events.h"

#include "dataplane/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where the columns of a line start. */
#define LEVEL_COLUMN 21
#define CODE_COLUMN 29
#define TEXT_COLUMN 40
#define CODE_PREFIX "STR-"
#define READ_SIZE (4 * KIB)

struct events {
    char *path;
    int file;
    struct buffer unread;
    size_t given; /* the bytes at its start that the last event came from */
};

static int open_log(const struct events *events) {
    return open(events->path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
}

struct events *events_open(const struct home *home, size_t past) {
    struct events *events = memory_zeroed(1, sizeof *events);
    events->path = home_path(home, "ggserr.log");
    events->file = open_log(events);
    if (events->file >= 0) /* fails on a shorter file, which is then read from its start */
        lseek(events->file, -(off_t)past, SEEK_END);
    return events;
}

void events_close(struct events *events) {
    if (events == NULL)
        return;
    file_close(&events->file);
    buffer_free(&events->unread);
    free(events->path);
    free(events);
}

/* False at the end of the newest file. */
static bool read_more(struct events *events) {
    ssize_t got = read(events->file, buffer_reserve(&events->unread, READ_SIZE), READ_SIZE);
    if (got > 0) {
        events->unread.size += (size_t)got;
        return true;
    }
    struct stat opened, named;
    if (stat(events->path, &named) != 0 ||
        (fstat(events->file, &opened) == 0 && opened.st_ino == named.st_ino))
        return false;
    file_close(&events->file);
    events->file = open_log(events);
    return events->file >= 0;
}

static char *next_line(struct events *events) {
    struct buffer *unread = &events->unread;
    if (events->given > 0)
        buffer_consume(unread, events->given);
    events->given = 0;
    do {
        uint8_t *end = unread->size > 0 ? memchr(unread->data, '\n', unread->size) : NULL;
        if (end != NULL) {
            *end = '\0';
            events->given = (size_t)(end + 1 - unread->data);
            return (char *)unread->data;
        }
    } while (read_more(events));
    return NULL;
}

bool events_next(struct events *events, struct logged_event *event) {
    for (char *line; (line = next_line(events)) != NULL;) {
        char *colon = strlen(line) > TEXT_COLUMN ? strstr(line + TEXT_COLUMN, ": ") : NULL;
        if (colon == NULL || strncmp(line + CODE_COLUMN, CODE_PREFIX, strlen(CODE_PREFIX)) != 0)
            continue;
        *event = (struct logged_event){
            .time = line,
            .level = line + LEVEL_COLUMN,
            .code = (enum log_event)strtol(line + CODE_COLUMN + strlen(CODE_PREFIX), NULL, 10),
            .process = line + TEXT_COLUMN,
            .message = colon + 2,
        };
        line[LEVEL_COLUMN + strcspn(event->level, " ")] = line[LEVEL_COLUMN - 2] = *colon = '\0';
        return true;
    }
    return false;
}

json_t *events_describe(const struct logged_event *event) {
    return json_pack("{s:o,s:o,s:i,s:o,s:o}", "time", request_text(event->time), "level",
                     request_text(event->level), "code", (int)event->code, "process",
                     request_text(event->process), "message", request_text(event->message));
}
