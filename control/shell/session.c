#include "control/home/report.h"
#include "control/shell/command.h"
#include "control/shell/shell.h"
#include "dataplane/base/log.h"

#include <stdio.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

bool session_open_home(struct session *session, bool create, struct error *error) {
    if (session->home != NULL && !create)
        return true;
    AUTO_FREE char *folder = home_locate(session->folder);
    AUTO_FREE char *parameters = memory_printf("%s/dirprm", folder);
    /* Parameter files that were copied into place are as good as CREATE SUBDIRS. */
    struct home *home = home_open(folder, create || access(parameters, F_OK) == 0, error);
    if (home == NULL)
        return false;
    home_close(session->home);
    session->home = home;
    AUTO_FREE char *events = home_path(home, "ggserr.log");
    log_open("GGSCI", events, NULL);
    return true;
}

/* What follows PASSWORD's word may be the rest of a password that lacks its quotes. */
void session_mask(const char *text, struct buffer *out) {
    report_mask(text, out);
    const char *mask = strstr(buffer_text(out), " " REPORT_MASK " ");
    if (mask != NULL) {
        out->size = (size_t)(mask - buffer_text(out));
        buffer_put_text(out, " " REPORT_MASK " ...");
    }
}

void session_fail(struct session *session, const struct error *error) {
    struct error shown = *error;
    text_flatten(shown.message);
    printf("ERROR: %s.\n", shown.message);
    if (shown.hint[0] != '\0')
        printf("Hint: %s\n", text_flatten(shown.hint));
    if (session->failures++ == 0)
        session->first_failure = shown;
}

bool session_confirm(struct line *line, const char *question) {
    if (line->forced)
        return true;
    if (!line->session->interactive || line->session->depth > 0) {
        line->session->answer_expected = true;
        return true;
    }
    printf("%s (y/n)? ", question);
    fflush(stdout);
    char answer[64];
    return fgets(answer, sizeof answer, stdin) != NULL && strchr("yY", answer[0]) != NULL;
}

const char *session_connection(const struct session *session, struct error *error) {
    if (session->connection == NULL)
        error_refuse(error, "Use DBLOGIN first.", "this command needs a database login");
    return session->connection;
}

const char *session_trail(struct line *line, const char *trail) {
    AUTO_FREE char *name = home_trail_name(line->home, trail);
    return arena_printf(&line->arena, "%s%s", name[0] == '/' ? "" : "./", name);
}

/* Drops a closing semicolon, and takes a closing ! as `forced`, apart or glued on. */
static void trim_ending(struct line *line) {
    if (line->count > 0 && strcmp(line->words[line->count - 1].written, ";") == 0)
        line->count--;
    if (line->count < 2)
        return;
    struct word *last = &line->words[line->count - 1];
    size_t length = strlen(last->text);
    if (last->quoted || last->text[length - 1] != '!' || strcasecmp(last[-1].text, "PASSWORD") == 0)
        return;
    line->forced = true;
    line->count -= length == 1;
    last->text = last->written = arena_copy(&line->arena, last->text, length - 1);
}

/* The first word is tried alone, since the rest of a SHELL line follows other rules. */
static bool split(struct line *line, struct error *error) {
    const char *start = line->text + strspn(line->text, " \t");
    struct word first = {.text = arena_copy(&line->arena, start, strcspn(start, " \t"))};
    struct line probe = {.words = &first, .count = 1};
    for (const struct command *command = commands; command->name != NULL; command++) {
        if ((command->flags & COMMAND_VERBATIM) != 0 && line_accept(&probe, command->name)) {
            line->command = command;
            return true;
        }
    }
    if (!words_split(&line->arena, line->text, &line->words, &line->count, error))
        return false;
    trim_ending(line);
    return true;
}

static bool execute(struct line *line, struct error *error) {
    struct session *session = line->session;
    if (!split(line, error))
        return false;
    if (line->command == NULL && line->count == 0)
        return true;
    bool is_answer = session->answer_expected && line->count == 1 && line_accept(line, "Y|YES");
    session->answer_expected = false;
    if (is_answer)
        return true;
    if (line->command == NULL)
        line->command = command_find(line, error);
    if (line->command == NULL || ((line->command->flags & COMMAND_HOMELESS) == 0 &&
                                  !session_open_home(session, false, error)))
        return false;
    line->home = session->home;
    if ((line->command->flags & COMMAND_LOGGED) != 0) {
        AUTO_BUFFER masked = {};
        session_mask(line->text, &masked);
        log_info(EVENT_COMMAND, "Command from user %u: %s", getuid(), buffer_text(&masked));
    }
    return line->command->run(line, error);
}

void session_execute(struct session *session, const char *text) {
    struct line line = {.session = session, .text = text};
    struct error error = {};
    if (!execute(&line, &error))
        session_fail(session, &error);
    fflush(stdout);
    /* A Manager that this shell started is its child, and may have ended. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    arena_free(&line.arena);
}

bool shell_run(const char *folder, struct error *error) {
    struct session session = {.folder = folder, .interactive = isatty(STDIN_FILENO)};
    bool read = input_run(&session, error);
    home_close(session.home);
    free(session.connection);
    if (!read || session.interactive || session.failures == 0)
        return read;
    if (session.failures == 1)
        return error_set(error, ERROR_FAILED, "a command failed: %s",
                         session.first_failure.message);
    return error_set(error, ERROR_FAILED, "%u commands failed; the first: %s", session.failures,
                     session.first_failure.message);
}
