/* From the positioning options of ADD, ALTER and START to an order for the group. */
#pragma once

#include "control/shell/command.h"
#include "control/workers/order.h"
#include "drivers/admin.h"

/* The options as given. A zeroed struct has none. */
struct position_request {
    bool now;
    int64_t time;
    bool has_file, has_rba;
    int64_t file, rba;
    bool has_source;
    struct source_position source;
    bool rolls_over;
};

/* Reads one of BEGIN, EOF, LSN, EXTSEQNO, EXTRBA and ETROLLOVER. */
bool position_read_option(struct line *line, struct position_request *request, struct error *error);
bool position_read_source(struct line *line, struct source_position *position, struct error *error);
/* Checks the request against the group and its trail, and brings `order` up to date. */
bool position_resolve(struct line *line, const struct group *group,
                      const struct position_request *request, struct order *order,
                      struct error *error);
/* Stores the order of a stopped group, and keeps the files that it needs from being purged. */
bool position_store(struct line *line, const struct group *group, const struct order *order,
                    struct error *error);
/* Where a pump or Replicat reads next; identity 0 for the start of its trail. */
struct mark position_current(struct home *home, const struct group *group);
/* Asks an Extract's source. */
bool position_standing(struct home *home, const struct group *group,
                       struct source_standing *standing, struct error *error);
