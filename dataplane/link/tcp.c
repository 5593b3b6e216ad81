/* Streams as TLS 1.3 over non-blocking kernel TCP sockets. */
#include "dataplane/link/handshake.h"

#include <errno.h>
#include <linux/tcp.h>
#include <sys/queue.h>
#include <unistd.h>

#define RECORD_SIZE (16 * KIB)
#define TURN_BYTES (256 * KIB) /* that one connection moves before the next has its turn */
#define TURN_ACCEPTS 16
#define UNSENT_IN_KERNEL (256 * KIB) /* bounds what a request waits behind */
#define CONNECT_TIME (2 * SECOND)    /* redials sooner than the kernel's back-off would */
#define ACCEPT_PAUSE (100 * MILLISECOND)

struct connection {
    struct stream stream;
    LIST_ENTRY(connection) siblings;
    struct handshake handshake;
    int socket;
    bool dialling;           /* TCP's own handshake is under way */
    bool readable, writable; /* as far as is known */
    bool finished;           /* released, and everything is sent */
    int64_t deadline;        /* for dialling, a dialler's handshake or lingering, or 0 */
};

struct tcp {
    struct transport transport;
    struct transport_options options;
    int listener;
    bool knocking;
    int64_t accept_after;
    LIST_HEAD(, connection) connections;
};

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

static struct stream_figures measure(struct stream *stream) {
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (getsockopt(((struct connection *)stream)->socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
        return stream->counted;
    return (struct stream_figures){info.tcpi_segs_out, info.tcpi_segs_in, info.tcpi_total_retrans,
                                   info.tcpi_rtt};
}

static struct connection *add_connection(struct tcp *tcp, int socket, const struct address *peer) {
    struct connection *connection = memory_zeroed(1, sizeof *connection);
    connection->stream.peer = *peer;
    connection->stream.measure = measure;
    connection->socket = socket;
    LIST_INSERT_HEAD(&tcp->connections, connection, siblings);
    tcp->transport.stream_count++;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_IN_KERNEL);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, STREAM_SILENCE_LIMIT / MILLISECOND);
    return connection;
}

static void remove_connection(struct tcp *tcp, struct connection *connection) {
    LIST_REMOVE(connection, siblings);
    tcp->transport.stream_count--;
    handshake_free(&connection->handshake);
    stream_free_queues(&connection->stream);
    if (connection->socket >= 0)
        close(connection->socket);
    free(connection);
}

static void begin_tls(struct tcp *tcp, struct connection *connection, bool server) {
    if (handshake_begin(&connection->handshake, &connection->stream, tcp->options.keys, server))
        gnutls_transport_set_int(connection->handshake.session, connection->socket);
    connection->readable = connection->writable = true;
}

static struct stream *tcp_dial(struct transport *transport, const struct address *peer,
                               int64_t now) {
    int descriptor = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool begun = descriptor >= 0 &&
                 (connect(descriptor, &peer->any, address_size(peer)) == 0 || errno == EINPROGRESS);
    int cause = errno;
    struct connection *connection = add_connection((struct tcp *)transport, descriptor, peer);
    connection->dialling = true;
    connection->deadline = now + CONNECT_TIME;
    if (!begun)
        stream_lose(&connection->stream, "cannot connect: %s", strerror(cause));
    return &connection->stream;
}

static void finish_dialling(struct tcp *tcp, struct connection *connection, int64_t now) {
    int cause = ETIMEDOUT;
    if (connection->writable)
        getsockopt(connection->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    else if (now < connection->deadline)
        return;
    connection->dialling = false;
    connection->deadline = now + STREAM_SILENCE_LIMIT;
    if (cause != 0)
        stream_lose(&connection->stream, "cannot connect: %s", strerror(cause));
    else
        begin_tls(tcp, connection, false);
}

static void accept_peers(struct tcp *tcp, int64_t now) {
    for (int i = 0; i < TURN_ACCEPTS && tcp->knocking; i++) {
        struct address peer = {};
        int socket = accept4(tcp->listener, &peer.any, &(socklen_t){sizeof peer},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            /* With no descriptor to spare, the listener stays readable and would spin the loop. */
            tcp->accept_after = errno == EAGAIN ? 0 : now + ACCEPT_PAUSE;
            tcp->knocking = false;
            return;
        }
        struct connection *connection = add_connection(tcp, socket, &peer);
        if (tcp->options.admit(tcp->options.context, &connection->stream))
            begin_tls(tcp, connection, true);
        else
            remove_connection(tcp, connection);
    }
}

static void fail(struct connection *connection, int result) {
    gnutls_session_t session = connection->handshake.session;
    if (result == GNUTLS_E_PULL_ERROR || result == GNUTLS_E_PUSH_ERROR) {
        stream_lose(&connection->stream, "the connection was lost: %s", strerror(errno));
    } else if (result == 0 || result == GNUTLS_E_PREMATURE_TERMINATION) {
        stream_lose(&connection->stream, "the other end closed the connection");
    } else if (result == GNUTLS_E_FATAL_ALERT_RECEIVED) {
        handshake_fail(&connection->handshake, (int)gnutls_alert_get(session));
    } else {
        gnutls_alert_send_appropriate(session, result);
        handshake_fail(&connection->handshake, gnutls_error_to_alert(result, NULL));
    }
}

static void shake_hands(struct connection *connection) {
    int result = gnutls_handshake(connection->handshake.session);
    if (result != GNUTLS_E_AGAIN)
        connection->deadline = 0;
    if (result == 0)
        handshake_finish(&connection->handshake);
    else if (result != GNUTLS_E_AGAIN)
        fail(connection, result);
    else if (gnutls_record_get_direction(connection->handshake.session) == 0)
        connection->readable = false;
    else
        connection->writable = false;
}

static void read_records(struct connection *connection) {
    struct buffer *input = &connection->stream.input;
    for (size_t start = input->size; connection->readable && input->size - start < TURN_BYTES;) {
        ssize_t size = gnutls_record_recv(connection->handshake.session,
                                          buffer_reserve(input, RECORD_SIZE), RECORD_SIZE);
        connection->readable = size > 0;
        if (size > 0)
            input->size += (size_t)size;
        else if (size != GNUTLS_E_AGAIN)
            fail(connection, (int)size);
    }
    if (connection->stream.released)
        input->size = 0;
}

static void tcp_receive(struct transport *transport, int64_t now) {
    struct tcp *tcp = (struct tcp *)transport;
    accept_peers(tcp, now);
    for (struct connection *connection = LIST_FIRST(&tcp->connections); connection != NULL;
         connection = LIST_NEXT(connection, siblings)) {
        const struct stream *stream = &connection->stream;
        if (stream->state == STREAM_CONNECTING && connection->dialling)
            finish_dialling(tcp, connection, now);
        if (stream->state == STREAM_CONNECTING && connection->readable && connection->writable)
            shake_hands(connection);
        if (stream->state == STREAM_CONNECTING && connection->deadline != 0 &&
            now >= connection->deadline)
            stream_lose(&connection->stream, "the other end does not answer");
        if (stream->state == STREAM_OPEN)
            read_records(connection);
    }
}

static void write_records(struct connection *connection) {
    struct outbox *output = &connection->stream.output;
    struct iovec pieces[2];
    for (uint64_t start = output->sent; connection->writable && output->sent - start < TURN_BYTES &&
                                        outbox_peek(output, pieces) > 0;) {
        ssize_t size = gnutls_record_send(connection->handshake.session, pieces[0].iov_base,
                                          MIN(pieces[0].iov_len, RECORD_SIZE));
        connection->writable = size > 0;
        /* A failed write closes nothing: reading finds the peer's last words, then the failure. */
        if (size < 0 && size != GNUTLS_E_AGAIN)
            connection->readable = true;
        if (size > 0) {
            outbox_advance(output, (size_t)size);
            outbox_release(output, (size_t)size);
        }
    }
}

/* Closing with unread input would reset the connection and could lose our last message, so a
 * released stream is shut down one way and read to its end. */
static bool lingers(struct connection *connection, int64_t now) {
    if (connection->stream.state != STREAM_OPEN)
        return false;
    if (connection->deadline == 0)
        connection->deadline = now + STREAM_LINGER;
    if (!connection->finished && outbox_unsent(&connection->stream.output) == 0)
        connection->finished = shutdown(connection->socket, SHUT_WR) == 0;
    return now < connection->deadline;
}

static void tcp_send(struct transport *transport, int64_t now) {
    struct tcp *tcp = (struct tcp *)transport;
    for (struct connection *next, *at = LIST_FIRST(&tcp->connections); at != NULL; at = next) {
        next = LIST_NEXT(at, siblings);
        if (at->stream.state == STREAM_OPEN)
            write_records(at);
        if (at->stream.released && !lingers(at, now))
            remove_connection(tcp, at);
    }
}

static void wait_for_connection(struct connection *connection, struct waiter *waiter) {
    const struct stream *stream = &connection->stream;
    bool open = stream->state == STREAM_OPEN, unsent = outbox_unsent(&stream->output) > 0;
    if (stream->state == STREAM_CLOSED || (open && connection->readable) ||
        (open && connection->writable && unsent))
        waiter_until(waiter, 0);
    if (connection->deadline != 0)
        waiter_until(waiter, connection->deadline);
    if (!connection->readable && !connection->dialling)
        waiter_watch(waiter, connection->socket, POLLIN, &connection->readable);
    if (!connection->writable)
        waiter_watch(waiter, connection->socket, POLLOUT, &connection->writable);
}

static void tcp_wait(struct transport *transport, struct waiter *waiter, int64_t now) {
    struct tcp *tcp = (struct tcp *)transport;
    if (now < tcp->accept_after)
        waiter_until(waiter, tcp->accept_after);
    else if (tcp->listener >= 0)
        waiter_watch(waiter, tcp->listener, POLLIN, &tcp->knocking);
    for (struct connection *at = LIST_FIRST(&tcp->connections); at; at = LIST_NEXT(at, siblings))
        wait_for_connection(at, waiter);
}

static void tcp_close(struct transport *transport) {
    struct tcp *tcp = (struct tcp *)transport;
    for (struct connection *next, *at = LIST_FIRST(&tcp->connections); at != NULL; at = next) {
        next = LIST_NEXT(at, siblings);
        remove_connection(tcp, at);
    }
    if (tcp->listener >= 0)
        close(tcp->listener);
    free(tcp);
}

struct transport *tcp_open(const struct transport_options *options, const struct address *address,
                           struct error *error) {
    int listener = address != NULL ? address_bind(address, SOCK_STREAM, error) : -1;
    if (address != NULL && listener < 0)
        return NULL;
    if (address != NULL && listen(listener, SOMAXCONN) != 0) {
        error_system(error, "cannot listen on %s", address_format(address).text);
        close(listener);
        return NULL;
    }
    struct tcp *tcp = memory_zeroed(1, sizeof *tcp);
    tcp->options = *options;
    tcp->listener = listener;
    tcp->transport = (struct transport){.dial = tcp_dial,
                                        .receive = tcp_receive,
                                        .send = tcp_send,
                                        .wait = tcp_wait,
                                        .close = tcp_close};
    return &tcp->transport;
}
