/* Report files and the event log as files: their rotation, and what must stay out of them. */
#pragma once

#include "control/home/home.h"

/* Starts a new dirrpt/NAME.rpt with a heading and the parameter file, its passwords masked. The ten
 * reports before it are kept as NAME0.rpt to NAME9.rpt. */
void report_begin(struct home *home, const char *name, const char *program);
/* Appends text that is not an event. */
void report_append(struct home *home, const char *name, struct buffer *text);

/* Rotate a report, or ggserr.log (to ggserr.log.1 to .9), that has passed 10 MiB. */
void report_limit(struct home *home, const char *name);
void report_limit_events(struct home *home);

#define REPORT_MASK "********"

/* Appends parameters or commands to `out` with every password replaced by stars. */
void report_mask(const char *text, struct buffer *out);
