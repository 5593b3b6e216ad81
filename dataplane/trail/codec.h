/* The bytes of one record: a varint length, a kind, and the kind's fields. */
#pragma once

#include "dataplane/trail/record.h"

/* A BEGIN is stored as its difference from `previous`, which is zeroed at a frame's start. */
void record_encode_begin(struct buffer *out, const struct transaction *transaction,
                         const struct transaction *previous);
/* Any other record. `table_number` is what the decoder will look its table up by. */
void record_encode(struct buffer *out, const struct record *record, uint32_t table_number);

/* What decoding needs. Zero it, set `tables`, and free it with record_codec_free. */
struct record_codec {
    const struct table **tables; /* borrowed */
    size_t table_count;
    struct transaction transaction; /* the last BEGIN, and so the base of the next */
    struct buffer origin, values, tokens;
};

/* Decodes a record without its length. It points into `body` and the codec. */
bool record_decode(struct record_codec *codec, struct scan body, struct record *record);
void record_codec_free(struct record_codec *codec);
