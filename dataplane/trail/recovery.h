/* Brings a trail to a state from which it can be appended to, after any kind of stop. */
#pragma once

#include "dataplane/trail/head.h"

/* With the head locked: checks the head's file, makes the whole frames past the head durable, cuts
 * off a torn tail, and moves the head to `*end`. It reads no file before the head's. */
bool recovery_run(struct head *head, const char *prefix, struct mark *end, struct error *error);
