#include "control/http/route.h"

#include <event2/http.h>

#define API "/api/v1"
#define NAME "{name}"
#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {}})

/* clang-format off */
const struct route routes[] = {
    {"GET", "/health", view_health,
     "Whether replication is well, as `strait status --check` judges it; 503 if it is critical",
     .open = true},
    {"GET", "/metrics", view_metrics, "Counters for Prometheus",
     .type = "text/plain; version=0.0.4; charset=utf-8", .open = true},
    {"GET", "/", view_page, .type = "text/html; charset=utf-8"},
    {"GET", "/page.css", view_page, .type = "text/css; charset=utf-8"},
    {"GET", "/page.js", view_page, .type = "text/javascript; charset=utf-8"},

    {"GET", API "/openapi.json", openapi_describe, .summary = "This description"},
    {"GET", API "/status", view_status, .summary = "What `strait status --details` prints"},
    {"GET", API "/history", view_history,
     .summary = "Each group's [time, lag in seconds, rows a second] over the last half hour"},
    {"GET", API "/events", view_events, .summary = "The latest lines of ggserr.log, oldest first"},

    {"GET", API "/groups", group_list_all, .summary = "Every group's state, lag and counters"},
    {"POST", API "/groups", group_create, "Adds a group",
     MEMBERS({"name", "Up to 32 letters, digits and _ - $ #", .required = true},
             {"kind", "extract, pump or replicat", .required = true},
             {"input", .help = "The trail that a pump or Replicat reads, such as ./dirdat/lt"},
             {"output", .help = "The local trail that an Extract writes"},
             {"remote", .help = "The remote trail that a pump or Extract feeds"},
             {"parameters", .help = "The text of its parameter file"}),
     .status = STATUS_CREATED},
    {"GET", API "/groups/" NAME, group_inspect, .summary = "One group, with its tables and histograms"},
    {"DELETE", API "/groups/" NAME, group_delete,
     .summary = "Deletes a stopped group, with its slot or checkpoint"},
    {"GET", API "/groups/" NAME "/report", group_report, .summary = "The group's report file"},
    {"POST", API "/groups/" NAME "/start", group_command,
     .summary = "Starts a group, and fails if it abends before it runs"},
    {"POST", API "/groups/" NAME "/stop", group_command, .summary = "Stops a group, and waits for it"},
    {"POST", API "/groups/" NAME "/kill", group_command,
     .summary = "Kills a group, which is not restarted"},

    {"GET", API "/parameters", parameters_list, .summary = "The names of the parameter files"},
    {"GET", API "/parameters/" NAME, parameters_get,
     .summary = "A group's parameter file, or MGR's, with passwords masked"},
    {"PUT", API "/parameters/" NAME, parameters_put,
     "Checks and writes a parameter file, which takes effect at its group's next start",
     .members = MEMBERS({"text", "The whole file", .required = true})},
    {"DELETE", API "/parameters/" NAME, parameters_delete,
     .summary = "Deletes a parameter file that no group has"},

    {"GET", API "/settings", view_settings, .summary = "What `strait tune` lists"},
    {"PUT", API "/settings/" NAME, view_tune, "Changes SETTING or GROUP.SETTING, as `strait tune` does",
     .members = MEMBERS({"value", "A whole number, or default", .required = true})},
    {},
};
/* clang-format on */

/* On a match, `*name` and `*length` give what stood for NAME, if the pattern has that. */
static bool matches(const char *pattern, const char *path, const char **name, size_t *length) {
    const char *gap = strstr(pattern, NAME);
    *name = NULL;
    if (gap == NULL)
        return strcmp(pattern, path) == 0;
    if (strncmp(pattern, path, (size_t)(gap - pattern)) != 0)
        return false;
    *name = path + (gap - pattern);
    *length = strcspn(*name, "/");
    return *length > 0 && strcmp(gap + strlen(NAME), *name + *length) == 0;
}

/* A decoded NUL would cut the name short, so that it named something else. */
static char *decode(const char *name, size_t length) {
    AUTO_FREE char *encoded = memory_printf("%.*s", (int)length, name);
    return strstr(encoded, "%00") != NULL ? memory_text(encoded)
                                          : evhttp_uridecode(encoded, 0, NULL);
}

static const struct route *find_route(struct exchange *exchange, struct error *error) {
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method, *name;
    size_t length = 0;
    error_set(error, ERROR_MISSING, "there is no such path");
    error_hint(error, API "/openapi.json describes the API.");
    for (const struct route *route = routes; route->path != NULL; route++) {
        if (!matches(route->path, exchange->path, &name, &length))
            continue;
        if (strcmp(route->method, method) != 0) {
            exchange->status = STATUS_WRONG_METHOD;
            error_set(error, ERROR_USAGE, "this path does not take %s", method);
            continue;
        }
        exchange->name = name != NULL ? decode(name, length) : NULL;
        exchange->status = 0;
        return route;
    }
    return NULL;
}

static bool read_input(struct exchange *exchange, const struct member *members,
                       struct error *error) {
    json_error_t fault;
    const char *text = exchange->body.at != NULL ? (const char *)exchange->body.at : "";
    json_t *input = exchange->input =
        json_loadb(text, scan_left(&exchange->body), JSON_REJECT_DUPLICATES, &fault);
    if (!json_is_object(input))
        return error_set(error, ERROR_USAGE, "the body is not a JSON object");
    json_auto_t *unknown = json_copy(input);
    for (const struct member *member = members; member->name != NULL; member++) {
        const json_t *value = json_object_get(input, member->name);
        if (json_is_integer(value))
            json_object_set_new(input, member->name,
                                json_sprintf("%lld", json_integer_value(value)));
        else if (value != NULL ? !json_is_string(value) : member->required)
            return error_set(error, ERROR_USAGE, "the body needs \"%s\", as a string",
                             member->name);
        json_object_del(unknown, member->name);
    }
    return json_object_size(unknown) == 0 ||
           error_set(error, ERROR_USAGE, "the body has the unknown member \"%.64s\"",
                     json_object_iter_key(json_object_iter(unknown)));
}

static bool is_allowed(struct exchange *exchange, struct error *error) {
    const struct access *access = &exchange->site->access;
    bool reads = strcmp(exchange->method, "GET") == 0;
    if (access_has_token(access, exchange->authorization) ||
        (reads && access_has_cookie(access, exchange->cookie)))
        return true;
    exchange->status = STATUS_UNAUTHORIZED;
    error_set(error, ERROR_FAILED, "this needs the instance's token");
    return error_hint(
        error, "Send \"Authorization: Bearer TOKEN\", with the token in the home's " TOKEN_FILE
               ". For the page, open the address that \"strait status --url\" prints.");
}

static json_t *handle(struct exchange *exchange, struct error *error) {
    const struct route *route = find_route(exchange, error);
    if (route != NULL && route->handle == view_page) {
        exchange->set_cookie = access_log_in(&exchange->site->access, exchange->query);
        exchange->status = exchange->set_cookie != NULL ? STATUS_SEE_OTHER : 0;
    }
    if (exchange->set_cookie != NULL)
        return json_object();
    if (((route == NULL || !route->open) && !is_allowed(exchange, error)) || route == NULL ||
        (route->members != NULL && !read_input(exchange, route->members, error)))
        return NULL;
    json_t *reply = route->handle(exchange, error);
    if (reply != NULL) {
        exchange->type = route->type;
        exchange->status = MAX(exchange->status, MAX(route->status, STATUS_OK));
    }
    return reply;
}

static int status_of(const struct error *error) {
    switch (error->code) {
    case ERROR_USAGE:
        return STATUS_BAD_REQUEST;
    case ERROR_MISSING:
        return STATUS_NOT_FOUND;
    case ERROR_FAILED:
        return STATUS_CONFLICT;
    default:
        return STATUS_UNAVAILABLE;
    }
}

void route_answer(struct exchange *exchange) {
    struct error error = {};
    json_auto_t *reply = handle(exchange, &error);
    if (reply == NULL) {
        exchange->status = exchange->status != 0 ? exchange->status : status_of(&error);
        reply = json_pack("{s:o,s:o}", "error", request_text(error.message), "hint",
                          request_text(error.hint));
    }
    if (exchange->type != NULL)
        return;
    AUTO_FREE char *text = json_dumps(reply, JSON_REAL_PRECISION(9));
    exchange->type = "application/json";
    buffer_printf(&exchange->reply, "%s\n", text);
}

void exchange_free(struct exchange *exchange) {
    free(exchange->name);
    free(exchange->set_cookie);
    json_decref(exchange->input);
    buffer_free(&exchange->reply);
}
