/* What an Extract does for its administrator besides capturing: it keeps the registry in step with
 * its parameters, carries out orders and SEND requests, warns of long transactions, and ends a
 * one-time run. The capturing thread makes the calls, but for duties_answer. */
#pragma once

#include "control/workers/worker.h"
#include "dataplane/flow/outlet.h"

struct duties;

/* Before any trail is opened. A SOURCEISTABLE Extract has its load enabled from here on. */
struct duties *duties_begin(struct worker *worker, struct error *error);
/* Frees them. A finished load takes away its slot, which is what can fail. */
bool duties_end(struct duties *duties, struct error *error);

/* The local trail that an output is written to. The caller frees it. */
char *duties_trail(const struct worker *worker, const struct output_config *output);
size_t duties_file_size(const struct worker *worker, const struct output_config *output);
/* Whether the load goes to files that nothing need be reading yet. */
bool duties_writes_files(const struct worker *worker);

/* For each new outlet, before capture opens; then between transactions. */
void duties_prepare(struct duties *duties, struct outlet *outlet);
void duties_tick(struct duties *duties, struct outlet *outlet);
/* False for a request that is not theirs. */
bool duties_answer(struct duties *duties, const json_t *request, json_t **reply,
                   struct error *error);
