#include "drivers/jsonl/jsonl.h"

#include "drivers/admin.h"
#include "drivers/jsonl/state.h"

#include <errno.h>
#include <unistd.h>

#define AUTO_STATE CLEANUP(folder_free) struct folder_state

static bool probe(const char *connection, struct buffer *description, struct error *error) {
    AUTO_STATE state = {};
    if (!folder_open(&state, connection, error))
        return false;
    buffer_printf(description, "the folder %s", state.folder);
    return true;
}

static bool read_state(const struct endpoint *target, struct folder_state *state,
                       struct error *error) {
    return folder_open(state, target->connection, error) && folder_read(state, target, error);
}

static bool refuse_source(struct error *error) {
    return error_refuse(error, "Name a database.", "a jsonl folder cannot be a source");
}

static void check(const struct endpoint *source, const struct endpoint *target,
                  struct findings *findings) {
    AUTO_STATE state = {};
    struct error error;
    if (target != NULL ? !read_state(target, &state, &error)
                       : source != NULL && !refuse_source(&error))
        findings_add_error(findings, "folder", &error);
}

static bool remove_source(UNUSED const struct endpoint *source, UNUSED struct error *error) {
    return true;
}

/* The events stay. */
static bool remove_target(const struct endpoint *target, struct error *error) {
    AUTO_STATE state = {};
    if (!read_state(target, &state, error))
        return false;
    AUTO_FREE char *path = folder_state_path(&state);
    return unlink(path) == 0 || errno == ENOENT || error_system(error, "cannot remove %s", path);
}

static bool read_position(const struct endpoint *target, struct mark *mark, struct error *error) {
    AUTO_STATE state = {};
    bool read = read_state(target, &state, error);
    *mark = state.mark;
    return read;
}

static bool write_position(const struct endpoint *target, const struct mark *mark,
                           struct error *error) {
    AUTO_STATE state = {};
    if (!read_state(target, &state, error))
        return false;
    state.mark = *mark;
    return folder_write(&state, target, error);
}

static bool visit_tables(UNUSED const struct endpoint *source, UNUSED enum logging_change change,
                         UNUSED table_logging_visitor *visit, UNUSED void *context,
                         struct error *error) {
    return refuse_source(error);
}

static bool enrol(UNUSED const struct endpoint *source, UNUSED const char *state_path,
                  struct error *error) {
    return refuse_source(error);
}

static bool read_standing(UNUSED const struct endpoint *source,
                          UNUSED struct source_standing *standing, struct error *error) {
    return refuse_source(error);
}

const struct driver jsonl_driver = {
    .name = "jsonl",
    .apply = &jsonl_apply,
    .admin = &(const struct admin_driver){.visit_tables = visit_tables,
                                          .enrol = enrol,
                                          .read_standing = read_standing,
                                          .read_position = read_position,
                                          .write_position = write_position},
    .probe = probe,
    .check = check,
    .remove_source = remove_source,
    .remove_target = remove_target,
    .format_position = source_position_format,
    .parse_position = source_position_parse,
};
