#include "control/home/private.h"
#include "control/home/registry.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const subfolders[] = {"dirprm", "dirdat", "dirchk",
                                         "dirrpt", "dirpcs", "dircrd"};

static const char *setting_of(const char *variable) {
    const char *value = getenv(variable);
    return value != NULL && *value != '\0' ? value : NULL;
}

char *home_user_folder(void) {
    const char *state = setting_of("XDG_STATE_HOME");
    if (state != NULL)
        return memory_text(state);
    const char *user_home = setting_of("HOME");
    const struct passwd *user = user_home == NULL ? getpwuid(getuid()) : NULL;
    if (user != NULL)
        user_home = user->pw_dir;
    return memory_printf("%s/.local/state", user_home != NULL ? user_home : "");
}

char *home_locate(const char *path) {
    if (path == NULL)
        path = setting_of("STRAIT_HOME");
    if (path != NULL)
        return memory_text(path);
    if (access("dirprm", F_OK) == 0)
        return memory_text(".");
    AUTO_FREE char *folder = home_user_folder();
    return memory_printf("%s/strait", folder);
}

bool home_make_folders(const char *path, struct error *error) {
    AUTO_FREE char *partial = memory_printf("%s/", path);
    for (char *at = strchr(partial + 1, '/'); at != NULL; at = strchr(at + 1, '/')) {
        *at = '\0';
        if (mkdir(partial, 0700) != 0 && errno != EEXIST)
            return error_system(error, "cannot make the folder %s", partial);
        *at = '/';
    }
    return true;
}

static bool make_layout(const char *folder, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(subfolders); i++) {
        AUTO_FREE char *path = memory_printf("%s/%s", folder, subfolders[i]);
        if (!home_make_folders(path, error))
            return error_hint(error, "Give --home a folder that you may write to.");
    }
    return true;
}

static bool load(struct home *home, const char *folder, bool create, struct error *error) {
    if (*folder == '\0')
        return error_set(error, ERROR_USAGE, "--home needs the name of a folder");
    if (create && !make_layout(folder, error))
        return false;
    home->folder = realpath(folder, NULL);
    if (home->folder == NULL)
        return error_system(error, "cannot open %s", folder);
    home->registry = registry_open(home, create, error);
    return home->registry != NULL && registry_setting(home, "instance", &home->instance, error);
}

struct home *home_open(const char *path, bool create, struct error *error) {
    AUTO_FREE char *folder = home_locate(path);
    struct home *home = memory_zeroed(1, sizeof *home);
    if (load(home, folder, create, error))
        return home;
    if (!create && error->code == ERROR_MISSING) {
        error_set(error, ERROR_MISSING, "%s is not a Strait home", folder);
        error_hint(error,
                   "Name the home with --home or STRAIT_HOME. \"strait replicate\", "
                   "\"send\" and \"receive\" make one, as does CREATE SUBDIRS in ggsci.");
    }
    home_close(home);
    return NULL;
}

void home_close(struct home *home) {
    if (home == NULL)
        return;
    store_close(home->registry);
    free(home->instance);
    free(home->folder);
    free(home);
}

void home_release(struct home **home) {
    home_close(*home);
}

const char *home_folder(const struct home *home) {
    return home->folder;
}

const char *home_instance(const struct home *home) {
    return home->instance;
}

char *home_path(const struct home *home, const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return path[0] == '/' ? memory_text(path) : memory_printf("%s/%s", home->folder, path);
}

char *home_parameter_path(const struct home *home, const char *group) {
    char lower[GROUP_NAME_SIZE];
    text_format(lower, sizeof lower, "%s", group);
    for (char *at = lower; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    char *usual = home_path(home, "dirprm/%s.prm", lower);
    char *upper = home_path(home, "dirprm/%s.prm", group);
    bool only_upper = access(usual, F_OK) != 0 && access(upper, F_OK) == 0;
    free(only_upper ? usual : upper);
    return only_upper ? upper : usual;
}

char *home_report_path(const struct home *home, const char *group) {
    return home_path(home, "dirrpt/%s.rpt", group);
}

void home_open_log(const struct home *home, const char *name) {
    AUTO_FREE char *events = home_path(home, "ggserr.log");
    AUTO_FREE char *report = home_report_path(home, name);
    log_open(name, events, report);
}
