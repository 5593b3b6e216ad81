/* The GGSCI-compatible control shell. */
#pragma once

#include "dataplane/base/buffer.h"

/* Runs the commands on standard input, in the home that `folder` (--home's value, or NULL) means.
 * Away from a terminal, it fails at the end if any command did. */
bool shell_run(const char *folder, struct error *error);
/* Appends the command reference of docs/shell.md. */
void shell_describe(struct buffer *out);
