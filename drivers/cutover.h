/* The steps that end a migration, and those that change a running set-up's tables. The Extract and
 * the Replicat take them, each with its own login, so the caller needs only a way to reach them. */
#pragma once

#include "dataplane/base/stop.h"
#include "drivers/driver.h"

#define REQUEST_SOURCE_STEP "source.step"
#define REQUEST_TARGET_STEP "target.step"

/* On a source. Any step may be repeated. */
#define STEP_FENCE_STATE "fence.state"   /* gives "finished" */
#define STEP_FENCE_BUILD "fence.build"   /* stops no write yet; gives "undo", and "notes" */
#define STEP_FENCE_RAISE "fence.raise"   /* once it returns, no write can commit */
#define STEP_FENCE_FINISH "fence.finish" /* records that the target has taken over */
#define STEP_TABLES_OFFER "tables.offer" /* checks those that "schema" and "table" match */
#define STEP_TABLES_TIDY "tables.tidy"   /* restores those that nothing publishes any more */
/* On a target. */
#define STEP_TABLES_ACCEPT "tables.accept"         /* takes an offer; gives "warnings" */
#define STEP_SEQUENCES_ADVANCE "sequences.advance" /* by "margin"; gives "count" */
/* On either, since a source becomes a target when replication is reversed. */
#define STEP_FENCE_LIFT "fence.lift" /* gives "lifted" */
#define STEP_FORGET "forget"         /* takes away all that the other steps have added */

/* The way to both databases. */
struct passage {
    void *context;
    request_handler *ask_source, *ask_target;
};

/* `arguments` is an object, which is taken over, or NULL. */
json_t *step_request(const char *side, const char *step, json_t *arguments);
json_t *passage_source(const struct passage *passage, const char *step, json_t *arguments,
                       struct error *error);
json_t *passage_target(const struct passage *passage, const char *step, json_t *arguments,
                       struct error *error);
/* Frees the reply; false if it is NULL. */
bool reply_discard(json_t *reply);
/* Takes a step in the calling process. `stop` may be NULL. */
json_t *step_answer(const struct endpoint *endpoint, json_t *request, const struct stop *stop,
                    struct error *error);

enum carry_phase {
    CARRY_PREPARE,  /* the source is live, and there is time */
    CARRY_CATCH_UP, /* it is live, and what has been prepared is only brought up to date */
    CARRY_FINAL,    /* it is fenced, and the target has all its commits */
};

/* What has been copied outside the trail. */
struct carried {
    json_int_t objects, views, tables, sequences;
    json_t *notes; /* the caller's array, for a sentence on each thing that is left behind */
};

struct cutover_driver {
    json_t *(*answer)(const struct endpoint *endpoint, json_t *request, const struct stop *stop,
                      struct error *error);
    /* Copies what the source's log does not report, and adds to the counts. */
    bool (*carry)(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                  struct error *error);
};
