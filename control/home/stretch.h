/* The way from a source to a target, as seen at a trail's reader in this home: a Replicat, or a
 * pump with the Replicat behind its link. Either end may be on another host. */
#pragma once

#include "control/home/registry.h"

/* Any thread may use it. */
struct stretch {
    struct home *home;
    const struct group *reader;
};

/* Appends the home's Replicats and the pumps that send to another home. Fails if it has none. */
bool stretch_list(struct home *home, struct group_list *readers, struct error *error);

/* Request handlers, whose context is the stretch. */
json_t *stretch_ask_source(void *context, json_t *request, struct error *error);
json_t *stretch_ask_target(void *context, json_t *request, struct error *error);

/* Waits until the target has all that the source had committed, and no load is unfinished. With
 * `mending`, the trail holds a reload, so a Replicat that has abended is started once more. */
bool stretch_catch_up(struct stretch *stretch, bool mending, struct error *error);
/* Has the tables that match copied again, and appends their names. ERROR_MISSING if none does. */
bool stretch_reload(struct stretch *stretch, const char *schema, const char *table, json_t *names,
                    struct error *error);
