/* What control/workers does around the same parts, reduced to single steps. */
#include "dataplane/trail/files.h"
#include "tests/sim/world.h"
#include "tests/unit/support.h"

#define IDENTITY 77

static void close_writer(struct world *world, struct host *host) {
    if (host == &world->target) {
        collector_detach(&world->collector, NULL);
        world->collector = (struct collector){};
    }
    trail_writer_close(host->writer);
    host->writer = NULL;
    host->checked = (struct trail_position){};
}

void host_crash(struct world *world, struct host *host, bool power) {
    host->disk.cut_off = true;
    close_writer(world, host);
    if (host == &world->source) {
        pump_close(&world->pump);
    } else {
        memset(world->visitors, 0, sizeof world->visitors);
        trail_reader_close(world->reader);
        world->reader = NULL;
    }
    if (host->transport != NULL)
        host->transport->close(host->transport);
    host->transport = NULL;
    if (power)
        memory_disk_lose_power(&host->disk);
    host->disk.cut_off = false;
    host->disk.fuse = 0;
}

/* Nothing may fail for good unless its own disk has. */
static void excuse(struct world *world, struct host *host, const struct error *error) {
    if (!error_is_retryable(error) && !host->disk.cut_off && !host->disk.has_failed_sync)
        world_fail(world, "unprovoked failure: %s", error->message);
}

static bool has_writer(struct world *world, struct host *host) {
    struct error error;
    if (host->writer != NULL)
        return true;
    host->disk.has_failed_sync = false;
    host->writer = trail_writer_open(
        &(struct trail_writer_options){.prefix = TRAIL, .node = -1, .disk = &host->disk.disk},
        &error);
    if (host->writer == NULL)
        excuse(world, host, &error);
    else
        check_recovery(world, host, trail_writer_end(host->writer).trail);
    return host->writer != NULL;
}

static void make_frame(struct world *world, struct mark end, struct buffer *bytes) {
    if (end.trail.identity == 0 || end.trail.offset >= world->file_size) {
        struct mark start = {
            .trail = {.identity = IDENTITY, .file = end.trail.file + (end.trail.identity != 0)}};
        frame_encode_file(bytes, &start, end.trail.offset);
        return;
    }
    AUTO_BUFFER body = {};
    for (size_t size = random_below(&world->random, world->frame_size); body.size < size;)
        buffer_put_number(&body, random_below(&world->random, UINT64_MAX), 8);
    struct frame_header header = {.kind = FRAME_CHANGES,
                                  .file = end.trail.file,
                                  .offset = end.trail.offset,
                                  .time = world->now};
    frame_encode(bytes, header, body.data, body.size);
}

void source_append(struct world *world) {
    struct host *host = &world->source;
    AUTO_BUFFER bytes = {};
    struct frame frame;
    struct error error;
    if (!has_writer(world, host) || trail_writer_end(host->writer).trail.file == FILE_LIMIT - 1)
        return;
    make_frame(world, trail_writer_end(host->writer), &bytes);
    if (!trail_writer_has_room(host->writer, bytes.size))
        return;
    if (frame_decode(bytes.data, bytes.size, &frame, &error) &&
        trail_writer_append(host->writer, &frame, &error))
        buffer_append(&world->written[frame.header.file], bytes.data, bytes.size);
    else
        excuse(world, host, &error);
}

/* What the writer calls durable is what the database's slot would be told. */
void source_write(struct world *world) {
    struct host *host = &world->source;
    struct mark durable;
    struct error error;
    if (!has_writer(world, host))
        return;
    trail_writer_step(host->writer);
    if (trail_writer_durable(host->writer, &durable, &error)) {
        host_promise(host, durable.trail);
    } else {
        excuse(world, host, &error);
        close_writer(world, host);
    }
}

static void note_reply(void *context, const struct call *call) {
    ((struct world *)context)->answered = call->number;
}

static void dial(struct world *world) {
    struct transport *transport = world->source.transport;
    struct pump_options options = {.trail = TRAIL,
                                   .remote_trail = TRAIL,
                                   .sender = "pump",
                                   .has_delivered = world->acknowledged.identity != 0,
                                   .disk = &world->source.disk.disk};
    struct stream *stream = transport->dial(transport, &world->wire.ends[1].address, world->now);
    pump_begin(&world->pump, &options,
               (struct channel){.stream = stream, .on_call = note_reply, .context = world});
    world->asked = world->answered;
}

void source_link(struct world *world) {
    struct host *host = &world->source;
    struct pump *pump = &world->pump;
    struct error error;
    if (host->transport == NULL)
        host->transport =
            quic_open(&(struct transport_options){.keys = world->keys}, &world->wire.ends[0].port);
    if (pump->channel.stream == NULL)
        dial(world);
    host->transport->receive(host->transport, world->now);
    pump->trail_moved = true;
    bool working = pump_step(pump, world->now, &error);
    if (pump->durable.trail.identity != 0)
        world->acknowledged = pump->durable.trail;
    host_promise(&world->target, pump->durable.trail);
    host_promise(host, pump->sent.trail);
    if (!working) {
        excuse(world, host, &error);
        pump_close(pump);
    } else if (pump->reader != NULL && world->asked == world->answered) {
        channel_send_call(&pump->channel, &(struct call){MESSAGE_REQUEST, ++world->asked, "", 0});
    }
    host->transport->send(host->transport, world->now);
}

static bool admit(void *context, struct stream *stream) {
    struct world *world = context;
    struct channel *place = &world->visitors[world->next_visitor++ % VISITOR_LIMIT];
    channel_close(place, NULL);
    *place = (struct channel){.stream = stream};
    return true;
}

static void reply(void *context, const struct call *call) {
    channel_send_call(context, &(struct call){MESSAGE_REPLY, call->number, "", 0});
}

static void attend(struct world *world, struct channel *visitor) {
    struct collector *collector = &world->collector;
    struct message message;
    struct hello hello;
    struct error error;
    enum channel_step step = channel_next(visitor, MESSAGE_BIT(MESSAGE_HELLO), &message, &error);
    if (step == CHANNEL_DRY)
        return;
    if (step == CHANNEL_READ && message_read_hello(message.body, &hello, &error) &&
        collector_accepts(collector, &hello, &error)) {
        visitor->on_call = reply;
        visitor->context = &collector->channel;
        collector_attach(collector, *visitor, &hello, world->applied.file);
        visitor->stream = NULL;
    } else {
        channel_close(visitor, &error);
    }
}

void target_link(struct world *world) {
    struct host *host = &world->target;
    struct collector *collector = &world->collector;
    struct error error;
    if (host->transport == NULL)
        host->transport = quic_open(&(struct transport_options){world->keys, admit, world},
                                    &world->wire.ends[1].port);
    host->transport->receive(host->transport, world->now);
    if (has_writer(world, host)) {
        collector->writer = host->writer;
        for (size_t i = 0; i < VISITOR_LIMIT; i++)
            if (world->visitors[i].stream != NULL)
                attend(world, &world->visitors[i]);
        if (!collector_step(collector, &error))
            excuse(world, host, &error);
        if (collector->broken)
            close_writer(world, host);
    }
    if (!host->disk.cut_off)
        host->transport->send(host->transport, world->now);
}

void target_write(struct world *world) {
    if (world->target.writer == NULL)
        return;
    trail_writer_step(world->target.writer);
    world->collector.writer_moved = true;
}

/* Its position outlives every crash, as a Replicat's does in the target database. */
void target_read(struct world *world) {
    struct host *host = &world->target;
    struct frame frame;
    struct error error;
    if (world->reader == NULL)
        world->reader = trail_reader_open_on(&host->disk.disk, TRAIL, world->applied, &error);
    enum trail_step step = world->reader != NULL ? TRAIL_READ : TRAIL_FAILED;
    while (step == TRAIL_READ &&
           (step = trail_reader_next(world->reader, &frame, &error)) == TRAIL_READ) {
        check_frame(world, &frame);
        world->applied = trail_reader_mark(world->reader).trail;
        host_promise(host, world->applied);
    }
    if (step == TRAIL_FAILED && !host->disk.cut_off)
        world_fail(world, "the reader failed: %s", error.message);
}

void host_purge(struct world *world, struct host *host) {
    struct error error;
    host->purged =
        MAX(host->purged, (host == &world->source ? world->acknowledged : world->applied).file);
    if (!trail_purge_on(&host->disk.disk, TRAIL, host->purged, &error))
        excuse(world, host, &error);
}
