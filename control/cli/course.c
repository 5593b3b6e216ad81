#include "control/cli/cutover.h"

#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"

#include <unistd.h>

#define START_PATIENCE MINUTE
#define START_POLL_INTERVAL (2 * MILLISECOND)

bool course_open(struct home *home, struct course *course, struct error *error) {
    AUTO_GROUPS readers = {};
    AUTO_GROUPS writers = {};
    if (!stretch_list(home, &readers, error))
        return false;
    if (readers.count > 1)
        return error_refuse(error, "Run it in a home that serves one target, such as the target's.",
                            "%s has %zu pumps and Replicats, and this command follows only one",
                            home_folder(home), readers.count);
    if (!registry_writers(home, readers.items->input, &writers, error))
        return false;
    *course = (struct course){
        .reader = *readers.items,
        .writer = writers.count > 0 ? *writers.items : (struct group){.kind = GROUP_COLLECTOR},
        .stretch = {.home = home, .reader = &course->reader},
        .passage = {&course->stretch, stretch_ask_source, stretch_ask_target},
    };
    return true;
}

int course_lock(struct home *home, struct error *error) {
    int lock = presence_hold(home, "cutover", error);
    if (lock < 0 && error->code == ERROR_TRANSIENT)
        error_refuse(error, "Wait for it to end.", "another cutover, add or drop is running in %s",
                     home_folder(home));
    return lock;
}

struct errand {
    json_t *request, *reply;
};

static bool take_step(void *context, const struct endpoint *endpoint,
                      UNUSED const struct config *config, struct error *error) {
    struct errand *errand = context;
    errand->reply = step_answer(endpoint, errand->request, NULL, error);
    return errand->reply != NULL;
}

json_t *course_take_step(struct home *home, const struct group *group, const char *step,
                         json_t *arguments, struct error *error) {
    json_auto_t *request = step_request(
        group->kind == GROUP_EXTRACT ? REQUEST_SOURCE_STEP : REQUEST_TARGET_STEP, step, arguments);
    struct errand errand = {.request = request};
    setup_visit(home, group, take_step, &errand, error);
    return errand.reply;
}

static bool launch(struct home *home, const char *name, struct error *error) {
    struct presence_state manager;
    presence_read(home, MANAGER_NAME, &manager);
    if (!manager.alive)
        return process_start(home, name, error) > 0;
    json_auto_t *request = json_pack("{s:s,s:s}", "request", "start", "group", name);
    return reply_discard(home_ask(home, MANAGER_NAME, request, START_PATIENCE, error));
}

bool course_start_group(struct home *home, const char *name, struct error *error) {
    struct presence_state state;
    presence_read(home, name, &state);
    int64_t began = clock_wall();
    if (!state.alive && !launch(home, name, error))
        return false;
    for (; clock_wall() - began < START_PATIENCE; usleep(START_POLL_INTERVAL)) {
        presence_read(home, name, &state);
        if (state.status.phase == GROUP_RUNNING)
            return true;
        if (state.status.phase == GROUP_ABENDED && state.status.updated >= began)
            break;
    }
    *error = state.status.error;
    if (error->code == ERROR_NONE)
        error_refuse(error, "See ggserr.log.", "it is still starting");
    return error_wrap(error, "%s does not run", name);
}

void say_owned(FILE *stream, char *line) {
    fprintf(stream, "%s\n", text_flatten(line));
    fflush(stream);
    free(line);
}

void say_json(const json_t *report) {
    json_dumpf(report, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
}
