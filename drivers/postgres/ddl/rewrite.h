/* Changes to a DDL statement's text that the target needs. Each returns text that the caller
 * frees. */
#pragma once

#include "dataplane/trail/record.h"

/* A statement in the checkpoint's transaction cannot be concurrent. On a target that only Strait
 * writes to, that costs readers nothing for an index build, and a short lock otherwise. */
char *rewrite_as_plain(const char *statement);
/* Gives a table the name that a MAP line gives it. */
char *rewrite_table(const char *statement, const struct table *from, const struct table *to);
/* The role that stands in for one that the target lacks: it can do nothing of its own, so what it
 * owns runs with no privilege. */
#define STAND_IN_ROLE "pg_database_owner"
/* Has a statement with OWNER TO or AUTHORIZATION name the stand-in; NULL for any other. */
char *rewrite_owner(const char *statement);
