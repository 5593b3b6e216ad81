/* PostgreSQL's answers to an administrator. */
#pragma once

#include "drivers/admin.h"

extern const struct admin_driver postgres_admin;
