/* The scripts that an administrator runs once, so that Strait needs no superuser. */
#pragma once

#include "drivers/driver.h"

/* Appends nothing for a side whose user is a superuser. */
bool grants_write(const struct endpoint *source, const struct endpoint *target,
                  struct buffer *source_script, struct buffer *target_script, struct error *error);
