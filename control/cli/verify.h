/* The comparison of `strait verify`, for other verbs too. */
#pragma once

#include "control/home/stretch.h"
#include "drivers/verify.h"

/* Appends a verdict for each table. Only the job's `tables` and `repair` are read. */
bool verify_stretch(struct stretch *stretch, struct verify_job job, json_t *verdicts,
                    struct error *error);
