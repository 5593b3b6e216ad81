/* Comparing a source with its target while both are in use. The work is done by the Extract and
 * the Replicat, each with its own login, so the caller needs only a way to reach them. */
#pragma once

#include "drivers/driver.h"

struct verify_job {
    struct selection tables; /* by the source's names */
    bool repair;

    void *context;
    request_handler *ask_source, *ask_target; /* called on any thread */
    /* Waits until the target has all that the source had committed, and no load is unfinished. */
    bool (*catch_up)(void *context, struct error *error);
    /* Copies a table again, and waits until it is live. */
    bool (*reload)(void *context, const char *schema, const char *name, struct error *error);
};

#define VERDICT_EQUAL "equal"
#define VERDICT_DIFFERENT "different"
#define VERDICT_REPAIRED "repaired"
#define VERDICT_SKIPPED                                                                            \
    "not compared" /* the target is not meant to be a copy, or never at rest                       \
                    */
#define VERDICT_FAILED "failed"
/* The state of the error with which a target that keeps no tables answers a comparison. */
#define STATE_NO_TABLES "SD002"

/* The Replicat's part: the sessions that comparisons keep open between their requests. */
struct verify_desk;

struct verify_driver {
    /* Appends an object for each target table, as docs/verify.md describes them. */
    bool (*compare)(const struct verify_job *job, json_t *verdicts, struct error *error);

    struct verify_desk *(*open_desk)(const struct endpoint *target);
    request_handler *answer; /* "target.verify", with the desk as its context */
    /* Fails the requests in progress, and all later ones. */
    void (*halt_desk)(struct verify_desk *desk);
    void (*close_desk)(struct verify_desk *desk);
};

/* A comparison starts with the source's "offer", whose "tables" each have the four names of a
 * struct table. Each group on the way passes it through its TABLE or MAP lines, which drop and
 * rename tables, and give those that they reshape a reason to be "skipped". */
void verify_pass_offer(const struct selection *selection, json_t *offer);
/* The result borrows from the entry. */
struct table verify_names(const json_t *entry);
json_t *verify_encode_names(const struct table *table);
