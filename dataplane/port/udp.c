/* The kernel's UDP, a burst to a system call. Segmentation offload is not used: over veth and
 * virtio it hands a DPDK peer whole super-packets, which that cannot take. */
#include "dataplane/base/memory.h"
#include "dataplane/port/port.h"

#include <errno.h>
#include <unistd.h>

#define SOCKET_BUFFER (8 * MIB)
#define HEADERS_V4 28
#define HEADERS_V6 48

struct burst {
    struct mmsghdr messages[PORT_BURST];
    struct iovec vectors[PORT_BURST];
    struct address peers[PORT_BURST];
    uint8_t payloads[PORT_BURST][PORT_LARGEST_MTU];
};

struct udp {
    struct port port;
    int socket;
    bool readable;
    struct burst in, out;
    unsigned sent, queued; /* of `out` */
};

static void describe(struct burst *burst, unsigned place, size_t size, socklen_t peer_size) {
    burst->vectors[place] = (struct iovec){burst->payloads[place], size};
    burst->messages[place].msg_hdr = (struct msghdr){.msg_name = &burst->peers[place],
                                                     .msg_namelen = peer_size,
                                                     .msg_iov = &burst->vectors[place],
                                                     .msg_iovlen = 1};
}

static size_t udp_receive(struct port *port, struct datagram *datagrams, UNUSED int64_t now) {
    struct udp *udp = (struct udp *)port;
    if (!udp->readable)
        return 0;
    for (unsigned i = 0; i < PORT_BURST; i++)
        describe(&udp->in, i, PORT_LARGEST_MTU, sizeof(struct address));
    int count = recvmmsg(udp->socket, udp->in.messages, PORT_BURST, 0, NULL);
    udp->readable = count == PORT_BURST;
    for (int i = 0; i < count; i++)
        datagrams[i] =
            (struct datagram){udp->in.payloads[i], udp->in.messages[i].msg_len, udp->in.peers[i]};
    return count > 0 ? (size_t)count : 0;
}

static void udp_flush(struct port *port) {
    struct udp *udp = (struct udp *)port;
    while (udp->sent < udp->queued) {
        int count =
            sendmmsg(udp->socket, udp->out.messages + udp->sent, udp->queued - udp->sent, 0);
        if (count < 0 && errno == EAGAIN)
            return;
        /* A datagram that has no route or is too large is lost like any other. */
        udp->sent += count > 0 ? (unsigned)count : 1;
    }
    udp->sent = udp->queued = 0;
}

static uint8_t *udp_reserve(struct port *port) {
    struct udp *udp = (struct udp *)port;
    if (udp->queued == PORT_BURST)
        udp_flush(port);
    return udp->queued < PORT_BURST ? udp->out.payloads[udp->queued] : NULL;
}

static void udp_send(struct port *port, const struct address *peer, UNUSED unsigned lane,
                     size_t size) {
    struct udp *udp = (struct udp *)port;
    udp->out.peers[udp->queued] = *peer;
    describe(&udp->out, udp->queued++, size, address_size(peer));
}

static void udp_wait(struct port *port, struct waiter *waiter, UNUSED int64_t now) {
    struct udp *udp = (struct udp *)port;
    waiter_watch(waiter, udp->socket, udp->queued > 0 ? POLLIN | POLLOUT : POLLIN, &udp->readable);
}

static void udp_close(struct port *port) {
    close(((struct udp *)port)->socket);
    free(port);
}

/* These are wishes: the kernel caps the buffers, and the link works without any of them. */
static void tune(int socket) {
    int size = SOCKET_BUFFER, whole = IP_PMTUDISC_DO;
    setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    setsockopt(socket, IPPROTO_IP, IP_MTU_DISCOVER, &whole, sizeof whole);
    setsockopt(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, &whole, sizeof whole);
}

struct port *udp_open(const struct address *local, int mtu, struct error *error) {
    int socket = address_bind(local, SOCK_DGRAM, error);
    if (socket < 0)
        return NULL;
    tune(socket);
    struct udp *udp = memory_zeroed(1, sizeof *udp);
    size_t headers = local->any.sa_family == AF_INET6 ? HEADERS_V6 : HEADERS_V4;
    udp->socket = socket;
    udp->port = (struct port){.receive = udp_receive,
                              .reserve = udp_reserve,
                              .send = udp_send,
                              .flush = udp_flush,
                              .wait = udp_wait,
                              .close = udp_close,
                              .payload_limit = (size_t)(mtu ? mtu : PORT_STANDARD_MTU) - headers,
                              .node = -1};
    return &udp->port;
}
