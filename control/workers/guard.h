/* What delivery.c shares with guard.c. */
#pragma once

#include "control/workers/delivery.h"
#include "control/workers/preview.h"
#include "control/workers/splitter.h"
#include "dataplane/flow/discard.h"

/* A transaction that has come too early for one of its notes. */
struct deferral {
    bool pending;  /* it has yet to be met again */
    bool restarts; /* it is why the last call failed */
    struct source_position position;
    struct record note;
    struct arena arena; /* holds the note */
};

struct delivery {
    struct worker *worker;
    struct catalog *catalog;
    const struct apply_driver *driver;
    struct apply *apply;
    struct mapper *mapper;
    struct guard *guard; /* NULL if every error abends */
    struct buffer path;  /* the origin and source that were last admitted; empty if none was */
    bool echo;           /* that path's transactions are left out */
    const struct mapping *mapping; /* of the record that the driver is given; or NULL */
    struct preview *preview;
    bool targets_checked;
    struct deferral deferral;
    struct splitter splitter;
    struct discards discards;
    struct trail_position position; /* of the transaction being mapped */
    const struct table **sources;   /* by the number of the target table */
    size_t source_count;
    struct table_counters **discarded; /* one for each discard that waits */
    size_t discarded_count;
};

/* A discard waits, uncounted, until it is flushed. */
void delivery_discard(struct delivery *delivery, const struct mapping *mapping,
                      const struct record *change, const struct error *cause);
bool delivery_flush_discards(struct delivery *delivery, struct error *error);
/* If EVENTACTIONS has asked for it, commits and stops the group. */
bool delivery_obey_stop(struct delivery *delivery, struct error *error);

/* A guard takes the place of the driver's calls for a Replicat that tolerates errors. */
struct guard *guard_new(struct delivery *delivery);
void guard_free(struct guard *guard);
/* Forgets the changes that it holds. */
void guard_reset(struct guard *guard);
bool guard_begin(struct guard *guard, const struct transaction *transaction,
                 const struct mark *start, bool spans, struct error *error);
bool guard_add(struct guard *guard, const struct record *record, struct error *error);
void guard_skip(struct guard *guard);
/* Gives the driver all that it holds, in the middle of a transaction too. */
bool guard_drain(struct guard *guard, struct error *error);
bool guard_reach(struct guard *guard, const struct mark *mark, struct error *error);
bool guard_pause(struct guard *guard, struct error *error);
/* Takes what the mapper yields. */
bool guard_emit(struct guard *guard, const struct mapping *mapping, const struct record *record,
                struct error *error);
bool guard_rewind(struct guard *guard, struct error *error);
