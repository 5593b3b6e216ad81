/* What the files of this folder share. */
#pragma once

#include "control/home/home.h"
#include "control/home/store.h"

struct home {
    char *folder; /* absolute, with no symbolic link in it */
    char *instance;
    struct store *registry;
};

struct store *registry_open(const struct home *home, bool create, struct error *error);

/* Where the user's programs keep their state. The caller frees it. */
char *home_user_folder(void);
/* Makes a folder and those above it, for their owner alone. */
bool home_make_folders(const char *path, struct error *error);
