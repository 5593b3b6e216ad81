/* A table's checks, index expressions and triggers run as whoever changes its rows. Where they are
 * an ordinary user's code and the Replicat is a superuser, its statements go through a security
 * definer function of the table's owner, which the code cannot step out of. */
#pragma once

#include "drivers/postgres/connection.h"

/* Gives the function's name in `function`, after making it if need be; or leaves that empty if the
 * table needs none. The function takes SQL and an array of text that the SQL reads as $1, and gives
 * a row for each that the SQL touched. */
bool sandbox_prepare(struct connection *connection, const char *table, struct buffer *function,
                     struct error *error);
