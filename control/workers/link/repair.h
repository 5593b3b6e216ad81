/* Mends a damaged remote trail by cutting it back to its last whole file, so that the pump sends
 * the rest again. The copy gets the same bytes at the same positions, so its readers only have to
 * wait. These functions read whole files: they are not for the poll loop. */
#pragma once

#include "dataplane/link/channel.h"

#define REPAIR_NONE UINT32_MAX

/* The first file from `from` on that is damaged or missing, or REPAIR_NONE. Without a head,
 * none counts as whole. */
uint32_t repair_find(const char *prefix, uint32_t from);
/* Whether that pump still has what would be cut. */
bool repair_is_possible(const char *prefix, uint32_t file, const struct hello *hello);
/* Removes that file and the later ones from a trail that has no writer. */
bool repair_cut(const char *prefix, uint32_t file, struct error *error);
