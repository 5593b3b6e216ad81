/* What the Manager's files share. The loop and each request hold `lock` while they use it. */
#pragma once

#include "control/home/presence.h"
#include "control/manager/manager.h"
#include "control/manager/meter.h"
#include "control/params/config.h"

#include <pthread.h>
#include <sys/types.h>

#define NEVER INT64_MAX

/* A group, or the link process, in the Manager's care. Times are on the steady clock. */
struct charge {
    struct group group;
    bool is_link;
    struct presence_state state;

    pid_t child;       /* started by this Manager and not yet reaped, or 0 */
    int64_t start_due; /* or NEVER */
    int64_t launched;
    int64_t end_handled; /* `updated` of the last final status that was acted on */
    bool has_run;        /* seen in GROUP_RUNNING by this Manager */
    int quick_deaths;

    int restarts; /* by AUTORESTART, since `counted_from` */
    int64_t counted_from;
    char last_shown[256]; /* so that the console shows a repeated abend once */

    bool sender_present; /* for a Replicat that waits for an RMTTASK */

    struct meter meter;
    bool lagging;
};

struct manager {
    struct home *home;
    struct manager_options options;
    struct presence presence;
    struct config *config;
    struct loop *loop;
    pthread_mutex_t lock;

    struct charge link;
    bool accepts_pumps;
    bool has_home_key; /* when the link's settings were last looked at */
    struct charge *groups;
    size_t group_count;

    struct services *services; /* NULL once they are stopping */
    char url[320];             /* of the page, or empty */
    int64_t started;           /* wall clock */
    int64_t lag_checked, purged, load_began, load_shown;
    bool finished, stop_groups;
    struct error failure; /* what ended the run, if anything did */
};

/* charge.c */
/* EXTRACT, REPLICAT and so on, for messages. */
const char *charge_program(const struct charge *charge);
bool charge_autostarts(const struct manager *manager, const struct group *group);
/* Publishes an end, or with NULL a plain stop, for a process that cannot do so itself. */
void charge_record(struct manager *manager, struct charge *charge, const struct error *failure);
/* Reads its state, and if it has ended sets when it starts again, or ends the Manager's run. */
void charge_observe(struct manager *manager, struct charge *charge);

/* supervise.c */
/* Brings the list of groups up to date with the registry. */
bool supervise_list(struct manager *manager, struct error *error);
struct charge *supervise_find(struct manager *manager, const char *name);
/* Applies AUTOSTART. */
void supervise_begin(struct manager *manager);
/* Restarts a link process that runs on other settings than the Manager's. */
void supervise_link_settings(struct manager *manager);
/* The same, if a key has been put in the home or taken from it. */
void supervise_key(struct manager *manager);
/* Acts on every change of state, and returns when it must next run though nothing happens. */
int64_t supervise(struct manager *manager);
void supervise_end(struct manager *manager);

/* companion.c: starts and stops a group that follows another. */
void companion_tend(struct manager *manager, struct charge *charge);

/* chores.c: once a second. */
void chores_do(struct manager *manager);

/* purge.c */
void purge_trails(struct manager *manager);
