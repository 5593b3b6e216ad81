#include "dataplane/port/address.h"

#include "dataplane/base/memory.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

bool address_resolve(const char *host, int port, struct address *address, struct error *error) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    size_t length = strlen(host);
    bool bracketed = length > 2 && host[0] == '[' && host[length - 1] == ']';
    AUTO_FREE char *name =
        bracketed ? memory_printf("%.*s", (int)length - 2, host + 1) : memory_text(host);
    AUTO_FREE char *service = memory_printf("%d", port);
    int result = getaddrinfo(name, service, &hints, &found);
    if (result != 0) {
        error_set(error, ERROR_TRANSIENT, "cannot find the address of %s: %s", host,
                  gai_strerror(result));
        return error_hint(error, "check the host's name, or give its address");
    }
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other != NULL; other = other->ai_next)
        if (chosen->ai_family != AF_INET && other->ai_family == AF_INET)
            chosen = other;
    *address = (struct address){};
    memcpy(address, chosen->ai_addr, MIN(chosen->ai_addrlen, sizeof *address));
    freeaddrinfo(found);
    return true;
}

bool address_parse(const char *text, struct address *address, int *prefix) {
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *host = memory_printf("%.*s", (int)(slash - text), text);
    bool v6 = strchr(host, ':') != NULL;
    *address = (struct address){.v6.sin6_family = v6 ? AF_INET6 : AF_INET};
    *prefix = -1;
    void *bytes = v6 ? (void *)&address->v6.sin6_addr : (void *)&address->v4.sin_addr;
    if (inet_pton(address->any.sa_family, host, bytes) != 1)
        return false;
    if (*slash == '\0')
        return true;
    char *end;
    long bits = strtol(slash + 1, &end, 10);
    *prefix = (int)bits;
    return end > slash + 1 && *end == '\0' && bits >= 0 && bits <= (v6 ? 128 : 32);
}

socklen_t address_size(const struct address *address) {
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

/* The host's bytes; `*size` is 4 for IPv4, mapped or not. */
static const uint8_t *host_bytes(const struct address *address, size_t *size) {
    *size = sizeof address->v4.sin_addr;
    if (address->any.sa_family != AF_INET6)
        return (const uint8_t *)&address->v4.sin_addr;
    if (!IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        *size = sizeof address->v6.sin6_addr;
    return address->v6.sin6_addr.s6_addr + sizeof address->v6.sin6_addr - *size;
}

static bool share_prefix(const struct address *a, const struct address *b, int prefix) {
    size_t size, other_size;
    const uint8_t *left = host_bytes(a, &size), *right = host_bytes(b, &other_size);
    size_t bits = prefix < 0 ? 8 * size : MIN((size_t)prefix, 8 * size), whole = bits / 8;
    return size == other_size && memcmp(left, right, whole) == 0 &&
           (bits % 8 == 0 || (left[whole] ^ right[whole]) >> (8 - bits % 8) == 0);
}

bool address_equal(const struct address *a, const struct address *b) {
    return a->v4.sin_port == b->v4.sin_port && share_prefix(a, b, -1);
}

struct address_text address_host(const struct address *address) {
    struct address_text host = {};
    size_t size;
    const uint8_t *bytes = host_bytes(address, &size);
    inet_ntop(size == sizeof(struct in_addr) ? AF_INET : AF_INET6, bytes, host.text,
              sizeof host.text);
    return host;
}

struct address_text address_format(const struct address *address) {
    struct address_text host = address_host(address), whole;
    text_format(whole.text, sizeof whole.text, strchr(host.text, ':') ? "[%s]:%u" : "%s:%u",
                host.text, ntohs(address->v4.sin_port));
    return whole;
}

bool address_matches(const struct address *address, const char *pattern) {
    struct address network;
    int prefix;
    if (address_parse(pattern, &network, &prefix))
        return share_prefix(address, &network, prefix);
    return fnmatch(pattern, address_host(address).text, FNM_CASEFOLD) == 0;
}

int address_bind(const struct address *address, int type, struct error *error) {
    int descriptor = socket(address->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* On UDP the option would let two instances share a port, each with half of the packets. */
    int reuse = type == SOCK_STREAM;
    if (descriptor >= 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) == 0 &&
        bind(descriptor, &address->any, address_size(address)) == 0)
        return descriptor;
    error_system(error, "cannot listen on %s", address_format(address).text);
    error->code = ERROR_FAILED;
    error_hint(error, "choose an address of this host, and a port that nothing else uses");
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}
