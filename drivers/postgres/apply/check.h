/* The checks on a target that precede a first load. They change nothing. */
#pragma once

#include "drivers/driver.h"

/* `manifest` is what source_manifest gave, or "{}". */
bool target_check(const struct endpoint *target, const char *manifest, struct findings *findings,
                  struct error *error);
