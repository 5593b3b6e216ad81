/* What a Manager in the foreground shows: the events of all the home's processes as they are
 * logged, and the progress of loads. */
#pragma once

#include "control/home/home.h"

struct console;

/* Starts at the present end of ggserr.log. */
struct console *console_open(struct home *home);
void console_close(struct console *console);
/* Shows the events logged since the last call, but for abends: the Manager shows each of those
 * once, or ends the command with it. */
void console_show_events(struct console *console);

void console_show_failure(const struct error *failure);
void console_show_progress(const char *group, const char *progress);
