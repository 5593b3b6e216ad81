/* An encrypted, authenticated byte stream, and the transport that carries it.
 *
 * A stream is only its two queues and a state: its owner consumes `input` and appends to `output`,
 * and a transport (or a simulator) moves the bytes. One thread, the poll loop, does both. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/base/counters.h"
#include "dataplane/base/keys.h"
#include "dataplane/link/outbox.h"
#include "dataplane/port/port.h"

/* A peer that answers nothing for this long is taken for dead. */
#define STREAM_SILENCE_LIMIT (10 * SECOND)
/* How long a released stream may take to deliver what it holds. */
#define STREAM_LINGER (2 * SECOND)

#define STREAM_WRONG_KEY "authentication failed: the two ends do not hold the same link key"

enum stream_state {
    STREAM_CONNECTING,
    STREAM_OPEN,   /* both sides have proved that they hold the key */
    STREAM_CLOSED, /* by `error`; `input` may still hold the peer's last words */
};

/* Totals since the connection began, and the present round trip. */
struct stream_figures {
    uint64_t sent, received, losses;
    int64_t round_trip;
};

struct stream {
    enum stream_state state;
    struct error error;
    struct address peer;
    char key_name[KEY_NAME_SIZE]; /* once open */
    struct buffer input;
    struct outbox output;
    /* The owner sets this in place of freeing: the transport delivers the output, then frees. */
    bool released;

    /* The transport's; NULL if it has no packets. */
    struct stream_figures (*measure)(struct stream *stream);
    struct stream_figures counted;
    int64_t count_due;
};

/* Offers a new peer's stream, still connecting. False turns the peer away. */
typedef bool stream_admit(void *context, struct stream *stream);

struct transport_options {
    struct keys *keys;   /* borrowed */
    stream_admit *admit; /* NULL if the transport only dials */
    void *context;
};

/* A turn of the loop is receive, the owners' work, send, and wait. */
struct transport {
    /* A failure, now or later, closes the stream. */
    struct stream *(*dial)(struct transport *transport, const struct address *peer, int64_t now);
    void (*receive)(struct transport *transport, int64_t now);
    void (*send)(struct transport *transport, int64_t now);
    void (*wait)(struct transport *transport, struct waiter *waiter, int64_t now);
    /* Frees the streams that remain. */
    void (*close)(struct transport *transport);
    size_t stream_count;
};

/* TLS 1.3 over the kernel's TCP. `address` is where to listen, or NULL if the transport only dials.
 */
struct transport *tcp_open(const struct transport_options *options, const struct address *address,
                           struct error *error);
/* QUIC over a port, which the transport then owns. */
struct transport *quic_open(const struct transport_options *options, struct port *port);

/* Brings a group's packet counters up to date, a few times a second at most. */
void stream_count(struct stream *stream, struct counters *counters);

/* For transports: closes the stream with ERROR_TRANSIENT, unless it is closed already. */
void stream_lose(struct stream *stream, const char *format, ...) PRINTF_LIKE(2, 3);
void stream_free_queues(struct stream *stream);
