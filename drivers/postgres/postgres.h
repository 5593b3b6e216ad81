/* The driver for PostgreSQL 14 and later. */
#pragma once

#include "drivers/driver.h"

extern const struct driver postgres_driver;
