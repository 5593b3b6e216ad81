/* Where the HTTP server listens, and its TLS. libevent's TLS is OpenSSL's, which libpq loads
 * anyway. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"

#include <event2/http.h>

struct listener {
    struct ssl_ctx_st *tls; /* or NULL */
    char url[320];
};

/* Without a PORT, it takes the first of the usual ports that is free, or else any. */
bool listener_open(struct listener *listener, struct evhttp *http, struct home *home,
                   const struct http_config *config, struct error *error);
/* After the server has been freed. */
void listener_close(struct listener *listener);
