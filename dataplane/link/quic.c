/* A QUIC endpoint: the connections that share a port take equal turns at it. */
#include "dataplane/link/quic_connection.h"

#include <unistd.h>

#define TURN_BURSTS 4

struct quic {
    struct transport transport;
    struct transport_options options;
    struct quic_site site;
    struct quic_connection **connections;
    size_t last_owner, next_turn;
    unsigned dials;
    bool port_full;
};

static void add_connection(struct quic *quic, struct quic_connection *connection) {
    size_t count = ++quic->transport.stream_count;
    quic->connections = memory_resize(quic->connections, count, sizeof(struct quic_connection *));
    quic->connections[count - 1] = connection;
}

static struct stream *quic_dial(struct transport *transport, const struct address *peer,
                                int64_t now) {
    struct quic *quic = (struct quic *)transport;
    unsigned lane = 1 + quic->dials++ % (PORT_LANES - 1);
    struct quic_connection *connection = quic_connection_dial(&quic->site, peer, lane, now);
    struct stream *stream = quic_connection_stream(connection);
    struct port *port = quic->site.port;
    add_connection(quic, connection);
    if (port->reaches != NULL && !port->reaches(port, peer, &stream->error))
        stream->state = STREAM_CLOSED;
    return stream;
}

/* Datagrams come in runs, so the search starts where the last one ended. */
static struct quic_connection *find_owner(struct quic *quic, const struct datagram *datagram) {
    size_t count = quic->transport.stream_count;
    for (size_t i = 0; i < count; i++) {
        size_t place = (quic->last_owner + i) % count;
        if (quic_connection_owns(quic->connections[place], datagram)) {
            quic->last_owner = place;
            return quic->connections[place];
        }
    }
    return NULL;
}

static void receive_stray(struct quic *quic, const struct datagram *datagram, int64_t now) {
    for (size_t i = 0; i < quic->transport.stream_count; i++)
        if (quic_connection_may_be_reset(quic->connections[i], datagram))
            quic_connection_read(quic->connections[i], datagram, now);
    if (quic->options.admit == NULL)
        return;
    struct quic_connection *connection = quic_connection_accept(&quic->site, datagram, now);
    if (connection == NULL) {
        quic_send_reset(&quic->site, datagram);
    } else if (quic->options.admit(quic->options.context, quic_connection_stream(connection))) {
        add_connection(quic, connection);
        quic_connection_read(connection, datagram, now);
    } else {
        quic_connection_free(connection);
    }
}

static void quic_receive(struct transport *transport, int64_t now) {
    struct quic *quic = (struct quic *)transport;
    struct datagram datagrams[PORT_BURST];
    size_t count = PORT_BURST;
    for (int burst = 0; burst < TURN_BURSTS && count == PORT_BURST; burst++) {
        count = quic->site.port->receive(quic->site.port, datagrams, now);
        for (size_t i = 0; i < count; i++) {
            struct quic_connection *owner = find_owner(quic, &datagrams[i]);
            if (owner != NULL)
                quic_connection_read(owner, &datagrams[i], now);
            else
                receive_stray(quic, &datagrams[i], now);
        }
    }
}

static void remove_ended(struct quic *quic) {
    size_t kept = 0;
    for (size_t i = 0; i < quic->transport.stream_count; i++) {
        if (quic_connection_is_over(quic->connections[i]))
            quic_connection_free(quic->connections[i]);
        else
            quic->connections[kept++] = quic->connections[i];
    }
    quic->transport.stream_count = kept;
}

/* When the port fills, the next turn starts after the connection that filled it. */
static void quic_send(struct transport *transport, int64_t now) {
    struct quic *quic = (struct quic *)transport;
    struct port *port = quic->site.port;
    size_t count = transport->stream_count, first = quic->next_turn;
    quic->port_full = port->reserve(port) == NULL;
    for (size_t i = 0; i < count; i++) {
        size_t place = (first + i) % count;
        if (!quic_connection_write(quic->connections[place], now) && !quic->port_full) {
            quic->port_full = true;
            quic->next_turn = place + 1;
        }
    }
    port->flush(port);
    remove_ended(quic);
}

static void quic_wait(struct transport *transport, struct waiter *waiter, int64_t now) {
    struct quic *quic = (struct quic *)transport;
    struct port *port = quic->site.port;
    bool full = quic->port_full && port->reserve(port) == NULL;
    port->wait(port, waiter, now);
    for (size_t i = 0; i < transport->stream_count; i++) {
        int64_t deadline = quic_connection_deadline(quic->connections[i]);
        waiter_until(waiter, full ? MAX(deadline, now + 10 * MILLISECOND) : deadline);
    }
}

static void quic_close(struct transport *transport) {
    struct quic *quic = (struct quic *)transport;
    for (size_t i = 0; i < transport->stream_count; i++)
        quic_connection_free(quic->connections[i]);
    quic->site.port->close(quic->site.port);
    free(quic->connections);
    free(quic);
}

struct transport *quic_open(const struct transport_options *options, struct port *port) {
    struct quic *quic = memory_zeroed(1, sizeof *quic);
    quic->options = *options;
    quic->site = (struct quic_site){.port = port, .keys = options->keys};
    /* With its name mixed in, another host that has the key gives away none of our tokens. */
    char purpose[HOST_NAME_MAX + 8] = "reset ";
    gethostname(purpose + strlen(purpose), HOST_NAME_MAX);
    key_derive(keys_first(options->keys), purpose, strlen(purpose), quic->site.reset_secret);
    quic->transport = (struct transport){.dial = quic_dial,
                                         .receive = quic_receive,
                                         .send = quic_send,
                                         .wait = quic_wait,
                                         .close = quic_close};
    return &quic->transport;
}
