/* Opens frames and yields their records. It reads no file: give it a trail's frames in order.
 * One thread uses it. */
#pragma once

#include "dataplane/trail/catalog.h"
#include "dataplane/trail/reader.h"

struct trail_decoder;

/* Borrows the catalog, and adds the definitions that it meets. */
struct trail_decoder *trail_decoder_new(struct catalog *catalog);
/* Lets it open encrypted frames, with the key of that trail; see cipher.h. */
void trail_decoder_find_key(struct trail_decoder *decoder, const char *trail);
void trail_decoder_free(struct trail_decoder *decoder);

/* Takes the next frame, of any kind. A frame that continues a transaction or record whose start
 * was not seen yields the whole records that it has. */
bool trail_decoder_feed(struct trail_decoder *decoder, const struct frame *frame,
                        struct error *error);
/* The fed frame's next record, valid until the next call; TRAIL_DRY at the frame's end. */
enum trail_step trail_decoder_next(struct trail_decoder *decoder, struct record *record,
                                   struct error *error);
/* The transaction of the last BEGIN. */
const struct transaction *trail_decoder_transaction(const struct trail_decoder *decoder);
/* The definitions in force, by their number in the file; NULL for a number not in use. */
const struct table *trail_decoder_table(const struct trail_decoder *decoder, size_t number);
size_t trail_decoder_table_count(const struct trail_decoder *decoder);
