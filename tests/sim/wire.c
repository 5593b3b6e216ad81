#include "tests/sim/wire.h"

#include "tests/unit/support.h"

static struct wire_end *other(struct wire_end *end) {
    return &end->wire->ends[end == &end->wire->ends[0]];
}

static void copy(struct flight *to, const struct flight *from) {
    memmove(to, from, offsetof(struct flight, bytes) + from->size);
}

static size_t receive(struct port *port, struct datagram *datagrams, int64_t now) {
    struct wire_end *end = (struct wire_end *)port;
    size_t count = 0, kept = 0;
    for (size_t i = 0; i < end->count; i++) {
        const struct flight *flight = &end->coming[i];
        if (flight->due <= now && count < PORT_BURST) {
            copy(&end->arrived[count], flight);
            datagrams[count] =
                (struct datagram){end->arrived[count].bytes, flight->size, other(end)->address};
            count++;
        } else if (kept++ != i) {
            copy(&end->coming[kept - 1], flight);
        }
    }
    end->count = kept;
    return count;
}

static uint8_t *reserve(struct port *port) {
    return ((struct wire_end *)port)->going.bytes;
}

static void send_datagram(struct port *port, UNUSED const struct address *peer,
                          UNUSED unsigned lane, size_t size) {
    struct wire_end *end = (struct wire_end *)port, *to = other(end);
    struct wire *wire = end->wire;
    if (wire->parted || random_below(wire->random, 100) < wire->loss)
        return;
    end->going.size = size;
    int copies = random_below(wire->random, 100) < wire->repeats ? 2 : 1;
    for (; copies > 0 && to->count < WIRE_CAPACITY; copies--) {
        end->going.due = *wire->now + wire->delay +
                         (int64_t)random_below(wire->random, (uint64_t)wire->jitter + 1);
        copy(&to->coming[to->count++], &end->going);
    }
}

static void do_nothing(UNUSED struct port *port) {
}

void wire_begin(struct wire *wire, uint64_t *random, const int64_t *now) {
    wire->random = random;
    wire->now = now;
    for (uint16_t i = 0; i < 2; i++) {
        struct wire_end *end = &wire->ends[i];
        end->wire = wire;
        end->address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(i + 1)};
        end->port = (struct port){.receive = receive,
                                  .reserve = reserve,
                                  .send = send_datagram,
                                  .flush = do_nothing,
                                  .close = do_nothing,
                                  .payload_limit = PORT_STANDARD_MTU - 28,
                                  .node = -1};
    }
}
