/* The sending side of one connection: passes a trail's frames, unopened, from wherever the
 * collector's copy ends. It reaches the peer only through a stream and files only through a disk,
 * and is told the time, so a simulator can drive it. One thread uses it. */
#pragma once

#include "dataplane/link/channel.h"
#include "dataplane/trail/reader.h"

/* A bandwidth cap that pumps share. Each frame books its time on the link, in turn. */
struct throttle {
    uint64_t bytes_per_second; /* 0: no cap */
    int64_t booked_until;
};

struct pump_options {
    const char *trail;        /* the local prefix */
    const char *remote_trail; /* as the collector's home knows it */
    const char *sender;       /* the same for each connection of one pump */
    bool has_delivered;       /* so an empty remote trail has lost what it had */
    bool only_encrypted;      /* ENCRYPTTRAIL, which a pump cannot do itself */
    struct throttle *throttle;
    struct counters *counters; /* may be NULL */
    struct disk *disk;         /* NULL for the kernel's */
};

/* The strings of the options must outlast the pump. */
struct pump {
    struct pump_options options;
    struct channel channel;
    struct trail_reader *reader; /* NULL until the collector's welcome */
    bool greeted;
    bool trail_moved; /* the reader may have more; its descriptor sets this again */
    uint64_t sent_bytes, taken_bytes;
    int64_t resume_time;   /* under the cap */
    struct mark sent;      /* after the last frame that the collector has or will get */
    struct mark durable;   /* after the last frame that the collector has synced */
    struct progress heard; /* of the readers of the remote trail */
    bool has_heard;
    bool news; /* set when either of those two changes; the owner clears it */
};

/* End it with pump_close. */
void pump_begin(struct pump *pump, const struct pump_options *options, struct channel channel);
void pump_close(struct pump *pump);
/* Does all that can be done now. After false, the pump can only be closed. */
bool pump_step(struct pump *pump, int64_t now, struct error *error);
void pump_wait(struct pump *pump, struct waiter *waiter);
