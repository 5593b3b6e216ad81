#include "drivers/postgres/capture/stream.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "drivers/capture.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

#define MESSAGES_PER_READ 2048
#define BEHIND_AFTER (20 * MILLISECOND)
#define REPORT_SOON (100 * MILLISECOND)
#define REPORT_ANYWAY SECOND

/* In WAL bytes. A piece is materialised on the source, and each call decodes again from the
 * slot's restart position, so pieces start small, to get the target going, and then grow. */
#define PIECE_LEAST (4 * MIB)
#define PIECE_FIRST (8 * MIB)
#define PIECE_MOST (256 * MIB)
#define PIECE_GROWTH 3
#define REREAD_MOST (512 * MIB)
/* pg_replication_slot_advance reads from there too, and past this a new connection costs less. */
#define ADVANCE_MOST (16 * MIB)
/* A transaction that outlasts its piece gets one more try, in a piece of up to this size. */
#define PIECE_WIDE (1024 * MIB)
/* The walsender pays for each message, and a piece for each byte. They meet at about this size. */
#define LONG_MESSAGE 400

static void take_notice(void *context, const PGresult *notice) {
    struct stream *stream = context;
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    stream->skipping |= function != NULL && strcmp(function, "LoadPublications") == 0;
}

/* A piece is held in work_mem. Set in the piece's own transaction, that would have the server go
 * through all its settings after each transaction that it decodes. */
bool stream_watch(struct stream *stream, struct error *error) {
    PQsetNoticeReceiver(stream->connection->pg, take_notice, stream);
    return connection_run(stream->connection, error,
                          "SET client_min_messages = warning; SET work_mem = '64MB'");
}

/* Fails as the versions before 18 do by themselves. */
static bool check_complete(const struct stream *stream, struct error *error) {
    if (!stream->skipping)
        return true;
    error_set(error, ERROR_FAILED, "the source skips changes for want of their publication");
    text_format(error->state, sizeof error->state, "42704");
    return false;
}

static bool take_copied(void *context, const char *row, size_t size, struct error *error) {
    struct stream *stream = context;
    struct scan scan = scan_over(row, size);
    if (size >= COPY_HEADER_SIZE && memcmp(row, COPY_SIGNATURE, sizeof COPY_SIGNATURE) == 0)
        scan_bytes(&scan, COPY_HEADER_SIZE);
    if (scan_big(&scan, 2) != 1)
        return true;
    scan_big(&scan, 4);
    stream->piece_messages++;
    stream->piece_bytes += size;
    return check_complete(stream, error) && pgoutput_take(stream->parser, scan, error);
}

static bool read_piece(struct stream *stream, uint64_t end, struct error *error) {
    const char *slot = stream->slot.text;
    stream->piece_messages = stream->piece_bytes = 0;
    AUTO_FREE char *sql = sql_make(
        "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes(%L, %L, NULL,"
        "  'proto_version', '2', 'streaming', 'on', 'publication_names', '%s,%s_i'))"
        " TO STDOUT (FORMAT binary)",
        slot, lsn_format(end).text, slot, slot);
    return connection_copy_out(stream->connection, sql, take_copied, stream, error);
}

/* Moves the slot as a streaming client does, which has the server read nothing. What it sends
 * meanwhile is dropped, and comes again. */
static bool acknowledge_by_report(struct stream *stream, struct error *error) {
    stream->reply_wanted = true;
    bool done = stream_start(stream, error) && stream_report(stream, false, error) &&
                connection_end_stream(stream->connection, error);
    crash_point("extract-after-piece-report");
    stream->started = false;
    stream->spent = true;
    return done;
}

/* A piece starts at the slot's confirmed position, and the walsender too has less to read again
 * once the slot has moved. That moves the restart position only to the first point that would
 * serve. If there was one, a pass from there takes it to the last, for a fraction of what decoding
 * that stretch again would cost. */
bool stream_acknowledge(struct stream *stream, struct error *error) {
    if (!outlet_sync(stream->outlet, error))
        return false;
    uint64_t to = lsn_of(outlet_durable(stream->outlet));
    AUTO_FREE char *sql = sql_make(
        "SELECT restart_lsn, CASE WHEN at - restart_lsn < %u"
        "    THEN pg_replication_slot_advance(slot_name, at) END IS NULL AS far"
        " FROM pg_replication_slots, CAST(%L AS pg_lsn) AS at"
        " WHERE slot_name = %L AND at > confirmed_flush_lsn AND at - restart_lsn <= %u"
        "   AND pg_current_wal_flush_lsn() - confirmed_flush_lsn >= %u",
        ADVANCE_MOST, lsn_format(to).text, stream->slot.text, REREAD_MOST, PIECE_LEAST);
    AUTO_RESULT *slot = connection_query(stream->connection, error, sql);
    if (PQntuples(slot) == 0)
        return slot != NULL;
    AUTO_FREE char *again = sql_make(
        "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) FROM pg_replication_slots"
        " WHERE slot_name = %L AND restart_lsn > %L AND confirmed_flush_lsn - restart_lsn >= %u",
        stream->slot.text, result_text(slot, 0, "restart_lsn"), PIECE_LEAST);
    return (!result_flag(slot, 0, "far") || acknowledge_by_report(stream, error)) &&
           connection_run(stream->connection, error, again);
}

/* Gives the piece's end, or 0 if a piece is not worth its cost. */
static bool plan_piece(struct stream *stream, uint64_t from, uint64_t *end, struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SELECT restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn() AS flushed"
        " FROM pg_replication_slots WHERE slot_name = %L AND current_setting('temp_file_limit') = '-1'",
        stream->slot.text);
    AUTO_RESULT *slot = connection_query(stream->connection, error, sql);
    *end = 0;
    if (PQntuples(slot) == 0)
        return slot != NULL;
    uint64_t left = lsn_parse(result_text(slot, 0, "flushed")) - from;
    uint64_t reread = from - lsn_parse(result_text(slot, 0, "restart_lsn"));
    uint64_t size =
        MIN(MAX(PIECE_GROWTH * MAX(reread, stream->piece_size), PIECE_FIRST), PIECE_MOST);
    if (stream->widens)
        size = MIN(left, PIECE_WIDE);
    else if (left < size + size / 3)
        size = left;
    stream->piece_size = size;
    stream->may_widen = !stream->widens && size < left;
    if (lsn_parse(result_text(slot, 0, "confirmed_flush_lsn")) == from && left >= PIECE_LEAST &&
        reread <= REREAD_MOST)
        *end = from + size;
    return true;
}

bool stream_catch_up(struct stream *stream, bool *more, struct error *error) {
    *more = false;
    uint64_t from = lsn_of(outlet_durable(stream->outlet)), end;
    if (!plan_piece(stream, from, &end, error))
        return false;
    if (end == 0)
        return true;
    if (!read_piece(stream, end, error))
        return false;
    /* A piece that mostly holds unfinished transactions would be decoded over and over. */
    bool passed = !pgoutput_spooling(stream->parser) &&
                  lsn_of(outlet_position(stream->outlet)) > from + (end - from) / 2;
    pgoutput_restart(stream->parser);
    /* Decoding has gone through every record that starts before `end`. */
    if (passed)
        outlet_advance(stream->outlet, lsn_position(end), pgoutput_commit_time(stream->parser));
    stream->widens = !passed && stream->may_widen;
    *more =
        (passed || stream->widens) && stream->piece_bytes <= stream->piece_messages * LONG_MESSAGE;
    return true;
}

bool stream_start(struct stream *stream, struct error *error) {
    const char *slot = stream->slot.text;
    AUTO_FREE char *command = sql_make(
        "START_REPLICATION SLOT %s LOGICAL %s"
        " (proto_version '2', streaming 'on', publication_names '%s,%s_i')",
        slot, lsn_format(lsn_of(outlet_position(stream->outlet))).text, slot, slot);
    stream->started = connection_run(stream->connection, error, "SET wal_sender_timeout = '60s'") &&
                      connection_run(stream->connection, error, command);
    stream->local = PQhostaddr(stream->connection->pg)[0] == '\0';
    return stream->started;
}

static bool take_message(struct stream *stream, struct scan message, struct error *error) {
    uint8_t kind = scan_byte(&message);
    uint64_t lsn = scan_big(&message, 8);
    if (kind == 'w')
        scan_big(&message, 8);
    int64_t sent = (int64_t)scan_big(&message, 8) + POSTGRES_EPOCH;
    if (kind == 'w') {
        bool taken = pgoutput_take(stream->parser, message, error);
        stream->behind = sent - pgoutput_commit_time(stream->parser) > BEHIND_AFTER;
        return taken;
    }
    if (kind != 'k' || message.failed)
        return error_set(error, ERROR_DAMAGED, "the source sent an unknown replication message");
    stream->reply_wanted |= scan_byte(&message) != 0;
    if (!pgoutput_inside(stream->parser)) {
        outlet_advance(stream->outlet, lsn_position(lsn), sent);
        stream->heard = true;
    }
    return true;
}

static bool fail_ended(struct stream *stream, struct error *error) {
    if (!result_discard(connection_finish(stream->connection, error)))
        return false;
    return error_set(error, ERROR_TRANSIENT, "the source has ended the replication stream");
}

bool stream_read(struct stream *stream, bool *dry, struct error *error) {
    PGconn *pg = stream->connection->pg;
    bool refilled = false;
    size_t taken = 0;
    *dry = false;
    while (taken < MESSAGES_PER_READ && !*dry) {
        char *data = NULL;
        int size = PQgetCopyData(pg, &data, 1);
        if (size < 0)
            return fail_ended(stream, error);
        if (size > 0) {
            bool fine = check_complete(stream, error) &&
                        take_message(stream, scan_over(data, (size_t)size), error);
            PQfreemem(data);
            if (!fine)
                return false;
            taken++;
        } else if (refilled) {
            *dry = true;
        } else if (!PQconsumeInput(pg)) {
            return connection_fail(stream->connection, NULL, error);
        }
        refilled = size == 0;
    }
    stream->behind &= taken > 0;
    return true;
}

/* The walsender sends each message on its own. Once nobody has read for some milliseconds, TCP
 * gathers them into large segments, which halves its cost. A Unix socket fills much sooner. */
int64_t stream_patience(const struct stream *stream) {
    if (!stream->behind)
        return 0;
    return stream->local ? 300 : SOURCE_POLL_USUAL;
}

bool stream_report(struct stream *stream, bool ask, struct error *error) {
    int64_t now = clock_steady();
    uint64_t durable = lsn_of(outlet_durable(stream->outlet));
    int64_t interval = durable != stream->reported ? REPORT_SOON : REPORT_ANYWAY;
    if (!stream->started || (!ask && !stream->reply_wanted && now - stream->reported_at < interval))
        return true;
    crash_point("extract-before-acknowledge");
    AUTO_BUFFER report = {};
    buffer_put_byte(&report, 'r');
    /* Written, flushed and applied: to the source they all mean "in the trail". */
    for (int i = 0; i < 3; i++)
        buffer_put_big(&report, durable, 8);
    buffer_put_big(&report, (uint64_t)(clock_wall() - POSTGRES_EPOCH), 8);
    buffer_put_byte(&report, ask);
    stream->reported = durable;
    stream->reported_at = now;
    stream->reply_wanted = false;
    if (PQputCopyData(stream->connection->pg, (const char *)report.data, (int)report.size) != 1)
        return connection_fail(stream->connection, NULL, error);
    return connection_flush(stream->connection, error);
}
