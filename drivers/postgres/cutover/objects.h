/* Large objects. The target keeps a stamp of each one that it has been given, so that a later pass
 * copies only those that have changed, and removes those that have gone. */
#pragma once

#include "drivers/postgres/cutover/step.h"

#define STEP_OBJECTS_LIST "objects.list"
#define STEP_OBJECTS_COMPARE "objects.compare"
#define STEP_OBJECTS_READ "objects.read"
#define STEP_OBJECTS_WRITE "objects.write"

step_function objects_list, objects_compare, objects_read, objects_write;

bool objects_carry(const struct passage *passage, struct carried *carried, struct error *error);
/* Drops the stamps. */
bool objects_forget(const struct step *step, struct error *error);
