#include "drivers/jsonl/state.h"

#include "dataplane/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_VERSION 1
#define STATE_LIMIT (64 * MIB)
#define DEFAULT_FILE_LIMIT (64 * MIB)
#define SIZE_OPTION "?megabytes="

bool folder_open(struct folder_state *state, const char *connection, struct error *error) {
    const char *path = connection + strlen(JSONL_SCHEME), *option = strchrnul(path, '?');
    state->folder = arena_copy(&state->arena, path, (size_t)(option - path));
    state->file_limit = DEFAULT_FILE_LIMIT;
    if (*option != '\0') {
        char *rest = NULL;
        long megabytes = 0;
        if (strncmp(option, SIZE_OPTION, strlen(SIZE_OPTION)) == 0)
            megabytes = strtol(option + strlen(SIZE_OPTION), &rest, 10);
        if (megabytes < 1 || megabytes > INT32_MAX || *rest != '\0')
            return error_refuse(error,
                                "Write jsonl:FOLDER or jsonl:FOLDER?megabytes=N, with no user.",
                                "the jsonl target has an option that it does not know");
        state->file_limit = (size_t)megabytes * MIB;
    }
    return ((mkdir(state->folder, 0700) == 0 || errno == EEXIST) &&
            access(state->folder, W_OK | X_OK) == 0) ||
           error_system(error, "cannot write in the folder %s", state->folder);
}

char *folder_state_path(const struct folder_state *state) {
    return memory_printf("%s/.state", state->folder);
}

bool folder_read(struct folder_state *state, const struct endpoint *target, struct error *error) {
    AUTO_FREE char *path = folder_state_path(state);
    AUTO_BUFFER bytes = {};
    if (!file_read(path, STATE_LIMIT, &bytes, error))
        return error->code == ERROR_MISSING;
    struct scan scan = scan_over(bytes.data, bytes.size);
    bool known = scan_number(&scan, 4) == STATE_VERSION;
    const char *instance = scan_string(&scan), *group = scan_string(&scan);
    state->mark = mark_decode(&scan);
    state->file = scan_varint(&scan);
    state->size = scan_varint(&scan);
    state->last_load = scan_varint(&scan);
    while (known && scan_left(&scan) > 0) {
        struct pending_table *table = ARENA_PUSH(&state->arena, state->tables, state->table_count);
        table->schema = arena_text(&state->arena, scan_string(&scan));
        table->name = arena_text(&state->arena, scan_string(&scan));
        table->number = scan_varint(&scan);
        table->size = scan_varint(&scan);
    }
    if (!known || scan.failed)
        return error_refuse(error, "Name an empty folder.",
                            "%s is damaged, or from another version of Strait", path);
    return (strcmp(instance, target->instance) == 0 && strcmp(group, target->group) == 0) ||
           error_refuse(error, "Give each Replicat a folder of its own.",
                        "%s is written by %s of instance %s", state->folder, group, instance);
}

bool folder_write(const struct folder_state *state, const struct endpoint *target,
                  struct error *error) {
    AUTO_FREE char *path = folder_state_path(state);
    AUTO_BUFFER bytes = {};
    buffer_put_number(&bytes, STATE_VERSION, 4);
    buffer_put_string(&bytes, target->instance);
    buffer_put_string(&bytes, target->group);
    mark_encode(&bytes, &state->mark);
    buffer_put_varint(&bytes, state->file);
    buffer_put_varint(&bytes, state->size);
    buffer_put_varint(&bytes, state->last_load);
    for (size_t i = 0; i < state->table_count; i++) {
        buffer_put_string(&bytes, state->tables[i].schema);
        buffer_put_string(&bytes, state->tables[i].name);
        buffer_put_varint(&bytes, state->tables[i].number);
        buffer_put_varint(&bytes, state->tables[i].size);
    }
    return file_replace(path, bytes.data, bytes.size, error);
}

static void close_listing(DIR **listing) {
    if (*listing != NULL)
        closedir(*listing);
}

/* The next name that starts so, or NULL. */
static const char *next_name(DIR *listing, const char *prefix) {
    for (struct dirent *entry; listing != NULL && (entry = readdir(listing)) != NULL;)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0)
            return entry->d_name;
    return NULL;
}

bool folder_has_events(const struct folder_state *state) {
    CLEANUP(close_listing) DIR *listing = opendir(state->folder);
    return next_name(listing, EVENTS_PREFIX) != NULL;
}

void folder_sweep(const struct folder_state *state) {
    CLEANUP(close_listing) DIR *listing = opendir(state->folder);
    for (const char *name; (name = next_name(listing, LOAD_PREFIX)) != NULL;) {
        uint64_t number = strtoull(name + strlen(LOAD_PREFIX), NULL, 10);
        bool listed = false;
        for (size_t i = 0; i < state->table_count; i++)
            listed |= state->tables[i].number == number;
        AUTO_FREE char *path = memory_printf("%s/%s", state->folder, name);
        if (!listed)
            unlink(path);
    }
}

void folder_free(struct folder_state *state) {
    for (size_t i = 0; i < state->table_count; i++)
        buffer_free(&state->tables[i].waiting);
    arena_free(&state->arena);
    *state = (struct folder_state){};
}
