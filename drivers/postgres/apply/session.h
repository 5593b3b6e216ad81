/* Apply to PostgreSQL: when to commit, and what to do about a batch that fails. */
#pragma once

#include "drivers/apply.h"

extern const struct apply_driver postgres_apply;
