/* Answers "source.verify" in an Extract and "target.verify" in a Replicat. A request names its
 * session and a step. A session is a connection that lasts from one request to the next, and that
 * the server ends if its comparison falls silent. Any thread may call. */
#pragma once

#include "drivers/postgres/verify/point.h"
#include "drivers/verify.h"

#define DESK_PATIENCE_SECONDS 10

/* `mark` answers "source.mark". All is borrowed until the desk is closed. */
struct verify_desk *desk_open_source(const struct endpoint *source, struct point *point,
                                     request_handler *mark, void *context);
struct verify_desk *desk_open_target(const struct endpoint *target);
/* A request_handler, with the desk as its context. */
json_t *desk_answer(void *context, json_t *request, struct error *error);
void desk_halt(struct verify_desk *desk);
void desk_close(struct verify_desk *desk);
