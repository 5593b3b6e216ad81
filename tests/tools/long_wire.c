/* A long, lossy wire between two TAP devices that it makes, for kernels without netem.
 * It prints a line when they exist, and runs until its standard input ends. */
#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"
#include "dataplane/port/waiter.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PACKET_LIMIT 1600
#define QUEUE_SIZE 65536

struct packet {
    int64_t due;
    size_t size;
    char bytes[PACKET_LIMIT];
};

struct settings {
    int64_t delay; /* each way */
    double loss, megabits;
};

/* One direction: a bottleneck with a round trip's worth of buffer, and then the delay. */
struct direction {
    int from, to;
    struct packet *queue;
    size_t head, tail;
    double busy_until;
};

static int open_tap(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    text_format(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return tap >= 0 && ioctl(tap, TUNSETIFF, &request) == 0 ? tap : -1;
}

static void take_in(struct direction *way, const struct settings *settings, int64_t now) {
    while (way->tail - way->head < QUEUE_SIZE) {
        struct packet *packet = &way->queue[way->tail % QUEUE_SIZE];
        ssize_t size = read(way->from, packet->bytes, PACKET_LIMIT);
        if (size <= 0)
            return;
        if (drand48() < settings->loss || way->busy_until > (double)(now + 2 * settings->delay))
            continue;
        way->busy_until = MAX(way->busy_until, (double)now) + 8 * (double)size / settings->megabits;
        packet->due = (int64_t)way->busy_until + settings->delay;
        packet->size = (size_t)size;
        way->tail++;
    }
}

static void let_out(struct direction *way, struct waiter *waiter, int64_t now) {
    for (; way->head < way->tail; way->head++) {
        const struct packet *packet = &way->queue[way->head % QUEUE_SIZE];
        if (packet->due > now) {
            waiter_until(waiter, packet->due);
            return;
        }
        if (write(way->to, packet->bytes, packet->size) < 0)
            continue; /* the device is down, which is one more loss */
    }
}

static void run(struct direction ways[2], const struct settings *settings) {
    struct waiter waiter = {};
    for (bool ended = false; !ended; waiter_sleep(&waiter)) {
        for (size_t i = 0; i < 2; i++) {
            take_in(&ways[i], settings, clock_steady());
            let_out(&ways[i], &waiter, clock_steady());
            waiter_watch(&waiter, ways[i].from, POLLIN, NULL);
        }
        waiter_watch(&waiter, STDIN_FILENO, POLLIN, &ended);
    }
    waiter_free(&waiter);
}

int main(int count, char **words) {
    if (count != 6) {
        fputs("usage: long-wire TAP TAP ROUND_TRIP_MS LOSS_PERCENT MBITS\n", stderr);
        return 2;
    }
    struct settings settings = {.delay = strtol(words[3], NULL, 10) * MILLISECOND / 2,
                                .loss = strtod(words[4], NULL) / 100,
                                .megabits = strtod(words[5], NULL)};
    int near = open_tap(words[1]), far = open_tap(words[2]);
    if (near < 0 || far < 0) {
        perror("cannot make a TAP device");
        return 1;
    }
    AUTO_FREE struct packet *queues = memory_zeroed((size_t)2 * QUEUE_SIZE, sizeof *queues);
    puts("ready");
    fflush(stdout);
    run((struct direction[]){{.from = near, .to = far, .queue = queues},
                             {.from = far, .to = near, .queue = queues + QUEUE_SIZE}},
        &settings);
    return 0;
}
