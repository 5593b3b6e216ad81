/* The TLS 1.3 handshake that both transports use: a pre-shared key proves each side to the other,
 * and an X25519 exchange keeps recorded traffic safe from a key that leaks later. */
#pragma once

#include "dataplane/link/stream.h"

#include <gnutls/gnutls.h>

struct handshake {
    gnutls_session_t session;
    gnutls_psk_client_credentials_t client;
    gnutls_psk_server_credentials_t server;
    struct keys *keys;
    struct stream *stream;
};

/* The struct must stay in place. On false the stream is closed. */
bool handshake_begin(struct handshake *handshake, struct stream *stream, struct keys *keys,
                     bool server);
/* Opens the stream, once GnuTLS has finished. */
void handshake_finish(struct handshake *handshake);
/* Closes the stream for a TLS alert that either side has raised during the handshake. */
void handshake_fail(struct handshake *handshake, int alert);
void handshake_free(struct handshake *handshake);
