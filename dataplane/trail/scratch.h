/* An unnamed file for changes that are on their way to a trail. Whatever reaches the disk is sealed
 * with AES-256-GCM under a key that only this process's memory has ever held. One thread uses it.
 */
#pragma once

#include "dataplane/base/error.h"

#include <stddef.h>
#include <stdint.h>

struct scratch;

struct scratch *scratch_open(const char *folder, struct error *error);
void scratch_close(struct scratch *scratch);

uint64_t scratch_size(const struct scratch *scratch);
bool scratch_append(struct scratch *scratch, const void *data, size_t size, struct error *error);
/* Forgets what lies past `size`, which is at most the present size. */
bool scratch_cut(struct scratch *scratch, uint64_t size, struct error *error);
/* The bytes must lie within the size. */
bool scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t size,
                  struct error *error);
