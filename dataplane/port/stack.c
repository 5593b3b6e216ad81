#include "dataplane/port/stack.h"

#include "dataplane/base/buffer.h"

#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>

#define NEIGHBOURS 1024
#define NEIGHBOUR_FRESH (10 * SECOND)
#define ARP_INTERVAL (100 * MILLISECOND)
#define HELD_LIMIT 64
#define HELD_TIME SECOND
#define VLAN_TAG 4
#define VLAN_MASK 0xfff
#define ICMP_HEADER 8
#define TIME_TO_LIVE 64
/* Hardware type, protocol type and their address sizes: Ethernet and IPv4. */
#define ARP_KIND UINT64_C(0x000108000604)

static const uint8_t everyone[MAC_SIZE] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
static const uint8_t nobody[MAC_SIZE] = {};

struct neighbour {
    uint32_t ip;
    bool known;
    uint8_t mac[MAC_SIZE];
    int64_t next_question;
};

struct held_frame {
    uint32_t hop;
    int64_t time;
    struct buffer bytes;
};

struct stack {
    struct stack_options options;
    struct neighbour neighbours[NEIGHBOURS]; /* by the address's low bits */
    struct held_frame held[HELD_LIMIT];      /* a ring that overwrites its oldest */
    size_t next_held;
};

struct stack *stack_new(const struct stack_options *options) {
    struct stack *stack = memory_zeroed(1, sizeof *stack);
    stack->options = *options;
    return stack;
}

void stack_free(struct stack *stack) {
    for (size_t i = 0; i < HELD_LIMIT; i++)
        buffer_free(&stack->held[i].bytes);
    free(stack);
}

static uint8_t *put_big(uint8_t *at, uint64_t number, size_t width) {
    for (size_t i = 0; i < width; i++)
        at[i] = (uint8_t)(number >> 8 * (width - 1 - i));
    return at + width;
}

static uint8_t *put_mac(uint8_t *at, const uint8_t *mac) {
    memmove(at, mac, MAC_SIZE);
    return at + MAC_SIZE;
}

static uint16_t checksum(const uint8_t *bytes, size_t size) {
    uint32_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += i % 2 == 0 ? (uint32_t)bytes[i] << 8 : bytes[i];
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

static size_t link_header_size(const struct stack *stack) {
    return ETHER_HDR_LEN + (stack->options.vlan != 0 ? VLAN_TAG : 0);
}

size_t stack_header_size(const struct stack *stack) {
    return link_header_size(stack) + STACK_IP_HEADER + STACK_UDP_HEADER;
}

static uint8_t *put_ethernet(const struct stack *stack, uint8_t *at, const uint8_t *to,
                             uint16_t type) {
    at = put_mac(put_mac(at, to), stack->options.mac);
    if (stack->options.vlan != 0)
        at = put_big(put_big(at, ETHERTYPE_VLAN, 2), stack->options.vlan, 2);
    return put_big(at, type, 2);
}

static uint8_t *put_ip(const struct stack *stack, uint8_t *header, uint32_t to, uint8_t protocol,
                       size_t size) {
    uint8_t *at = put_big(header, IPVERSION << 12 | STACK_IP_HEADER / 4 << 8, 2);
    at = put_big(at, STACK_IP_HEADER + size, 2);
    at = put_big(at, IP_DF, 4);
    uint8_t *sum = put_big(at, TIME_TO_LIVE << 8 | protocol, 2);
    at = put_big(put_big(put_big(sum, 0, 2), stack->options.ip, 4), to, 4);
    put_big(sum, checksum(header, STACK_IP_HEADER), 2);
    return at;
}

static void send_arp(struct stack *stack, uint16_t operation, const uint8_t *mac, uint32_t ip) {
    uint8_t frame[ETH_ZLEN + VLAN_TAG] = {};
    uint8_t *at = put_ethernet(stack, frame, mac, ETHERTYPE_ARP);
    at = put_big(put_big(at, ARP_KIND, 6), operation, 2);
    at = put_big(put_mac(at, stack->options.mac), stack->options.ip, 4);
    put_big(put_mac(at, operation == ARPOP_REPLY ? mac : nobody), ip, 4);
    stack->options.transmit(stack->options.context, frame, sizeof frame);
}

void stack_announce(struct stack *stack) {
    memset(stack->neighbours, 0, sizeof stack->neighbours);
    send_arp(stack, ARPOP_REQUEST, everyone, stack->options.ip);
}

static void learn(struct stack *stack, uint32_t ip, const uint8_t *mac, int64_t now) {
    struct neighbour *neighbour = &stack->neighbours[ip % NEIGHBOURS];
    *neighbour =
        (struct neighbour){.ip = ip, .known = true, .next_question = now + NEIGHBOUR_FRESH};
    put_mac(neighbour->mac, mac);
    for (size_t i = 0; i < HELD_LIMIT; i++) {
        struct held_frame *held = &stack->held[(stack->next_held + i) % HELD_LIMIT];
        if (held->hop != ip)
            continue;
        held->hop = 0;
        put_mac(held->bytes.data, mac);
        if (now - held->time < HELD_TIME)
            stack->options.transmit(stack->options.context, held->bytes.data, held->bytes.size);
    }
}

static void receive_arp(struct stack *stack, struct scan *scan, int64_t now) {
    uint64_t kind = scan_big(scan, 6), operation = scan_big(scan, 2);
    const uint8_t *mac = scan_bytes(scan, MAC_SIZE);
    uint32_t sender = (uint32_t)scan_big(scan, 4);
    scan_bytes(scan, MAC_SIZE);
    bool for_us = scan_big(scan, 4) == stack->options.ip;
    if (scan->failed || mac == NULL || kind != ARP_KIND || sender == stack->options.ip)
        return;
    if (for_us && operation == ARPOP_REQUEST)
        send_arp(stack, ARPOP_REPLY, mac, sender);
    if (sender != 0 && (for_us || stack->neighbours[sender % NEIGHBOURS].ip == sender))
        learn(stack, sender, mac, now);
}

/* Turns the request into its reply in place. */
static void answer_ping(struct stack *stack, uint8_t *frame, uint32_t sender, struct scan *scan) {
    size_t size = scan_left(scan);
    if (size < ICMP_HEADER || scan->at[0] != ICMP_ECHO || checksum(scan->at, size) != 0)
        return;
    uint8_t *at = put_ethernet(stack, frame, frame + MAC_SIZE, ETHERTYPE_IP);
    at = put_ip(stack, at, sender, IPPROTO_ICMP, size);
    memmove(at, scan->at, size);
    put_big(at, ICMP_ECHOREPLY, 4);
    put_big(at + 2, checksum(at, size), 2);
    stack->options.transmit(stack->options.context, frame, (size_t)(at - frame) + size);
}

static bool receive_udp(const struct stack *stack, uint32_t sender, struct scan *scan,
                        struct datagram *datagram) {
    uint16_t from = (uint16_t)scan_big(scan, 2), to = (uint16_t)scan_big(scan, 2);
    size_t size = scan_big(scan, 2);
    scan_bytes(scan, 2);
    bool open = (to != 0 && to == stack->options.listen_port) ||
                (to > stack->options.lane_ports && to - stack->options.lane_ports < PORT_LANES);
    if (scan->failed || !open || size < STACK_UDP_HEADER ||
        size - STACK_UDP_HEADER > scan_left(scan))
        return false;
    *datagram = (struct datagram){
        .data = scan->at,
        .size = size - STACK_UDP_HEADER,
        .peer.v4 = {.sin_family = AF_INET, .sin_port = htons(from), .sin_addr = {htonl(sender)}}};
    return true;
}

static bool receive_ip(struct stack *stack, uint8_t *frame, struct scan *scan,
                       struct datagram *datagram) {
    const uint8_t *header = scan->at;
    size_t available = scan_left(scan), first = scan_big(scan, 2) >> 8, size = scan_big(scan, 2);
    size_t header_size = 4 * (first & 0xf);
    bool fragment = (scan_big(scan, 4) & (IP_MF | IP_OFFMASK)) != 0;
    uint8_t protocol = (uint8_t)(scan_big(scan, 4) >> 16);
    uint32_t sender = (uint32_t)scan_big(scan, 4), receiver = (uint32_t)scan_big(scan, 4);
    if (first >> 4 != IPVERSION || header_size < STACK_IP_HEADER || size < header_size ||
        size > available || fragment || receiver != stack->options.ip ||
        checksum(header, header_size) != 0)
        return false;
    struct scan payload = scan_over(header + header_size, size - header_size);
    if (protocol == IPPROTO_ICMP)
        answer_ping(stack, frame, sender, &payload);
    return protocol == IPPROTO_UDP && receive_udp(stack, sender, &payload, datagram);
}

bool stack_receive(struct stack *stack, uint8_t *frame, size_t size, int64_t now,
                   struct datagram *datagram) {
    struct scan scan = scan_over(frame, size);
    scan_bytes(&scan, (size_t)2 * MAC_SIZE);
    uint64_t type = scan_big(&scan, 2), vlan = 0;
    if (type == ETHERTYPE_VLAN) {
        vlan = scan_big(&scan, 2) & VLAN_MASK;
        type = scan_big(&scan, 2);
    }
    if (scan.failed || vlan != stack->options.vlan)
        return false;
    if (type == ETHERTYPE_ARP)
        receive_arp(stack, &scan, now);
    return type == ETHERTYPE_IP && receive_ip(stack, frame, &scan, datagram);
}

uint32_t stack_next_hop(const struct stack *stack, const struct address *peer) {
    if (peer->any.sa_family != AF_INET)
        return 0;
    uint32_t ip = ntohl(peer->v4.sin_addr.s_addr);
    return ((ip ^ stack->options.ip) & stack->options.mask) == 0 ? ip : stack->options.gateway;
}

/* A neighbour stays in use while it is asked again. */
static const struct neighbour *look_up(struct stack *stack, uint32_t hop, int64_t now) {
    struct neighbour *neighbour = &stack->neighbours[hop % NEIGHBOURS];
    if (neighbour->ip != hop)
        *neighbour = (struct neighbour){.ip = hop};
    if (now >= neighbour->next_question) {
        neighbour->next_question = now + ARP_INTERVAL;
        send_arp(stack, ARPOP_REQUEST, everyone, hop);
    }
    return neighbour;
}

bool stack_wrap(struct stack *stack, uint8_t *frame, size_t size, const struct address *peer,
                unsigned lane, int64_t now) {
    uint32_t hop = stack_next_hop(stack, peer);
    if (hop == 0)
        return false;
    const struct neighbour *neighbour = look_up(stack, hop, now);
    uint8_t *at = put_ethernet(stack, frame, neighbour->mac, ETHERTYPE_IP);
    at = put_ip(stack, at, ntohl(peer->v4.sin_addr.s_addr), IPPROTO_UDP, STACK_UDP_HEADER + size);
    at = put_big(at, lane == 0 ? stack->options.listen_port : stack->options.lane_ports + lane, 2);
    at = put_big(at, ntohs(peer->v4.sin_port), 2);
    put_big(put_big(at, STACK_UDP_HEADER + size, 2), 0, 2);
    if (neighbour->known)
        return true;
    struct held_frame *held = &stack->held[stack->next_held++ % HELD_LIMIT];
    held->hop = hop;
    held->time = now;
    held->bytes.size = 0;
    buffer_append(&held->bytes, frame, stack_header_size(stack) + size);
    return false;
}
