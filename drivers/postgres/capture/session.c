#include "drivers/postgres/capture/session.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/capture/continuity.h"
#include "drivers/postgres/capture/first_start.h"
#include "drivers/postgres/capture/oversize.h"
#include "drivers/postgres/capture/stream.h"
#include "drivers/postgres/ddl/follower.h"
#include "drivers/postgres/ddl/reader.h"
#include "drivers/postgres/horizon.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/origin.h"
#include "drivers/postgres/verify/desk.h"

#include <poll.h>

#define HEARTBEAT_INTERVAL SECOND
#define SEAL_AFTER (20 * MILLISECOND)
#define ASK_AGAIN_AFTER (5 * MILLISECOND)

struct capture {
    struct capture_job job;
    struct connection *catalog;
    struct stream stream;
    struct source_state server; /* only what tells it from another */
    struct hop hop;
    struct loader *loader;
    struct ddl_reader *ddl;
    struct point *point;
    struct verify_desk *desk;
    int64_t sealed_at, asked_at;
    uint64_t sealed; /* the position of the last heartbeat */
    uint32_t unseen; /* the open transaction, until the catalog is known to show it */
    struct horizon horizon;
};

static bool pulse(void *context, struct error *error) {
    struct capture *capture = context;
    if (stop_requested(capture->job.stop))
        return error_set(error, ERROR_TRANSIENT, "stopped on request");
    return outlet_poll(capture->job.outlet, error) && stream_report(&capture->stream, false, error);
}

/* A commit is decoded before other sessions see it, and long before while it waits for a
 * synchronous standby. Until then the catalog lacks what it made, such as a partition's root. */
static bool await_visibility(struct capture *capture, struct error *error) {
    while (capture->unseen != 0 && !horizon_has_passed(capture->horizon, capture->unseen)) {
        AUTO_RESULT *now = connection_query_often(
            capture->catalog, error,
            "SELECT " HORIZON_SQL
            ", EXISTS ("
            "  SELECT FROM pg_locks WHERE transactionid = $1::text::xid AND mode = 'ExclusiveLock'"
            ") AS running",
            number_text(capture->unseen).text);
        if (now == NULL)
            return false;
        capture->horizon = horizon_of(now);
        if (!result_flag(now, 0, "running"))
            break;
        if (!pulse(capture, error))
            return false;
        stop_sleep(capture->job.stop, ASK_AGAIN_AFTER);
    }
    capture->unseen = 0;
    return true;
}

static bool complete_table(void *context, struct arena *arena, Oid oid,
                           const struct column_facts *columns, size_t count, struct table *table,
                           struct error *error) {
    struct capture *capture = context;
    return await_visibility(capture, error) &&
           ddl_reader_complete(capture->ddl, arena, oid, columns, count, table, error);
}

static bool take_event(void *context, const struct record *event, struct error *error) {
    struct capture *capture = context;
    return await_visibility(capture, error) && ddl_reader_take(capture->ddl, event, error);
}

static bool admit(void *context, uint32_t xid, struct error *error) {
    struct capture *capture = context;
    capture->unseen = xid;
    ddl_reader_begin(capture->ddl, xid);
    return point_admit(capture->point, xid, error);
}

/* A full disk must not look like a dead client. A lost connection shows at the next read. */
static void report_while_waiting(void *context) {
    struct capture *capture = context;
    struct error ignored;
    stream_report(&capture->stream, false, &ignored);
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    struct capture *capture = context;
    if (strcmp(request_name(request), "source.verify") == 0)
        return desk_answer(capture->desk, request, error);
    return loader_answer(capture->loader, request, error);
}

static void close_capture(struct capture *capture) {
    outlet_on_wait(capture->job.outlet, NULL, NULL);
    ddl_reader_free(capture->ddl);
    desk_close(capture->desk);
    point_free(capture->point);
    loader_close(capture->loader);
    pgoutput_free(capture->stream.parser);
    connection_close(capture->stream.connection);
    connection_close(capture->catalog);
    free(capture);
}

static bool begin_trail(const struct capture_job *job, uint64_t start, struct error *error) {
    outlet_advance(job->outlet, lsn_position(start), counters_source_clock(job->counters));
    if (job->load.enabled)
        return true;
    struct record note = note_make(NOTE_SOURCE, NULL, NULL, 0);
    outlet_begin_own(job->outlet);
    return outlet_add(job->outlet, &note, error) &&
           outlet_commit(job->outlet, lsn_position(start), error);
}

static bool connect_catalog(struct capture *capture, struct error *error) {
    const struct capture_job *job = &capture->job;
    capture->catalog =
        connection_open(job->source->connection, CONNECTION_SOURCE, job->stop, error);
    return capture->catalog != NULL;
}

static bool open_stream(struct capture *capture, struct source_state *state, struct error *error) {
    const struct capture_job *job = &capture->job;
    struct stream *stream = &capture->stream;
    uint64_t resume = MAX(lsn_of(outlet_position(job->outlet)), state->start);
    stream->spent = false;
    stream->connection =
        connection_open(job->source->connection, CONNECTION_REPLICATION, job->stop, error);
    return stream->connection != NULL && stream_watch(stream, error) &&
           continuity_prove(stream->connection, job->source, resume, state, error);
}

static bool connect_stream(struct capture *capture, struct source_state *state,
                           struct error *error) {
    int64_t timeline = state->timeline;
    if (!open_stream(capture, state, error))
        return false;
    capture->server =
        (struct source_state){.timeline = state->timeline, .database = state->database};
    memcpy(capture->server.system, state->system, sizeof state->system);
    return state->timeline == timeline || source_state_write(capture->job.state_path, state, error);
}

/* A new timeline is for a fresh start to record. */
static bool renew_stream(struct capture *capture, struct error *error) {
    struct source_state found = capture->server;
    connection_close_fully(capture->stream.connection);
    return open_stream(capture, &found, error) &&
           (found.timeline == capture->server.timeline ||
            error_set(error, ERROR_TRANSIENT, "the source has moved to another timeline"));
}

/* Sets `*begun` once there may be something to undo. */
static bool start_afresh(struct capture *capture, struct source_state *state, bool *begun,
                         struct error *error) {
    source_state_free(state);
    *begun = connect_catalog(capture, error);
    return *begun && first_start(capture->catalog, &capture->job, state, error) &&
           connect_stream(capture, state, error);
}

struct dialling {
    struct capture *capture;
    struct source_state *state;
    struct error error;
    bool connected;
};

static void *dial(void *context) {
    struct dialling *dialling = context;
    dialling->connected = connect_stream(dialling->capture, dialling->state, &dialling->error);
    return NULL;
}

/* The two connections are set up side by side. */
static bool resume(struct capture *capture, struct source_state *state, struct error *error) {
    struct dialling dialling = {.capture = capture, .state = state};
    pthread_t thread = thread_start(dial, &dialling);
    bool updated = connect_catalog(capture, error) &&
                   follower_update(capture->catalog, capture->job.source, error);
    pthread_join(thread, NULL);
    if (updated && !dialling.connected)
        *error = dialling.error;
    return updated && dialling.connected;
}

static bool connect_source(struct capture *capture, struct source_state *state, bool *first,
                           struct error *error) {
    const struct capture_job *job = &capture->job;
    if (!source_state_read(job->state_path, state, error))
        return false;
    bool resumes = state->ready && !state->schema_pending;
    if (!(resumes ? resume(capture, state, error) : start_afresh(capture, state, first, error)) ||
        !origin_hop(capture->catalog, job->source, state, &capture->hop, error))
        return false;
    outlet_name_source(job->outlet, capture->hop.text);
    return lsn_of(outlet_position(job->outlet)) >= state->start ||
           begin_trail(job, state->start, error);
}

static struct capture *open_capture(const struct capture_job *job, struct error *error) {
    struct capture *capture = memory_zeroed(1, sizeof *capture);
    capture->job = *job;
    capture->stream = (struct stream){
        .slot = owner_name(job->source),
        .outlet = job->outlet,
        .parser = pgoutput_new(&(struct pgoutput_options){.source = job->source,
                                                          .outlet = job->outlet,
                                                          .spool_folder = job->spool_folder,
                                                          .context = capture,
                                                          .complete = complete_table,
                                                          .take_event = take_event,
                                                          .admit = admit,
                                                          .pulse = pulse}),
    };
    capture->point = point_new(job->outlet);
    capture->desk = desk_open_source(job->source, capture->point, answer, capture);
    outlet_on_wait(job->outlet, report_while_waiting, capture);
    CLEANUP(source_state_free) struct source_state state = {};
    bool first = false;
    if (connect_source(capture, &state, &first, error))
        capture->loader = loader_open(&capture->job, capture->catalog, &state, error);
    if (capture->loader != NULL) {
        capture->ddl = ddl_reader_new(&capture->job, capture->catalog, capture->loader);
        return capture;
    }
    close_capture(capture);
    if (first && !error_is_retryable(error))
        first_start_undo(job);
    return NULL;
}

/* A frame is sealed when the input pauses and the disk is free, so frames grow with the load. */
static bool seal_if_due(struct capture *capture, bool dry, struct error *error) {
    struct stream *stream = &capture->stream;
    struct outlet *outlet = capture->job.outlet;
    int64_t now = clock_steady(), age = now - capture->sealed_at;
    uint64_t position = lsn_of(outlet_position(outlet)), awaited = loader_awaited(capture->loader);
    bool heartbeat = (capture->sealed < awaited && position >= awaited) ||
                     (stream->heard && age >= HEARTBEAT_INTERVAL) ||
                     (stream->reply_wanted && position > capture->sealed);
    bool paused = dry && !stream->behind && outlet_settled(outlet);
    stream->heard = false;
    if (!heartbeat && !(outlet_pending(outlet) && (paused || age >= SEAL_AFTER)))
        return true;
    capture->sealed_at = now;
    capture->sealed = position;
    return outlet_seal(outlet, true, error);
}

static bool work_between(struct capture *capture, bool dry, struct error *error) {
    if (!outlet_poll(capture->job.outlet, error))
        return false;
    if (pgoutput_inside(capture->stream.parser))
        return true;
    capture->job.tick(capture->job.context);
    return loader_deliver(capture->loader, error) && point_advance(capture->point, error) &&
           seal_if_due(capture, dry, error);
}

/* When a keepalive is next needed, to learn the server's position. */
static int64_t next_question(struct capture *capture) {
    if (lsn_of(outlet_position(capture->job.outlet)) < loader_awaited(capture->loader))
        return capture->asked_at + ASK_AGAIN_AFTER;
    return MAX(capture->asked_at, capture->sealed_at) + HEARTBEAT_INTERVAL;
}

static void wait_for_news(struct capture *capture) {
    int64_t patience = stream_patience(&capture->stream);
    bool inside = pgoutput_inside(capture->stream.parser);
    struct pollfd watched[] = {
        {.fd = patience == 0 ? PQsocket(capture->stream.connection->pg) : -1, .events = POLLIN},
        {.fd = outlet_descriptor(capture->job.outlet), .events = POLLIN},
        {.fd = inside ? -1 : loader_descriptor(capture->loader), .events = POLLIN},
        {.fd = stop_descriptor(capture->job.stop), .events = POLLIN},
    };
    if (patience > 0)
        patience = counters_setting(capture->job.counters, SETTING_SOURCE_POLL, patience);
    else
        patience = MIN(MAX(next_question(capture) - clock_steady(), 0),
                       loader_is_busy(capture->loader) ? SEAL_AFTER : SECOND);
    struct timespec limit = {.tv_sec = patience / SECOND, .tv_nsec = patience % SECOND * 1000};
    ppoll(watched, COUNT_OF(watched), &limit, NULL);
}

static bool follow(struct capture *capture, struct error *error) {
    struct stream *stream = &capture->stream;
    for (bool more = true; more;)
        if (!stream_acknowledge(stream, error) ||
            (stream->spent && !renew_stream(capture, error)) ||
            !stream_catch_up(stream, &more, error) || !work_between(capture, false, error) ||
            !outlet_seal(stream->outlet, true, error))
            return false;
    if (!stream_start(stream, error))
        return false;
    while (!stop_requested(capture->job.stop)) {
        bool dry;
        if (!stream_read(stream, &dry, error) || !work_between(capture, dry, error))
            return false;
        bool ask = clock_steady() >= next_question(capture);
        if (ask)
            capture->asked_at = clock_steady();
        if (!stream_report(stream, ask, error))
            return false;
        if (dry)
            wait_for_news(capture);
    }
    return true;
}

/* Leaves the source with as little to keep, decode or load again as possible. */
static void finish(struct capture *capture) {
    struct error ignored;
    if (pgoutput_inside(capture->stream.parser) || !outlet_sync(capture->job.outlet, &ignored) ||
        !loader_settle(capture->loader, &ignored))
        return;
    capture->stream.reply_wanted = true;
    stream_report(&capture->stream, false, &ignored);
}

static bool run_capture(struct capture *capture, struct error *error) {
    bool stopped = follow(capture, error) || stop_requested(capture->job.stop);
    loader_halt(capture->loader);
    desk_halt(capture->desk);
    if (stopped)
        finish(capture);
    else if (error_has_state(error, "42704"))
        continuity_check_publication(capture->catalog, capture->job.source, 0, &(int64_t){}, error);
    else
        oversize_explain(capture->catalog, error);
    return stopped;
}

const struct capture_driver postgres_capture = {
    .open = open_capture,
    .run = run_capture,
    .answer = answer,
    .close = close_capture,
};
