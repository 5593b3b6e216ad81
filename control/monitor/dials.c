#include "control/monitor/dials.h"

#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/params/lexer.h"
#include "control/workers/tuning.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/base/spelling.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

#define OWNER_PATIENCE (10 * SECOND)

struct turn {
    struct home *home;
    char owner[GROUP_NAME_SIZE]; /* empty for all */
    enum setting setting;        /* SETTING_COUNT for all */
    bool changes;
    int64_t value;
    json_t *found;
};

static bool parse_name(struct turn *turn, const char *name, struct error *error) {
    const char *dot = strchr(name, '.');
    if (dot != NULL)
        text_format(turn->owner, sizeof turn->owner, "%.*s", (int)(dot - name), name);
    struct spelling spelling = {.wrong = dot != NULL ? dot + 1 : name};
    for (turn->setting = 0; turn->setting < SETTING_COUNT; turn->setting++) {
        const char *known = tunables[turn->setting].name;
        if (strcasecmp(known, spelling.wrong) == 0)
            return true;
        spelling_offer(&spelling, known, strlen(known));
    }
    error_set(error, ERROR_USAGE, "there is no setting \"%.64s\"%s", spelling.wrong,
              spelling_hint(&spelling).text);
    return error_hint(error, "\"strait tune\" lists them.");
}

static bool parse_value(struct turn *turn, const char *text, struct error *error) {
    const struct tunable *tunable = &tunables[turn->setting];
    turn->changes = true;
    turn->value = SETTING_UNSET;
    if (strcasecmp(text, "default") == 0)
        return true;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || number < tunable->least ||
        number > tunable->most)
        return error_set(error, ERROR_USAGE,
                         "%s takes a whole number from %ld to %ld, or \"default\", not \"%.64s\"",
                         tunable->name, tunable->least, tunable->most, text);
    turn->value = number * tunable->unit;
    return true;
}

/* Stored first: an owner that is starting either reads the value, or answers the request. */
static bool change(struct turn *turn, const char *owner, struct error *error) {
    const struct tunable *tunable = &tunables[turn->setting];
    if (!tuning_write(turn->home, owner, turn->setting, turn->value, error))
        return false;
    if (turn->value == SETTING_UNSET)
        log_info(EVENT_COMMAND, "%s of %s is no longer tuned", tunable->name, owner);
    else
        log_info(EVENT_COMMAND, "%s of %s is tuned to %ld", tunable->name, owner,
                 turn->value / tunable->unit);
    for (int64_t deadline = clock_steady() + OWNER_PATIENCE;; usleep(20 * MILLISECOND)) {
        struct presence_state state;
        presence_read(turn->home, owner, &state);
        json_auto_t *reply =
            state.alive ? home_tell(turn->home, owner, "tune", OWNER_PATIENCE, error) : NULL;
        if (!state.alive || reply != NULL)
            return true;
        if (error->code != ERROR_TRANSIENT || clock_steady() >= deadline)
            return error_wrap(error, "the value is stored, but %s has not taken it", owner);
    }
}

/* A file that cannot be read leaves the defaults: its group reports the fault when it starts. */
static int64_t configured(struct home *home, const char *owner, enum setting setting) {
    AUTO_FREE char *path =
        home_parameter_path(home, strcmp(owner, LINK_NAME) == 0 ? MANAGER_NAME : owner);
    AUTO_BUFFER text = {};
    struct error unreadable;
    if (!file_read(path, PARAMS_FILE_LIMIT, &text, &unreadable))
        return tuning_default(setting);
    struct problems problems = {};
    struct config *config =
        config_parse(home_folder(home), path, buffer_text(&text), text.size, &problems);
    int64_t value = tuning_configured(setting, config);
    config_free(config);
    problems_free(&problems);
    return value;
}

static bool describe(struct turn *turn, const char *owner, enum setting setting,
                     struct error *error) {
    const struct tunable *tunable = &tunables[setting];
    int64_t tuned, usual = tuning_default(setting);
    if (!tuning_read(turn->home, owner, setting, &tuned, error))
        return false;
    int64_t value = tuned != SETTING_UNSET ? tuned : configured(turn->home, owner, setting);
    const char *from = tuned != SETTING_UNSET ? "tune" : value != usual ? "file" : "default";
    json_array_append_new(turn->found,
                          json_pack("{s:s,s:s,s:I,s:I,s:I,s:I,s:s,s:s}", "owner", owner, "name",
                                    tunable->name, "value", (json_int_t)(value / tunable->unit),
                                    "default", (json_int_t)(usual / tunable->unit), "least",
                                    (json_int_t)tunable->least, "most", (json_int_t)tunable->most,
                                    "from", from, "meaning", tunable->meaning));
    return true;
}

static bool visit(struct turn *turn, const char *owner, enum config_kind kind,
                  struct error *error) {
    if (turn->owner[0] != '\0' && strcasecmp(turn->owner, owner) != 0)
        return true;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (tunables[setting].owner != kind ||
            (turn->setting != SETTING_COUNT && turn->setting != setting))
            continue;
        if ((turn->changes && !change(turn, owner, error)) ||
            !describe(turn, owner, setting, error))
            return false;
    }
    return true;
}

json_t *dials_turn(struct home *home, const char *name, const char *value, struct error *error) {
    json_auto_t *found = json_array();
    struct turn turn = {.home = home, .setting = SETTING_COUNT, .found = found};
    AUTO_GROUPS groups = {};
    if ((name != NULL && !parse_name(&turn, name, error)) ||
        (name != NULL && value != NULL && !parse_value(&turn, value, error)) ||
        !registry_list(home, &groups, error))
        return NULL;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++)
        if ((group->kind == GROUP_EXTRACT && !visit(&turn, group->name, CONFIG_EXTRACT, error)) ||
            (group->kind == GROUP_REPLICAT && !visit(&turn, group->name, CONFIG_REPLICAT, error)))
            return NULL;
    if (!visit(&turn, LINK_NAME, CONFIG_MANAGER, error))
        return NULL;
    if (name == NULL || json_array_size(found) > 0)
        return json_incref(found);
    error_set(error, ERROR_MISSING, "no group of this home has the setting \"%.100s\"", name);
    error_hint(error,
               "\"strait tune\" lists this home's. An Extract's settings are on the source's "
               "host, and a Replicat's on the target's.");
    return NULL;
}
