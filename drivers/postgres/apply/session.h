/* Apply to PostgreSQL: what goes into a batch, and when it commits. */
#pragma once

#include "drivers/apply.h"

extern const struct apply_driver postgres_apply;
