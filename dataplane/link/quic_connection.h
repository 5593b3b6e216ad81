/* One QUIC connection with one stream. quic_connection.c is the only file that knows ngtcp2; the
 * endpoint in quic.c routes datagrams to connections and gives them turns. */
#pragma once

#include "dataplane/link/stream.h"

/* What the connections on one port share. */
struct quic_site {
    struct port *port;
    struct keys *keys;
    uint8_t reset_secret[KEY_SIZE]; /* the same after a restart */
};

struct quic_connection;

/* `lane` is the port's lane, above 0. */
struct quic_connection *quic_connection_dial(const struct quic_site *site,
                                             const struct address *peer, unsigned lane,
                                             int64_t now);
/* NULL unless the datagram can begin a connection. It is still to be passed to `read`. */
struct quic_connection *quic_connection_accept(const struct quic_site *site,
                                               const struct datagram *datagram, int64_t now);
void quic_connection_free(struct quic_connection *connection);
struct stream *quic_connection_stream(struct quic_connection *connection);

bool quic_connection_owns(const struct quic_connection *connection,
                          const struct datagram *datagram);
/* Whether a datagram that no connection owns may be this one's stateless reset. */
bool quic_connection_may_be_reset(const struct quic_connection *connection,
                                  const struct datagram *datagram);
/* Tells the sender of a datagram that no connection owns that its connection is gone. */
void quic_send_reset(const struct quic_site *site, const struct datagram *datagram);

void quic_connection_read(struct quic_connection *connection, const struct datagram *datagram,
                          int64_t now);
/* Runs timers and sends one turn's packets. False if the port was full. */
bool quic_connection_write(struct quic_connection *connection, int64_t now);
/* When `write` has something to do next. */
int64_t quic_connection_deadline(const struct quic_connection *connection);
/* Whether the stream is released and has ended, so that the connection can be freed. */
bool quic_connection_is_over(const struct quic_connection *connection);
