/* Requests between the processes of one home: a JSON object each way over a Unix socket that only
 * the owner can reach. A request names itself in its "request" member. */
#pragma once

#include "dataplane/base/error.h"

#include <jansson.h>
#include <stdint.h>

/* The state of an ERROR_TRANSIENT that says "not yet" and not "something is down". */
#define STATE_BUSY "55006"

/* Returns a new reference, or NULL with an error, which reaches the caller whole. */
typedef json_t *request_handler(void *context, json_t *request, struct error *error);

struct request_server;
struct stop;

/* Each request runs the handler on a thread of its own. The path may be of any length. */
struct request_server *request_listen(const char *path, request_handler *handler, void *context,
                                      struct error *error);
/* Waits for running handlers. */
void request_server_close(struct request_server *server);

/* Borrows `request` and returns a new reference. ERROR_TRANSIENT if nothing listens, the server
 * dies, or `timeout` microseconds pass (0 waits for ever). */
json_t *request_call(const char *path, json_t *request, int64_t timeout, struct error *error);
/* The same with a stop in place of the timeout. */
json_t *request_call_until(const char *path, json_t *request, const struct stop *stop,
                           struct error *error);

/* An object's string member, or "". */
const char *request_member(const json_t *object, const char *name);
/* Its integer and boolean members, or 0 and false. */
json_int_t request_number(const json_t *object, const char *name);
bool request_flag(const json_t *object, const char *name);
/* The request's name, or "". */
const char *request_name(const json_t *request);
/* A JSON string from any bytes: what is not UTF-8 becomes '?'. */
json_t *request_text(const char *text);
json_t *request_encode_error(const struct error *error);
void request_decode_error(const json_t *encoded, struct error *error);
