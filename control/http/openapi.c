/* The table of routes as an OpenAPI 3.0 document. */
#include "control/http/route.h"

#include <ctype.h>

#define JSON_TYPE "application/json"

static json_t *content(const char *type, json_t *schema) {
    return json_pack("{s:{s:o}}", type, "schema", schema);
}

static json_t *object_schema(const struct member *members) {
    json_t *properties = json_object(), *required = json_array();
    for (const struct member *member = members; member->name != NULL; member++) {
        json_object_set_new(properties, member->name,
                            json_pack("{s:s,s:s}", "type", "string", "description", member->help));
        if (member->required)
            json_array_append_new(required, json_string(member->name));
    }
    return json_pack("{s:s,s:o,s:o,s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

static json_t *responses(const struct route *route) {
    static const struct member failure[] = {
        {"error", "The cause", true},
        {"hint", "The remedy, or empty", true},
        {},
    };
    char status[8];
    text_format(status, sizeof status, "%d", MAX(route->status, STATUS_OK));
    json_t *success = route->type != NULL
                          ? content(route->type, json_pack("{s:s}", "type", "string"))
                          : content(JSON_TYPE, json_object());
    return json_pack("{s:{s:s,s:o},s:{s:s,s:o}}", status, "description", "Done", "content", success,
                     "default", "description",
                     "400: a malformed request. 401: no token. 404: no such thing. 409: refused. "
                     "422: faulty parameters. 503: try again",
                     "content", content(JSON_TYPE, object_schema(failure)));
}

static json_t *operation(const struct route *route) {
    json_t *entry =
        json_pack("{s:s,s:o}", "summary", route->summary, "responses", responses(route));
    if (route->open)
        json_object_set_new(entry, "security", json_array());
    if (strchr(route->path, '{') != NULL)
        json_object_set_new(entry, "parameters",
                            json_pack("[{s:s,s:s,s:b,s:{s:s}}]", "name", "name", "in", "path",
                                      "required", true, "schema", "type", "string"));
    if (route->members != NULL)
        json_object_set_new(entry, "requestBody",
                            json_pack("{s:b,s:o}", "required", true, "content",
                                      content(JSON_TYPE, object_schema(route->members))));
    return entry;
}

json_t *openapi_describe(UNUSED struct exchange *exchange, UNUSED struct error *error) {
    json_t *paths = json_object();
    for (const struct route *route = routes; route->path != NULL; route++) {
        if (route->summary == NULL)
            continue;
        if (json_object_get(paths, route->path) == NULL)
            json_object_set_new(paths, route->path, json_object());
        AUTO_FREE char *method = memory_text(route->method);
        for (char *at = method; *at != '\0'; at++)
            *at = (char)tolower((unsigned char)*at);
        json_object_set_new(json_object_get(paths, route->path), method, operation(route));
    }
    return json_pack("{s:s,s:{s:s,s:s},s:[{s:[]}],s:{s:{s:{s:s,s:s}}},s:o}", "openapi", "3.0.3",
                     "info", "title", "Strait", "version", STRAIT_VERSION, "security", "token",
                     "components", "securitySchemes", "token", "type", "http", "scheme", "bearer",
                     "paths", paths);
}
