#include "dataplane/trail/feed.h"

#include "dataplane/base/probe.h"

#include <inttypes.h>

struct trail_feed {
    struct trail_reader *reader;
    struct trail_decoder *decoder;
    struct counters *counters;
    struct trail_position from;
    struct mark mark;
    struct frame_header frame;
    bool decoding;  /* `frame` is not finished */
    uint32_t index; /* commits met in `frame` */
    bool inside, spans;
};

struct trail_feed *trail_feed_open(const char *prefix, const struct mark *from,
                                   struct catalog *catalog, struct counters *counters,
                                   struct error *error) {
    /* The definitions in force may stand anywhere in the file before the position. */
    struct trail_position file_start = from->trail;
    file_start.offset = file_start.index = 0;
    struct trail_reader *reader = trail_reader_open(prefix, file_start, error);
    if (reader == NULL)
        return NULL;
    struct trail_feed *feed = memory_zeroed(1, sizeof *feed);
    feed->reader = reader;
    feed->decoder = trail_decoder_new(catalog);
    trail_decoder_find_key(feed->decoder, prefix);
    feed->counters = counters;
    feed->from = from->trail;
    feed->mark = *from;
    return feed;
}

void trail_feed_close(struct trail_feed *feed) {
    if (feed == NULL)
        return;
    trail_reader_close(feed->reader);
    trail_decoder_free(feed->decoder);
    free(feed);
}

static bool is_before_start(const struct trail_feed *feed, uint32_t index) {
    struct trail_position at = {
        .file = feed->frame.file, .offset = feed->frame.offset, .index = index};
    return trail_position_compare(at, feed->from) < 0;
}

static enum feed_step refuse(const struct trail_position *at, const char *fault,
                             struct error *error) {
    error_refuse(error, "position the group at a transaction's start, which logdump shows",
                 "trail file %" PRIu32 ", RBA %" PRIu32 " %s", at->file, at->offset + at->index,
                 fault);
    return FEED_FAILED;
}

/* FEED_MARK here means that there is nothing to report. */
static enum feed_step read_frame(struct trail_feed *feed, struct error *error) {
    struct frame frame;
    enum trail_step step = trail_reader_next(feed->reader, &frame, error);
    struct trail_position end = trail_reader_mark(feed->reader).trail;
    struct trail_position from = feed->from;
    from.index = 0;
    if (step == TRAIL_DRY && end.identity != 0 && trail_position_compare(end, from) < 0)
        return trail_reader_expect(feed->reader, from, error) ? FEED_DRY : FEED_FAILED;
    if (step != TRAIL_READ)
        return step == TRAIL_DRY ? FEED_DRY : FEED_FAILED;

    feed->frame = frame.header;
    bool early = is_before_start(feed, UINT32_MAX);
    if (early && trail_position_compare(end, from) > 0)
        return refuse(&feed->from, "is inside a frame", error);
    if (early && frame.header.kind == FRAME_CHANGES)
        return FEED_MARK;
    if (!trail_decoder_feed(feed->decoder, &frame, error))
        return FEED_FAILED;
    feed->decoding = !early;
    feed->index = 0;
    if (frame.header.kind != FRAME_CHANGES)
        return FEED_MARK;

    PROBE(frame_read, frame.size, frame.header.time);
    counters_add(feed->counters, COUNTER_TRAIL_BYTES, frame.size);
    counters_add(feed->counters, COUNTER_CHANGE_BYTES, frame.header.raw_size);
    bool continues = (frame.header.flags & FRAME_CONTINUES) != 0;
    if (continues && !feed->inside)
        return refuse(&feed->mark.trail, "is inside a transaction", error);
    feed->spans = continues || (frame.header.flags & FRAME_OPEN) != 0;
    if (feed->inside && !continues) {
        feed->inside = false;
        feed->mark.trail = end;
        feed->mark.trail.offset = frame.header.offset;
        return FEED_ABANDONED;
    }
    return FEED_MARK;
}

static void pass_commit(struct trail_feed *feed) {
    struct mark end = trail_reader_mark(feed->reader);
    if (feed->index < feed->frame.transactions) {
        const struct transaction *transaction = trail_decoder_transaction(feed->decoder);
        end.trail.offset = feed->frame.offset;
        end.trail.index = feed->index;
        end.source = transaction->position;
        end.time = transaction->time;
    }
    feed->mark = end;
}

/* FEED_DRY here means that there is nothing to report. */
static enum feed_step read_record(struct trail_feed *feed, struct record *record,
                                  struct error *error) {
    enum trail_step step = trail_decoder_next(feed->decoder, record, error);
    if (step == TRAIL_FAILED)
        return FEED_FAILED;
    if (step == TRAIL_DRY) {
        feed->decoding = false;
        if (feed->inside)
            return FEED_DRY;
        feed->mark = trail_reader_mark(feed->reader);
        return FEED_MARK;
    }
    if ((record->kind == RECORD_BEGIN) == feed->inside)
        return refuse(&feed->mark.trail, "has a record outside its transaction", error);
    bool early = is_before_start(feed, feed->index);
    feed->inside = record->kind != RECORD_COMMIT;
    feed->index += record->kind == RECORD_COMMIT;
    if (early)
        return FEED_DRY;
    if (record->kind == RECORD_COMMIT)
        pass_commit(feed);
    return FEED_RECORD;
}

enum feed_step trail_feed_next(struct trail_feed *feed, struct record *record,
                               struct error *error) {
    for (;;) {
        bool decoding = feed->decoding;
        enum feed_step step = decoding ? read_record(feed, record, error) : read_frame(feed, error);
        if (step != (decoding ? FEED_DRY : FEED_MARK))
            return step;
    }
}

const struct mark *trail_feed_mark(const struct trail_feed *feed) {
    return &feed->mark;
}

const struct transaction *trail_feed_transaction(const struct trail_feed *feed) {
    return trail_decoder_transaction(feed->decoder);
}

bool trail_feed_spans(const struct trail_feed *feed) {
    return feed->spans;
}

int trail_feed_descriptor(const struct trail_feed *feed) {
    return trail_reader_descriptor(feed->reader);
}
