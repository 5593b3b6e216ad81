/* IPv4 and IPv6 socket addresses, and the networks that hold them. */
#pragma once

#include "dataplane/base/error.h"

#include <netinet/in.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

struct address_text {
    char text[INET6_ADDRSTRLEN + 8];
};

/* May wait for a name server. Prefers IPv4, which is all that a DPDK port speaks. */
bool address_resolve(const char *host, int port, struct address *address, struct error *error);
/* A numeric ADDRESS or ADDRESS/PREFIX. Without a prefix, `*prefix` is -1. */
bool address_parse(const char *text, struct address *address, int *prefix);
socklen_t address_size(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* Without the port; an IPv4 peer of an IPv6 socket is shown as IPv4. */
struct address_text address_host(const struct address *address);
struct address_text address_format(const struct address *address);
/* Whether the address matches a network such as 10.1.0.0/16 or a pattern such as 10.1.* */
bool address_matches(const struct address *address, const char *pattern);

/* A non-blocking socket of that type, bound to the address. */
int address_bind(const struct address *address, int type, struct error *error);
