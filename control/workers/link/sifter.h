/* The mapping half of a pump whose TABLE lines narrow or change its trail. A thread of its own
 * maps the pump's input into a private trail in dirchk, which the pump sends like any other. The
 * private trail is kept short, so a backlog stays in the input. The link's thread makes the calls.
 */
#pragma once

#include "control/workers/worker.h"

struct sifter;

/* `*opened` is NULL if the pump can pass its input on unopened. Borrows the worker. */
bool sifter_open(struct worker *worker, struct sifter **opened, struct error *error);
/* Accepts NULL. */
void sifter_close(struct sifter *sifter);

/* Passes the offer of a comparison, if a request or reply has one, through the pump's TABLE lines.
 * Any thread may call it, also after the pump has stopped. */
bool sifter_pass_offer(struct home *home, const char *pump, json_t *message, struct error *error);
/* home_ask_upstream for the other host, which gets table definitions as the pump's lines map them.
 */
json_t *sifter_ask_upstream(struct home *home, const char *pump, const char *input, json_t *request,
                            struct error *error);

/* The private trail's prefix. */
const char *sifter_trail(const struct sifter *sifter);
/* Takes the place in the private trail before which the other host has everything, and returns the
 * sifter's own place in the input. */
struct trail_position sifter_delivered(struct sifter *sifter, struct trail_position delivered);
/* The descriptor is readable once it has failed. */
bool sifter_check(struct sifter *sifter, struct error *error);
int sifter_descriptor(const struct sifter *sifter);
