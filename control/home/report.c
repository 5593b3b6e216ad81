#include "control/home/report.h"

#include "control/home/registry.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE_LIMIT (10 * MIB)
#define GENERATIONS 10
#define PARAMETER_FILE_LIMIT (4 * MIB)
#define SPACE " \t\r\n"

/* Moves each path to the next, oldest first, and frees them. */
static void shift_files(char **paths, size_t count) {
    for (size_t i = count - 1; i > 0; i--)
        rename(paths[i - 1], paths[i]);
    for (size_t i = 0; i < count; i++)
        free(paths[i]);
}

static void rotate_report(struct home *home, const char *name) {
    char *paths[GENERATIONS + 1] = {home_report_path(home, name)};
    size_t count = 1;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        /* EXT1.rpt is no old report of EXT if there is a group called EXT1. */
        AUTO_FREE char *aged = memory_printf("%s%d", name, generation);
        struct group namesake;
        struct error error;
        if (!registry_find(home, aged, &namesake, &error))
            paths[count++] = home_report_path(home, aged);
    }
    shift_files(paths, count);
}

static bool is_larger(const char *path, size_t size) {
    struct stat facts;
    return stat(path, &facts) == 0 && (size_t)facts.st_size > size;
}

void report_limit(struct home *home, const char *name) {
    AUTO_FREE char *path = home_report_path(home, name);
    if (is_larger(path, SIZE_LIMIT))
        rotate_report(home, name);
}

void report_limit_events(struct home *home) {
    AUTO_FREE char *path = home_path(home, "ggserr.log");
    if (!is_larger(path, SIZE_LIMIT))
        return;
    char *paths[GENERATIONS] = {memory_text(path)};
    for (int generation = 1; generation < GENERATIONS; generation++)
        paths[generation] = memory_printf("%s.%d", path, generation);
    shift_files(paths, GENERATIONS);
}

void report_append(struct home *home, const char *name, struct buffer *text) {
    AUTO_FREE char *path = home_report_path(home, name);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0)
        file_write_all(file, text->data, text->size);
}

void report_begin(struct home *home, const char *name, const char *program) {
    AUTO_FREE char *path = home_report_path(home, name);
    if (is_larger(path, 0))
        rotate_report(home, name);
    AUTO_FREE char *parameter_path = home_parameter_path(home, name);
    AUTO_BUFFER text = {};
    buffer_printf(&text, "Strait " STRAIT_VERSION ", %s %s, started at %.19s as process %d\n\n",
                  program, name, clock_format(clock_wall()).text, getpid());
    AUTO_BUFFER parameters = {};
    struct error ignored; /* whoever parses the file reports what is wrong with it */
    if (file_read(parameter_path, PARAMETER_FILE_LIMIT, &parameters, &ignored)) {
        buffer_printf(&text, "Parameters, from %s:\n", parameter_path);
        report_mask(buffer_text(&parameters), &text);
        buffer_put_text(&text, "\n\n");
    }
    report_append(home, name, &text);
}

/* A value runs to a blank, or to its closing quote. Inside a quoted connection string, the quotes
 * around a value are doubled. */
static size_t value_length(const char *value) {
    char quote = *value;
    if (quote != '\'' && quote != '"')
        return strcspn(value, SPACE);
    size_t width = value[1] == quote ? 2 : 1;
    const char *at = value + width;
    while (*at != '\0' && *at != '\n') {
        size_t run = 0;
        while (at[run] == quote)
            run++;
        if (run / width % 2 == 1)
            break;
        bool escapes = *at == '\\' && at[1] != '\0';
        at += escapes ? 2 : MAX(run, 1);
    }
    return (size_t)(at - value) + strcspn(at, SPACE);
}

struct span {
    size_t start, length;
};

/* PASSWORD secret, or password=secret in a connection string. */
static struct span keyword_secret(const char *at) {
    size_t start = strlen("password");
    if (strncasecmp(at, "password", start) != 0 || at[start] == '\0' ||
        strchr(SPACE "=,&", at[start]) == NULL)
        return (struct span){};
    start += strspn(at + start, SPACE "=,&");
    return (struct span){start, value_length(at + start)};
}

/* scheme://user:secret@host, or USERID user/secret@database. */
static struct span login_secret(const char *at) {
    bool uri = strncmp(at, "://", 3) == 0;
    if (!uri && (strncasecmp(at, "userid", 6) != 0 || !isspace((unsigned char)at[6])))
        return (struct span){};
    size_t user = uri ? 3 : 6 + strspn(at + 6, SPACE);
    size_t end = user + strcspn(at + user, SPACE);
    size_t start = user + strcspn(at + user, SPACE ":/") + 1;
    const char *host = memrchr(at, '@', end);
    size_t stop = host != NULL ? (size_t)(host - at) : uri ? 0 : end;
    return start < stop ? (struct span){start, stop - start} : (struct span){};
}

void report_mask(const char *text, struct buffer *out) {
    for (const char *at = text; *at != '\0';) {
        struct span secret = keyword_secret(at);
        if (secret.length == 0)
            secret = login_secret(at);
        if (secret.length == 0) {
            buffer_put_byte(out, (uint8_t)*at++);
            continue;
        }
        buffer_append(out, at, secret.start);
        buffer_put_text(out, REPORT_MASK);
        at += secret.start + secret.length;
    }
}
