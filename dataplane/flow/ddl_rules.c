#include "dataplane/flow/ddl_rules.h"

/* A tag is the operation and then the object's type: DROP TABLE. */
static bool matches(const struct ddl_rule *rule, const struct record *note) {
    const char *tag = record_token(note, "tag");
    size_t verb = strcspn(tag, " ");
    const char *type = tag + verb + (tag[verb] != '\0');
    bool of_table = record_token(note, "table")[0] != '\0';
    return (rule->scope == DDL_ALL || rule->scope == (of_table ? DDL_MAPPED : DDL_OTHER)) &&
           (rule->operation == NULL ||
            (strlen(rule->operation) == verb && strncasecmp(rule->operation, tag, verb) == 0)) &&
           (rule->object_type == NULL || strcasecmp(rule->object_type, type) == 0 ||
            (strcasecmp(rule->object_type, "TABLE") == 0 && strcmp(type, "TABLE AS") == 0)) &&
           (rule->text == NULL || strcasestr(record_token(note, "sql"), rule->text) != NULL) &&
           (rule->name.name == NULL ||
            pattern_matches(&rule->name, record_token(note, "schema"),
                            record_token(note, of_table ? "table" : "object")));
}

bool ddl_filter_takes(const struct ddl_filter *filter, const struct record *note) {
    bool includes = false, included = false;
    for (const struct ddl_rule *rule = filter->rules; rule < filter->rules + filter->count;
         rule++) {
        if (rule->exclude && matches(rule, note))
            return false;
        includes |= !rule->exclude;
        included |= !rule->exclude && matches(rule, note);
    }
    return included || !includes;
}

const struct ddl_response *ddl_rules_respond(const struct ddl_rules *rules,
                                             const struct record *note, const char *state) {
    const struct ddl_response *fallback = NULL;
    for (size_t i = 0; i < rules->response_count; i++) {
        const struct ddl_response *response = &rules->responses[i];
        if (!ddl_filter_takes(&response->filter, note))
            continue;
        if (response->state == NULL)
            fallback = response;
        else if (strcmp(response->state, state) == 0)
            return response;
    }
    return fallback;
}
