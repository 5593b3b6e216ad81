/* The link key of a home whose parameters name none, as GoldenGate's never do.
 *
 * It is the home's own, if the administrator has put one there. Otherwise it is the user's, which
 * is made at its first use, so that one user's homes on one host reach each other unaided. */
#pragma once

#include "control/home/home.h"

#define HOME_KEY_FILE "dircrd/link.key"

struct default_key {
    char path[PATH_MAX];
    bool of_home;
};

bool default_key_find(const struct home *home, struct default_key *key, struct error *error);
/* Whether the home has a key of its own. */
bool default_key_is_in(const struct home *home);
