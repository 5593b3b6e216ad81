#include "control/manager/console.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where the columns of a line of ggserr.log start. */
#define LEVEL_COLUMN 21
#define CODE_COLUMN 29
#define TEXT_COLUMN 40

struct console {
    char *path;
    int file;
    struct buffer unread;
};

static int open_events(const struct console *console) {
    return open(console->path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
}

struct console *console_open(struct home *home) {
    struct console *console = memory_zeroed(1, sizeof *console);
    console->path = home_path(home, "ggserr.log");
    console->file = open_events(console);
    if (console->file >= 0)
        lseek(console->file, 0, SEEK_END);
    return console;
}

void console_close(struct console *console) {
    if (console == NULL)
        return;
    file_close(&console->file);
    buffer_free(&console->unread);
    free(console->path);
    free(console);
}

static bool is_abend(const char *line) {
    long event = strtol(line + CODE_COLUMN + strlen("STR-"), NULL, 10);
    return strncmp(line + LEVEL_COLUMN, "ERROR", strlen("ERROR")) == 0 &&
           (event == EVENT_ABENDED ||
            strncmp(line + TEXT_COLUMN, LINK_NAME ":", strlen(LINK_NAME ":")) == 0);
}

static void show_new_lines(struct console *console) {
    struct buffer *unread = &console->unread;
    for (ssize_t got; (got = read(console->file, buffer_reserve(unread, 4 * KIB), 4 * KIB)) > 0;) {
        unread->size += (size_t)got;
        for (char *end; (end = memchr(unread->data, '\n', unread->size)) != NULL;) {
            const char *line = (const char *)unread->data;
            *end = '\0';
            if (strlen(line) > TEXT_COLUMN && !is_abend(line))
                printf("%.*s%s\n", CODE_COLUMN, line, line + TEXT_COLUMN);
            buffer_consume(unread, (size_t)(end + 1 - line));
        }
    }
    fflush(stdout);
}

void console_show_events(struct console *console) {
    show_new_lines(console);
    struct stat opened, named;
    if (stat(console->path, &named) == 0 &&
        (fstat(console->file, &opened) != 0 || opened.st_ino != named.st_ino)) {
        file_close(&console->file);
        console->file = open_events(console);
        show_new_lines(console);
    }
}

void console_show_failure(const struct error *failure) {
    printf("%.19s  ERROR   %s%s%s\n", clock_format(clock_wall()).text, failure->message,
           failure->hint[0] != '\0' ? ". Hint: " : "", failure->hint);
    fflush(stdout);
}

void console_show_progress(const char *group, const char *progress) {
    printf("%.19s  INFO    %s: loading: %s\n", clock_format(clock_wall()).text, group, progress);
    fflush(stdout);
}
