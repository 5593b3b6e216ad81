#include "control/http/listener.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

/* Well away from the ports that Managers are given for their collectors. */
#define USUAL_PORT 9780
#define USUAL_PORT_COUNT 20
#define BACKLOG 64

/* libevent would answer in the clear if this returned NULL. */
static struct bufferevent *begin_tls(struct event_base *base, void *tls) {
    struct bufferevent *stream = bufferevent_openssl_socket_new(
        base, -1, SSL_new(tls), BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    if (stream == NULL)
        abort();
    return stream;
}

static bool open_tls(struct listener *listener, struct home *home, const struct http_config *config,
                     struct error *error) {
    AUTO_FREE char *certificate = home_path(home, "%s", config->certificate);
    AUTO_FREE char *key = home_path(home, "%s", config->key);
    SSL_CTX *tls = listener->tls = SSL_CTX_new(TLS_server_method());
    if (tls != NULL) /* so that a key with a passphrase fails, where OpenSSL would prompt */
        SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (tls != NULL && SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) == 1 &&
        SSL_CTX_use_certificate_chain_file(tls, certificate) == 1 &&
        SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(tls) == 1)
        return true;
    unsigned long cause = ERR_get_error();
    return error_refuse(error, "Name a readable PEM certificate and its key, without a passphrase.",
                        "HTTP cannot use %s and %s: %s", certificate, key,
                        ERR_SYSTEM_ERROR(cause) ? strerrordesc_np(ERR_GET_REASON(cause))
                                                : ERR_reason_error_string(cause));
}

/* A listening socket, or -1 with errno. The address is known to be numeric. */
static int listen_on(const char *address, int port) {
    char service[16];
    text_format(service, sizeof service, "%d", port);
    struct addrinfo wish = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, *found;
    errno = EADDRNOTAVAIL;
    if (getaddrinfo(address, service, &wish, &found) != 0)
        return -1;
    int listening = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool bound = listening >= 0 && evutil_make_listen_socket_reuseable(listening) == 0 &&
                 bind(listening, found->ai_addr, found->ai_addrlen) == 0 &&
                 listen(listening, BACKLOG) == 0;
    int cause = errno;
    freeaddrinfo(found);
    if (!bound && listening >= 0)
        close(listening);
    errno = cause;
    return bound ? listening : -1;
}

static int choose_port(const struct http_config *config) {
    if (config->port != 0)
        return listen_on(config->address, config->port);
    for (int port = USUAL_PORT; port < USUAL_PORT + USUAL_PORT_COUNT; port++) {
        int listening = listen_on(config->address, port);
        if (listening >= 0)
            return listening;
    }
    return listen_on(config->address, 0);
}

bool listener_open(struct listener *listener, struct evhttp *http, struct home *home,
                   const struct http_config *config, struct error *error) {
    if (config->certificate != NULL) {
        if (!open_tls(listener, home, config, error))
            return false;
        evhttp_set_bevcb(http, begin_tls, listener->tls);
    }
    int listening = choose_port(config);
    struct sockaddr_in6 bound = {}; /* the port is in the same place for IPv4 */
    socklen_t size = sizeof bound;
    if (listening < 0 || getsockname(listening, (struct sockaddr *)&bound, &size) != 0 ||
        evhttp_accept_socket(http, listening) != 0) {
        error_system(error, "HTTP cannot listen on %s, port %d", config->address, config->port);
        return error_hint(error,
                          "Change the HTTP line of dirprm/mgr.prm, or write HTTP OFF there.");
    }
    bool brackets = strchr(config->address, ':') != NULL;
    text_format(listener->url, sizeof listener->url, "http%s://%s%s%s:%d/",
                listener->tls != NULL ? "s" : "", brackets ? "[" : "", config->address,
                brackets ? "]" : "", ntohs(bound.sin6_port));
    return true;
}

void listener_close(struct listener *listener) {
    SSL_CTX_free(listener->tls);
}
