/* What the libFuzzer targets share. Each repairs the checksums of its input, so that mutations
 * reach the parsers behind them. */
#pragma once

#include "dataplane/trail/frame.h"

int fuzz_one(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");

/* The next piece of the input, which starts with its size. */
static inline struct scan fuzz_piece(struct scan *input) {
    size_t size = scan_byte(input);
    size = MIN(size, scan_left(input));
    return scan_over(scan_bytes(input, size), size);
}

/* Appends a frame for the place `at`, whose kind, flags and body come from the piece. */
static inline void fuzz_frame(struct buffer *out, struct trail_position at, struct scan piece) {
    struct frame_header header = {.file = at.file, .offset = at.offset};
    header.kind = FRAME_FILE + scan_byte(&piece) % 3;
    header.flags = scan_byte(&piece);
    header.raw_size = (uint32_t)scan_number(&piece, 2);
    frame_encode(out, header, piece.at, scan_left(&piece));
}
