/* Commands about files and the shell itself. */
#include "control/home/report.h"
#include "control/params/config.h"
#include "control/shell/command.h"
#include "dataplane/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define VIEW_LIMIT (64 * MIB)

bool command_create_subdirs(struct line *line, struct error *error) {
    struct session *session = line->session;
    const char *named = getenv("STRAIT_HOME");
    if (session->folder == NULL && (named == NULL || *named == '\0'))
        session->folder = ".";
    if (!line_end(line, error) || !session_open_home(session, true, error))
        return false;
    printf("Created subdirectories under %s.\n", home_folder(session->home));
    return true;
}

/* A name that no group could have is a path. */
static char *read_file_name(struct line *line,
                            char *(*path_of)(const struct home *home, const char *group),
                            struct error *error) {
    const char *word = MANAGER_NAME;
    char name[GROUP_NAME_SIZE] = MANAGER_NAME;
    bool is_manager = line_accept(line, "MGR|MANAGER");
    if ((!is_manager && !line_word(line, "a group's name, MGR or a file", &word, error)) ||
        !line_end(line, error))
        return NULL;
    if (strcasecmp(word, "GLOBALS") == 0)
        return home_path(line->home, "GLOBALS");
    if (is_manager || group_name_parse(word, name, error))
        return path_of(line->home, name);
    return home_path(line->home, "%s", word);
}

static bool view(const char *path, bool masked, struct error *error) {
    AUTO_BUFFER text = {};
    AUTO_BUFFER shown = {};
    if (path == NULL || !file_read(path, VIEW_LIMIT, &text, error))
        return false;
    if (masked)
        report_mask(buffer_text(&text), &shown);
    puts(buffer_text(masked ? &shown : &text));
    return true;
}

bool command_view_params(struct line *line, struct error *error) {
    AUTO_FREE char *path = read_file_name(line, home_parameter_path, error);
    return view(path, true, error);
}

bool command_view_report(struct line *line, struct error *error) {
    AUTO_FREE char *path = read_file_name(line, home_report_path, error);
    return view(path, false, error);
}

bool command_view_events(struct line *line, struct error *error) {
    AUTO_FREE char *path = home_path(line->home, "ggserr.log");
    return line_end(line, error) && view(path, false, error);
}

/* Runs `script` in sh, with `argument` as its $1. A script's own commands are kept from it. */
static bool run_script(const struct session *session, const char *script, const char *argument,
                       struct error *error) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (!session->interactive)
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (session->home != NULL)
        posix_spawn_file_actions_addchdir_np(&files, home_folder(session->home));
    char *const words[] = {"sh", "-c", (char *)script, "sh", (char *)argument, NULL};
    fflush(stdout);
    pid_t child = -1;
    int status = 0;
    errno = posix_spawn(&child, "/bin/sh", &files, NULL, words, environ);
    bool ran = errno == 0 && waitpid(child, &status, 0) == child;
    if (!ran)
        error_system(error, "cannot run sh");
    posix_spawn_file_actions_destroy(&files);
    return ran && (status == 0 ||
                   error_set(error, ERROR_FAILED, "the command ended with status %d",
                             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

bool command_shell(struct line *line, struct error *error) {
    struct error ignored;
    session_open_home(line->session, false, &ignored);
    if (*line_rest(line) == '\0')
        return line_expected(line, "a command", error);
    return run_script(line->session, line_rest(line), NULL, error);
}

bool command_edit_params(struct line *line, struct error *error) {
    AUTO_FREE char *path = read_file_name(line, home_parameter_path, error);
    if (path == NULL)
        return false;
    /* It may come to hold a password. */
    bool created = mknod(path, S_IFREG | 0600, 0) == 0;
    bool edited = run_script(line->session, "${VISUAL:-${EDITOR:-vi}} \"$1\"", path, error);
    struct stat facts;
    if (created && stat(path, &facts) == 0 && facts.st_size == 0) {
        unlink(path);
        return edited;
    }
    struct config *config = edited ? config_load(home_folder(line->home), path, error) : NULL;
    config_free(config);
    return config != NULL;
}

bool command_exit(struct line *line, struct error *error) {
    line->session->finished = true;
    return line_end(line, error);
}

bool command_version(struct line *line, struct error *error) {
    puts("Strait " STRAIT_VERSION);
    return line_end(line, error);
}

bool command_nothing(struct line *line, struct error *error) {
    return line_end(line, error);
}
