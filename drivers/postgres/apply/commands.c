#include "drivers/postgres/apply/commands.h"

#include "drivers/postgres/ddl/sequences.h"

/* Prepared statements for single rows beat planning one for a set up to about this many. */
#define ROWS_ONE_BY_ONE 6
/* From about this many for each column, the faster form of a join pays for planning it anew. */
#define ROWS_FOR_PLAN 100
/* COPY costs two round trips. */
#define ROWS_FOR_COPY 200
#define BYTES_PER_SET (3 * MIB)
/* A statement's snapshot keeps the batch beside it from reusing the room of old row versions, even
 * after the batch that left them has committed. */
#define UPDATES_BESIDE_OTHERS 3000
#define KEY_TEXT_LIMIT 80

/* Keyed statements must go by index even where statistics say otherwise, and scans must join by
 * hash although the planner cannot see how long their arrays are. */
static void plan_for(struct commands *commands, bool scanning) {
    if (commands->scanning == scanning)
        return;
    commands->scanning = scanning;
    struct value settings[] = {value_of_text(scanning ? "on" : "off"),
                               value_of_text(scanning ? "off" : "on")};
    script_add_sql(commands->script,
                   "SELECT set_config('enable_hashjoin', $1, true),"
                   " set_config('enable_nestloop', $2, true)",
                   settings, COUNT_OF(settings));
}

static struct statement *find_statement(struct commands *commands, struct route *route,
                                        enum statement_form form, enum statement_binding binding,
                                        const uint8_t *known) {
    if (form != FORM_INSERT && form != FORM_COPY)
        plan_for(commands, form == FORM_SCAN || (binding != BINDING_ROW && !route->indexed));
    return statement_for(commands->routes, route, form, binding, known, &commands->script->arena);
}

static void find_known(const struct route *route, const struct value *after, uint8_t *known) {
    size_t width = route->table->column_count;
    if (after == NULL)
        memset(known, 0, width);
    for (size_t i = 0; after != NULL && i < width; i++)
        known[i] = value_is_known(after[i]);
}

static struct blame blame_fold(const struct route *route) {
    return (struct blame){.table = route->table, .destination = route->destination, .folded = true};
}

/* A statement is copied on its way out, and again by the server, so each stays small. */
static size_t slice_size(const struct route *route, const struct net_change *changes,
                         size_t count) {
    size_t size = 0;
    for (size_t bytes = 0; size < count && bytes < BYTES_PER_SET; size++) {
        bytes += route->table->column_count * sizeof(uint32_t) + changes[size].size;
    }
    return size;
}

static enum statement_binding choose_binding(const struct route *route, enum statement_form form,
                                             size_t count) {
    if (route->sandbox != NULL || (form == FORM_COPY && route->before_binary == NULL))
        return BINDING_TEXTS;
    /* With ANY on several columns, PostgreSQL 15 may look up the first alone. */
    size_t columns = form == FORM_UPDATE ? route->table->column_count : 1;
    bool few = (form == FORM_UPDATE || form == FORM_DELETE) && count < columns * ROWS_FOR_PLAN &&
               route->indexed && route->fold.key_count == 1 &&
               route->columns[route->fold.key[0]].binary != NULL;
    return few ? BINDING_FEW : BINDING_BINARY;
}

static struct command *add_set(struct commands *commands, struct route *route,
                               enum statement_form form, enum statement_binding binding,
                               const uint8_t *known, const struct net_change *changes,
                               size_t count) {
    struct statement *statement = find_statement(commands, route, form, binding, known);
    struct command *command = (form == FORM_COPY ? script_add_copy : script_add_set)(
        commands->script, statement, changes, count);
    return command != NULL ? command
                           : add_set(commands, route, form, BINDING_TEXTS, known, changes, count);
}

/* Changes that all give the same columns. */
static void add_alike(struct commands *commands, struct route *route, enum statement_form form,
                      const uint8_t *known, const struct net_change *changes, size_t count) {
    bool inserts = form == FORM_INSERT;
    bool set = (count > ROWS_ONE_BY_ONE || (!inserts && !route->indexed)) &&
               (!inserts || memchr(known, 1, route->table->column_count) != NULL);
    if (!set) {
        struct statement *statement = find_statement(commands, route, form, BINDING_ROW, known);
        for (size_t i = 0; i < count; i++)
            script_add_row(commands->script, statement, changes[i])->blame = blame_fold(route);
        return;
    }
    if (inserts && count >= ROWS_FOR_COPY && route->sandbox == NULL)
        form = FORM_COPY;
    size_t most = form == FORM_UPDATE && commands->script->early ? UPDATES_BESIDE_OTHERS : count;
    for (size_t done = 0, size; done < count; done += size) {
        /* Without an index each statement is a scan, so there is only one. */
        size = inserts || route->indexed
                   ? slice_size(route, changes + done, MIN(count - done, most))
                   : count;
        add_set(commands, route, form, choose_binding(route, form, size), known, changes + done,
                size)
            ->blame = blame_fold(route);
    }
}

struct group {
    const uint8_t *known;
    struct net_change *changes;
    size_t count;
};

/* Unchanged TOAST values leave updates with different columns, and each kind needs its own SQL. */
static void add_changes(struct commands *commands, struct route *route, enum statement_form form,
                        const struct net_change *changes, size_t count) {
    size_t width = route->table->column_count, alike = 0;
    uint8_t first[TABLE_COLUMN_LIMIT], known[TABLE_COLUMN_LIMIT];
    if (count == 0)
        return;
    find_known(route, changes[0].after, first);
    for (; alike < count; alike++) {
        if (changes[0].whole && changes[alike].whole)
            continue;
        find_known(route, changes[alike].after, known);
        if (memcmp(first, known, width) != 0)
            break;
    }
    add_alike(commands, route, form, first, changes, alike);

    CLEANUP(map_free) struct map groups = {};
    for (size_t i = alike; i < count; i++) {
        find_known(route, changes[i].after, known);
        struct group *group = map_find(&groups, known, width);
        if (group == NULL) {
            group = arena_zeroed(commands->arena, 1, sizeof *group);
            group->known = (uint8_t *)arena_copy(commands->arena, known, width);
            map_put(&groups, group->known, width, group);
        }
        *(struct net_change *)ARENA_PUSH(commands->arena, group->changes, group->count) =
            changes[i];
    }
    size_t place = 0;
    for (const struct group *group; (group = map_next(&groups, &place)) != NULL;)
        add_alike(commands, route, form, group->known, group->changes, group->count);
}

static struct command *add_scan(struct commands *commands, struct route *route,
                                const struct net_change *changes, size_t count, size_t updates) {
    uint8_t known[TABLE_COLUMN_LIMIT];
    find_known(route, changes[0].after, known);
    return script_add_scan(commands->script,
                           find_statement(commands, route, FORM_SCAN, BINDING_TEXTS, known),
                           changes, count, updates);
}

void commands_set_early(struct commands *commands, bool early) {
    if (commands->script->early != early)
        plan_for(commands, false);
    commands->script->early = early;
}

void commands_add_net(struct commands *commands, struct route *route, struct net_changes net) {
    if (commands_contest(commands, route)) {
        contest_add_rows(commands->contest, route, net);
        return;
    }
    size_t found = net.update_count + net.delete_count;
    if (route->fold.key_count > 0) {
        add_changes(commands, route, FORM_DELETE, net.deletes, net.delete_count);
        add_changes(commands, route, FORM_UPDATE, net.updates, net.update_count);
    } else if (found > 0) {
        struct net_change *both = arena_take(commands->arena, found * sizeof *both);
        memcpy(both, net.updates, net.update_count * sizeof *both);
        memcpy(both + net.update_count, net.deletes, net.delete_count * sizeof *both);
        add_scan(commands, route, both, found, net.update_count)->blame = blame_fold(route);
    }
    add_changes(commands, route, FORM_INSERT, net.inserts, net.insert_count);
    sequences_pass(commands->script, route, net.inserts, net.insert_count);
}

static bool alters(const struct record *change, size_t column) {
    return change->before != NULL && value_is_known(change->before[column]) &&
           !value_equal(change->before[column], change_new_value(change, column));
}

bool change_alters_fixed(const struct route *route, const struct record *change) {
    for (size_t i = 0; change->kind == RECORD_UPDATE && i < route->table->column_count; i++)
        if (route->columns[i].fixed && alters(change, i))
            return true;
    return false;
}

static enum statement_form form_of_update(const struct route *route, const struct record *change) {
    enum statement_form form = FORM_UPDATE;
    for (size_t i = 0; i < route->table->column_count; i++) {
        const struct route_column *column = &route->columns[i];
        bool unknown = !column->key && !change->table->full_before;
        if (column->fixed && (unknown || alters(change, i)))
            return FORM_REPLACE;
        if (column->key && alters(change, i))
            form = FORM_REKEY;
    }
    return form;
}

static const char *describe_key(struct script *script, const struct route *route,
                                const struct value *image) {
    struct buffer *text = &script->scratch;
    const struct fold *fold = &route->fold;
    size_t count = fold->key_count > 0 ? fold->key_count : MIN(route->table->column_count, 4);
    for (size_t i = 0; i < count; i++) {
        size_t column = fold->key_count > 0 ? fold->key[i] : i;
        struct value value =
            image[column].kind == VALUE_TEXT ? image[column] : value_of_text("NULL");
        buffer_put_text(text, i > 0 ? ", " : "");
        buffer_put_text(text, route->table->columns[column].name);
        buffer_put_byte(text, '=');
        buffer_append(text, value.text, MIN(value.size, KEY_TEXT_LIMIT));
    }
    const char *key = arena_copy(&script->arena, text->data, text->size);
    text->size = 0;
    return key;
}

static struct command *add_single(struct commands *commands, struct route *route,
                                  enum statement_form form, struct net_change change) {
    if (form != FORM_INSERT && route->fold.key_count == 0)
        return add_scan(commands, route, &change, 1, change.after != NULL);
    uint8_t known[TABLE_COLUMN_LIMIT];
    find_known(route, change.after, known);
    return script_add_row(commands->script,
                          find_statement(commands, route, form, BINDING_ROW, known), change);
}

static const struct value *whole_new_row(struct commands *commands, const struct record *change) {
    size_t count = change->table->column_count;
    struct value *whole = arena_take(commands->arena, count * sizeof *whole);
    for (size_t i = 0; i < count; i++)
        whole[i] = change_new_value(change, i);
    return whole;
}

/* An update deletes its old key, which its new row undoes if the key is the same. */
static void add_contested(struct commands *commands, const struct route *route,
                          const struct record *change) {
    struct net_change net = {.before = change->before};
    net.after = change->after != NULL ? whole_new_row(commands, change) : NULL;
    contest_add_rows(commands->contest, route,
                     (struct net_changes){.deletes = &net,
                                          .updates = &net,
                                          .inserts = &net,
                                          .delete_count = net.before != NULL,
                                          .update_count = change->kind == RECORD_UPDATE,
                                          .insert_count = change->kind == RECORD_INSERT});
}

static struct blame blame_change(struct commands *commands, const struct route *route,
                                 const struct record *change, const struct mark *start) {
    return (struct blame){.table = change->table,
                          .destination = route->destination,
                          .kind = change->kind,
                          .start = *start,
                          .key = describe_key(commands->script, route, change_old_image(change))};
}

void commands_add_resolved(struct commands *commands, struct route *route,
                           struct statement *statement, const struct record *change,
                           const struct mark *start) {
    struct net_change net = {.before = change->before};
    net.after = change->after != NULL ? whole_new_row(commands, change) : NULL;
    struct blame blame = blame_change(commands, route, change, start);
    plan_for(commands, false);
    script_add_row(commands->script, statement, net)->blame = blame;
}

void commands_add_change(struct commands *commands, struct route *route,
                         const struct record *change, const struct mark *start) {
    if (commands_contest(commands, route)) {
        add_contested(commands, route, change);
        return;
    }
    struct net_change net = {.before = change_old_image(change), .after = change->after};
    struct blame blame = blame_change(commands, route, change, start);
    enum statement_form form = change->kind == RECORD_INSERT ? FORM_INSERT : FORM_DELETE;
    if (change->kind == RECORD_UPDATE) {
        form = form_of_update(route, change);
        if (route->fold.key_count == 0)
            net.after = whole_new_row(commands, change);
    }
    if (form == FORM_REPLACE && route->fold.key_count == 0) {
        add_single(commands, route, FORM_DELETE, (struct net_change){.before = net.before})->blame =
            blame;
        form = FORM_INSERT;
    }
    add_single(commands, route, form, net)->blame = blame;
    sequences_pass(commands->script, route, &net, form == FORM_INSERT);
}
