#include "control/workers/preview.h"

#include "dataplane/base/clock.h"
#include "drivers/admin.h"

#include <stdatomic.h>

#define FIRST_PAUSE (20 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define TURN (50 * MILLISECOND)

struct preview {
    struct worker *reader;
    json_t *request;
    struct stop *stop;
    pthread_t thread;
    atomic_bool answered; /* setting it releases the next three */
    struct catalog *tables;
    struct source_position moment;
    bool has_ddl;
    size_t tried;
};

/* JSON holds only UTF-8, and names need not be. */
static void put_tables(json_t *reply, const struct buffer *encoded) {
    AUTO_BUFFER text = {};
    buffer_put_hexadecimal(&text, encoded->data, encoded->size);
    json_object_set_new(reply, "tables", json_string(buffer_text(&text)));
}

static struct catalog *take_tables(const json_t *reply) {
    AUTO_BUFFER bytes = {};
    for (const char *at = request_member(reply, "tables"); at[0] != '\0' && at[1] != '\0'; at += 2)
        buffer_put_byte(&bytes, (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16));
    struct catalog *tables = catalog_new();
    struct scan scan = scan_over(bytes.data, bytes.size);
    while (scan_left(&scan) > 0 && catalog_decode(tables, &scan) != NULL)
        continue;
    return tables;
}

/* False if a line does not fit, which is its own group's to report. */
static bool put_mapped(json_t *reply, const struct selection *selection,
                       const struct catalog *tables) {
    AUTO_BUFFER encoded = {};
    bool all_fit = true;
    const struct table *table;
    for (size_t number = 0; (table = catalog_table(tables, number)) != NULL; number++) {
        CLEANUP(arena_free) struct arena arena = {};
        struct mapping_planner planner = {.arena = &arena, .catalog = catalog_new()};
        const struct table_rule **rules;
        struct error ignored;
        for (size_t i = selection_choose(&arena, selection, table, &rules); i > 0; i--) {
            const struct mapping *mapping =
                mapping_compile(&planner, rules[i - 1], table, false, &ignored);
            if (mapping != NULL)
                table_encode(&encoded, mapping->target);
            all_fit &= mapping != NULL;
        }
        catalog_free(planner.catalog);
    }
    put_tables(reply, &encoded);
    return all_fit;
}

struct wish {
    const struct selection *selection;
    struct selection wanted; /* by the names in the trail; with no rules, all are */
    struct arena arena;
};

static bool is_wished(void *context, const struct table *names) {
    struct wish *wish = context;
    const struct table_rule **rules;
    for (size_t i = selection_choose(&wish->arena, wish->selection, names, &rules); i > 0; i--) {
        struct table renamed = mapping_rename(&wish->arena, rules[i - 1], names);
        if (wish->wanted.rule_count == 0 || selection_takes(&wish->wanted, &renamed))
            return true;
    }
    return false;
}

json_t *preview_answer(struct worker *extract, const struct selection *selection, json_t *request,
                       request_handler *mark, void *context, struct error *error) {
    struct wish wish = {.selection = selection};
    const json_t *wanted = json_object_get(request, "wanted");
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        struct table_rule *rule =
            ARENA_PUSH(&wish.arena, wish.wanted.rules, wish.wanted.rule_count);
        *rule = (struct table_rule){.source = {request_member(json_array_get(wanted, i), "schema"),
                                               request_member(json_array_get(wanted, i), "name")}};
    }
    const struct endpoint *source = &extract->endpoint;
    struct catalog *tables = catalog_new();
    json_auto_t *marking = json_pack("{s:s}", "request", "source.mark");
    json_t *reply =
        driver_for(source->connection)
                ->admin->describe_tables(source, extract->stop, is_wished, &wish, tables, error)
            ? mark(context, marking, error)
            : NULL;
    arena_free(&wish.arena);
    if (reply != NULL) {
        put_mapped(reply, selection, tables);
        json_object_set_new(reply, "ddl", json_boolean(source->ddl.enabled));
    }
    catalog_free(tables);
    return reply;
}

json_t *preview_relay(struct home *home, const char *input, const struct selection *selection,
                      json_t *request, struct error *error) {
    json_object_set_new(request, "trail", request_text(input));
    for (size_t i = 0; selection != NULL && i < selection->rule_count; i++)
        if (rule_renames(&selection->rules[i]))
            json_object_del(request, "wanted");
    json_auto_t *reply = home_ask_upstream(home, input, request, 0, error);
    if (reply == NULL || selection == NULL)
        return json_incref(reply);
    struct catalog *tables = take_tables(reply);
    bool all_fit = put_mapped(reply, selection, tables);
    catalog_free(tables);
    /* The pump is about to stop at that line. The reader must ask again once it is mended, or it
     * would never see that table. */
    if (!all_fit)
        error_set(error, ERROR_TRANSIENT, "a line of the pump does not fit its table");
    return all_fit ? json_incref(reply) : NULL;
}

static void *ask(void *context) {
    struct preview *preview = context;
    struct worker *reader = preview->reader;
    pthread_setname_np(pthread_self(), "preview");
    struct error error;
    json_auto_t *reply = NULL;
    for (int64_t pause = FIRST_PAUSE; reply == NULL; pause = MIN(2 * pause, LONGEST_PAUSE)) {
        reply = home_ask_writer(reader->home, reader->group.input, preview->request, preview->stop,
                                &error);
        if (reply == NULL && !error_is_retryable(&error)) {
            worker_log(reader, LOG_LEVEL_WARNING, EVENT_GENERAL,
                       "each line is checked only at its table's first record: %s", error.message);
            break;
        }
        if (reply == NULL && !stop_sleep(preview->stop, pause))
            break;
    }
    preview->tables = take_tables(reply);
    source_position_parse(request_member(reply, "position"), &preview->moment);
    preview->has_ddl = request_flag(reply, "ddl");
    preview->answered = true;
    return NULL;
}

struct preview *preview_start(struct worker *reader, const struct selection *selection) {
    json_auto_t *wanted = json_array();
    for (const struct table_rule *rule = selection->rules;
         rule < selection->rules + selection->rule_count; rule++)
        if (rule_reads_columns(rule))
            json_array_append_new(wanted, json_pack("{s:o,s:o}", "schema",
                                                    request_text(rule->source.schema), "name",
                                                    request_text(rule->source.name)));
    if (json_array_size(wanted) == 0)
        return NULL;
    struct preview *preview = memory_zeroed(1, sizeof *preview);
    preview->reader = reader;
    preview->request = json_pack("{s:s,s:o,s:O}", "request", REQUEST_DEFINITIONS, "trail",
                                 request_text(reader->group.input), "wanted", wanted);
    preview->stop = stop_new();
    preview->thread = thread_start(ask, preview);
    return preview;
}

void preview_free(struct preview *preview) {
    if (preview == NULL)
        return;
    stop_request(preview->stop);
    pthread_join(preview->thread, NULL);
    stop_free(preview->stop);
    json_decref(preview->request);
    catalog_free(preview->tables);
    free(preview);
}

bool preview_is_due(const struct preview *preview, const struct mark *read) {
    return preview != NULL && preview->answered &&
           catalog_table(preview->tables, preview->tried) != NULL &&
           source_position_compare(read->source, preview->moment) >= 0;
}

bool preview_run(struct preview *preview, const struct mark *read, struct mapper *mapper,
                 struct error *error) {
    for (int64_t end = clock_steady() + TURN; preview_is_due(preview, read) && clock_steady() < end;
         preview->tried++)
        if (!mapper_check_table(mapper, catalog_table(preview->tables, preview->tried),
                                preview->has_ddl ? &preview->reader->config->ddl.filter : NULL,
                                error))
            return false;
    return true;
}
