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

bool stream_check_complete(const struct stream *stream, struct error *error) {
    if (!stream->skipping)
        return true;
    error_set(error, ERROR_FAILED, "the source skips changes for want of their publication");
    text_format(error->state, sizeof error->state, "42704");
    return false;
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
            bool fine = stream_check_complete(stream, error) &&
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
    AUTO_BUFFER report = {0};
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
