/* Carries requests across one task's link. A pump sends "target.*" and takes "source.*", and a
 * collector does the reverse; a peer can ask for nothing else. JSON is made and parsed off the
 * poll loop, which calls everything here but relay_ask. */
#pragma once

#include "control/home/home.h"
#include "control/workers/link/errand.h"
#include "dataplane/link/channel.h"

struct relay;

/* `group` is the pump or collector. */
struct relay *relay_new(struct home *home, const struct group *group, struct errands *errands);
/* Once it is disconnected, and no thread is left in relay_ask. */
void relay_free(struct relay *relay);

/* A request_handler, with the relay as its context: waits for the other end's reply. */
json_t *relay_ask(void *context, json_t *request, struct error *error);
/* A call_handler, with the relay as its context. */
void relay_on_call(void *context, const struct call *call);

/* Sends the requests and replies that are ready. The first call connects the relay. */
void relay_step(struct relay *relay, struct channel *channel);
/* Fails what waits for a reply as ERROR_TRANSIENT, and drops the answers under way. */
void relay_disconnect(struct relay *relay);
/* Whether the other end is still owed a reply. */
bool relay_is_answering(const struct relay *relay);
