/* The checkpoint is a pair of places, in the input and in the private trail, that correspond. After
 * a crash the private trail may hold transactions past its place: the input is mapped again from
 * the pair, and that many results are dropped. */
#include "control/workers/link/sifter.h"

#include "control/home/registry.h"
#include "control/workers/preview.h"
#include "control/workers/setup.h"
#include "drivers/verify.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/file.h"
#include "dataplane/flow/mapper.h"
#include "dataplane/trail/builder.h"
#include "dataplane/trail/feed.h"
#include "dataplane/trail/files.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define PAIR_VERSION 1
#define FILE_SIZE (32 * MIB)
#define FILES_AHEAD 4
#define CHECKPOINT_INTERVAL (2 * SECOND)
#define FRESH_START "Delete the pump, and add it again with a new remote trail."

struct sifter {
    struct worker *worker;
    char *trail, *pair_path;
    struct stop *stop, *failed;
    struct error failure;
    pthread_t thread;
    bool started;
    _Atomic uint32_t delivered_file;
    pthread_mutex_t lock; /* guards `input` against the link's thread */
    struct mark input, output;

    struct catalog *catalog;
    struct trail_writer *writer;
    struct trail_builder *builder;
    struct trail_feed *feed;
    struct mapper *mapper;
    struct preview *preview;
    uint64_t surplus;        /* transactions that the private trail holds already */
    struct transaction last; /* of those */
    struct mark sealed;      /* the input's mark at the last seal */
    int64_t saved_at;
    bool inside, yielded;
};

static bool covers(const struct selection *selection, const struct table_rule *rule) {
    const char *schema = rule->target.schema, *name = rule->target.name;
    if (schema == NULL || strcmp(schema, "*") == 0)
        schema = rule->source.schema;
    if (name == NULL || strcmp(name, "*") == 0)
        name = rule->source.name;
    /* A star in the other pattern is matched as a character, which only a star can take in full. */
    for (size_t i = 0; i < selection->rule_count; i++) {
        const struct table_pattern *pattern = &selection->rules[i].source;
        if (strchr(pattern->schema, '?') == NULL && strchr(pattern->name, '?') == NULL &&
            pattern_matches(pattern, schema, name))
            return true;
    }
    return false;
}

static bool takes_all_of_its_extract(struct worker *worker, const struct selection *selection) {
    AUTO_GROUPS writers = {};
    struct error ignored;
    if (!registry_writers(worker->home, worker->group.input, &writers, &ignored) ||
        writers.count == 0 || writers.items[0].kind != GROUP_EXTRACT)
        return false;
    struct config *config = setup_config(worker->home, &writers.items[0], &ignored);
    if (config == NULL)
        return false;
    struct selection written = setup_selection(config);
    size_t covered = 0;
    while (covered < written.rule_count && covers(selection, &written.rules[covered]))
        covered++;
    config_free(config);
    return covered == written.rule_count;
}

static bool changes_nothing(struct worker *worker, const struct selection *selection) {
    for (size_t i = 0; i < selection->rule_count; i++)
        if (!rule_is_direct(&selection->rules[i]) || rule_renames(&selection->rules[i]))
            return false;
    return selection->excluded_count == 0 &&
           (selection->rule_count == 0 ||
            covers(selection, &(struct table_rule){.source = {"*", "*"}}) ||
            takes_all_of_its_extract(worker, selection));
}

static bool read_pair(struct sifter *sifter, struct error *error) {
    AUTO_BUFFER stored = {};
    if (!file_read(sifter->pair_path, KIB, &stored, error))
        return false;
    struct scan scan = scan_over(stored.data, stored.size);
    uint64_t version = scan_number(&scan, 4);
    sifter->input = mark_decode(&scan);
    sifter->output = mark_decode(&scan);
    return (version == PAIR_VERSION && !scan.failed) ||
           error_refuse(error, FRESH_START, "%s is damaged, or from another version of Strait",
                        sifter->pair_path);
}

static bool write_pair(struct sifter *sifter, struct error *error) {
    AUTO_BUFFER bytes = {};
    buffer_put_number(&bytes, PAIR_VERSION, 4);
    mark_encode(&bytes, &sifter->input);
    mark_encode(&bytes, &sifter->output);
    return file_replace(sifter->pair_path, bytes.data, bytes.size, error);
}

static void await(const struct sifter *sifter, int descriptor, int milliseconds) {
    struct pollfd watched[] = {{.fd = descriptor, .events = POLLIN},
                               {.fd = stop_descriptor(sifter->stop), .events = POLLIN}};
    poll(watched, COUNT_OF(watched), milliseconds);
}

static bool wait_for_disk(void *context, struct error *error) {
    struct sifter *sifter = context;
    struct pollfd watched = {.fd = trail_writer_descriptor(sifter->writer), .events = POLLIN};
    struct mark durable;
    if (poll(&watched, 1, 200) == 0 && stop_requested(sifter->stop))
        return error_set(error, ERROR_TRANSIENT, "stopped while waiting for the trail's disk");
    return trail_writer_durable(sifter->writer, &durable, error);
}

static void renew_builder(struct sifter *sifter) {
    const struct extract_config *config = &sifter->worker->config->extract;
    if (sifter->builder != NULL)
        trail_builder_free(sifter->builder);
    sifter->builder = trail_builder_new(
        &(struct trail_builder_options){.writer = sifter->writer,
                                        .file_size = FILE_SIZE,
                                        .compression = config->compression,
                                        .encrypted_trail = config->encrypt ? sifter->trail : NULL,
                                        .wait = wait_for_disk,
                                        .context = sifter});
}

static bool seal(struct sifter *sifter, struct error *error) {
    const struct mark *mark = trail_feed_mark(sifter->feed);
    if (sifter->surplus > 0 || trail_position_compare(mark->trail, sifter->sealed.trail) == 0)
        return true;
    sifter->sealed = *mark;
    trail_builder_advance(sifter->builder, mark->source, mark->time);
    return trail_builder_seal(sifter->builder, error);
}

/* Between transactions. */
static bool save(struct sifter *sifter, struct error *error) {
    const struct mark *mark = trail_feed_mark(sifter->feed);
    sifter->saved_at = clock_steady();
    if (sifter->surplus > 0 || trail_position_compare(mark->trail, sifter->input.trail) == 0)
        return true;
    struct mark durable;
    if (!seal(sifter, error) || !trail_writer_durable(sifter->writer, &durable, error))
        return false;
    while (trail_position_compare(durable.trail, trail_writer_end(sifter->writer).trail) != 0)
        if (!wait_for_disk(sifter, error) || !trail_writer_durable(sifter->writer, &durable, error))
            return false;
    crash_point("sifter-before-checkpoint");
    pthread_mutex_lock(&sifter->lock);
    sifter->input = *mark;
    pthread_mutex_unlock(&sifter->lock);
    sifter->output = durable;
    struct worker *worker = sifter->worker;
    return write_pair(sifter, error) &&
           home_write_checkpoint(worker->home, worker->group.name, mark, error) &&
           trail_purge(sifter->trail, MIN(durable.trail.file, sifter->delivered_file), error);
}

static bool write_record(void *context, UNUSED const struct mapping *mapping,
                         const struct record *record, struct error *error) {
    struct sifter *sifter = context;
    sifter->yielded = true;
    return sifter->surplus > 0 || trail_builder_add(sifter->builder, record, error);
}

static bool begin(struct sifter *sifter, struct error *error) {
    const struct transaction *transaction = trail_feed_transaction(sifter->feed);
    /* A transaction that is abandoned takes the builder with it. */
    if (trail_feed_spans(sifter->feed) && !seal(sifter, error))
        return false;
    mapper_begin(sifter->mapper, transaction, trail_feed_mark(sifter->feed)->trail);
    if (sifter->surplus == 0)
        trail_builder_begin(sifter->builder, transaction);
    sifter->inside = true;
    sifter->yielded = false;
    return true;
}

static bool commit(struct sifter *sifter, struct error *error) {
    const struct transaction *transaction = trail_feed_transaction(sifter->feed);
    sifter->inside = false;
    if (mapper_wants_stop(sifter->mapper))
        return error_refuse(error, "Put the clause in an Extract or a Replicat.",
                            "a pump cannot do EVENTACTIONS (STOP)");
    if (sifter->surplus == 0)
        return trail_builder_commit(sifter->builder, trail_feed_mark(sifter->feed)->source, error);
    sifter->surplus -= sifter->yielded;
    return sifter->surplus > 0 ||
           (transaction->xid == sifter->last.xid &&
            source_position_compare(transaction->position, sifter->last.position) == 0) ||
           error_refuse(error, "Start it once with its former lines, and stop it with STOP.",
                        "the pump's TABLE lines have changed since it was killed");
}

static bool step(struct sifter *sifter, struct error *error) {
    struct record record;
    if (trail_writer_end(sifter->writer).trail.file > sifter->delivered_file + FILES_AHEAD) {
        await(sifter, -1, 20);
        return true;
    }
    switch (trail_feed_next(sifter->feed, &record, error)) {
    case FEED_RECORD:
        if (record.kind == RECORD_BEGIN || record.kind == RECORD_COMMIT)
            return (record.kind == RECORD_BEGIN ? begin : commit)(sifter, error);
        return mapper_map(sifter->mapper, &record, error);
    case FEED_ABANDONED:
        sifter->inside = false;
        renew_builder(sifter);
        return true;
    case FEED_DRY:
        if ((!sifter->inside && !seal(sifter, error)) ||
            !preview_run(sifter->preview, trail_feed_mark(sifter->feed), sifter->mapper, error))
            return false;
        await(sifter, trail_feed_descriptor(sifter->feed),
              (int)(CHECKPOINT_INTERVAL / MILLISECOND));
        /* fall through */
    case FEED_MARK:
        return sifter->inside || clock_steady() - sifter->saved_at < CHECKPOINT_INTERVAL ||
               save(sifter, error);
    default:
        return false;
    }
}

static bool count_surplus(struct sifter *sifter, struct error *error) {
    struct trail_feed *feed =
        trail_feed_open(sifter->trail, &sifter->output, sifter->catalog, NULL, error);
    enum feed_step step = FEED_FAILED;
    struct record record;
    while (feed != NULL && (step = trail_feed_next(feed, &record, error)) > FEED_DRY) {
        if (step == FEED_RECORD && record.kind == RECORD_COMMIT) {
            sifter->surplus++;
            sifter->last = *trail_feed_transaction(feed);
        }
    }
    trail_feed_close(feed);
    return step == FEED_DRY;
}

static void *run(void *context) {
    struct sifter *sifter = context;
    struct error *error = &sifter->failure;
    bool fine = count_surplus(sifter, error);
    while (fine && !stop_requested(sifter->stop))
        fine = step(sifter, error);
    if (!fine || (!sifter->inside && !save(sifter, error)))
        stop_request(sifter->failed);
    return NULL;
}

static bool start(struct sifter *sifter, const struct selection *selection, struct error *error) {
    struct worker *worker = sifter->worker;
    if (access(sifter->pair_path, F_OK) != 0) {
        if (!home_read_checkpoint(worker->home, worker->group.name, &sifter->input, error))
            return false;
        if (sifter->input.trail.identity != 0)
            return error_refuse(error, "Give it TABLE *.*; or: " FRESH_START,
                                "pump %s has passed its trail on unopened, and its TABLE lines now "
                                "take less than all of it",
                                worker->group.name);
        if (!write_pair(sifter, error))
            return false;
    }
    if (!read_pair(sifter, error))
        return false;
    sifter->sealed = sifter->input;
    sifter->writer = trail_writer_open(
        &(struct trail_writer_options){.prefix = sifter->trail, .node = -1}, error);
    if (sifter->writer != NULL)
        sifter->feed =
            trail_feed_open(worker->group.input, &sifter->input, sifter->catalog, NULL, error);
    if (sifter->feed == NULL)
        return false;
    renew_builder(sifter);
    sifter->mapper =
        mapper_new(&(struct mapper_options){.selection = selection,
                                            .catalog = sifter->catalog,
                                            .group = worker->group.name,
                                            .format_position = driver_for("")->format_position,
                                            .emit = write_record,
                                            .context = sifter});
    sifter->preview = preview_start(worker, selection);
    sifter->thread = thread_start(run, sifter);
    return sifter->started = true;
}

bool sifter_open(struct worker *worker, struct sifter **opened, struct error *error) {
    static const struct table_rule everything = {.source = {"*", "*"}};
    static const struct selection all = {.rules = &everything, .rule_count = 1};
    const struct selection *selection = &worker->config->extract.outputs->selection;
    AUTO_FREE char *pair_path = home_path(worker->home, "dirchk/%s.pair", worker->group.name);
    *opened = NULL;
    /* The other host's trail is a copy of the one that the pump began with. */
    if (access(pair_path, F_OK) != 0 && changes_nothing(worker, selection))
        return true;
    struct sifter *sifter = memory_zeroed(1, sizeof *sifter);
    sifter->worker = worker;
    sifter->trail = home_path(worker->home, "dirchk/%s.sifted", worker->group.name);
    sifter->pair_path = memory_text(pair_path);
    sifter->stop = stop_new();
    sifter->failed = stop_new();
    sifter->catalog = catalog_new();
    pthread_mutex_init(&sifter->lock, NULL);
    if (start(sifter, selection->rule_count > 0 ? selection : &all, error))
        *opened = sifter;
    else
        sifter_close(sifter);
    return *opened != NULL;
}

void sifter_close(struct sifter *sifter) {
    if (sifter == NULL)
        return;
    stop_request(sifter->stop);
    if (sifter->started) {
        pthread_join(sifter->thread, NULL);
        trail_builder_free(sifter->builder);
    }
    if (sifter->writer != NULL)
        trail_writer_close(sifter->writer);
    preview_free(sifter->preview);
    mapper_free(sifter->mapper);
    trail_feed_close(sifter->feed);
    catalog_free(sifter->catalog);
    stop_free(sifter->stop);
    stop_free(sifter->failed);
    free(sifter->trail);
    free(sifter->pair_path);
    free(sifter);
}

const char *sifter_trail(const struct sifter *sifter) {
    return sifter->trail;
}

struct trail_position sifter_delivered(struct sifter *sifter, struct trail_position delivered) {
    if (delivered.identity != 0)
        sifter->delivered_file = delivered.file;
    pthread_mutex_lock(&sifter->lock);
    struct trail_position place = sifter->input.trail;
    pthread_mutex_unlock(&sifter->lock);
    return place;
}

bool sifter_check(struct sifter *sifter, struct error *error) {
    if (!stop_requested(sifter->failed))
        return true;
    *error = sifter->failure;
    return false;
}

int sifter_descriptor(const struct sifter *sifter) {
    return stop_descriptor(sifter->failed);
}

/* `*config` stays NULL for an Extract's own pump. */
static bool read_config(struct home *home, const char *pump, struct config **config,
                        struct error *error) {
    struct group group;
    char owner[GROUP_NAME_SIZE];
    return registry_find(home, pump, &group, error) &&
           (group_pump_owner(&group, owner) ||
            (*config = setup_config(home, &group, error)) != NULL);
}

static const struct selection *lines_of(const struct config *config) {
    return config != NULL && config->extract.output_count > 0 &&
                   config->extract.outputs->selection.rule_count > 0
               ? &config->extract.outputs->selection
               : NULL;
}

bool sifter_pass_offer(struct home *home, const char *pump, json_t *message, struct error *error) {
    json_t *offer = json_object_get(message, "offer");
    struct config *config = NULL;
    if (offer != NULL && !read_config(home, pump, &config, error))
        return false;
    if (lines_of(config) != NULL)
        verify_pass_offer(lines_of(config), offer);
    config_free(config);
    return true;
}

json_t *sifter_ask_upstream(struct home *home, const char *pump, const char *input, json_t *request,
                            struct error *error) {
    if (strcmp(request_name(request), REQUEST_DEFINITIONS) != 0)
        return home_ask_upstream(home, input, request, 0, error);
    struct config *config = NULL;
    json_t *reply = read_config(home, pump, &config, error)
                        ? preview_relay(home, input, lines_of(config), request, error)
                        : NULL;
    config_free(config);
    return reply;
}
