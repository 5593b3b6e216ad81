#include "dataplane/link/handshake.h"

#define PRIORITIES                                                                                 \
    "NONE:+VERS-TLS1.3:+ECDHE-PSK:+GROUP-X25519:+AES-128-GCM:+CHACHA20-POLY1305:+AEAD:+SIGN-ALL:"  \
    "%DISABLE_TLS13_COMPAT_MODE"
#define APPLICATION "strait"
#define HANDSHAKE_SIZE_LIMIT (16 * KIB)
/* GnuTLS then goes on with a random key, so an unknown key fails just as a wrong one does. */
#define UNKNOWN_KEY 1
/* The pump hears of an internal error, and dials again. */
#define NOT_NOW (-1)

static int find_key(gnutls_session_t session, const char *name, gnutls_datum_t *secret) {
    struct handshake *handshake = gnutls_db_get_ptr(session);
    keys_refresh(handshake->keys);
    const struct key *key = keys_find(handshake->keys, name);
    if (key == NULL)
        return keys_are_settled(handshake->keys) ? UNKNOWN_KEY : NOT_NOW;
    secret->data = gnutls_malloc(KEY_SIZE);
    if (secret->data == NULL)
        return NOT_NOW;
    memcpy(secret->data, key->secret, KEY_SIZE);
    secret->size = KEY_SIZE;
    memcpy(handshake->stream->key_name, key->name, KEY_NAME_SIZE);
    return 0;
}

static bool accept_any_key(struct handshake *handshake) {
    if (gnutls_psk_allocate_server_credentials(&handshake->server) != 0)
        return false;
    gnutls_psk_set_server_credentials_function(handshake->server, find_key);
    /* The session's own pointer belongs to ngtcp2; there is no session database to need this. */
    gnutls_db_set_ptr(handshake->session, handshake);
    return gnutls_credentials_set(handshake->session, GNUTLS_CRD_PSK, handshake->server) == 0;
}

static bool offer_first_key(struct handshake *handshake) {
    keys_refresh(handshake->keys);
    const struct key *key = keys_first(handshake->keys);
    gnutls_datum_t secret = {(uint8_t *)key->secret, KEY_SIZE};
    memcpy(handshake->stream->key_name, key->name, KEY_NAME_SIZE);
    return gnutls_psk_allocate_client_credentials(&handshake->client) == 0 &&
           gnutls_psk_set_client_credentials(handshake->client, key->name, &secret,
                                             GNUTLS_PSK_KEY_RAW) == 0 &&
           gnutls_credentials_set(handshake->session, GNUTLS_CRD_PSK, handshake->client) == 0;
}

bool handshake_begin(struct handshake *handshake, struct stream *stream, struct keys *keys,
                     bool server) {
    *handshake = (struct handshake){.keys = keys, .stream = stream};
    unsigned flags = (server ? GNUTLS_SERVER : GNUTLS_CLIENT) | GNUTLS_NONBLOCK |
                     GNUTLS_NO_TICKETS | GNUTLS_NO_SIGNAL;
    gnutls_datum_t application = {(uint8_t *)APPLICATION, sizeof APPLICATION - 1};
    if (gnutls_init(&handshake->session, flags) != 0 ||
        gnutls_priority_set_direct(handshake->session, PRIORITIES, NULL) != 0 ||
        gnutls_alpn_set_protocols(handshake->session, &application, 1, GNUTLS_ALPN_MANDATORY) ||
        !(server ? accept_any_key(handshake) : offer_first_key(handshake))) {
        stream_lose(stream, "cannot set up TLS");
        return false;
    }
    gnutls_handshake_set_max_packet_length(handshake->session, HANDSHAKE_SIZE_LIMIT);
    gnutls_handshake_set_timeout(handshake->session, 0);
    return true;
}

void handshake_finish(struct handshake *handshake) {
    if (gnutls_kx_get(handshake->session) != GNUTLS_KX_ECDHE_PSK)
        handshake_fail(handshake, GNUTLS_A_INSUFFICIENT_SECURITY);
    else if (handshake->stream->state == STREAM_CONNECTING)
        handshake->stream->state = STREAM_OPEN;
}

static bool means_wrong_key(int alert) {
    return alert == GNUTLS_A_ILLEGAL_PARAMETER || alert == GNUTLS_A_UNKNOWN_PSK_IDENTITY ||
           alert == GNUTLS_A_DECRYPT_ERROR || alert == GNUTLS_A_HANDSHAKE_FAILURE ||
           alert == GNUTLS_A_INSUFFICIENT_SECURITY;
}

void handshake_fail(struct handshake *handshake, int alert) {
    struct stream *stream = handshake->stream;
    const char *name = gnutls_alert_get_name((gnutls_alert_description_t)alert);
    if (stream->state != STREAM_CONNECTING || !means_wrong_key(alert)) {
        stream_lose(stream, "TLS failed: %s", name != NULL ? name : "unknown alert");
        return;
    }
    stream->state = STREAM_CLOSED;
    error_refuse(&stream->error, "give both ends a copy of the same key file", STREAM_WRONG_KEY);
}

void handshake_free(struct handshake *handshake) {
    if (handshake->session != NULL)
        gnutls_deinit(handshake->session);
    if (handshake->client != NULL)
        gnutls_psk_free_client_credentials(handshake->client);
    if (handshake->server != NULL)
        gnutls_psk_free_server_credentials(handshake->server);
}
