/* Turns a login into the connection string that a driver takes. */
#pragma once

#include "control/params/config.h"

/* A URI or connection string stands as it is. Any other word is a section of the odbc.ini that
 * ODBCINI names (else odbc.ini in the home, or ~/.odbc.ini), or else database@host[:port], or else
 * a libpq service. The login's user and password override those found; the caller looks up an
 * alias first. `config` supplies SETENV lines, and may be NULL.
 *
 * The result holds secrets, and the caller frees it. */
char *login_resolve(const struct login *login, const struct config *config, const char *home,
                    struct error *error);
