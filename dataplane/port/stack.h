/* As much of a network stack as a DPDK port needs: Ethernet with one VLAN, ARP, IPv4 without
 * fragments, ping replies and UDP. It touches no device and no clock. One thread uses it.
 *
 * UDP checksums are not verified, and are sent only where the device computes them: QUIC
 * authenticates every byte, and a kernel peer behind veth leaves them unfinished. */
#pragma once

#include "dataplane/port/port.h"

#define MAC_SIZE 6
#define STACK_IP_HEADER 20
#define STACK_UDP_HEADER 8

/* Addresses and ports are in host order. */
struct stack_options {
    uint8_t mac[MAC_SIZE];
    uint32_t ip, mask, gateway; /* a gateway of 0 is none */
    uint16_t vlan;              /* 0: untagged */
    uint16_t listen_port;       /* lane 0, or 0 */
    uint16_t lane_ports;        /* lane n has this port + n */
    /* Sends a frame that the stack itself has made or held back. */
    void (*transmit)(void *context, const uint8_t *frame, size_t size);
    void *context;
};

struct stack;

struct stack *stack_new(const struct stack_options *options);
void stack_free(struct stack *stack);

/* True if the frame holds a datagram for this host. Answers ARP and ping, changing the frame. */
bool stack_receive(struct stack *stack, uint8_t *frame, size_t size, int64_t now,
                   struct datagram *datagram);
/* The bytes that go before a payload. */
size_t stack_header_size(const struct stack *stack);
/* Writes those bytes before a payload of `size`. False if the frame cannot go yet: the stack then
 * keeps a copy until the next hop has answered ARP. */
bool stack_wrap(struct stack *stack, uint8_t *frame, size_t size, const struct address *peer,
                unsigned lane, int64_t now);
/* The neighbour through which a peer is reached, or 0. */
uint32_t stack_next_hop(const struct stack *stack, const struct address *peer);
/* For when the link has come up: forgets the neighbours and tells them this host's address. */
void stack_announce(struct stack *stack);
