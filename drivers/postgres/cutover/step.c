#include "drivers/postgres/cutover/step.h"

#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/cutover/fence.h"
#include "drivers/postgres/cutover/objects.h"
#include "drivers/postgres/cutover/offer.h"
#include "drivers/postgres/cutover/positions.h"
#include "drivers/postgres/cutover/unlogged.h"
#include "drivers/postgres/cutover/views.h"

json_t *step_done(bool success) {
    return success ? json_object() : NULL;
}

json_t *step_reply(PGresult *result, struct error *error) {
    AUTO_RESULT *owned = result;
    json_t *reply = owned != NULL ? json_loads(PQgetvalue(owned, 0, 0), 0, NULL) : NULL;
    if (owned != NULL && reply == NULL)
        error_refuse(error, "rename the object, or change its comment",
                     "the database has a name or comment that is not UTF-8");
    return reply;
}

bool step_run_each(const struct step *step, PGresult *statements, struct error *error) {
    AUTO_RESULT *owned = statements;
    for (int row = 0; row < PQntuples(owned); row++)
        if (!connection_run(step->connection, error, PQgetvalue(owned, row, 0)))
            return false;
    return owned != NULL;
}

struct table step_table(const json_t *entry) {
    return (struct table){.schema = request_member(entry, "schema"),
                          .name = request_member(entry, "name"),
                          .root_schema = request_member(entry, "root_schema"),
                          .root_name = request_member(entry, "root_name")};
}

void step_note_owned(json_t *notes, char *note) {
    json_array_append_new(notes, request_text(note));
    free(note);
}

static json_t *forget(const struct step *step, struct error *error) {
    return step_done(fence_remove(step, error) && objects_forget(step, error));
}

enum side {
    SOURCE = 1,
    TARGET = 2,
};

static const struct {
    const char *name;
    unsigned sides;
    step_function *take;
} steps[] = {
    {STEP_FENCE_STATE, SOURCE, fence_state},
    {STEP_FENCE_BUILD, SOURCE, fence_build},
    {STEP_FENCE_RAISE, SOURCE, fence_raise},
    {STEP_FENCE_FINISH, SOURCE, fence_finish},
    {STEP_FENCE_LIFT, SOURCE | TARGET, fence_lift},
    {STEP_FORGET, SOURCE | TARGET, forget},
    {STEP_TABLES_OFFER, SOURCE, offer_make},
    {STEP_TABLES_TIDY, SOURCE, offer_tidy},
    {STEP_TABLES_ACCEPT, TARGET, offer_accept},
    {STEP_OBJECTS_LIST, SOURCE, objects_list},
    {STEP_OBJECTS_READ, SOURCE, objects_read},
    {STEP_OBJECTS_COMPARE, TARGET, objects_compare},
    {STEP_OBJECTS_WRITE, TARGET, objects_write},
    {STEP_UNLOGGED_LIST, SOURCE, unlogged_list},
    {STEP_UNLOGGED_READ, SOURCE, unlogged_read},
    {STEP_UNLOGGED_BEGIN, TARGET, unlogged_begin},
    {STEP_UNLOGGED_WRITE, TARGET, unlogged_write},
    {STEP_VIEWS_LIST, SOURCE, views_list},
    {STEP_VIEWS_REFRESH, TARGET, views_refresh},
    {STEP_SEQUENCES_READ, SOURCE, positions_read},
    {STEP_SEQUENCES_SET, TARGET, positions_set},
    {STEP_SEQUENCES_ADVANCE, TARGET, positions_advance},
};

static json_t *take(step_function *function, enum side side, struct step step,
                    const struct stop *stop, struct error *error) {
    bool replica;
    AUTO_CONNECTION *connection = step.connection =
        side == SOURCE ? connection_open(step.endpoint->connection, CONNECTION_SOURCE, stop, error)
                       : target_connect(step.endpoint, stop, true, &replica, error);
    /* strait.busy keeps the steps' own DDL out of any trail. */
    if (connection == NULL ||
        !connection_run(connection, error, "SET synchronous_commit = local; SET strait.busy = on"))
        return NULL;
    return function(&step, error);
}

static json_t *answer(const struct endpoint *endpoint, json_t *request, const struct stop *stop,
                      struct error *error) {
    enum side side = strcmp(request_name(request), REQUEST_SOURCE_STEP) == 0 ? SOURCE : TARGET;
    const char *name = request_member(request, "step");
    struct step step = {.endpoint = endpoint, .arguments = json_object_get(request, "arguments")};
    json_auto_t *light = json_copy(step.arguments);
    json_object_del(light, STEP_DATA);
    AUTO_FREE char *text = json_dumps(light, JSON_COMPACT);
    step.text = text;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if ((steps[i].sides & side) != 0 && strcmp(steps[i].name, name) == 0)
            return take(steps[i].take, side, step, stop, error);
    error_refuse(error, "run the same version of Strait on both hosts",
                 "%s knows no step \"%.64s\"", endpoint->group, name);
    return NULL;
}

/* Views come last, as they may read all the rest. */
static bool carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                  struct error *error) {
    return objects_carry(passage, carried, error) &&
           unlogged_carry(passage, phase, carried, error) &&
           positions_carry(passage, phase, carried, error) &&
           views_carry(passage, phase, carried, error);
}

const struct cutover_driver postgres_cutover = {.answer = answer, .carry = carry};
