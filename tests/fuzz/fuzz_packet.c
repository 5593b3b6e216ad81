/* Ethernet frames into a DPDK port's stack. */
#include "dataplane/port/stack.h"
#include "tests/fuzz/fuzz.h"

#define IP_AT 14
#define CHECKSUM_AT (IP_AT + 10)

static void read_all(UNUSED void *context, const uint8_t *bytes, size_t size) {
    AUTO_BUFFER copy = {};
    buffer_append(&copy, bytes, size);
}

static void repair_checksum(uint8_t *frame) {
    uint32_t sum = frame[CHECKSUM_AT] = frame[CHECKSUM_AT + 1] = 0;
    for (size_t i = IP_AT; i < IP_AT + STACK_IP_HEADER; i += 2)
        sum += (uint32_t)frame[i] << 8 | frame[i + 1];
    sum = (sum & UINT16_MAX) + (sum >> 16);
    sum = ~(sum + (sum >> 16));
    frame[CHECKSUM_AT] = (uint8_t)(sum >> 8);
    frame[CHECKSUM_AT + 1] = (uint8_t)sum;
}

int fuzz_one(const uint8_t *data, size_t size) {
    struct scan input = scan_over(data, size);
    struct stack_options options = {.ip = 1, .gateway = 2, .listen_port = 1, .transmit = read_all};
    options.vlan = scan_byte(&input) % 2;
    struct stack *stack = stack_new(&options);
    for (int64_t now = 0; scan_left(&input) > 0; now += SECOND / 4) {
        struct scan piece = fuzz_piece(&input);
        size_t length = scan_left(&piece);
        AUTO_FREE uint8_t *frame = memory_zeroed(MAX(length, 1), 1);
        memcpy(frame, piece.at, length);
        if (length >= IP_AT + STACK_IP_HEADER && frame[0] % 2 == 0)
            repair_checksum(frame);
        struct datagram datagram;
        uint8_t reply[64] = {};
        if (stack_receive(stack, frame, length, now, &datagram)) {
            read_all(NULL, datagram.data, datagram.size);
            stack_wrap(stack, reply, 1, &datagram.peer, 0, now);
        }
    }
    stack_free(stack);
    return 0;
}
