/* Which groups and trails a home has, in dirchk/registry.db. Any thread may call.
 * A trail argument is a prefix, absolute or relative to the home, however it is spelt. */
#pragma once

#include "control/home/home.h"

/* A zeroed struct is empty. */
struct group_list {
    struct group *items;
    size_t count;
};

#define AUTO_GROUPS CLEANUP(group_list_free) struct group_list
void group_list_free(struct group_list *list);

/* The word that reports use: a pump shows as EXTRACT. */
const char *group_program(enum group_kind kind);
/* "extract", "pump", "collector" or "replicat". */
const char *group_kind_name(enum group_kind kind);
/* Checks a name that a user wrote, and copies it in upper case. */
bool group_name_parse(const char *text, char name[GROUP_NAME_SIZE], struct error *error);

/* An Extract that names RMTHOST writes a local trail, which a pump of its own forwards. That pump
 * has the Extract's name with this suffix, and reads the Extract's parameters. */
#define OWN_PUMP_SUFFIX "$PUMP"
/* Whether it is such a pump, and whose. */
bool group_pump_owner(const struct group *group, char owner[GROUP_NAME_SIZE]);

/* A trail's one spelling: relative to the home if it lies there. The caller frees it. */
char *home_trail_name(const struct home *home, const char *trail);

/* ERROR_MISSING if there is no such group. */
bool registry_find(struct home *home, const char *name, struct group *group, struct error *error);
/* Appends all groups: by kind in the order that changes flow, then by name. */
bool registry_list(struct home *home, struct group_list *list, struct error *error);
/* Append the groups that read a local trail, and the one that writes it. */
bool registry_readers(struct home *home, const char *trail, struct group_list *list,
                      struct error *error);
bool registry_writers(struct home *home, const char *trail, struct group_list *list,
                      struct error *error);
/* Appends a group once for each local trail that it writes. The calls above give its first. */
bool registry_outputs(struct home *home, const char *name, struct group_list *list,
                      struct error *error);

/* Adds a group with the trails that it names. Refuses a name in use, and a second writer. */
bool registry_add(struct home *home, const struct group *group, struct error *error);
/* Stores a group that exists. An output that is new to it is added to those that it has. */
bool registry_update(struct home *home, const struct group *group, struct error *error);
bool registry_drop_output(struct home *home, const char *trail, struct error *error);
/* Forgets a stopped group, its checkpoint and its counters. Trail files stay. */
bool registry_delete(struct home *home, const char *name, struct error *error);
/* The collector for a remote trail that a pump has named, added if this is its first time.
 * Refuses a trail that is not directly under dirdat, or that another kind of group writes. */
bool registry_add_collector(struct home *home, const char *trail, struct group *group,
                            struct error *error);

/* A named text of the home, which the caller frees; NULL in `*value` if it is not set. */
bool registry_setting(struct home *home, const char *name, char **value, struct error *error);
/* NULL removes it. A setting called GROUP.something goes with its group. */
bool registry_set(struct home *home, const char *name, const char *value, struct error *error);
