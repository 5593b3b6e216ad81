/* What a Replicat's parameters say to do about a change that the target refuses. */
#pragma once

#include "control/params/config.h"
#include "dataplane/flow/mapping.h"

/* Whether any error is to be met with something other than an abend. */
bool policy_is_tolerant(const struct replicat_config *config);
bool policy_has_conflict_rules(const struct replicat_config *config);
/* The name of a parameter that needs each source transaction committed whole, or NULL. */
const char *policy_needs_whole(const struct replicat_config *config);
/* The MAP's own REPERROR for the SQLSTATE, else its DEFAULT, else the same from the file; among
 * equals, the last. */
struct error_rule policy_find(const struct replicat_config *config, const struct mapping *mapping,
                              const char *state);

/* Changes that have the effect of one that collided. */
struct remedy {
    struct record changes[2];
    size_t count;
};

/* Whether HANDLECOLLISIONS or its kin covers the failure. The remedy points into the change and
 * the arena. */
bool policy_resolves(const struct rule_switches *switches, const struct record *change,
                     const char *state, struct arena *arena, struct remedy *remedy);
