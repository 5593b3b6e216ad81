#include "drivers/cutover.h"

json_t *step_request(const char *side, const char *step, json_t *arguments) {
    return json_pack("{s:s, s:s, s:o}", "request", side, "step", step, "arguments",
                     arguments != NULL ? arguments : json_object());
}

json_t *passage_source(const struct passage *passage, const char *step, json_t *arguments,
                       struct error *error) {
    json_auto_t *request = step_request(REQUEST_SOURCE_STEP, step, arguments);
    return passage->ask_source(passage->context, request, error);
}

json_t *passage_target(const struct passage *passage, const char *step, json_t *arguments,
                       struct error *error) {
    json_auto_t *request = step_request(REQUEST_TARGET_STEP, step, arguments);
    return passage->ask_target(passage->context, request, error);
}

bool reply_discard(json_t *reply) {
    bool present = reply != NULL;
    json_decref(reply);
    return present;
}

json_t *step_answer(const struct endpoint *endpoint, json_t *request, const struct stop *stop,
                    struct error *error) {
    const struct driver *driver = driver_for(endpoint->connection);
    if (driver->cutover != NULL)
        return driver->cutover->answer(endpoint, request, stop, error);
    error_refuse(error, "this needs a PostgreSQL database at each end", "%s writes to %s",
                 endpoint->group, driver->name);
    return NULL;
}
