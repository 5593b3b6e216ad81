/* Small whole files: settings, keys and checkpoints. Trails go through io/disk.h. */
#pragma once

#include "dataplane/base/buffer.h"

#define AUTO_CLOSE CLEANUP(file_close)
void file_close(const int *descriptor);

/* Appends the file to `out`, and refuses one larger than `limit`. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* Replaces the file at once and durably, with mode 0600. */
bool file_replace(const char *path, const void *data, size_t size, struct error *error);
/* Writes everything; on false, errno says why not. */
bool file_write_all(int descriptor, const void *data, size_t size);
