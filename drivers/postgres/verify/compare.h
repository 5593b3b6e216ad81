/* `strait verify` for PostgreSQL. */
#pragma once

#include "drivers/verify.h"

extern const struct verify_driver postgres_verify;
