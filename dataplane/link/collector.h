/* The receiving side of a remote trail: checks the frames of one pump at a time, hands them to the
 * trail's writer, and acknowledges them once they are synced. It reaches the peer only through a
 * stream and files only through the writer, so a simulator can drive it. One thread uses it. */
#pragma once

#include "dataplane/link/channel.h"
#include "dataplane/trail/writer.h"

/* Set `writer` and `counters` in a zeroed struct. Both are borrowed; `counters` may be NULL. */
struct collector {
    struct trail_writer *writer;
    struct counters *counters;
    struct mark durable;
    bool writer_moved; /* the writer's descriptor sets this */
    bool broken;       /* the writer has failed, and must be opened again */

    struct channel channel; /* its stream is NULL while no pump is connected */
    struct hello hello;
    /* Checked frames that the writer has had no room for: those of `draining` from `drained` on,
     * and then those of `backlog`. The two change places, so that no frame is moved. */
    struct buffer draining, backlog;
    size_t drained;
    struct receipt told; /* what the pump has been told */
    uint64_t taken;
    struct progress reported;
    bool has_reported;
};

/* Whether that pump may continue the trail. ERROR_TRANSIENT while another pump is connected. */
bool collector_accepts(const struct collector *collector, const struct hello *hello,
                       struct error *error);
/* Welcomes an accepted pump, in place of its earlier connection. See `struct welcome`. */
void collector_attach(struct collector *collector, struct channel channel,
                      const struct hello *hello, uint32_t first_file);
/* Ends the connection, if there is one, with a refusal or NULL. */
void collector_detach(struct collector *collector, const struct error *refusal);

/* Does all that can be done now. On false, the connection has been ended for that reason. */
bool collector_step(struct collector *collector, struct error *error);
/* Tells the pump how far the trail's readers are. False if it had nothing new to tell. */
bool collector_report(struct collector *collector, const struct progress *progress);
void collector_wait(struct collector *collector, struct waiter *waiter);
