#include "control/home/default_key.h"

#include "control/home/private.h"
#include "dataplane/base/keys.h"
#include "dataplane/base/memory.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file that is being copied into place is empty at first. */
static bool is_written(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_size > 0;
}

/* Of several homes that start at once, one makes the key, and none sees half of it. */
static bool make_key(const char *path, struct error *error) {
    AUTO_FREE char *draft = memory_printf("%s.%d", path, getpid());
    unlink(draft);
    if (!keys_generate(draft, error))
        return false;
    bool made =
        link(draft, path) == 0 || errno == EEXIST || error_system(error, "cannot write %s", path);
    unlink(draft);
    return made;
}

bool default_key_is_in(const struct home *home) {
    AUTO_FREE char *path = home_path(home, HOME_KEY_FILE);
    return is_written(path);
}

bool default_key_find(const struct home *home, struct default_key *key, struct error *error) {
    text_format(key->path, sizeof key->path, "%s/" HOME_KEY_FILE, home_folder(home));
    key->of_home = default_key_is_in(home);
    if (key->of_home)
        return true;
    AUTO_FREE char *folder = home_user_folder();
    text_format(key->path, sizeof key->path, "%s/strait-link.key", folder);
    if (is_written(key->path) || (home_make_folders(folder, error) && make_key(key->path, error)))
        return true;
    error_wrap(error, "links are always encrypted, and there is no key");
    return error_hint(error,
                      "Run \"strait keygen %s/" HOME_KEY_FILE
                      "\", and copy that file to the same place in the other home.",
                      home_folder(home));
}
