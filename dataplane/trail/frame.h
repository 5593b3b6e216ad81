/* Frames, the unit that trails store and links carry. docs/trail-format.md has the layout.
 * Nothing here opens a body, so a pump and a collector need no more than this. */
#pragma once

#include "dataplane/base/mark.h"

#define TRAIL_FORMAT_VERSION 1
#define FRAME_HEADER_SIZE 64
/* A body is sealed at this size, if its input does not pause before. */
#define FRAME_FULL_SIZE (256 * KIB)
/* Limits on a body before compression, and on a whole stored frame. */
#define FRAME_RAW_LIMIT (2 * MIB)
#define FRAME_SIZE_LIMIT (FRAME_RAW_LIMIT + 64 * KIB)

enum frame_kind {
    FRAME_FILE = 1,    /* first in each file, and nowhere else */
    FRAME_TABLES = 2,  /* table definitions */
    FRAME_CHANGES = 3, /* records; a heartbeat if the body is empty */
};

enum frame_flag {
    FRAME_COMPRESSED = 1,
    FRAME_CONTINUES = 2,    /* starts inside a transaction */
    FRAME_OPEN = 4,         /* ends inside a transaction */
    FRAME_RECORD_TAIL = 8,  /* starts inside a record */
    FRAME_RECORD_OPEN = 16, /* ends inside a record */
    FRAME_ENCRYPTED = 32,   /* after compression; see cipher.h */
};

struct frame_header {
    enum frame_kind kind;
    unsigned flags;
    uint32_t file, offset; /* where the frame itself stands */
    uint32_t stored_size, raw_size;
    uint32_t transactions, rows; /* commits and row changes in the body */
    uint32_t body_checksum;
    int64_t time;                  /* source clock of the last commit or heartbeat so far */
    struct source_position source; /* with this frame, the trail holds all commits before it */
};

/* A checked frame over bytes that someone else owns. */
struct frame {
    struct frame_header header;
    const uint8_t *bytes; /* header, then body */
    size_t size;
};

/* The body of a FRAME_FILE. */
struct file_header {
    uint64_t identity;
    uint32_t epoch;
    uint32_t previous_size; /* of the file before, so a shortened one is noticed; 0 if first */
};

uint32_t frame_checksum(const void *data, size_t size);

/* Appends a frame to `out`. Sets the header's stored_size and body_checksum from `body`. */
void frame_encode(struct buffer *out, struct frame_header header, const void *body, size_t size);
/* Appends a FRAME_FILE for the file and source position and time of `start`. */
void frame_encode_file(struct buffer *out, const struct mark *start, uint32_t previous_size);

/* Checks FRAME_HEADER_SIZE bytes: magic, checksum, version and limits. */
bool frame_decode_header(const uint8_t *bytes, struct frame_header *header, struct error *error);
/* Whether FRAME_HEADER_SIZE bytes are the header of a frame that belongs at `offset`. */
bool frame_starts_at(const uint8_t *bytes, uint32_t offset);
/* Checks the frame at the start of `size` bytes, its body included. */
bool frame_decode(const uint8_t *bytes, size_t size, struct frame *frame, struct error *error);
struct file_header frame_file_header(const struct frame *frame);

/* Moves `mark` past the frame; ERROR_DAMAGED if the frame is not the one that belongs there.
 * A mark with identity 0 takes any FRAME_FILE. */
bool frame_advance(struct mark *mark, const struct frame *frame, struct error *error);
