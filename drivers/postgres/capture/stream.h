/* The two ways of reading a slot, both on one replication connection. */
#pragma once

#include "drivers/postgres/capture/pgoutput.h"

/* Set the first four members and zero the rest. */
struct stream {
    struct connection *connection;
    struct owner_name slot;
    struct pgoutput *parser;
    struct outlet *outlet;

    bool started, local;
    bool spent;        /* the connection has streamed, which PostgreSQL lets it do only once */
    bool skipping;     /* the server has warned that a publication is missing */
    bool behind;       /* the server is working through a backlog */
    bool heard;        /* a keepalive has moved the outlet's position; the caller clears it */
    bool reply_wanted; /* the server asked for a report */
    int64_t reported_at;
    uint64_t reported;
    uint64_t piece_size; /* of the last one, in WAL */
    size_t piece_messages, piece_bytes;
    bool may_widen; /* the last piece was of the usual size, and left some WAL */
    bool widens;    /* the next one is wide */
};

/* Before any reading: listens for the server's warnings. */
bool stream_watch(struct stream *stream, struct error *error);
/* Before each piece: syncs the trail, and moves the slot up to it. The connection may be `spent`
 * after that, and then the caller replaces it. */
bool stream_acknowledge(struct stream *stream, struct error *error);
/* Reads one bounded piece of a backlog through the SQL interface, which costs the source half of
 * what the walsender does. Clears `*more` when the walsender should take over. */
bool stream_catch_up(struct stream *stream, bool *more, struct error *error);

bool stream_start(struct stream *stream, struct error *error);
/* Takes a bounded number of messages, and sets `*dry` if the socket ran out of them. */
bool stream_read(struct stream *stream, bool *dry, struct error *error);
/* How long to leave a dry socket alone, in microseconds; 0 to wake for its next byte. */
int64_t stream_patience(const struct stream *stream);
/* Acknowledges what the trail has synced, if that is due. With `ask`, asks for a keepalive. */
bool stream_report(struct stream *stream, bool ask, struct error *error);
