/* The home that `replicate`, `send` or `receive` wants, and how a real home is brought to it. */
#pragma once

#include "control/home/home.h"
#include "dataplane/flow/peering.h"

#define EXTRACT_NAME "ESTRAIT"
#define PUMP_NAME "PSTRAIT"
#define REPLICAT_NAME "RSTRAIT"
#define PARAMETER_FILE_LIMIT (4 * MIB)
#define LOCAL_TRAIL "./dirdat/lt"
#define REMOTE_TRAIL "./dirdat/rt"

/* Each buffer holds the parameter lines that come from the command line. */
struct blueprint {
    const char *role;            /* the verb */
    const char *source, *target; /* connection strings; NULL for the half that runs elsewhere */
    /* With --both-ways: all the databases, of which those two are the first. */
    const char *peers[PEER_LIMIT];
    size_t peer_count;
    struct buffer link;        /* in the Manager's file */
    struct buffer tables;      /* in the Extract's; empty if no option chose any */
    struct buffer applying;    /* in the Replicat's */
    struct buffer remote_host; /* in the pump's */
};

void blueprint_free(struct blueprint *blueprint);

/* The trail that this home writes. The caller frees it. */
char *blueprint_trail(const struct blueprint *blueprint, const struct home *home);
/* Whether the first start is over. */
bool blueprint_is_established(const struct home *home);

/* Checks that the databases can be reached and that the home is not in use for something else,
 * then writes logins, parameter files and groups. The caller holds the Manager's lock. */
bool blueprint_apply(struct blueprint *blueprint, struct home *home, struct error *error);
bool blueprint_is_both_ways(struct home *home);
