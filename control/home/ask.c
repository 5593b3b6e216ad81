/* Requests to groups, by name or by the trail that they read or write. */
#include "control/home/presence.h"
#include "control/home/registry.h"

static char *socket_path(const struct home *home, const char *group) {
    return home_path(home, "dirpcs/%s.sock", group);
}

json_t *home_ask(struct home *home, const char *group, json_t *request, int64_t timeout,
                 struct error *error) {
    AUTO_FREE char *path = socket_path(home, group);
    json_t *reply = request_call(path, request, timeout, error);
    if (reply == NULL && error->code == ERROR_TRANSIENT && strstr(error->message, path) != NULL)
        error_set(error, ERROR_TRANSIENT, "%s is not running", group);
    return reply;
}

json_t *home_tell(struct home *home, const char *group, const char *name, int64_t timeout,
                  struct error *error) {
    json_auto_t *request = json_pack("{s:s}", "request", name);
    return home_ask(home, group, request, timeout, error);
}

json_t *home_ask_reader(struct home *home, const struct group *reader, json_t *request,
                        int64_t timeout, struct error *error) {
    if (reader->kind != GROUP_REPLICAT || strcmp(request_name(request), REQUEST_REVIVE) != 0)
        return home_ask(home, reader->name, request, timeout, error);
    struct presence_state state;
    presence_read(home, reader->name, &state);
    if (state.status.phase != GROUP_ABENDED)
        return json_object();
    json_auto_t *start = json_pack("{s:s,s:s}", "request", "start", "group", reader->name);
    return home_ask(home, MANAGER_NAME, start, timeout, error);
}

static bool find_neighbours(struct home *home, const char *trail, bool downstream,
                            struct group_list *groups, struct error *error) {
    return (downstream ? registry_readers : registry_writers)(home, trail, groups, error) &&
           (groups->count > 0 || error_set(error, ERROR_TRANSIENT, "no group %s trail %s yet",
                                           downstream ? "reads" : "writes", trail));
}

static json_t *ask_neighbour(struct home *home, const char *trail, bool downstream, json_t *request,
                             int64_t timeout, struct error *error) {
    AUTO_GROUPS groups = {};
    return find_neighbours(home, trail, downstream, &groups, error)
               ? home_ask_reader(home, &groups.items[0], request, timeout, error)
               : NULL;
}

json_t *home_ask_downstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                            struct error *error) {
    return ask_neighbour(home, trail, true, request, timeout, error);
}

json_t *home_ask_upstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                          struct error *error) {
    return ask_neighbour(home, trail, false, request, timeout, error);
}

json_t *home_ask_writer(struct home *home, const char *trail, json_t *request,
                        const struct stop *stop, struct error *error) {
    AUTO_GROUPS writers = {};
    if (!find_neighbours(home, trail, false, &writers, error))
        return NULL;
    AUTO_FREE char *path = socket_path(home, writers.items[0].name);
    return request_call_until(path, request, stop, error);
}

bool home_ask_for_repair(struct home *home, const char *trail, uint32_t file, struct error *error) {
    AUTO_GROUPS writers = {};
    struct error verdict;
    if (error->code == ERROR_FAILED || !registry_writers(home, trail, &writers, &verdict) ||
        writers.count == 0 || writers.items[0].kind != GROUP_COLLECTOR)
        return false;
    json_auto_t *request = json_pack("{s:s, s:I, s:b}", "request", "trail.damaged", "file",
                                     (json_int_t)file, "ran_out", error->code == ERROR_MISSING);
    json_auto_t *reply = home_ask(home, writers.items[0].name, request, 0, &verdict);
    if (reply == NULL && verdict.code == ERROR_TRANSIENT) {
        error->code = ERROR_TRANSIENT;
        error_hint(error, "it is fetched again as soon as the source's pump is connected");
    }
    return false;
}
