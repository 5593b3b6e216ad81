/* The body being built is whole transactions followed by the open one. A frame never mixes the
 * two: once the open transaction is too large to wait for, the whole ones are sealed and it gets
 * frames of its own. A reader can therefore commit what it has before it starts on a transaction
 * that a crash may leave unfinished. */
#include "dataplane/trail/builder.h"

#include "dataplane/base/probe.h"
#include "dataplane/trail/catalog.h"
#include "dataplane/trail/cipher.h"
#include "dataplane/trail/codec.h"
#include "dataplane/trail/compressor.h"

#include <sys/random.h>

#define PART_SIZE (FRAME_RAW_LIMIT / 2)
#define COMPRESS_FROM 128

struct table_state {
    const struct table *table;
    uint64_t defined_in; /* the file, by `files_started` */
    bool used;           /* by the body */
};

struct trail_builder {
    struct trail_builder_options options;
    struct compressor *compressor;
    struct trail_cipher *cipher;
    struct buffer body, frame;

    size_t whole_size; /* the part of the body that is whole transactions */
    uint32_t whole_transactions, whole_rows, open_rows;
    struct source_position source; /* as of the last whole transaction */
    int64_t time;

    struct transaction transaction, previous;
    size_t begin_size; /* of the open transaction's BEGIN; 0 before its first record */
    bool continuing;   /* part of the open transaction is already in the trail */

    struct table_state *tables; /* by table number */
    size_t table_count;
    uint32_t *used;
    size_t used_count;
    uint64_t files_started;
    bool roll, new_epoch;
};

struct trail_builder *trail_builder_new(const struct trail_builder_options *options) {
    struct trail_builder *builder = memory_zeroed(1, sizeof *builder);
    struct mark end = trail_writer_end(options->writer);
    builder->options = *options;
    builder->compressor = compressor_new();
    if (options->encrypted_trail != NULL)
        builder->cipher = trail_cipher_new(options->encrypted_trail);
    builder->source = end.source;
    builder->time = end.time;
    builder->files_started = 1;
    return builder;
}

void trail_builder_free(struct trail_builder *builder) {
    if (builder == NULL)
        return;
    trail_cipher_free(builder->cipher);
    compressor_free(builder->compressor);
    buffer_free(&builder->body);
    buffer_free(&builder->frame);
    free(builder->tables);
    free(builder->used);
    free(builder);
}

static bool append_encoded(struct trail_builder *builder, struct error *error) {
    const struct trail_builder_options *options = &builder->options;
    struct frame frame = {.bytes = builder->frame.data, .size = builder->frame.size};
    builder->frame.size = 0;
    if (!frame_decode_header(frame.bytes, &frame.header, error))
        return false;
    while (!trail_writer_has_room(options->writer, frame.size))
        if (!options->wait(options->context, error))
            return false;
    return trail_writer_append(options->writer, &frame, error);
}

static bool append_frame(struct trail_builder *builder, struct frame_header header,
                         const uint8_t *body, size_t size, struct error *error) {
    struct trail_position end = trail_writer_end(builder->options.writer).trail;
    header.file = end.file;
    header.offset = end.offset;
    header.raw_size = (uint32_t)size;
    struct scan stored = scan_over(body, size);
    if (size >= COMPRESS_FROM) {
        struct scan packed =
            compressor_pack(builder->compressor, stored,
                            (int)counters_setting(builder->options.counters, SETTING_COMPRESSION,
                                                  builder->options.compression));
        /* An RBA is the frame's offset plus the transaction's place, so each needs a byte. */
        if (scan_left(&packed) < size && scan_left(&packed) >= header.transactions) {
            header.flags |= FRAME_COMPRESSED;
            stored = packed;
        }
    }
    if (builder->cipher != NULL && size > 0 &&
        !trail_cipher_seal(builder->cipher, &header, &stored, error))
        return false;
    frame_encode(&builder->frame, header, stored.at, scan_left(&stored));
    counters_add(builder->options.counters, COUNTER_TRAIL_BYTES, builder->frame.size);
    return append_encoded(builder, error);
}

static bool roll_if_due(struct trail_builder *builder, struct error *error) {
    struct mark start = trail_writer_end(builder->options.writer);
    uint32_t previous_size = start.trail.offset;
    if (start.trail.identity == 0) {
        if (getentropy(&start.trail.identity, sizeof start.trail.identity) != 0)
            return error_system(error, "cannot choose the trail's identity");
        start.trail.identity = start.trail.identity >> 1 | 1;
    } else if (builder->roll || previous_size >= builder->options.file_size) {
        start.trail.file++;
        start.trail.epoch += builder->new_epoch;
    } else {
        return true;
    }
    builder->roll = builder->new_epoch = false;
    builder->files_started++;
    frame_encode_file(&builder->frame, &start, previous_size);
    return append_encoded(builder, error);
}

static bool define_tables(struct trail_builder *builder, struct error *error) {
    struct mark end = trail_writer_end(builder->options.writer);
    struct frame_header header = {.kind = FRAME_TABLES, .source = end.source, .time = end.time};
    AUTO_BUFFER body = {};
    for (size_t i = 0; i < builder->used_count; i++) {
        struct table_state *state = &builder->tables[builder->used[i]];
        if (state->defined_in != builder->files_started) {
            state->defined_in = builder->files_started;
            buffer_put_varint(&body, state->table->number);
            table_encode(&body, state->table);
        }
        if (body.size >= FRAME_FULL_SIZE || (body.size > 0 && i + 1 == builder->used_count)) {
            if (!append_frame(builder, header, body.data, body.size, error))
                return false;
            body.size = 0;
        }
    }
    return true;
}

static void forget_used_tables(struct trail_builder *builder) {
    while (builder->used_count > 0)
        builder->tables[builder->used[--builder->used_count]].used = false;
}

static bool append_changes(struct trail_builder *builder, struct frame_header header, size_t offset,
                           size_t size, struct error *error) {
    header.kind = FRAME_CHANGES;
    header.source = builder->source;
    header.time = builder->time;
    header.flags |= builder->continuing ? FRAME_CONTINUES : 0;
    const uint8_t *body = size > 0 ? builder->body.data + offset : NULL;
    if (!roll_if_due(builder, error) || !define_tables(builder, error) ||
        !append_frame(builder, header, body, size, error))
        return false;
    builder->continuing = (header.flags & FRAME_OPEN) != 0;
    counters_add(builder->options.counters, COUNTER_CHANGE_BYTES, size);
    PROBE(frame_sealed, size, builder->time);
    return true;
}

static void put_begin(struct trail_builder *builder) {
    record_encode_begin(&builder->body, &builder->transaction, &builder->previous);
    builder->begin_size = builder->body.size - builder->whole_size;
}

bool trail_builder_seal(struct trail_builder *builder, struct error *error) {
    if (builder->continuing && builder->begin_size > 0)
        return true;
    struct frame_header header = {.transactions = builder->whole_transactions,
                                  .rows = builder->whole_rows};
    if (!append_changes(builder, header, 0, builder->whole_size, error))
        return false;

    /* The open transaction moves to the front, with a BEGIN that has no predecessor. */
    AUTO_BUFFER rest = {};
    size_t kept_from = builder->whole_size + builder->begin_size;
    if (builder->begin_size > 0)
        buffer_append(&rest, builder->body.data + kept_from, builder->body.size - kept_from);
    buffer_reset(&builder->body, 4 * FRAME_RAW_LIMIT);
    builder->whole_size = builder->whole_transactions = builder->whole_rows = 0;
    builder->previous = (struct transaction){};
    if (builder->begin_size > 0)
        put_begin(builder);
    else
        forget_used_tables(builder);
    buffer_append(&builder->body, rest.data, rest.size);
    return true;
}

/* Writes out the open transaction so far. A last record too large for a frame is cut up. */
static bool append_part(struct trail_builder *builder, size_t last_size, struct error *error) {
    if (builder->whole_size > 0 && !trail_builder_seal(builder, error))
        return false;
    size_t size = builder->body.size;
    size_t uncut = size <= FRAME_RAW_LIMIT ? size : size - last_size;
    struct frame_header header = {.flags = FRAME_OPEN, .rows = builder->open_rows};
    if (!append_changes(builder, header, 0, uncut, error))
        return false;
    for (size_t offset = uncut; offset < size; offset += PART_SIZE) {
        header =
            (struct frame_header){.flags = FRAME_OPEN | (offset > uncut ? FRAME_RECORD_TAIL : 0) |
                                           (offset + PART_SIZE < size ? FRAME_RECORD_OPEN : 0)};
        if (!append_changes(builder, header, offset, MIN(PART_SIZE, size - offset), error))
            return false;
    }
    buffer_reset(&builder->body, 4 * FRAME_RAW_LIMIT);
    builder->open_rows = 0;
    forget_used_tables(builder);
    return true;
}

void trail_builder_begin(struct trail_builder *builder, const struct transaction *transaction) {
    builder->transaction = *transaction;
}

static void use_table(struct trail_builder *builder, const struct table *table) {
    while (builder->table_count <= table->number)
        ARRAY_PUSH(builder->tables, builder->table_count) = (struct table_state){};
    struct table_state *state = &builder->tables[table->number];
    if (!state->used) {
        state->table = table;
        state->used = true;
        ARRAY_PUSH(builder->used, builder->used_count) = table->number;
    }
}

bool trail_builder_add(struct trail_builder *builder, const struct record *record,
                       struct error *error) {
    if (builder->begin_size == 0)
        put_begin(builder);
    if (record->table != NULL)
        use_table(builder, record->table);
    size_t start = builder->body.size;
    record_encode(&builder->body, record, record->table != NULL ? record->table->number : 0);
    builder->open_rows += record->before != NULL || record->after != NULL;
    return builder->body.size - builder->whole_size < PART_SIZE ||
           append_part(builder, builder->body.size - start, error);
}

bool trail_builder_commit(struct trail_builder *builder, struct source_position resume,
                          struct error *error) {
    trail_builder_advance(builder, resume, builder->transaction.time);
    if (builder->begin_size == 0)
        return true;
    record_encode(&builder->body, &(struct record){.kind = RECORD_COMMIT}, 0);
    builder->previous = builder->transaction;
    builder->whole_size = builder->body.size;
    builder->whole_transactions++;
    builder->whole_rows += builder->open_rows;
    builder->begin_size = builder->open_rows = 0;
    if (builder->continuing || builder->whole_size >= FRAME_FULL_SIZE)
        return trail_builder_seal(builder, error);
    return true;
}

void trail_builder_advance(struct trail_builder *builder, struct source_position resume,
                           int64_t time) {
    builder->source = resume;
    builder->time = time;
}

bool trail_builder_pending(const struct trail_builder *builder) {
    return builder->whole_size > 0;
}

void trail_builder_roll(struct trail_builder *builder, bool new_epoch) {
    builder->roll = true;
    builder->new_epoch |= new_epoch;
}
