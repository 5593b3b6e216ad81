/* Requests to groups, by name or by the trail that they read or write. */
#include "control/home/registry.h"

json_t *home_ask(struct home *home, const char *group, json_t *request, int64_t timeout,
                 struct error *error) {
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.sock", group);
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

static json_t *ask_neighbour(struct home *home, const char *trail, bool downstream, json_t *request,
                             int64_t timeout, struct error *error) {
    AUTO_GROUPS groups = {0};
    if (!(downstream ? registry_readers : registry_writers)(home, trail, &groups, error))
        return NULL;
    if (groups.count > 0)
        return home_ask(home, groups.items[0].name, request, timeout, error);
    error_set(error, ERROR_TRANSIENT, "no group %s trail %s yet", downstream ? "reads" : "writes",
              trail);
    return NULL;
}

json_t *home_ask_downstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                            struct error *error) {
    return ask_neighbour(home, trail, true, request, timeout, error);
}

json_t *home_ask_upstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                          struct error *error) {
    return ask_neighbour(home, trail, false, request, timeout, error);
}
