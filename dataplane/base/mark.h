/* Places in a change stream. */
#pragma once

#include "dataplane/base/buffer.h"

/* A place in the source's log. Only its driver knows what the bytes mean; they compare bytewise.
 * All zeros is before everything. */
struct source_position {
    uint8_t bytes[16];
};

/* A place in a trail: the start of transaction `index` in the frame at `offset`. A pass-through
 * copy of a trail has the same positions. An identity of 0 is "wherever the trail starts". */
struct trail_position {
    uint64_t identity; /* random, chosen when the trail's first file is made */
    uint32_t epoch;    /* raised by ETROLLOVER */
    uint32_t file;     /* EXTSEQNO */
    uint32_t offset;   /* offset + index is the RBA */
    uint32_t index;
};

/* A checkpoint: everything before `trail`, which is everything before `source`, is done. */
struct mark {
    struct trail_position trail;
    struct source_position source;
    int64_t time; /* source clock: the last commit or heartbeat before the mark */
};

int source_position_compare(struct source_position a, struct source_position b);
/* Its low eight bytes, for where a number is wanted. */
uint64_t source_position_offset(struct source_position position);
/* By file, offset and index; the caller compares identities. */
int trail_position_compare(struct trail_position a, struct trail_position b);

struct position_text {
    char text[40];
};

/* 32 hexadecimal digits, for files and requests. */
struct position_text source_position_format(struct source_position position);
bool source_position_parse(const char *text, struct source_position *position);

#define MARK_ENCODED_SIZE 48
void mark_encode(struct buffer *out, const struct mark *mark);
struct mark mark_decode(struct scan *scan);
