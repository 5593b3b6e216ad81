/* The checks on a target that precede a first load. They change nothing. */
#pragma once

#include "dataplane/base/request.h"
#include "drivers/driver.h"

/* `manifest` is what source_manifest gave, or "{}". */
bool target_check(const struct endpoint *target, const char *manifest, struct findings *findings,
                  struct error *error);
/* The same for a "target.check" request; the apply driver's `answer`. */
json_t *target_answer(const struct endpoint *target, json_t *request, struct error *error);
