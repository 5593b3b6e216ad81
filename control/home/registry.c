#include "control/home/registry.h"

#include "control/home/private.h"
#include "dataplane/base/clock.h"

#include <ctype.h>
#include <unistd.h>

#define REGISTRY_VERSION 1
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define COLLECTOR_TRAIL_LIMIT 24

static const char schema[] =
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE groups (name TEXT PRIMARY KEY, kind INTEGER NOT NULL, input TEXT NOT NULL,"
    "                     remote TEXT NOT NULL, task INTEGER NOT NULL, added INTEGER NOT NULL);"
    "CREATE TABLE trails (place INTEGER PRIMARY KEY, output TEXT NOT NULL UNIQUE,"
    "                     writer TEXT NOT NULL, file_size INTEGER NOT NULL);"
    "INSERT INTO settings VALUES ('instance', lower(hex(randomblob(6))))";

/* A row for each trail that a group writes, or one if it writes none. */
#define SELECT_OUTPUTS(condition)                                                                  \
    "SELECT name, kind, input, output, remote, file_size, task, added"                             \
    " FROM groups LEFT JOIN trails ON writer = name WHERE " condition                              \
    " ORDER BY kind, name, place"
#define SELECT_GROUPS(condition)                                                                   \
    SELECT_OUTPUTS("place IS (SELECT min(place) FROM trails WHERE writer = name) AND " condition)

struct store *registry_open(const struct home *home, bool create, struct error *error) {
    AUTO_FREE char *path = home_path(home, "dirchk/registry.db");
    return store_open(path, REGISTRY_VERSION, create ? schema : NULL, error);
}

void group_list_free(struct group_list *list) {
    free(list->items);
    *list = (struct group_list){};
}

const char *group_program(enum group_kind kind) {
    static const char *const words[] = {"EXTRACT", "EXTRACT", "COLLECTOR", "REPLICAT"};
    return words[kind];
}

const char *group_kind_name(enum group_kind kind) {
    static const char *const words[] = {"extract", "pump", "collector", "replicat"};
    return words[kind];
}

bool group_name_parse(const char *text, char name[GROUP_NAME_SIZE], struct error *error) {
    size_t length = strlen(text);
    if (length == 0 || length >= GROUP_NAME_SIZE || *text == '-' ||
        strspn(text, LETTERS DIGITS "_-$#") != length)
        return error_refuse(error, "Use up to 32 letters, digits and _ - $ #.",
                            "\"%.80s\" cannot be the name of a group", text);
    for (size_t i = 0; i <= length; i++)
        name[i] = (char)toupper((unsigned char)text[i]);
    if (strcmp(name, MANAGER_NAME) == 0 || strcmp(name, "MANAGER") == 0)
        return error_refuse(error, "Choose another name.", "%s is the Manager's name", name);
    return true;
}

bool group_pump_owner(const struct group *group, char owner[GROUP_NAME_SIZE]) {
    size_t length = strlen(group->name), suffix = strlen(OWN_PUMP_SUFFIX);
    if (group->kind != GROUP_PUMP || length <= suffix ||
        strcmp(group->name + length - suffix, OWN_PUMP_SUFFIX) != 0)
        return false;
    text_format(owner, GROUP_NAME_SIZE, "%.*s", (int)(length - suffix), group->name);
    return true;
}

/* Resolves `.`, `..` and doubled slashes in an absolute path whose folders need not exist. */
static void simplify(char *path, struct buffer *out) {
    char *rest = NULL;
    for (char *part = strtok_r(path, "/", &rest); part != NULL; part = strtok_r(NULL, "/", &rest)) {
        const char *slash = strrchr(buffer_text(out), '/');
        if (strcmp(part, "..") == 0)
            out->size = slash != NULL ? (size_t)(slash - buffer_text(out)) : 0;
        else if (strcmp(part, ".") != 0)
            buffer_printf(out, "/%s", part);
    }
}

/* Where the trail's folder really is, or NULL if it does not exist. */
static char *follow_links(const char *path) {
    AUTO_FREE char *folder = memory_text(path);
    char *slash = strrchr(folder, '/');
    if (slash == NULL)
        return NULL;
    *slash = '\0';
    AUTO_FREE char *real = realpath(folder, NULL);
    return real != NULL ? memory_printf("%s/%s", real, slash + 1) : NULL;
}

static const char *within(const char *folder, const char *path) {
    size_t length = strlen(folder);
    bool inside = path != NULL && strncmp(path, folder, length) == 0 && path[length] == '/';
    return inside ? path + length + 1 : NULL;
}

char *home_trail_name(const struct home *home, const char *trail) {
    if (*trail == '\0')
        return memory_text("");
    AUTO_FREE char *written = home_path(home, "%s", trail);
    AUTO_BUFFER simple = {};
    simplify(written, &simple);
    const char *path = buffer_text(&simple);
    if (within(home->folder, path) != NULL)
        return memory_text(within(home->folder, path));
    AUTO_FREE char *real = follow_links(path);
    return memory_text(within(home->folder, real) != NULL ? within(home->folder, real) : path);
}

struct gathering {
    const struct home *home;
    struct group_list *list;
};

static void expand(const struct home *home, const char *name, char path[PATH_MAX]) {
    AUTO_FREE char *whole = home_path(home, "%s", name);
    text_format(path, PATH_MAX, "%s", *name != '\0' ? whole : "");
}

static void gather(void *context, const char *const *columns) {
    const struct gathering *gathering = context;
    struct group *group = &ARRAY_PUSH(gathering->list->items, gathering->list->count);
    text_format(group->name, sizeof group->name, "%s", columns[0]);
    group->kind = (enum group_kind)MIN(strtoul(columns[1], NULL, 10), GROUP_REPLICAT);
    expand(gathering->home, columns[2], group->input);
    expand(gathering->home, columns[3], group->output);
    text_format(group->remote, sizeof group->remote, "%s", columns[4]);
    group->file_size = strtoull(columns[5], NULL, 10);
    group->task = strcmp(columns[6], "1") == 0;
    group->added = strtoll(columns[7], NULL, 10) * SECOND;
}

static bool select_groups(struct home *home, const char *sql, struct store_values values,
                          struct group_list *list, struct error *error) {
    struct gathering gathering = {home, list};
    return store_query(home->registry, sql, values, gather, &gathering, error);
}

bool registry_find(struct home *home, const char *name, struct group *group, struct error *error) {
    AUTO_GROUPS found = {};
    if (!select_groups(home, SELECT_GROUPS("name = upper(?1)"), VALUES(name), &found, error))
        return false;
    if (found.count == 0) {
        error_set(error, ERROR_MISSING, "group %s does not exist", name);
        return error_hint(error, "INFO ALL in ggsci lists the groups.");
    }
    *group = found.items[0];
    return true;
}

bool registry_list(struct home *home, struct group_list *list, struct error *error) {
    return select_groups(home, SELECT_GROUPS("true"), NO_VALUES, list, error);
}

bool registry_readers(struct home *home, const char *trail, struct group_list *list,
                      struct error *error) {
    AUTO_FREE char *name = home_trail_name(home, trail);
    return select_groups(home, SELECT_GROUPS("input = ?1 AND ?1 <> ''"), VALUES(name), list, error);
}

bool registry_writers(struct home *home, const char *trail, struct group_list *list,
                      struct error *error) {
    AUTO_FREE char *name = home_trail_name(home, trail);
    return select_groups(home, SELECT_OUTPUTS("output = ?1"), VALUES(name), list, error);
}

bool registry_outputs(struct home *home, const char *name, struct group_list *list,
                      struct error *error) {
    return select_groups(home, SELECT_OUTPUTS("writer = ?1"), VALUES(name), list, error);
}

static bool put_output(struct home *home, const struct group *group, struct error *error) {
    AUTO_FREE char *output = home_trail_name(home, group->output);
    AUTO_GROUPS writers = {};
    if (!registry_writers(home, output, &writers, error))
        return false;
    if (writers.count > 0 && strcmp(writers.items[0].name, group->name) != 0)
        return error_refuse(error, "A trail has one writer: choose another trail name.",
                            "trail %s is already written by %s", output, writers.items[0].name);
    char size[32];
    text_format(size, sizeof size, "%zu",
                group->file_size > 0 ? group->file_size : DEFAULT_TRAIL_FILE_SIZE);
    return store_run(home->registry,
                     "INSERT INTO trails (output, writer, file_size) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT (output) DO UPDATE SET file_size = ?3",
                     VALUES(output, group->name, size), error);
}

static bool put_group(struct home *home, const struct group *group, struct error *error) {
    AUTO_FREE char *input = home_trail_name(home, group->input);
    char kind[16];
    text_format(kind, sizeof kind, "%d", group->kind);
    return (group->output[0] == '\0' || put_output(home, group, error)) &&
           store_run(home->registry,
                     "INSERT INTO groups VALUES (?1, ?2, ?3, ?4, ?5, unixepoch())"
                     " ON CONFLICT (name) DO UPDATE SET input = ?3, remote = ?4",
                     VALUES(group->name, kind, input, group->remote, group->task ? "1" : "0"),
                     error);
}

bool registry_drop_output(struct home *home, const char *trail, struct error *error) {
    AUTO_FREE char *name = home_trail_name(home, trail);
    return store_run(home->registry, "DELETE FROM trails WHERE output = ?1", VALUES(name), error);
}

static bool add_group(struct home *home, const struct group *group, struct error *error) {
    struct group existing = {};
    if (registry_find(home, group->name, &existing, error))
        return error_refuse(error, "Delete it first, or choose another name.",
                            "%s %s already exists", group_program(existing.kind), existing.name);
    return error->code == ERROR_MISSING && put_group(home, group, error);
}

bool registry_add(struct home *home, const struct group *group, struct error *error) {
    return store_begin(home->registry, error) &&
           store_end(home->registry, add_group(home, group, error), error);
}

bool registry_update(struct home *home, const struct group *group, struct error *error) {
    if (!store_begin(home->registry, error))
        return false;
    struct group existing;
    bool put = registry_find(home, group->name, &existing, error) && put_group(home, group, error);
    return store_end(home->registry, put, error);
}

bool registry_delete(struct home *home, const char *name, struct error *error) {
    /* The checkpoint goes first, or a new group of the same name could inherit it. */
    AUTO_FREE char *counters = home_path(home, "dirpcs/%s.counters", name);
    unlink(counters);
    if (!home_delete_checkpoint(home, name, error) || !store_begin(home->registry, error))
        return false;
    bool deleted =
        store_run(home->registry, "DELETE FROM groups WHERE name = ?1", VALUES(name), error) &&
        store_run(home->registry, "DELETE FROM trails WHERE writer = ?1", VALUES(name), error) &&
        store_run(home->registry, "DELETE FROM settings WHERE instr(name, ?1 || '.') = 1",
                  VALUES(name), error);
    return store_end(home->registry, deleted, error);
}

/* The collector of dirdat/rt is CRT, or CRT_2 and so on if that name is taken. */
static bool add_collector(struct home *home, const char *trail, const char *leaf,
                          struct group *group, struct error *error) {
    AUTO_GROUPS writers = {};
    if (!registry_writers(home, trail, &writers, error))
        return false;
    if (writers.count > 0 && writers.items[0].kind == GROUP_COLLECTOR) {
        *group = writers.items[0];
        return true;
    }
    char name[GROUP_NAME_SIZE];
    AUTO_FREE char *stem = memory_text(leaf);
    for (char *dot; (dot = strchr(stem, '.')) != NULL;)
        *dot = '_';
    text_format(name, sizeof name, "C%s", stem);
    for (unsigned suffix = 2; registry_find(home, name, group, error); suffix++)
        text_format(name, sizeof name, "C%s_%u", stem, suffix);
    *group = (struct group){.kind = GROUP_COLLECTOR, .file_size = DEFAULT_TRAIL_FILE_SIZE};
    expand(home, trail, group->output);
    return group_name_parse(name, group->name, error) && add_group(home, group, error);
}

bool registry_add_collector(struct home *home, const char *trail, struct group *group,
                            struct error *error) {
    AUTO_FREE char *name = home_trail_name(home, trail);
    const char *leaf = within("dirdat", name);
    if (leaf == NULL || leaf[0] == '.' || strlen(leaf) > COLLECTOR_TRAIL_LIMIT ||
        strspn(leaf, LETTERS DIGITS "_-.") != strlen(leaf))
        return error_refuse(error,
                            "Give RMTTRAIL a name such as ./dirdat/rt, of up to 24 letters, "
                            "digits and _ - and dots.",
                            "remote trail %.200s is not a plain name directly under dirdat", trail);
    return store_begin(home->registry, error) &&
           store_end(home->registry, add_collector(home, name, leaf, group, error), error);
}

bool registry_setting(struct home *home, const char *name, char **value, struct error *error) {
    return store_text(home->registry, "SELECT value FROM settings WHERE name = ?1", VALUES(name),
                      value, error);
}

bool registry_set(struct home *home, const char *name, const char *value, struct error *error) {
    if (value == NULL)
        return store_run(home->registry, "DELETE FROM settings WHERE name = ?1", VALUES(name),
                         error);
    return store_run(home->registry, "INSERT OR REPLACE INTO settings VALUES (?1, ?2)",
                     VALUES(name, value), error);
}
