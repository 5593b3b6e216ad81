/* Who may use the HTTP server. The home's token allows everything. A browser trades it once for a
 * cookie that only allows reading, since a browser shows its cookies to every port of a host.
 * An open access does not change, so any thread may use it. */
#pragma once

#include "control/home/home.h"

#define TOKEN_FILE "dircrd/http.token"
#define SECRET_SIZE 65

struct access {
    char token[SECRET_SIZE];
    char cookie[32 + SECRET_SIZE]; /* name=value */
    bool encrypted;
};

/* Makes the token if the home has none. */
bool access_open(struct access *access, struct home *home, bool encrypted, struct error *error);
/* Each takes a header's value, or NULL. */
bool access_has_token(const struct access *access, const char *authorization);
bool access_has_cookie(const struct access *access, const char *cookies);
/* If the query is token=TOKEN, a Set-Cookie value that the caller frees; else NULL. */
char *access_log_in(const struct access *access, const char *query);
