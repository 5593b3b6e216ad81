#include "drivers/postgres/load/steps.h"

#include "dataplane/trail/note.h"
#include "drivers/postgres/capture/tables.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

struct node {
    const struct dump_entry *entry;
    struct node *parent;     /* the object that it is a part of */
    struct node *attachment; /* of a partition: the entry that attaches it */
    bool wanted, blocked, after;
    bool present; /* it is a table that is replicated already, or its key */
};

struct graph {
    struct node *nodes;
    size_t count;
    struct map by_id;
    const struct map *loaded;
};

static bool is_kind(const struct node *node, const char *kind) {
    return strcmp(node->entry->kind, kind) == 0;
}

static bool is_any(const struct node *node, const char *const *kinds) {
    while (*kinds != NULL && !is_kind(node, *kinds))
        kinds++;
    return *kinds != NULL;
}

#define IS_ANY(node, ...) is_any(node, (const char *const[]){__VA_ARGS__, NULL})

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct node *dependency(const struct graph *graph, const struct node *node, size_t place) {
    return map_find(&graph->by_id, &node->entry->dependencies[place], sizeof(int));
}

static bool is_loaded(const struct graph *graph, const struct node *node) {
    return node != NULL && is_kind(node, "TABLE") &&
           map_find(graph->loaded, &node->entry->oid, sizeof(Oid)) != NULL;
}

static bool is_left_out(const struct node *node) {
    const struct dump_entry *entry = node->entry;
    return entry->section == SECTION_DATA || starts_with(entry->name, "LARGE OBJECT") ||
           IS_ANY(node, "ENCODING", "STDSTRINGS", "SEARCHPATH", "DATABASE", "DATABASE PROPERTIES",
                  "BLOB", "MATERIALIZED VIEW DATA") ||
           (entry->section == SECTION_NONE && starts_with(entry->name, "DATABASE ")) ||
           (is_kind(node, "TRIGGER") && strstr(entry->create, "FUNCTION strait.") != NULL) ||
           (is_kind(node, "EVENT TRIGGER") && starts_with(entry->name, "strait_"));
}

/* A part's name starts with its table's, which tells a foreign key's two tables apart. */
static struct node *find_parent(const struct graph *graph, const struct node *node) {
    bool describes =
        node->entry->section == SECTION_NONE || IS_ANY(node, "SEQUENCE OWNED BY", "INDEX ATTACH");
    if (!describes && !IS_ANY(node, "INDEX", "CONSTRAINT", "FK CONSTRAINT", "CHECK CONSTRAINT",
                              "DEFAULT", "TRIGGER", "RULE", "POLICY", "ROW SECURITY", "STATISTICS",
                              "SEQUENCE", "TABLE ATTACH"))
        return NULL;
    struct node *found = NULL;
    for (size_t i = 0; i < node->entry->dependency_count; i++) {
        struct node *other = dependency(graph, node, i);
        if (other == NULL || !(describes || IS_ANY(other, "TABLE", "VIEW", "MATERIALIZED VIEW",
                                                   "FOREIGN TABLE", "DOMAIN")))
            continue;
        const char *name = node->entry->name, *prefix = other->entry->name;
        if (strcmp(other->entry->schema, node->entry->schema) == 0 && starts_with(name, prefix) &&
            (name[strlen(prefix)] == ' ' || name[strlen(prefix)] == '\0'))
            return other;
        if (found == NULL)
            found = other;
    }
    return found;
}

/* A partition and its attachment are one step, which a target with its own layout skips whole. */
static void join_partition(const struct graph *graph, struct node *attachment, bool first) {
    struct node *partition = attachment->parent;
    if (partition == NULL)
        return;
    partition->attachment = attachment;
    /* After the first load, the target has the root whoever made it. */
    for (size_t i = 0; first && i < attachment->entry->dependency_count; i++)
        if (dependency(graph, attachment, i) != partition &&
            dependency(graph, attachment, i) != NULL)
            partition->parent = dependency(graph, attachment, i);
}

/* Entries follow what they depend on, so one pass from the end takes in everything needed. */
static void want_dependencies(const struct graph *graph) {
    for (size_t place = graph->count; place-- > 0;) {
        const struct node *node = &graph->nodes[place];
        if (node->wanted && node->parent != NULL)
            node->parent->wanted = true;
        for (size_t i = 0; node->wanted && i < node->entry->dependency_count; i++)
            if (dependency(graph, node, i) != NULL && !dependency(graph, node, i)->present)
                dependency(graph, node, i)->wanted = true;
    }
}

static bool is_in_whole_schema(const struct node *node, const struct selection *whole) {
    const char *schema = is_kind(node, "SCHEMA") ? node->entry->name : node->entry->schema;
    for (size_t i = 0; whole != NULL && i < whole->rule_count; i++)
        if (strcmp(whole->rules[i].source.name, "*") == 0 &&
            pattern_matches(&whole->rules[i].source, schema, ""))
            return true;
    return false;
}

/* Takes in the parts of what is wanted, unless they need a table that is not. */
static void want_parts(const struct graph *graph, const struct selection *whole) {
    for (struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (node->wanted || node->present)
            continue;
        node->blocked = is_kind(node, "TABLE") || is_left_out(node);
        for (size_t i = 0; i < node->entry->dependency_count; i++)
            node->blocked |=
                dependency(graph, node, i) != NULL && dependency(graph, node, i)->blocked;
        node->wanted = !node->blocked && ((node->parent != NULL && node->parent->wanted) ||
                                          is_in_whole_schema(node, whole));
    }
}

static void choose(const struct graph *graph, const struct selection *whole) {
    for (struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        struct table names = {.schema = node->entry->schema,
                              .name = node->entry->name,
                              .root_schema = "",
                              .root_name = ""};
        /* Unlogged tables and partitioned ones have no load, yet belong to the schema. */
        bool bare = is_kind(node, "TABLE") && node->parent == NULL && whole != NULL &&
                    selection_takes(whole, &names);
        node->wanted = bare || is_loaded(graph, node);
    }
    want_dependencies(graph);
    want_parts(graph, whole);
    want_dependencies(graph);
    want_parts(graph, whole);
}

static void add_step(struct parcel *parcel, const struct graph *graph, const struct node *node,
                     const char *sql, bool ownership) {
    const struct dump_entry *entry = node->entry;
    const struct node *parent = ownership ? node : node->parent;
    bool indexes = !ownership && IS_ANY(node, "INDEX", "CONSTRAINT") && is_loaded(graph, parent);
    bool optional = ownership || IS_ANY(node, "ACL", "DEFAULT ACL", "COMMENT", "SECURITY LABEL",
                                        "EVENT TRIGGER", "INDEX ATTACH");
    /* The table that a foreign key refers to may have another name on the target. */
    for (size_t i = 0; is_kind(node, "FK CONSTRAINT") && i < entry->dependency_count; i++)
        optional |= dependency(graph, node, i) != NULL && dependency(graph, node, i)->present;
    /* A policy may name a role that the target lacks, and a permissive one only opens rows. */
    optional |= is_kind(node, "POLICY") && strstr(sql, " AS RESTRICTIVE") == NULL;
    AUTO_FREE char *label =
        memory_printf("%s%s %s%s%s", ownership ? "the owner of " : "", entry->kind, entry->schema,
                      entry->schema[0] != '\0' ? "." : "", entry->name);
    struct number_text id = number_text(ownership ? 0 : entry->id);
    struct number_text parent_id = number_text(parent != NULL ? parent->entry->id : 0);
    const char *phase = node->after ? "after" : "before";
    struct token tokens[] = {
        {"id", id.text},
        {"parent", parent_id.text},
        {"phase", indexes ? "index" : phase},
        {"schema", indexes ? parent->entry->schema : ""},
        {"table", indexes ? parent->entry->name : ""},
        {"label", label},
        {"optional", optional ? "t" : "f"},
        {"sql", sql},
    };
    parcel_add(parcel, note_make(NOTE_LOAD_STEP, NULL, tokens, COUNT_OF(tokens)));
}

/* An archive names the owner and leaves the statement to pg_restore. */
static void add_ownership(struct parcel *parcel, const struct graph *graph,
                          const struct node *node) {
    const struct dump_entry *entry = node->entry;
    size_t length = strlen(entry->drop);
    if (entry->owner[0] == '\0' || !starts_with(entry->drop, "DROP ") || length < 8 ||
        !IS_ANY(node, "TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE", "SEQUENCE", "SCHEMA",
                "TYPE", "DOMAIN", "FUNCTION", "PROCEDURE", "AGGREGATE", "OPERATOR", "COLLATION",
                "STATISTICS", "TEXT SEARCH DICTIONARY", "TEXT SEARCH CONFIGURATION"))
        return;
    AUTO_FREE char *object =
        memory_printf("%.*s", (int)(length - strlen("DROP ;\n")), entry->drop + strlen("DROP "));
    AUTO_FREE char *sql = sql_make("ALTER %s OWNER TO %I", object, entry->owner);
    add_step(parcel, graph, node, sql, true);
}

/* Each grant is a step, so that a role which the target lacks costs no other grant or revocation.
 * They are made as the owner, whoever made them on the source. */
static void add_grants(struct parcel *parcel, const struct graph *graph, const struct node *node) {
    const char *start = node->entry->create;
    bool quoted = false;
    for (const char *at = start; *at != '\0'; at++) {
        quoted ^= *at == '"';
        if (quoted || *at != '\n')
            continue;
        AUTO_FREE char *sql = memory_printf("%.*s", (int)(at - start), start);
        if (!starts_with(sql, "SET ") && !starts_with(sql, "RESET "))
            add_step(parcel, graph, node, sql, false);
        start = at + 1;
    }
}

static void add_identity(struct parcel *parcel, const struct graph *graph,
                         const struct node *node) {
    const struct source_table *table = map_find(graph->loaded, &node->entry->oid, sizeof(Oid));
    if (!is_loaded(graph, node) || !table->identity_given)
        return;
    AUTO_FREE char *name = sql_make("%T", node->entry->schema, node->entry->name);
    AUTO_FREE char *sql =
        sql_make("INSERT INTO strait.identities VALUES (%L, 'd', NULL, true)", name);
    add_step(parcel, graph, node, sql, true);
}

static void add_mirror(struct parcel *parcel, const struct graph *graph, const struct node *node) {
    if (!is_kind(node, "TABLE") || strstr(node->entry->create, "\nPARTITION BY ") == NULL)
        return;
    AUTO_FREE char *name = sql_make("%T", node->entry->schema, node->entry->name);
    AUTO_FREE char *sql = sql_make("INSERT INTO strait.mirrors VALUES (%L)", name);
    add_step(parcel, graph, node, sql, true);
}

/* On a peer, a table is held by the transaction that makes it. */
static char *creation_sql(const struct graph *graph, const struct node *node) {
    const struct source_table *table =
        is_loaded(graph, node) ? map_find(graph->loaded, &node->entry->oid, sizeof(Oid)) : NULL;
    AUTO_FREE char *hold =
        table != NULL && table->peer != NULL ? watch_hold_sql(&table->table) : NULL;
    return memory_printf("%s%s%s", node->entry->create,
                         node->attachment != NULL ? node->attachment->entry->create : "",
                         hold != NULL ? hold : "");
}

void steps_add_statement(struct parcel *parcel, const char *label, const char *sql) {
    struct dump_entry entry = {.kind = label, .schema = "", .name = ""};
    add_step(parcel, &(struct graph){}, &(struct node){.entry = &entry}, sql, false);
}

void steps_add(struct parcel *parcel, const struct dump *dump, const struct map *loaded,
               const struct map *published, const struct selection *whole) {
    AUTO_FREE struct node *nodes = memory_zeroed(dump->count, sizeof *nodes);
    struct graph graph = {.nodes = nodes, .count = dump->count, .loaded = loaded};
    for (size_t i = 0; i < dump->count; i++) {
        nodes[i].entry = &dump->entries[i];
        map_put(&graph.by_id, &dump->entries[i].id, sizeof(int), &nodes[i]);
    }
    for (struct node *node = nodes; node < nodes + dump->count; node++) {
        node->parent = find_parent(&graph, node);
        node->after =
            node->entry->section == SECTION_AFTER || (node->parent != NULL && node->parent->after);
        node->present =
            is_kind(node, "TABLE")
                ? !is_loaded(&graph, node) &&
                      map_find(published, &node->entry->oid, sizeof(Oid)) != NULL
                : is_kind(node, "CONSTRAINT") && node->parent != NULL && node->parent->present;
        if (is_kind(node, "TABLE ATTACH"))
            join_partition(&graph, node, whole != NULL);
    }
    choose(&graph, whole);
    for (const struct node *node = nodes; node < nodes + dump->count; node++) {
        if (!node->wanted || is_left_out(node) || is_kind(node, "TABLE ATTACH"))
            continue;
        AUTO_FREE char *sql = creation_sql(&graph, node);
        if (IS_ANY(node, "ACL", "DEFAULT ACL"))
            add_grants(parcel, &graph, node);
        else
            add_step(parcel, &graph, node, sql, false);
        add_ownership(parcel, &graph, node);
        add_identity(parcel, &graph, node);
        add_mirror(parcel, &graph, node);
    }
    map_free(&graph.by_id);
}
