/* The Manager: starts groups, restarts the failed, purges trails and watches lag. It keeps nothing
 * that its groups need, so it may die and come back at any time. One thread calls these. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"

struct services;

/* What runs inside the Manager without being part of its work. */
struct manager_services {
    struct services *(*start)(struct home *home, const struct manager_config *config,
                              struct error *error);
    /* The address of the page, or "". */
    const char *(*url)(const struct services *services);
    /* The Manager now answers requests. */
    void (*announce)(struct services *services);
    void (*refresh)(struct services *services, const struct manager_config *config);
    void (*stop)(struct services *services);
};

struct manager_options {
    const struct manager_services *services;
    /* Shows events and load progress on standard output. */
    bool console;
    /* The groups live and die with this command: a killed one is restarted at once, and SIGINT
     * and SIGTERM stop them all. */
    bool owns_groups;
    /* With owns_groups: the trail whose first frame ends the first start. Until then any abend
     * ends the run; afterwards only one that keeps capture or the link from starting does. */
    const char *first_trail;
};

struct manager;

/* Takes the Manager's lock and its signals, and publishes GROUP_STARTING. */
struct manager *manager_open(struct home *home, struct error *error);
/* Reads dirprm/mgr.prm and runs until it is stopped (true) or fails. */
bool manager_run(struct manager *manager, const struct manager_options *options,
                 struct error *error);
/* Publishes and logs `failure`, if that is not NULL. */
void manager_close(struct manager *manager, const struct error *failure);
