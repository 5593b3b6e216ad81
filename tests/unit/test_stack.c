#include "dataplane/base/buffer.h"
#include "dataplane/port/stack.h"
#include "tests/unit/support.h"

#define PORT 7809
#define IP_HEADER 14

struct node {
    struct stack *stack;
    struct address address;
    struct buffer sent; /* the last frame that the stack transmitted */
    int transmissions;
};

static void keep(void *context, const uint8_t *frame, size_t size) {
    struct node *node = context;
    node->sent.size = 0;
    buffer_append(&node->sent, frame, size);
    node->transmissions++;
}

static void begin(struct node *node, uint8_t number, uint16_t vlan) {
    struct stack_options options = {.mac = {2, 0, 0, 0, 0, number},
                                    .ip = 0xc0000200 + number,
                                    .mask = 0xffffff00,
                                    .vlan = vlan,
                                    .listen_port = PORT,
                                    .lane_ports = 50000,
                                    .transmit = keep,
                                    .context = node};
    *node = (struct node){.stack = stack_new(&options),
                          .address.v4 = {AF_INET, htons(PORT), {htonl(options.ip)}, {}}};
    buffer_reserve(&node->sent, PORT_STANDARD_MTU);
}

static void end(struct node *node) {
    stack_free(node->stack);
    buffer_free(&node->sent);
}

static bool deliver(struct node *from, struct node *to, struct datagram *datagram) {
    return stack_receive(to->stack, from->sent.data, from->sent.size, 0, datagram);
}

static bool wrap(struct node *from, struct node *to, uint8_t *frame, int64_t now) {
    memcpy(frame + stack_header_size(from->stack), "hello", 6);
    return stack_wrap(from->stack, frame, 6, &to->address, 3, now);
}

/* Leaves the first datagram in `a->sent`. */
static void introduce(struct node *a, struct node *b) {
    uint8_t frame[64];
    struct datagram datagram;
    assert_false(wrap(a, b, frame, 0));
    assert_false(deliver(a, b, &datagram));
    assert_false(deliver(b, a, &datagram));
}

static void a_datagram_waits_for_arp_and_then_arrives(UNUSED void **state) {
    for (uint16_t vlan = 0; vlan < 2; vlan++) {
        struct node a, b;
        struct datagram datagram;
        begin(&a, 1, vlan);
        begin(&b, 2, vlan);
        introduce(&a, &b);
        assert_true(deliver(&a, &b, &datagram));
        assert_int_equal(datagram.size, 6);
        assert_string_equal(datagram.data, "hello");
        assert_string_equal(address_format(&datagram.peer).text, "192.0.2.1:50003");
        end(&a);
        end(&b);
    }
}

static void an_old_neighbour_is_asked_again_and_stays_in_use(UNUSED void **state) {
    struct node a, b;
    uint8_t frame[64];
    begin(&a, 1, 0);
    begin(&b, 2, 0);
    introduce(&a, &b);
    int before = a.transmissions;
    assert_true(wrap(&a, &b, frame, SECOND));
    assert_int_equal(a.transmissions, before);
    assert_true(wrap(&a, &b, frame, MINUTE));
    assert_true(wrap(&a, &b, frame, MINUTE + 1));
    assert_int_equal(a.transmissions, before + 1);
    end(&a);
    end(&b);
}

static void short_damaged_and_foreign_frames_are_dropped(UNUSED void **state) {
    struct node a, b, tagged;
    struct datagram datagram;
    begin(&a, 1, 0);
    begin(&b, 2, 0);
    begin(&tagged, 2, 9);
    introduce(&a, &b);
    for (size_t size = 0; size < a.sent.size; size++)
        assert_false(stack_receive(b.stack, a.sent.data, size, 0, &datagram));
    for (size_t bit = 0; bit < (size_t)8 * STACK_IP_HEADER; bit++) {
        a.sent.data[IP_HEADER + bit / 8] ^= 1 << bit % 8;
        assert_false(deliver(&a, &b, &datagram));
        a.sent.data[IP_HEADER + bit / 8] ^= 1 << bit % 8;
    }
    assert_false(deliver(&a, &a, &datagram));
    assert_false(deliver(&a, &tagged, &datagram));
    assert_true(deliver(&a, &b, &datagram));
    end(&a);
    end(&b);
    end(&tagged);
}

static void addresses_match_networks_and_patterns(UNUSED void **state) {
    static const struct {
        const char *address, *pattern;
        bool matches;
    } cases[] = {
        {"10.1.2.3", "10.1.2.3", true},
        {"10.1.2.3", "10.1.2.30", false},
        {"10.1.2.3", "10.1.*", true},
        {"10.11.2.3", "10.1.*", false},
        {"10.1.2.3", "10.1.0.0/22", true},
        {"10.1.4.3", "10.1.0.0/22", false},
        {"::ffff:10.1.2.3", "10.0.0.0/8", true},
        {"2001:db8::1", "2001:DB8::/32", true},
        {"2001:db8::1", "0.0.0.0/0", false},
        {"10.1.2.3", "10.1.2.3/33", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        int prefix;
        assert_true(address_parse(cases[i].address, &address, &prefix));
        assert_int_equal(address_matches(&address, cases[i].pattern), cases[i].matches);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_datagram_waits_for_arp_and_then_arrives),
        cmocka_unit_test(an_old_neighbour_is_asked_again_and_stays_in_use),
        cmocka_unit_test(short_damaged_and_foreign_frames_are_dropped),
        cmocka_unit_test(addresses_match_networks_and_patterns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
