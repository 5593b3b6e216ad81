#include "dataplane/trail/decoder.h"

#include "dataplane/trail/cipher.h"
#include "dataplane/trail/codec.h"

#include <inttypes.h>
#include <zstd.h>

#define TABLE_NUMBER_LIMIT (1u << 24)
#define RECORD_SIZE_LIMIT (3072 * MIB)

struct trail_decoder {
    struct catalog *catalog;
    ZSTD_DCtx *decompressor;
    struct trail_cipher *cipher;
    struct record_codec codec;
    struct frame_header header;
    struct buffer body;
    bool cut; /* `body` holds the first pieces of a record */
    struct scan records;
};

struct trail_decoder *trail_decoder_new(struct catalog *catalog) {
    struct trail_decoder *decoder = memory_zeroed(1, sizeof *decoder);
    decoder->catalog = catalog;
    decoder->decompressor = ZSTD_createDCtx();
    decoder->codec.transaction.origin = "";
    return decoder;
}

void trail_decoder_find_key(struct trail_decoder *decoder, const char *trail) {
    trail_cipher_free(decoder->cipher);
    decoder->cipher = trail_cipher_new(trail);
}

void trail_decoder_free(struct trail_decoder *decoder) {
    if (decoder == NULL)
        return;
    trail_cipher_free(decoder->cipher);
    ZSTD_freeDCtx(decoder->decompressor);
    free(decoder->codec.tables);
    record_codec_free(&decoder->codec);
    buffer_free(&decoder->body);
    free(decoder);
}

static bool damaged(const struct trail_decoder *decoder, const char *fault, struct error *error) {
    return error_set(error, ERROR_DAMAGED, "the frame at file %" PRIu32 ", offset %" PRIu32 " %s",
                     decoder->header.file, decoder->header.offset, fault);
}

static bool unpack(struct trail_decoder *decoder, const struct frame *frame, struct buffer *out,
                   struct error *error) {
    const struct frame_header *header = &frame->header;
    struct scan stored = scan_over(frame->bytes + FRAME_HEADER_SIZE, header->stored_size);
    bool encrypted = (header->flags & FRAME_ENCRYPTED) != 0;
    if (encrypted && decoder->cipher == NULL)
        return error_set(error, ERROR_FAILED, "the trail is encrypted");
    if (encrypted && !trail_cipher_open(decoder->cipher, header, &stored, error))
        return false;
    if (!(header->flags & FRAME_COMPRESSED)) {
        buffer_append(out, stored.at, scan_left(&stored));
        return true;
    }
    if (ZSTD_decompressDCtx(decoder->decompressor, buffer_reserve(out, header->raw_size),
                            header->raw_size, stored.at, scan_left(&stored)) != header->raw_size)
        return damaged(decoder, "does not decompress to its stated size", error);
    out->size += header->raw_size;
    return true;
}

static bool take_tables(struct trail_decoder *decoder, const struct frame *frame,
                        struct error *error) {
    AUTO_BUFFER body = {};
    if (!unpack(decoder, frame, &body, error))
        return false;
    struct record_codec *codec = &decoder->codec;
    for (struct scan scan = scan_over(body.data, body.size); scan_left(&scan) > 0;) {
        uint64_t number = scan_varint(&scan);
        const struct table *table = catalog_decode(decoder->catalog, &scan);
        if (table == NULL || number >= TABLE_NUMBER_LIMIT)
            return damaged(decoder, "holds a malformed table definition", error);
        while (codec->table_count <= number)
            ARRAY_PUSH(codec->tables, codec->table_count) = NULL;
        codec->tables[number] = table;
    }
    return true;
}

static bool take_changes(struct trail_decoder *decoder, const struct frame *frame,
                         struct error *error) {
    unsigned flags = frame->header.flags;
    if (!(flags & FRAME_RECORD_TAIL))
        buffer_reset(&decoder->body, 4 * FRAME_RAW_LIMIT);
    else if (!decoder->cut)
        return true;
    if (decoder->body.size > RECORD_SIZE_LIMIT)
        return damaged(decoder, "continues a record past the limit of 3 GiB", error);
    if (!(flags & FRAME_CONTINUES))
        decoder->codec.transaction = (struct transaction){.origin = ""};
    if (!unpack(decoder, frame, &decoder->body, error))
        return false;
    decoder->cut = (flags & FRAME_RECORD_OPEN) != 0;
    if (!decoder->cut)
        decoder->records = scan_over(decoder->body.data, decoder->body.size);
    return true;
}

bool trail_decoder_feed(struct trail_decoder *decoder, const struct frame *frame,
                        struct error *error) {
    decoder->header = frame->header;
    decoder->records = scan_over(NULL, 0);
    if (frame->header.kind == FRAME_CHANGES)
        return take_changes(decoder, frame, error);
    if (frame->header.kind == FRAME_TABLES)
        return take_tables(decoder, frame, error);
    decoder->codec.table_count = 0;
    return true;
}

enum trail_step trail_decoder_next(struct trail_decoder *decoder, struct record *record,
                                   struct error *error) {
    if (scan_left(&decoder->records) == 0)
        return TRAIL_DRY;
    size_t size = scan_varint(&decoder->records);
    const uint8_t *bytes = scan_bytes(&decoder->records, size);
    if (bytes != NULL && record_decode(&decoder->codec, scan_over(bytes, size), record))
        return TRAIL_READ;
    damaged(decoder, "holds a malformed record", error);
    return TRAIL_FAILED;
}

const struct transaction *trail_decoder_transaction(const struct trail_decoder *decoder) {
    return &decoder->codec.transaction;
}

const struct table *trail_decoder_table(const struct trail_decoder *decoder, size_t number) {
    return number < decoder->codec.table_count ? decoder->codec.tables[number] : NULL;
}

size_t trail_decoder_table_count(const struct trail_decoder *decoder) {
    return decoder->codec.table_count;
}
