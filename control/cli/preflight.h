/* What `doctor` has in common with `replicate`, `send` and `receive`. */
#pragma once

#include "control/cli/verb.h"
#include "drivers/driver.h"

/* clang-format off */
#define TABLE_OPTIONS                                                                              \
    {"table", "PATTERN", "Only these tables, such as public.order*", .repeats = true},             \
    {"exclude", "PATTERN", "Not these tables", .repeats = true}
/* clang-format on */

/* Copies an operand, and blots its password out of the argument list that `ps` shows. As in psql,
 * a lone word is the name of a database. */
bool preflight_connection(struct arena *arena, char *operand, const char *side,
                          const char **connection, struct error *error);
/* The tables that TABLE_OPTIONS choose. */
bool preflight_selection(const struct arguments *arguments, struct arena *arena,
                         struct selection *selection, struct error *error);
/* Checks the disk that holds a home's folder, or will hold it. */
void preflight_disk(const char *folder, struct findings *findings);
