/* Stands in for the groups at both ends of a link, so that links are tested and measured with no
 * database. Each command works in the home that is its first operand. */
#include "control/home/presence.h"
#include "control/home/registry.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/writer.h"

#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>
#include <zstd.h>

#define USAGE                                                                                      \
    "usage: link-tool HOME make | add KIND NAME TRAIL | fill TRAIL FRAMES FRAME_BYTES FILE_BYTES " \
    "| ask NAME | answer NAME | show NAME"

static bool add(struct home *home, char **words, struct error *error) {
    struct group group = {.file_size = DEFAULT_TRAIL_FILE_SIZE};
    while (group.kind < GROUP_REPLICAT && strcmp(group_kind_name(group.kind), words[0]) != 0)
        group.kind++;
    text_format(group.name, sizeof group.name, "%s", words[1]);
    text_format(group.kind == GROUP_EXTRACT ? group.output : group.input, PATH_MAX, "%s", words[2]);
    return registry_add(home, &group, error);
}

static bool append(struct trail_writer *writer, struct buffer *bytes, struct error *error) {
    struct frame frame;
    struct mark durable;
    while (!trail_writer_has_room(writer, bytes->size)) {
        poll(&(struct pollfd){trail_writer_descriptor(writer), POLLIN, 0}, 1, -1);
        if (!trail_writer_durable(writer, &durable, error))
            return false;
    }
    bool appended = frame_decode(bytes->data, bytes->size, &frame, error) &&
                    trail_writer_append(writer, &frame, error);
    bytes->size = 0;
    return appended;
}

static bool start_file(struct trail_writer *writer, struct buffer *bytes, struct error *error) {
    struct mark end = trail_writer_end(writer), start = end;
    if (end.trail.identity != 0)
        start.trail.file++;
    else if (getrandom(&start.trail.identity, sizeof start.trail.identity, 0) < 0)
        return error_system(error, "getrandom");
    frame_encode_file(bytes, &start, end.trail.offset);
    return append(writer, bytes, error);
}

/* Random bytes; or, for a size of 0, a full frame's worth of rows like pgbench's, compressed. */
static size_t make_body(size_t size, struct buffer *body) {
    if (size > 0) {
        arc4random_buf(buffer_reserve(body, size), size);
        return body->size = size;
    }
    AUTO_BUFFER rows = {};
    while (rows.size < MIB) {
        long account = lrand48() % 1000000, delta = lrand48() % 10001 - 5000;
        buffer_printf(&rows, "U %ld %ld %ld %84s", account, account / 100000, delta, "");
        buffer_printf(&rows, "U %ld %ld U %ld %ld", account % 100, delta * 31, account % 10, delta);
        buffer_printf(&rows, "I %ld %ld 2030-01-01 12:00:00.%06zu", account, delta, rows.size / 8);
    }
    body->size = ZSTD_compress(buffer_reserve(body, MIB), MIB, rows.data, rows.size, 1);
    return rows.size;
}

static bool fill(struct home *home, char **words, struct error *error) {
    AUTO_FREE char *prefix = home_path(home, "%s", words[0]);
    AUTO_BUFFER body = {};
    AUTO_BUFFER bytes = {};
    size_t count = strtoul(words[1], NULL, 10);
    size_t raw_size = make_body(strtoul(words[2], NULL, 10), &body);
    struct trail_writer *writer =
        trail_writer_open(&(struct trail_writer_options){.prefix = prefix, .node = -1}, error);
    bool working = writer != NULL;
    for (size_t i = 0; working && i < count; i++) {
        struct trail_position end = trail_writer_end(writer).trail;
        if (end.identity == 0 || end.offset >= strtoul(words[3], NULL, 10))
            working = start_file(writer, &bytes, error);
        end = trail_writer_end(writer).trail;
        struct frame_header header = {.kind = FRAME_CHANGES,
                                      .file = end.file,
                                      .offset = end.offset,
                                      .raw_size = (uint32_t)raw_size,
                                      .transactions = 1,
                                      .time = clock_wall()};
        frame_encode(&bytes, header, body.data, body.size);
        working = working && append(writer, &bytes, error);
    }
    trail_writer_close(writer);
    return working;
}

/* The request is on standard input, and the reply goes to standard output. */
static bool ask(struct home *home, char **words, struct error *error) {
    json_auto_t *request = json_loadf(stdin, 0, NULL);
    json_auto_t *reply = home_ask(home, words[0], request, MINUTE, error);
    return reply != NULL && json_dumpf(reply, stdout, 0) == 0;
}

/* Sends the request back, or fails with its "fail" member; "applied" sets the group's progress. */
static json_t *echo(void *context, json_t *request, struct error *error) {
    json_t *applied = json_object_get(request, "applied");
    if (applied != NULL) {
        counters_edit(context)->progress.applied.trail.offset =
            (uint32_t)json_integer_value(applied);
        counters_publish(context);
    }
    if (*request_member(request, "fail") == '\0')
        return json_incref(request);
    error_refuse(error, "a remedy", "%s", request_member(request, "fail"));
    return NULL;
}

/* Runs as that group until its standard input ends. */
static bool answer(struct home *home, char **words, struct error *error) {
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.sock", words[0]);
    struct presence presence;
    if (!presence_begin(home, words[0], &presence, error))
        return false;
    struct request_server *server = request_listen(path, echo, presence.counters, error);
    if (server != NULL) {
        presence_publish(&presence, GROUP_RUNNING, NULL);
        while (getchar() != EOF)
            continue;
        request_server_close(server);
    }
    presence_end(&presence, NULL);
    return server != NULL;
}

static bool show(struct home *home, char **words, struct error *error) {
    struct presence_state state;
    struct mark checkpoint;
    presence_read(home, words[0], &state);
    if (!home_read_checkpoint(home, words[0], &checkpoint, error))
        return false;
    const struct group_status *status = &state.status;
    json_auto_t *shown =
        json_pack("{s:s, s:s, s:[ii], s:[ii], s:i}", "phase", presence_phase_name(status->phase),
                  "error", status->error.message, "done", status->done.trail.file,
                  status->done.trail.offset, "checkpoint", checkpoint.trail.file,
                  checkpoint.trail.offset, "applied", status->progress.applied.trail.offset);
    return json_dumpf(shown, stdout, 0) == 0;
}

static bool run(int count, char **words, struct error *error) {
    static const struct {
        const char *name;
        int operands;
        bool (*run)(struct home *home, char **words, struct error *error);
    } commands[] = {{"make", 0, NULL}, {"add", 3, add},       {"fill", 4, fill},
                    {"ask", 1, ask},   {"answer", 1, answer}, {"show", 1, show}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (count != 3 + commands[i].operands || strcmp(words[2], commands[i].name) != 0)
            continue;
        AUTO_HOME *home = home_open(words[1], commands[i].run == NULL, error);
        return home != NULL && (commands[i].run == NULL || commands[i].run(home, words + 3, error));
    }
    return error_set(error, ERROR_USAGE, USAGE);
}

int main(int count, char **words) {
    struct error error = {};
    if (run(count, words, &error))
        return 0;
    fprintf(stderr, "%s\n%s\n", error.message, error.hint);
    return 1;
}
