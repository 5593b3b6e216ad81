/* The slot itself is only peeked at, and is advanced once the trail has synced, which is one more
 * pass over the WAL. The small pieces at the start would be passed over again and again, so they
 * are taken from a temporary copy of the slot, which moves as it is read. */
#include "drivers/postgres/capture/pieces.h"

#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

/* In WAL bytes. A piece is materialised on the source, and each call decodes again from the
 * slot's restart position, so pieces start small, to get the target going, and then grow. */
#define PIECE_LEAST (4 * MIB)
#define PIECE_FIRST (6 * MIB)
#define PIECE_MOST (256 * MIB)
#define PIECE_GROWTH 3
#define REREAD_MOST (512 * MIB)
/* A transaction that outlasts its piece gets one more try, in a piece of up to this size. */
#define PIECE_WIDE (1024 * MIB)
/* The walsender pays for each message, and a piece for each byte. They meet at about this size. */
#define LONG_MESSAGE 400

struct piece {
    uint64_t from, end;
    bool may_widen; /* it is of the usual size, and leaves some WAL */
};

static bool has_copy(const struct pieces *pieces) {
    return pieces->copy[0] != '\0';
}

static const char *slot_in_use(const struct pieces *pieces) {
    return has_copy(pieces) ? pieces->copy : pieces->stream->slot.text;
}

/* Never takes the source's last free slot. A killed Extract's copy may linger, so names differ. */
static bool make_copy(struct pieces *pieces, struct error *error) {
    struct stream *stream = pieces->stream;
    AUTO_FREE char *sql = sql_make(
        "SELECT (pg_copy_logical_replication_slot(%L, %L || '_' || pg_backend_pid(), true)).slot_name"
        " FROM pg_replication_slots HAVING count(*) + 2 <= current_setting('max_replication_slots')::int",
        stream->slot.text, stream->slot.text);
    AUTO_RESULT *made = connection_query(stream->connection, error, sql);
    if (PQntuples(made) > 0)
        text_format(pieces->copy, sizeof pieces->copy, "%s", result_text(made, 0, "slot_name"));
    return made != NULL;
}

static bool drop_copy(struct pieces *pieces, struct error *error) {
    if (!has_copy(pieces))
        return true;
    AUTO_FREE char *sql = sql_make("SELECT pg_drop_replication_slot(%L)", pieces->copy);
    pieces->copy[0] = '\0';
    return connection_run(pieces->stream->connection, error, sql);
}

static bool take_copied(void *context, const char *row, size_t size, struct error *error) {
    struct pieces *pieces = context;
    struct scan scan = scan_over(row, size);
    if (size >= COPY_HEADER_SIZE && memcmp(row, COPY_SIGNATURE, sizeof COPY_SIGNATURE) == 0)
        scan_bytes(&scan, COPY_HEADER_SIZE);
    if (scan_big(&scan, 2) != 1)
        return true;
    scan_big(&scan, 4);
    pieces->messages++;
    pieces->bytes += size;
    return stream_check_complete(pieces->stream, error) &&
           pgoutput_take(pieces->stream->parser, scan, error);
}

static bool read_piece(struct pieces *pieces, uint64_t end, struct error *error) {
    const char *publication = pieces->stream->slot.text;
    pieces->messages = pieces->bytes = 0;
    AUTO_FREE char *sql = sql_make(
        "COPY (SELECT data FROM pg_logical_slot_%s_binary_changes(%L, %L, NULL,"
        "  'proto_version', '2', 'streaming', 'on', 'publication_names', '%s,%s_i'))"
        " TO STDOUT (FORMAT binary)",
        has_copy(pieces) ? "get" : "peek", slot_in_use(pieces), lsn_format(end).text, publication,
        publication);
    return connection_copy_out(pieces->stream->connection, sql, take_copied, pieces, error);
}

/* A piece starts at the slot's confirmed position, and the walsender too has less to read again
 * once the slot has moved. Advancing moves the restart position only to the first point that would
 * serve. If there was one, a second pass takes it to the last, for a fraction of what decoding
 * that stretch again would cost. */
static bool advance_slot(struct stream *stream, uint64_t to, struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SELECT restart_lsn, pg_replication_slot_advance(slot_name, at)"
        " FROM pg_replication_slots, CAST(%L AS pg_lsn) AS at"
        " WHERE slot_name = %L AND at > confirmed_flush_lsn AND at - restart_lsn <= %u"
        "   AND pg_current_wal_flush_lsn() - confirmed_flush_lsn >= %u",
        lsn_format(to).text, stream->slot.text, REREAD_MOST, PIECE_LEAST);
    AUTO_RESULT *moved = connection_query(stream->connection, error, sql);
    if (PQntuples(moved) == 0)
        return moved != NULL;
    AUTO_FREE char *again = sql_make(
        "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) FROM pg_replication_slots"
        " WHERE slot_name = %L AND restart_lsn > %L AND confirmed_flush_lsn - restart_lsn >= %u",
        stream->slot.text, result_text(moved, 0, "restart_lsn"), PIECE_LEAST);
    return connection_run(stream->connection, error, again);
}

/* Leaves the piece's end 0 if it is not worth its cost. */
static bool plan_piece(const struct pieces *pieces, struct piece *piece, struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SELECT restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn() AS flushed"
        " FROM pg_replication_slots WHERE slot_name = %L AND current_setting('temp_file_limit') = '-1'",
        slot_in_use(pieces));
    AUTO_RESULT *slot = connection_query(pieces->stream->connection, error, sql);
    if (PQntuples(slot) == 0)
        return slot != NULL;
    uint64_t from = piece->from, left = lsn_parse(result_text(slot, 0, "flushed")) - from;
    uint64_t reread = from - MIN(lsn_parse(result_text(slot, 0, "restart_lsn")), from);
    uint64_t size = MIN(MAX(PIECE_GROWTH * MAX(reread, pieces->size), PIECE_FIRST), PIECE_MOST);
    if (pieces->widens)
        size = MIN(left, PIECE_WIDE);
    else if (left < size + size / 3)
        size = left;
    piece->may_widen = !pieces->widens && size < left;
    /* The copy stands at the end of the last record that was read, which may lie past `from`. */
    bool served = has_copy(pieces) ? from + size <= pieces->copy_reach
                                   : lsn_parse(result_text(slot, 0, "confirmed_flush_lsn")) == from;
    if (served && left >= PIECE_LEAST && reread <= REREAD_MOST)
        piece->end = from + size;
    return true;
}

/* A copy pays if the next piece will come from it too. The slot falls no further behind the copy
 * than it does behind a full piece. */
static bool prepare_piece(struct pieces *pieces, struct piece *piece, struct error *error) {
    if (has_copy(pieces) && !pieces->ended && !plan_piece(pieces, piece, error))
        return false;
    if (piece->end != 0)
        return true;
    if (!drop_copy(pieces, error) || !advance_slot(pieces->stream, piece->from, error) ||
        (!pieces->ended && !plan_piece(pieces, piece, error)))
        return false;
    pieces->copy_reach = piece->from + PIECE_MOST;
    bool pays = piece->end != 0 && piece->may_widen &&
                piece->end + PIECE_GROWTH * (piece->end - piece->from) <= pieces->copy_reach;
    return !pays || make_copy(pieces, error);
}

bool pieces_read(struct pieces *pieces, bool *more, struct error *error) {
    struct stream *stream = pieces->stream;
    if (!outlet_sync(stream->outlet, error))
        return false;
    struct piece piece = {.from = lsn_of(outlet_durable(stream->outlet))};
    if (!prepare_piece(pieces, &piece, error))
        return false;
    *more = piece.end != 0;
    if (piece.end == 0)
        return true;
    if (!read_piece(pieces, piece.end, error))
        return false;
    pieces->size = piece.end - piece.from;
    /* A piece that mostly holds unfinished transactions would be decoded over and over. */
    bool passed = !pgoutput_spooling(stream->parser) &&
                  lsn_of(outlet_position(stream->outlet)) > piece.from + pieces->size / 2;
    pgoutput_restart(stream->parser);
    /* Decoding has gone through every record that starts before the piece's end. */
    if (passed)
        outlet_advance(stream->outlet, lsn_position(piece.end),
                       pgoutput_commit_time(stream->parser));
    else
        pieces->copy_reach = 0;
    pieces->widens = !passed && piece.may_widen;
    pieces->ended = !(passed || pieces->widens) || pieces->bytes > pieces->messages * LONG_MESSAGE;
    return true;
}
