/* What `strait tune` and the API show and change. Any thread may call. */
#pragma once

#include "control/home/home.h"

/* Lists the settings that `name` means: SETTING, OWNER.SETTING, or NULL for all. With a `value`,
 * a whole number or "default", it first changes them, lastingly and in what is running. */
json_t *dials_turn(struct home *home, const char *name, const char *value, struct error *error);

/* threads.c: each running thread, with the CPUs that it may use and the reason. */
json_t *threads_list(struct home *home, struct error *error);
