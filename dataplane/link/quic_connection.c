#include "dataplane/link/quic_connection.h"

#include "dataplane/link/handshake.h"

#include <gnutls/crypto.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <ngtcp2/ngtcp2_crypto_gnutls.h>

/* Each of our connection IDs starts with the connection's tag. */
#define TAG_SIZE 8
#define ID_SIZE 16
#define LONG_HEADER 0x80
#define SHORT_HEADER 0x40
#define ONLY_STREAM 0 /* the client's first bidirectional one */
#define FLOW_WINDOW (64 * MIB)
#define TURN_BYTES (256 * KIB)
#define PACKETS_PER_ACK 16 /* or fewer, after an eighth of a round trip */
#define KEEP_ALIVE SECOND
#define FIRST_ANSWER_TIME SECOND /* redials sooner than QUIC's own back-off would */
#define NUDGE_INTERVAL (250 * MILLISECOND)
#define NUDGE_SIZE 64
#define RESET_SIZE_LIMIT 48
#define BLACK_HOLE_TIME SECOND
#define SMALL_PACKET_TIME MINUTE

struct quic_connection {
    struct stream stream;
    const struct quic_site *site;
    struct handshake handshake;
    ngtcp2_conn *core;
    ngtcp2_crypto_conn_ref reference;
    uint8_t tag[TAG_SIZE];
    ngtcp2_cid first_id;  /* that a client made up to reach this server */
    struct address local; /* a placeholder: the port chooses the real one */
    unsigned lane;        /* 0 on a server */
    bool has_stream, answered;
    bool wants_turn;  /* packets have come, or the last turn was cut short */
    uint64_t offered; /* output that ngtcp2 has had the chance to send */
    struct stream_figures figures;
    ngtcp2_tstamp recovery_began; /* of the last episode of loss that was counted */
    int64_t now, heard, nudged, linger_until;
    int64_t delivered;   /* when output was last acknowledged, or none was outstanding */
    int64_t small_until; /* jumbo packets have gone missing, so they are not used until then */
};

static ngtcp2_tstamp nanoseconds(int64_t time) {
    return (ngtcp2_tstamp)time * NGTCP2_MICROSECONDS;
}

static void fill_random(uint8_t *bytes, size_t size, UNUSED const ngtcp2_rand_ctx *context) {
    if (gnutls_rnd(GNUTLS_RND_RANDOM, bytes, size) != 0)
        abort();
}

static int make_id(UNUSED ngtcp2_conn *core, ngtcp2_cid *id, uint8_t *token, size_t size,
                   void *context) {
    struct quic_connection *connection = context;
    id->datalen = size;
    fill_random(id->data, size, NULL);
    memcpy(id->data, connection->tag, TAG_SIZE);
    int result = ngtcp2_crypto_generate_stateless_reset_token(token, connection->site->reset_secret,
                                                              KEY_SIZE, id);
    return result == 0 ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int on_handshake(ngtcp2_conn *core, void *context) {
    struct quic_connection *connection = context;
    int64_t id;
    handshake_finish(&connection->handshake);
    if (connection->lane != 0)
        connection->has_stream = ngtcp2_conn_open_bidi_stream(core, &id, NULL) == 0;
    return connection->stream.state == STREAM_OPEN ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

/* The owner takes its input every turn, so the window opens again at once. */
static int on_data(ngtcp2_conn *core, UNUSED uint32_t flags, int64_t id, UNUSED uint64_t offset,
                   const uint8_t *data, size_t size, void *context, UNUSED void *stream_context) {
    struct quic_connection *connection = context;
    connection->has_stream = true;
    if (!connection->stream.released)
        buffer_append(&connection->stream.input, data, size);
    ngtcp2_conn_extend_max_offset(core, size);
    return ngtcp2_conn_extend_max_stream_offset(core, id, size);
}

static int on_acknowledged(UNUSED ngtcp2_conn *core, UNUSED int64_t id, UNUSED uint64_t offset,
                           uint64_t size, void *context, UNUSED void *stream_context) {
    struct quic_connection *connection = context;
    outbox_release(&connection->stream.output, size);
    connection->delivered = connection->now;
    return 0;
}

static int on_reset(UNUSED ngtcp2_conn *core, UNUSED const ngtcp2_pkt_stateless_reset *reset,
                    void *context) {
    stream_lose(&((struct quic_connection *)context)->stream, "the other end has restarted");
    return 0;
}

static const ngtcp2_callbacks callbacks = {
    .client_initial = ngtcp2_crypto_client_initial_cb,
    .recv_client_initial = ngtcp2_crypto_recv_client_initial_cb,
    .recv_crypto_data = ngtcp2_crypto_recv_crypto_data_cb,
    .recv_retry = ngtcp2_crypto_recv_retry_cb,
    .encrypt = ngtcp2_crypto_encrypt_cb,
    .decrypt = ngtcp2_crypto_decrypt_cb,
    .hp_mask = ngtcp2_crypto_hp_mask_cb,
    .update_key = ngtcp2_crypto_update_key_cb,
    .delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb,
    .delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb,
    .get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb,
    .version_negotiation = ngtcp2_crypto_version_negotiation_cb,
    .rand = fill_random,
    .get_new_connection_id = make_id,
    .handshake_completed = on_handshake,
    .recv_stream_data = on_data,
    .acked_stream_data_offset = on_acknowledged,
    .recv_stateless_reset = on_reset,
};

static ngtcp2_conn *get_core(ngtcp2_crypto_conn_ref *reference) {
    return ((struct quic_connection *)reference->user_data)->core;
}

static ngtcp2_path path_to(struct quic_connection *connection, struct address *peer) {
    return (ngtcp2_path){.local = {&connection->local.any, address_size(&connection->local)},
                         .remote = {&peer->any, address_size(peer)}};
}

static ngtcp2_settings choose_settings(const struct port *port, int64_t now) {
    ngtcp2_settings settings;
    ngtcp2_settings_default(&settings);
    settings.initial_ts = nanoseconds(now);
    settings.initial_rtt = 50 * NGTCP2_MILLISECONDS;
    settings.handshake_timeout = nanoseconds(STREAM_SILENCE_LIMIT);
    /* BBR does not take random loss for congestion. A ring has neither loss nor a steady delay. */
    settings.cc_algo = port->shared_memory ? NGTCP2_CC_ALGO_CUBIC : NGTCP2_CC_ALGO_BBR;
    settings.ack_thresh = PACKETS_PER_ACK;
    settings.max_tx_udp_payload_size = port->payload_limit;
    /* ngtcp2 probes no further than a standard MTU; see packet_size. */
    settings.no_pmtud = port->payload_limit > PORT_STANDARD_MTU;
    settings.no_tx_udp_payload_size_shaping = settings.no_pmtud;
    return settings;
}

static ngtcp2_transport_params choose_parameters(const struct port *port, bool server) {
    ngtcp2_transport_params parameters;
    ngtcp2_transport_params_default(&parameters);
    parameters.initial_max_streams_bidi = server;
    parameters.initial_max_data = FLOW_WINDOW;
    parameters.initial_max_stream_data_bidi_local = FLOW_WINDOW;
    parameters.initial_max_stream_data_bidi_remote = FLOW_WINDOW;
    parameters.max_idle_timeout = nanoseconds(STREAM_SILENCE_LIMIT);
    parameters.max_udp_payload_size = port->payload_limit;
    parameters.stateless_reset_token_present = server;
    return parameters;
}

/* `first` is the client's first packet on a server, and NULL on a client. */
static bool start_core(struct quic_connection *connection, const ngtcp2_pkt_hd *first) {
    ngtcp2_settings settings = choose_settings(connection->site->port, connection->now);
    ngtcp2_transport_params parameters = choose_parameters(connection->site->port, first != NULL);
    ngtcp2_path path = path_to(connection, &connection->stream.peer);
    ngtcp2_cid own, other = {.datalen = ID_SIZE};
    if (make_id(NULL, &own, parameters.stateless_reset_token, ID_SIZE, connection) != 0)
        return false;
    if (first != NULL) {
        parameters.original_dcid = connection->first_id = first->dcid;
        return ngtcp2_conn_server_new(&connection->core, &first->scid, &own, &path, first->version,
                                      &callbacks, &settings, &parameters, NULL, connection) == 0 &&
               ngtcp2_crypto_gnutls_configure_server_session(connection->handshake.session) == 0;
    }
    fill_random(other.data, ID_SIZE, NULL);
    if (ngtcp2_conn_client_new(&connection->core, &other, &own, &path, NGTCP2_PROTO_VER_V1,
                               &callbacks, &settings, &parameters, NULL, connection) != 0)
        return false;
    ngtcp2_conn_set_keep_alive_timeout(connection->core, nanoseconds(KEEP_ALIVE));
    return ngtcp2_crypto_gnutls_configure_client_session(connection->handshake.session) == 0;
}

static struct stream_figures measure(struct stream *stream) {
    return ((struct quic_connection *)stream)->figures;
}

/* This ngtcp2 does not count lost packets, but it shows while it recovers from a loss. */
static void count_received(struct quic_connection *connection) {
    connection->figures.received++;
    ngtcp2_conn_stat state;
    ngtcp2_conn_get_conn_stat(connection->core, &state);
    connection->figures.losses += state.congestion_recovery_start_ts != UINT64_MAX &&
                                  state.congestion_recovery_start_ts != connection->recovery_began;
    connection->recovery_began = state.congestion_recovery_start_ts;
    connection->figures.round_trip = (int64_t)(state.smoothed_rtt / NGTCP2_MICROSECONDS);
}

static struct quic_connection *create(const struct quic_site *site, const struct address *peer,
                                      const ngtcp2_pkt_hd *first, int64_t now) {
    struct quic_connection *connection = memory_zeroed(1, sizeof *connection);
    connection->site = site;
    connection->stream.peer = *peer;
    connection->local.any.sa_family = peer->any.sa_family;
    connection->reference = (ngtcp2_crypto_conn_ref){get_core, connection};
    connection->now = connection->heard = now;
    connection->wants_turn = true;
    fill_random(connection->tag, TAG_SIZE, NULL);
    if (handshake_begin(&connection->handshake, &connection->stream, site->keys, first != NULL) &&
        start_core(connection, first)) {
        gnutls_session_set_ptr(connection->handshake.session, &connection->reference);
        ngtcp2_conn_set_tls_native_handle(connection->core, connection->handshake.session);
        connection->stream.measure = measure;
    } else {
        stream_lose(&connection->stream, "cannot set up QUIC");
    }
    return connection;
}

struct quic_connection *quic_connection_dial(const struct quic_site *site,
                                             const struct address *peer, unsigned lane,
                                             int64_t now) {
    struct quic_connection *connection = create(site, peer, NULL, now);
    connection->lane = lane;
    return connection;
}

struct quic_connection *quic_connection_accept(const struct quic_site *site,
                                               const struct datagram *datagram, int64_t now) {
    ngtcp2_pkt_hd first;
    if (ngtcp2_accept(&first, datagram->data, datagram->size) != 0 ||
        first.version != NGTCP2_PROTO_VER_V1 || first.token.len != 0)
        return NULL;
    return create(site, &datagram->peer, &first, now);
}

void quic_connection_free(struct quic_connection *connection) {
    ngtcp2_conn_del(connection->core);
    handshake_free(&connection->handshake);
    stream_free_queues(&connection->stream);
    free(connection);
}

struct stream *quic_connection_stream(struct quic_connection *connection) {
    return &connection->stream;
}

bool quic_connection_owns(const struct quic_connection *connection,
                          const struct datagram *datagram) {
    ngtcp2_version_cid ids;
    if (datagram->size == 0 ||
        ngtcp2_pkt_decode_version_cid(&ids, datagram->data, datagram->size, ID_SIZE) != 0)
        return false;
    const ngtcp2_cid *first = &connection->first_id;
    return (ids.dcidlen == ID_SIZE && memcmp(ids.dcid, connection->tag, TAG_SIZE) == 0) ||
           (ids.dcidlen > 0 && ids.dcidlen == first->datalen &&
            memcmp(ids.dcid, first->data, first->datalen) == 0);
}

static bool has_short_header(const struct datagram *datagram) {
    return datagram->size > 2 * (size_t)ID_SIZE && (datagram->data[0] & LONG_HEADER) == 0;
}

bool quic_connection_may_be_reset(const struct quic_connection *connection,
                                  const struct datagram *datagram) {
    return connection->lane != 0 && connection->stream.state == STREAM_OPEN &&
           has_short_header(datagram) && address_equal(&datagram->peer, &connection->stream.peer);
}

/* A reset is shorter than its cause, so it amplifies nothing, and two servers cannot loop. */
void quic_send_reset(const struct quic_site *site, const struct datagram *datagram) {
    uint8_t *packet = has_short_header(datagram) ? site->port->reserve(site->port) : NULL;
    uint8_t token[NGTCP2_STATELESS_RESET_TOKENLEN], noise[RESET_SIZE_LIMIT];
    ngtcp2_cid id;
    if (packet == NULL)
        return;
    ngtcp2_cid_init(&id, datagram->data + 1, ID_SIZE);
    fill_random(noise, sizeof noise, NULL);
    if (ngtcp2_crypto_generate_stateless_reset_token(token, site->reset_secret, KEY_SIZE, &id) != 0)
        return;
    ngtcp2_ssize size = ngtcp2_pkt_write_stateless_reset(
        packet, MIN(datagram->size - 1, RESET_SIZE_LIMIT), token, noise, sizeof noise);
    if (size > 0)
        site->port->send(site->port, &datagram->peer, 0, (size_t)size);
}

static void send_packet(struct quic_connection *connection, ngtcp2_ssize size) {
    struct port *port = connection->site->port;
    connection->figures.sent += size > 0;
    if (size > 0)
        port->send(port, &connection->stream.peer, connection->lane, (size_t)size);
}

static void say_goodbye(struct quic_connection *connection,
                        const ngtcp2_connection_close_error *reason) {
    uint8_t *packet = connection->site->port->reserve(connection->site->port);
    if (packet != NULL)
        send_packet(connection,
                    ngtcp2_conn_write_connection_close(connection->core, NULL, NULL, packet,
                                                       NGTCP2_MAX_UDP_PAYLOAD_SIZE, reason,
                                                       nanoseconds(connection->now)));
}

static void fail(struct quic_connection *connection, int result) {
    ngtcp2_connection_close_error reason;
    uint8_t alert = ngtcp2_conn_get_tls_alert(connection->core);
    if (result == NGTCP2_ERR_DRAINING) {
        ngtcp2_conn_get_connection_close_error(connection->core, &reason);
        if (reason.error_code >> 8 == NGTCP2_CRYPTO_ERROR >> 8)
            handshake_fail(&connection->handshake, (uint8_t)reason.error_code);
        stream_lose(&connection->stream, "the other end closed the connection");
    } else if (result == NGTCP2_ERR_IDLE_CLOSE || result == NGTCP2_ERR_HANDSHAKE_TIMEOUT) {
        stream_lose(&connection->stream, "the other end does not answer");
    } else if (result == NGTCP2_ERR_DROP_CONN || result == NGTCP2_ERR_RETRY) {
        stream_lose(&connection->stream, "the first packet is not valid QUIC");
    } else if (result == NGTCP2_ERR_CRYPTO && alert != 0) {
        ngtcp2_connection_close_error_set_transport_error_tls_alert(&reason, alert, NULL, 0);
        say_goodbye(connection, &reason);
        handshake_fail(&connection->handshake, alert);
    } else {
        ngtcp2_connection_close_error_set_transport_error_liberr(&reason, result, NULL, 0);
        say_goodbye(connection, &reason);
        stream_lose(&connection->stream, "QUIC failed: %s", ngtcp2_strerror(result));
    }
}

/* Neither end migrates: a packet counts by its keys, whichever of a host's addresses it is from,
 * and a client whose own address changes dials again. */
void quic_connection_read(struct quic_connection *connection, const struct datagram *datagram,
                          int64_t now) {
    if (connection->stream.state == STREAM_CLOSED)
        return;
    ngtcp2_path path = path_to(connection, &connection->stream.peer);
    connection->now = connection->heard = now;
    connection->answered = connection->wants_turn = true;
    count_received(connection);
    int result = ngtcp2_conn_read_pkt(connection->core, &path, NULL, datagram->data, datagram->size,
                                      nanoseconds(now));
    if (result != 0)
        fail(connection, result);
}

/* Jumbo packets are taken on trust once a peer that has offered to receive them has acknowledged
 * some data. If it then acknowledges no more, the path may be dropping them. */
static size_t packet_size(struct quic_connection *connection) {
    size_t limit = connection->site->port->payload_limit;
    int64_t now = connection->now;
    if (connection->stream.output.released == connection->stream.output.sent)
        connection->delivered = now;
    if (limit > PORT_STANDARD_MTU && now - connection->delivered > BLACK_HOLE_TIME)
        connection->small_until = now + SMALL_PACKET_TIME;
    bool small = connection->stream.output.released == 0 || now < connection->small_until;
    return small ? NGTCP2_MAX_UDP_PAYLOAD_SIZE : limit;
}

static ngtcp2_ssize write_packet(struct quic_connection *connection, uint8_t *packet, size_t size) {
    struct outbox *output = &connection->stream.output;
    struct iovec pieces[2] = {};
    size_t count = connection->has_stream ? outbox_peek(output, pieces) : 0;
    ngtcp2_vec data[] = {{pieces[0].iov_base, pieces[0].iov_len},
                         {pieces[1].iov_base, pieces[1].iov_len}};
    ngtcp2_tstamp time = nanoseconds(connection->now);
    ngtcp2_ssize taken = 0;
    ngtcp2_ssize written =
        ngtcp2_conn_writev_stream(connection->core, NULL, NULL, packet, size, &taken, 0,
                                  count > 0 ? ONLY_STREAM : -1, data, count, time);
    if (written == NGTCP2_ERR_STREAM_DATA_BLOCKED)
        return ngtcp2_conn_write_pkt(connection->core, NULL, NULL, packet, size, time);
    if (taken > 0)
        outbox_advance(output, (size_t)taken);
    return written;
}

static bool write_packets(struct quic_connection *connection) {
    struct port *port = connection->site->port;
    size_t size = packet_size(connection);
    size_t budget = MIN(ngtcp2_conn_get_send_quantum(connection->core), TURN_BYTES);
    ngtcp2_ssize written = 1;
    uint8_t *packet = NULL;
    for (size_t sent = 0; written > 0 && sent < budget && (packet = port->reserve(port)) != NULL;
         sent += (size_t)written) {
        written = write_packet(connection, packet, size);
        send_packet(connection, written);
    }
    connection->wants_turn = written > 0;
    connection->offered = connection->stream.output.queued;
    if (written < 0)
        fail(connection, (int)written);
    else
        ngtcp2_conn_update_pkt_tx_time(connection->core, nanoseconds(connection->now));
    return packet != NULL;
}

static int64_t nudge_time(const struct quic_connection *connection) {
    if (connection->lane == 0 || connection->stream.state != STREAM_OPEN)
        return INT64_MAX;
    int64_t patience = outbox_held(&connection->stream.output) > 0 ? 0 : KEEP_ALIVE;
    return MAX(connection->heard + patience, connection->nudged) + NUDGE_INTERVAL;
}

/* QUIC's probes of a silent server grow rare. A live server drops this packet of noise, and one
 * that has restarted answers it with a reset. */
static void nudge(struct quic_connection *connection) {
    uint8_t *packet = connection->site->port->reserve(connection->site->port);
    const ngtcp2_cid *id = ngtcp2_conn_get_dcid(connection->core);
    connection->nudged = connection->now;
    if (packet == NULL)
        return;
    fill_random(packet, NUDGE_SIZE, NULL);
    packet[0] = SHORT_HEADER;
    memcpy(packet + 1, id->data, id->datalen);
    send_packet(connection, NUDGE_SIZE);
}

static void linger(struct quic_connection *connection) {
    struct stream *stream = &connection->stream;
    if (connection->linger_until == 0)
        connection->linger_until = connection->now + STREAM_LINGER;
    if (stream->state == STREAM_OPEN && outbox_held(&stream->output) > 0 &&
        connection->now < connection->linger_until)
        return;
    ngtcp2_connection_close_error reason;
    ngtcp2_connection_close_error_default(&reason);
    say_goodbye(connection, &reason);
    stream->state = STREAM_CLOSED;
}

static int64_t expiry(const struct quic_connection *connection) {
    return (int64_t)(ngtcp2_conn_get_expiry(connection->core) / NGTCP2_MICROSECONDS) + 1;
}

static void run_timers(struct quic_connection *connection, int64_t now) {
    int result = 0;
    if (now >= nudge_time(connection))
        nudge(connection);
    if (!connection->answered && now >= connection->heard + FIRST_ANSWER_TIME) {
        result = NGTCP2_ERR_HANDSHAKE_TIMEOUT;
    } else if (now >= expiry(connection)) {
        result = ngtcp2_conn_handle_expiry(connection->core, nanoseconds(now));
        connection->wants_turn = true;
    }
    if (result != 0)
        fail(connection, result);
    else if (connection->stream.released)
        linger(connection);
}

bool quic_connection_write(struct quic_connection *connection, int64_t now) {
    const struct stream *stream = &connection->stream;
    connection->now = now;
    if (stream->state != STREAM_CLOSED)
        run_timers(connection, now);
    bool has_work = connection->wants_turn || stream->output.queued > connection->offered;
    return stream->state == STREAM_CLOSED || !has_work || write_packets(connection);
}

int64_t quic_connection_deadline(const struct quic_connection *connection) {
    if (connection->stream.state == STREAM_CLOSED || connection->wants_turn)
        return 0;
    int64_t deadline = MIN(expiry(connection), nudge_time(connection));
    if (!connection->answered)
        deadline = MIN(deadline, connection->heard + FIRST_ANSWER_TIME);
    return connection->linger_until != 0 ? MIN(deadline, connection->linger_until) : deadline;
}

bool quic_connection_is_over(const struct quic_connection *connection) {
    return connection->stream.released && connection->stream.state == STREAM_CLOSED;
}
