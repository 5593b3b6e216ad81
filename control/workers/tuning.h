/* The settings that can change while a group runs, each declared once. A tuned value lasts in the
 * registry, overrules the parameter file, and reaches the data path through the counters. Its
 * owner is a group, or LINK_NAME. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"

struct tunable {
    const char *name;
    enum config_kind owner; /* CONFIG_MANAGER: the link process */
    int64_t unit;           /* the data path's value for a user's 1 */
    int64_t least, most;    /* in the user's units */
    const char *meaning;
};

extern const struct tunable tunables[SETTING_COUNT];

/* Values below are the data path's. */
int64_t tuning_configured(enum setting setting, const struct config *config);
/* What a file that does not mention the setting gives. */
int64_t tuning_default(enum setting setting);

/* SETTING_UNSET stands for no tuned value. */
bool tuning_read(struct home *home, const char *owner, enum setting setting, int64_t *value,
                 struct error *error);
bool tuning_write(struct home *home, const char *owner, enum setting setting, int64_t value,
                  struct error *error);
/* For the owner, at its start and on a "tune" request: puts the tuned values into force. */
bool tuning_load(struct home *home, const char *owner, struct counters *counters,
                 struct error *error);
