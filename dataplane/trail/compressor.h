/* Packs the bodies of one trail's frames with zstd, each on its own. Used by one thread. */
#pragma once

#include "dataplane/base/buffer.h"

struct compressor;

struct compressor *compressor_new(void);
void compressor_free(struct compressor *compressor);

/* The packed bytes, valid until the next call. If zstd fails, they are the body itself. */
struct scan compressor_pack(struct compressor *compressor, struct scan body, int level);
