/* The Manager's HTTP server. It has a loop of its own and reads the home as any command does, so
 * no client can hold up the Manager. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"

struct server;

struct server *server_open(struct home *home, const struct http_config *config,
                           struct error *error);
const char *server_url(const struct server *server);
/* Cuts short the requests in hand. */
void server_close(struct server *server);
