/* The logins that USERIDALIAS names, in dircrd/credentials.db. File modes are what protects them:
 * the store is refused if anyone but its owner may read it. Aliases and domains match in any
 * letter case. Any thread may call. */
#pragma once

#include "control/home/home.h"
#include "dataplane/base/arena.h"

/* Members that were not given are NULL; so is the default domain, in a call. */
struct credential {
    const char *domain, *alias;
    const char *database; /* as SOURCEDB takes it */
    const char *user, *password;
};

/* The results live in `arena`. ERROR_MISSING for an unknown alias. */
bool credentials_find(struct home *home, const char *domain, const char *alias, struct arena *arena,
                      struct credential *credential, struct error *error);
/* The caller frees `*credentials`. */
bool credentials_list(struct home *home, struct arena *arena, struct credential **credentials,
                      size_t *count, struct error *error);
bool credentials_create(struct home *home, struct error *error);
/* Adds or replaces. */
bool credentials_put(struct home *home, const struct credential *credential, struct error *error);
bool credentials_delete(struct home *home, const char *domain, const char *alias,
                        struct error *error);
bool credentials_delete_all(struct home *home, struct error *error);
