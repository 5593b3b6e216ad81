#include "drivers/postgres/capture/state.h"

#include "dataplane/base/file.h"
#include "dataplane/base/request.h"
#include "drivers/postgres/lsn.h"

#define STATE_VERSION 1
#define STATE_SIZE_LIMIT (256 * MIB)
#define UNLIKE_ANY_ENTRY 1

struct pending_load *source_state_add_load(struct source_state *state, Oid oid,
                                           const struct table *table, enum load_reason reason) {
    struct pending_load load = {.oid = oid, .reason = reason};
    text_format(load.schema, sizeof load.schema, "%s", table->schema);
    text_format(load.name, sizeof load.name, "%s", table->name);
    ARRAY_PUSH(state->loads, state->load_count) = load;
    return &state->loads[state->load_count - 1];
}

static Oid noted_entry(const struct source_state *state, const struct source_table *table) {
    return (Oid)json_integer_value(json_object_get(state->entries, number_text(table->oid).text));
}

bool source_state_has_gap(const struct source_state *state, const struct source_table *table) {
    return noted_entry(state, table) != 0 && noted_entry(state, table) != table->entry;
}

static void set_entry(struct source_state *state, const struct source_table *table, Oid entry) {
    if (state->entries == NULL)
        state->entries = json_object();
    json_object_set_new(state->entries, number_text(table->oid).text, json_integer(entry));
}

void source_state_note_gap(struct source_state *state, const struct source_table *table) {
    set_entry(state, table, UNLIKE_ANY_ENTRY);
}

bool source_state_note_entry(struct source_state *state, const struct source_table *table) {
    Oid entry = table->followed ? 0 : table->entry;
    if (noted_entry(state, table) == entry)
        return false;
    set_entry(state, table, entry);
    return true;
}

bool source_state_keep_entries(struct source_state *state, const struct source_tables *tables) {
    json_auto_t *former = state->entries;
    state->entries = json_object();
    for (size_t i = 0; i < tables->count; i++) {
        struct number_text name = number_text(tables->items[i].oid);
        if (tables->items[i].selected && json_object_get(former, name.text) != NULL)
            json_object_set(state->entries, name.text, json_object_get(former, name.text));
    }
    return json_object_size(state->entries) != json_object_size(former);
}

static bool unpack(json_t *root, struct source_state *state) {
    int ready, schema_pending;
    const char *system, *start;
    json_int_t timeline, database, publication, revision, horizon;
    json_t *loads;
    if (json_unpack(root, "{s:b, s:b, s:s, s:I, s:I, s:I, s:I, s:s, s:I, s:o}", "ready", &ready,
                    "schema_pending", &schema_pending, "system", &system, "timeline", &timeline,
                    "database", &database, "publication", &publication, "revision", &revision,
                    "start", &start, "horizon", &horizon, "loads", &loads) != 0)
        return false;
    *state = (struct source_state){.ready = ready,
                                   .schema_pending = schema_pending,
                                   .timeline = timeline,
                                   .database = database,
                                   .publication = publication,
                                   .revision = revision,
                                   .start = lsn_parse(start),
                                   .horizon = (Oid)horizon,
                                   .entries = json_incref(json_object_get(root, "entries"))};
    text_format(state->system, sizeof state->system, "%s", system);
    for (size_t i = 0; i < json_array_size(loads); i++) {
        json_int_t oid;
        int reason, planned;
        struct table table = {};
        if (json_unpack(json_array_get(loads, i), "[I, i, b, s, s]", &oid, &reason, &planned,
                        &table.schema, &table.name) != 0)
            return false;
        source_state_add_load(state, (Oid)oid, &table, reason)->planned = planned;
    }
    return true;
}

bool source_state_read(const char *path, struct source_state *state, struct error *error) {
    *state = (struct source_state){};
    AUTO_BUFFER text = {};
    if (!file_read(path, STATE_SIZE_LIMIT, &text, error))
        return error->code == ERROR_MISSING;
    json_auto_t *root = json_loads(buffer_text(&text), 0, NULL);
    if (json_integer_value(json_object_get(root, "version")) > STATE_VERSION)
        return error_refuse(error, "upgrade Strait", "%s is from a later version of Strait", path);
    return unpack(root, state) ||
           error_refuse(error, "restore the file, or run `strait remove` and start again",
                        "%s is damaged", path);
}

bool source_state_write(const char *path, const struct source_state *state, struct error *error) {
    json_t *loads = json_array();
    for (size_t i = 0; i < state->load_count; i++) {
        const struct pending_load *load = &state->loads[i];
        json_array_append_new(
            loads, json_pack("[I, i, b, o, o]", (json_int_t)load->oid, (int)load->reason,
                             load->planned, request_text(load->schema), request_text(load->name)));
    }
    json_auto_t *root =
        json_pack("{s:i, s:b, s:b, s:s, s:I, s:I, s:I, s:I, s:s, s:I, s:o, s:O*}", "version",
                  STATE_VERSION, "ready", state->ready, "schema_pending", state->schema_pending,
                  "system", state->system, "timeline", (json_int_t)state->timeline, "database",
                  (json_int_t)state->database, "publication", (json_int_t)state->publication,
                  "revision", (json_int_t)state->revision, "start", lsn_format(state->start).text,
                  "horizon", (json_int_t)state->horizon, "loads", loads, "entries", state->entries);
    AUTO_FREE char *text = json_dumps(root, JSON_COMPACT);
    return file_replace(path, text, strlen(text), error);
}

void source_state_free(struct source_state *state) {
    free(state->loads);
    json_decref(state->entries);
    *state = (struct source_state){};
}
