/* Bursts between a device's queues and the stack. A device cannot wake the loop, so the loop naps,
 * for longer the longer that the port has been quiet. */
#include "dataplane/base/log.h"
#include "dataplane/base/memory.h"
#include "dataplane/port/device.h"
#include "dataplane/port/stack.h"

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_random.h>

#define SHORTEST_NAP 100
#define QUEUED_LIMIT (2 * PORT_BURST) /* leaves room for the stack's own frames */
#define EPHEMERAL_PORTS 49152
#define EPHEMERAL_RANGE 16000

struct outgoing {
    struct rte_mbuf *packets[QUEUED_LIMIT];
    uint16_t count;
};

struct dpdk {
    struct port port;
    struct device device;
    struct stack_options stack_options;
    struct stack *stack;
    size_t header_size;
    struct rte_mbuf *received[PORT_BURST], *reserved;
    uint16_t received_count, next_queue;
    struct outgoing outgoing[DPDK_QUEUE_LIMIT];
    size_t queued;
    int64_t now, heard, active; /* the turn's time, and of the last packet in, and in or out */
};

static void dpdk_flush(struct port *port) {
    struct dpdk *dpdk = (struct dpdk *)port;
    for (uint16_t queue = 0; queue < dpdk->device.queues && dpdk->queued > 0; queue++) {
        struct outgoing *out = &dpdk->outgoing[queue];
        uint16_t gone = out->count;
        if (dpdk->device.up)
            gone = rte_eth_tx_burst(dpdk->device.id, queue, out->packets, out->count);
        else
            rte_pktmbuf_free_bulk(out->packets, out->count);
        if (dpdk->device.up && gone > 0)
            dpdk->active = dpdk->now;
        out->count -= gone;
        dpdk->queued -= gone;
        memmove(out->packets, out->packets + gone, out->count * sizeof(struct rte_mbuf *));
    }
}

static void enqueue(struct dpdk *dpdk, unsigned flow, struct rte_mbuf *packet, size_t size) {
    struct outgoing *out = &dpdk->outgoing[flow % dpdk->device.queues];
    if (out->count == QUEUED_LIMIT || rte_pktmbuf_append(packet, (uint16_t)size) == NULL) {
        rte_pktmbuf_free(packet);
        return;
    }
    out->packets[out->count++] = packet;
    dpdk->queued++;
}

static void transmit_for_stack(void *context, const uint8_t *frame, size_t size) {
    struct dpdk *dpdk = context;
    struct rte_mbuf *packet = rte_pktmbuf_alloc(dpdk->device.pool);
    if (packet == NULL)
        return;
    memcpy(rte_pktmbuf_mtod(packet, void *), frame, MIN(size, rte_pktmbuf_tailroom(packet)));
    enqueue(dpdk, 0, packet, size);
}

/* Takes one burst from the first queue that has any, starting after the last one used. */
static void receive_burst(struct dpdk *dpdk) {
    rte_pktmbuf_free_bulk(dpdk->received, dpdk->received_count);
    dpdk->received_count = 0;
    for (uint16_t i = 0; dpdk->device.up && i < dpdk->device.queues; i++) {
        dpdk->next_queue = (uint16_t)((dpdk->next_queue + 1) % dpdk->device.queues);
        dpdk->received_count =
            rte_eth_rx_burst(dpdk->device.id, dpdk->next_queue, dpdk->received, PORT_BURST);
        if (dpdk->received_count > 0) {
            dpdk->heard = dpdk->active = dpdk->now;
            return;
        }
    }
}

static void renew_stack(struct dpdk *dpdk) {
    if (dpdk->stack != NULL)
        stack_free(dpdk->stack);
    memcpy(dpdk->stack_options.mac, dpdk->device.mac.addr_bytes, MAC_SIZE);
    dpdk->stack = stack_new(&dpdk->stack_options);
}

static size_t dpdk_receive(struct port *port, struct datagram *datagrams, int64_t now) {
    struct dpdk *dpdk = (struct dpdk *)port;
    dpdk->now = now;
    if (device_tend(&dpdk->device, dpdk->heard, now)) {
        if (memcmp(dpdk->stack_options.mac, dpdk->device.mac.addr_bytes, MAC_SIZE) != 0)
            renew_stack(dpdk);
        stack_announce(dpdk->stack);
    }
    receive_burst(dpdk);
    size_t count = 0;
    for (uint16_t i = 0; i < dpdk->received_count; i++) {
        struct rte_mbuf *packet = dpdk->received[i];
        count += stack_receive(dpdk->stack, rte_pktmbuf_mtod(packet, uint8_t *), packet->data_len,
                               now, &datagrams[count]);
    }
    return count;
}

static uint8_t *dpdk_reserve(struct port *port) {
    struct dpdk *dpdk = (struct dpdk *)port;
    if (dpdk->queued >= PORT_BURST)
        dpdk_flush(port);
    if (dpdk->reserved == NULL)
        dpdk->reserved = rte_pktmbuf_alloc(dpdk->device.pool);
    /* While the link is down nothing is taken, so QUIC starts no back-off for it. */
    if (!dpdk->device.up || dpdk->queued >= PORT_BURST || dpdk->reserved == NULL)
        return NULL;
    return rte_pktmbuf_mtod_offset(dpdk->reserved, uint8_t *, dpdk->header_size);
}

static void offload_checksum(const struct dpdk *dpdk, struct rte_mbuf *packet) {
    size_t link_size = dpdk->header_size - STACK_IP_HEADER - STACK_UDP_HEADER;
    struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod_offset(packet, struct rte_ipv4_hdr *, link_size);
    packet->l2_len = link_size;
    packet->l3_len = STACK_IP_HEADER;
    packet->ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
    ((struct rte_udp_hdr *)(ip + 1))->dgram_cksum = rte_ipv4_phdr_cksum(ip, packet->ol_flags);
}

static void dpdk_send(struct port *port, const struct address *peer, unsigned lane, size_t size) {
    struct dpdk *dpdk = (struct dpdk *)port;
    struct rte_mbuf *packet = dpdk->reserved;
    if (!stack_wrap(dpdk->stack, rte_pktmbuf_mtod(packet, uint8_t *), size, peer, lane, dpdk->now))
        return;
    dpdk->reserved = NULL;
    if (dpdk->device.checksums)
        offload_checksum(dpdk, packet);
    enqueue(dpdk, lane + ntohs(peer->v4.sin_port), packet, dpdk->header_size + size);
}

static void dpdk_wait(struct port *port, struct waiter *waiter, int64_t now) {
    struct dpdk *dpdk = (struct dpdk *)port;
    int64_t nap = MIN(MAX(now - dpdk->active, SHORTEST_NAP),
                      waiter->longest_nap > 0 ? waiter->longest_nap : USUAL_NAP);
    if (!dpdk->device.up)
        nap = dpdk->device.next_check - now;
    waiter_until(waiter, dpdk->received_count == PORT_BURST ? 0 : now + nap);
}

static bool dpdk_reaches(struct port *port, const struct address *peer, struct error *error) {
    return stack_next_hop(((struct dpdk *)port)->stack, peer) != 0 ||
           error_refuse(error, "give an IPv4 address on the port's network, or name a gateway",
                        "the DPDK port has no route to %s", address_host(peer).text);
}

static void dpdk_close(struct port *port) {
    struct dpdk *dpdk = (struct dpdk *)port;
    device_close(&dpdk->device);
    stack_free(dpdk->stack);
    free(dpdk);
}

static bool parse_ipv4(const char *text, uint32_t *ip, int *prefix) {
    struct address address;
    bool valid = address_parse(text, &address, prefix) && address.any.sa_family == AF_INET;
    *ip = ntohl(address.v4.sin_addr.s_addr);
    return valid;
}

static bool parse_addresses(const struct dpdk_options *options, struct stack_options *stack,
                            struct error *error) {
    const char *own = options->address != NULL ? options->address : "";
    int prefix;
    if (!parse_ipv4(own, &stack->ip, &prefix) || prefix < 1)
        return error_refuse(error, "give an IPv4 address and its prefix, such as 10.0.0.1/24",
                            "\"%s\" is no address for a DPDK port", own);
    stack->mask = UINT32_MAX << (32 - prefix);
    if (options->gateway != NULL && (!parse_ipv4(options->gateway, &stack->gateway, &prefix) ||
                                     ((stack->gateway ^ stack->ip) & stack->mask) != 0))
        return error_refuse(error, "give the address of a router on that network",
                            "the gateway %s is not on the network %s", options->gateway, own);
    const struct address *listen = options->listen;
    if (listen == NULL)
        return true;
    stack->listen_port = ntohs(listen->v4.sin_port);
    uint32_t ip = ntohl(listen->v4.sin_addr.s_addr);
    return (listen->any.sa_family == AF_INET && (ip == INADDR_ANY || ip == stack->ip)) ||
           error_refuse(error, "listen on the DPDK port's own address",
                        "cannot listen on %s: the DPDK port is %s", address_host(listen).text, own);
}

struct port *dpdk_open(const struct dpdk_options *options, struct error *error) {
    struct dpdk *dpdk = memory_zeroed(1, sizeof *dpdk);
    struct device *device = &dpdk->device;
    struct stack_options stack = {
        .vlan = (uint16_t)options->vlan, .transmit = transmit_for_stack, .context = dpdk};
    if (!parse_addresses(options, &stack, error) || !device_open(device, options, error)) {
        free(dpdk);
        return NULL;
    }
    stack.lane_ports = (uint16_t)(EPHEMERAL_PORTS + rte_rand_max(EPHEMERAL_RANGE));
    dpdk->stack_options = stack;
    renew_stack(dpdk);
    dpdk->header_size = stack_header_size(dpdk->stack);
    dpdk->port = (struct port){.receive = dpdk_receive,
                               .reserve = dpdk_reserve,
                               .send = dpdk_send,
                               .flush = dpdk_flush,
                               .wait = dpdk_wait,
                               .close = dpdk_close,
                               .reaches = dpdk_reaches,
                               .payload_limit = device->mtu - STACK_IP_HEADER - STACK_UDP_HEADER,
                               .shared_memory = device->memif != NULL,
                               .node = device->node};
    log_info(EVENT_LINK, "DPDK port %.*s has address %s, MTU %u and %u queue%s%s%s",
             (int)strcspn(options->device, ","), options->device, options->address, device->mtu,
             device->queues, device->queues == 1 ? "" : "s",
             device->checksums ? "; it computes checksums" : "",
             rte_eal_has_hugepages() ? "; packets lie in hugepages" : "");
    return &dpdk->port;
}
