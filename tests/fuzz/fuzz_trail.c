/* Frames into the decoder: headers, table definitions, records and zstd bodies. */
#include "dataplane/trail/decoder.h"
#include "tests/fuzz/fuzz.h"

static void copy_row(const struct table *table, const struct value *row, struct buffer *out) {
    for (size_t i = 0; row != NULL && i < table->column_count; i++)
        if (row[i].kind == VALUE_TEXT)
            buffer_append(out, row[i].text, row[i].size);
}

static void read_records(struct trail_decoder *decoder) {
    AUTO_BUFFER copy = {};
    struct error error;
    for (struct record record; trail_decoder_next(decoder, &record, &error) == TRAIL_READ;) {
        copy_row(record.table, record.before, &copy);
        copy_row(record.table, record.after, &copy);
        buffer_append(&copy, record.text, record.size);
        buffer_put_text(&copy, record_token(&record, "name"));
    }
}

int fuzz_one(const uint8_t *data, size_t size) {
    struct scan input = scan_over(data, size);
    struct catalog *catalog = catalog_new();
    struct trail_decoder *decoder = trail_decoder_new(catalog);
    struct frame frame;
    struct error error;
    frame_decode(input.at, size, &frame, &error);
    while (scan_left(&input) > 0) {
        AUTO_BUFFER bytes = {};
        fuzz_frame(&bytes, (struct trail_position){.offset = 1}, fuzz_piece(&input));
        if (!frame_decode(bytes.data, bytes.size, &frame, &error))
            continue;
        if (!trail_decoder_feed(decoder, &frame, &error))
            break;
        read_records(decoder);
    }
    trail_decoder_free(decoder);
    catalog_free(catalog);
    return 0;
}
