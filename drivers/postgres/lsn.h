/* WAL positions, and how they stand in a source_position: big-endian, in its last eight bytes. */
#pragma once

#include "dataplane/base/mark.h"

struct source_position lsn_position(uint64_t lsn);
uint64_t lsn_of(struct source_position position);
struct position_text lsn_format(uint64_t lsn);
/* 0 if the text is not a position. */
uint64_t lsn_parse(const char *text);
