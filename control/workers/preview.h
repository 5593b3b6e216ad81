/* Tries a Replicat's or pump's lines on the source's tables before any of them has changed. The
 * reader asks the Extract for the definitions, which each hop on the way maps by its own lines. */
#pragma once

#include "control/workers/worker.h"
#include "dataplane/flow/mapper.h"

#define REQUEST_DEFINITIONS "source.definitions"

struct preview;

/* Asks on a thread of its own until the Extract answers. NULL if no line names a column. Borrows
 * both arguments. */
struct preview *preview_start(struct worker *reader, const struct selection *selection);
void preview_free(struct preview *preview);
/* Whether there are definitions left to try. None is due until `read` has reached their moment,
 * since the lines have to fit the backlog first. */
bool preview_is_due(const struct preview *preview, const struct mark *read);
/* Runs mapper_check_table on some that are due, so briefly that changes hardly wait. */
bool preview_run(struct preview *preview, const struct mark *read, struct mapper *mapper,
                 struct error *error);

/* The Extract's reply, for a trail with those lines. `mark` answers "source.mark". */
json_t *preview_answer(struct worker *extract, const struct selection *selection, json_t *request,
                       request_handler *mark, void *context, struct error *error);
/* A pump's reply. `selection` is NULL if it has no lines. */
json_t *preview_relay(struct home *home, const char *input, const struct selection *selection,
                      json_t *request, struct error *error);
