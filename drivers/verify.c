#include "drivers/verify.h"

#include "dataplane/flow/mapper.h"

struct table verify_names(const json_t *entry) {
    return (struct table){.schema = request_member(entry, "schema"),
                          .name = request_member(entry, "name"),
                          .root_schema = request_member(entry, "root_schema"),
                          .root_name = request_member(entry, "root_name")};
}

json_t *verify_encode_names(const struct table *table) {
    return json_pack("{s:o,s:o,s:o,s:o}", "schema", request_text(table->schema), "name",
                     request_text(table->name), "root_schema", request_text(table->root_schema),
                     "root_name", request_text(table->root_name));
}

static void pass_entry(const struct selection *selection, json_t *entry, json_t *passed) {
    CLEANUP(arena_free) struct arena arena = {};
    struct table table = verify_names(entry);
    const struct table_rule **rules;
    size_t count = selection_choose(&arena, selection, &table, &rules);
    for (size_t i = 0; i < count; i++) {
        struct table renamed = mapping_rename(&arena, rules[i], &table);
        json_t *copy = json_copy(entry);
        json_object_update_new(copy, verify_encode_names(&renamed));
        if (!rule_is_direct(rules[i]))
            json_object_set_new(copy, "skipped",
                                json_string("its rows are filtered or mapped on the way"));
        json_array_append_new(passed, copy);
    }
}

void verify_pass_offer(const struct selection *selection, json_t *offer) {
    const json_t *entries = json_object_get(offer, "tables");
    json_t *passed = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        pass_entry(selection, json_array_get(entries, i), passed);
    json_object_set_new(offer, "tables", passed);
}
