#include "control/shell/position.h"

#include "control/home/presence.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

static bool parse_fraction(const char *text, int64_t *microseconds) {
    *microseconds = 0;
    if (*text == '\0')
        return true;
    int64_t scale = SECOND / 10;
    for (text += *text == '.'; isdigit((unsigned char)*text) && scale > 0; text++, scale /= 10)
        *microseconds += (*text - '0') * scale;
    return *text == '\0' && scale < SECOND / 10;
}

/* Local time. The date and the time of day may also be joined by a colon or a T. */
static bool parse_time(const char *text, int64_t *time) {
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest != NULL && *rest != '\0')
        rest = strchr(" :T", *rest) != NULL ? strptime(rest + 1, "%H:%M", &parts) : NULL;
    if (rest != NULL && *rest == ':')
        rest = strptime(rest + 1, "%S", &parts);
    int64_t fraction;
    int day = parts.tm_mday;
    if (rest == NULL || !parse_fraction(rest, &fraction))
        return false;
    *time = mktime(&parts) * SECOND + fraction;
    return *time > 0 && parts.tm_mday == day;
}

static bool read_time(struct line *line, int64_t *time, struct error *error) {
    const char *what = "NOW, or a time as yyyy-mm-dd hh:mi:ss", *text;
    size_t start = line->at;
    if (!line_word(line, what, &text, error))
        return false;
    if (!line_at_end(line) && isdigit((unsigned char)line->words[line->at].text[0]))
        text = arena_printf(&line->arena, "%s %s", text, line->words[line->at++].text);
    if (parse_time(text, time))
        return true;
    line->at = start;
    return line_expected(line, what, error);
}

bool position_read_source(struct line *line, struct source_position *position,
                          struct error *error) {
    if (line_at_end(line) || !driver_for("")->parse_position(line->words[line->at].text, position))
        return line_expected(line, "a position in the source's log, such as 0/16B3748", error);
    line->at++;
    return true;
}

bool position_read_option(struct line *line, struct position_request *request,
                          struct error *error) {
    if (line_accept(line, "BEGIN")) {
        request->now = line_accept(line, "NOW");
        return request->now || read_time(line, &request->time, error);
    }
    if (line_accept(line, "EXTSEQNO")) {
        request->has_file = true;
        return line_number(line, 0, UINT32_MAX, &request->file, error);
    }
    if (line_accept(line, "EXTRBA")) {
        request->has_rba = true;
        return line_number(line, 0, UINT32_MAX, &request->rba, error);
    }
    if (line_accept(line, "LSN")) {
        request->has_source = true;
        return position_read_source(line, &request->source, error);
    }
    if (line_accept(line, "EOF"))
        request->now = true;
    else if (line_accept(line, "ETROLLOVER"))
        request->rolls_over = true;
    else
        return line_expected(line, "an option", error);
    return true;
}

struct mark position_current(struct home *home, const struct group *group) {
    struct order order;
    struct mark checkpoint = {};
    struct error ignored; /* the group reports these itself */
    if (order_read(home, group->name, &order, &ignored) && order.moves)
        return order.place;
    struct presence_state state;
    presence_read(home, group->name, &state);
    home_read_checkpoint(home, group->name, &checkpoint, &ignored);
    return state.status.done.trail.identity != 0 ? state.status.done : checkpoint;
}

static bool locate(struct line *line, const struct group *group,
                   const struct position_request *request, struct trail_position *place,
                   struct error *error) {
    uint32_t file = request->has_file ? (uint32_t)request->file
                                      : position_current(line->home, group).trail.file;
    struct mark head;
    if (!trail_head(group->input, &head, error))
        return false;
    if (head.trail.identity != 0)
        return trail_locate(group->input, file, (uint32_t)request->rba, place, error);
    /* Before the trail exists, the Replicat is left to find the place. */
    *place = (struct trail_position){.file = file, .offset = (uint32_t)request->rba};
    return true;
}

static bool read_standing(void *context, const struct endpoint *source,
                          UNUSED const struct config *config, struct error *error) {
    return driver_for(source->connection)->admin->read_standing(source, context, error);
}

bool position_standing(struct home *home, const struct group *group,
                       struct source_standing *standing, struct error *error) {
    return setup_visit(home, group, read_standing, standing, error);
}

/* The source keeps nothing from before the slot was made, which is when its state was written. */
static bool begin_at(struct line *line, const struct group *group, int64_t time,
                     struct order *order, struct error *error) {
    AUTO_FREE char *state = setup_state_path(line->home, group->name);
    struct stat facts;
    struct mark head = {};
    if (group->output[0] != '\0' && !trail_head(group->output, &head, error))
        return false;
    int64_t earliest = head.trail.identity != 0   ? head.time
                       : stat(state, &facts) == 0 ? facts.st_mtime * SECOND
                                                  : clock_wall() / SECOND * SECOND;
    if (time < earliest)
        return error_refuse(error, "To apply changes again, move the Replicat back in its trail.",
                            "the source has no changes for %s from before %.19s, and it cannot go "
                            "back",
                            group->name, clock_format(earliest).text);
    order->from_time = time;
    return true;
}

static bool resolve_extract(struct line *line, const struct group *group,
                            const struct position_request *request, struct order *order,
                            struct error *error) {
    order->rolls_over |= request->rolls_over;
    if (request->has_file || request->has_rba)
        return error_refuse(error, "Use BEGIN or LSN.",
                            "an Extract is positioned in the source's log, and only forwards");
    if (!request->now && !request->has_source)
        return request->time == 0 || begin_at(line, group, request->time, order, error);
    struct source_standing standing = {};
    struct mark head = {};
    if (!position_standing(line->home, group, &standing, error) ||
        (group->output[0] != '\0' && !trail_head(group->output, &head, error)))
        return false;
    const struct driver *driver = driver_for("");
    struct source_position wanted = request->now ? standing.current : request->source;
    struct source_position least = source_position_compare(head.source, standing.confirmed) > 0
                                       ? head.source
                                       : standing.confirmed;
    if (source_position_compare(wanted, least) < 0)
        return error_refuse(error, "To apply changes again, move the Replicat back in its trail.",
                            "%s has already captured up to %s, and cannot go back", group->name,
                            driver->format_position(least).text);
    if (source_position_compare(wanted, standing.current) > 0)
        return error_refuse(error, "Give a position that the source has reached.",
                            "the source's log ends at %s",
                            driver->format_position(standing.current).text);
    order->moves = true;
    order->from_time = 0;
    order->place = (struct mark){.source = wanted};
    return true;
}

/* A remote trail is a byte-for-byte copy, and its collector says where the pump goes on. */
static bool resolve_pump(struct line *line, const struct group *group,
                         const struct position_request *request, struct error *error) {
    struct trail_position place = {};
    if ((request->has_file || request->has_rba) && !locate(line, group, request, &place, error))
        return false;
    struct trail_position current = position_current(line->home, group).trail;
    if (request->now || request->time != 0 || request->has_source ||
        (current.identity != 0 ? trail_position_compare(place, current) > 0
                               : place.file > 0 || request->rba > 0))
        return error_refuse(error, "Position the Replicat instead: it has the same places.",
                            "a pump cannot skip, since its remote trail is an exact copy");
    if (request->has_file || request->has_rba || request->rolls_over)
        puts("A pump always goes on from the end of its remote trail, which is an exact copy.");
    return true;
}

static bool resolve_replicat(struct line *line, const struct group *group,
                             const struct position_request *request, struct order *order,
                             struct error *error) {
    bool by_place = request->has_file || request->has_rba;
    bool by_time = request->now || request->time != 0;
    if (request->has_source || request->rolls_over || (by_place && by_time))
        return error_refuse(error, "START takes ATCSN or AFTERCSN for a position of the source.",
                            "a Replicat is positioned by either BEGIN, or EXTSEQNO and EXTRBA");
    if (by_place) {
        struct trail_position place;
        if (!locate(line, group, request, &place, error))
            return false;
        *order = (struct order){.moves = true, .place.trail = place};
        if (order_awaits_trail(order))
            printf("WARNING: the trail does not exist yet, so %s will wait for that position.\n",
                   group->name);
    } else if (by_time) {
        *order = (struct order){.moves = !request->now || order->moves,
                                .from_time = request->now ? clock_wall() : request->time};
    }
    return true;
}

bool position_resolve(struct line *line, const struct group *group,
                      const struct position_request *request, struct order *order,
                      struct error *error) {
    if (group->kind == GROUP_EXTRACT)
        return resolve_extract(line, group, request, order, error);
    if (group->kind == GROUP_PUMP)
        return resolve_pump(line, group, request, error);
    return resolve_replicat(line, group, request, order, error);
}

bool position_store(struct line *line, const struct group *group, const struct order *order,
                    struct error *error) {
    /* Purging goes by the checkpoint, and stands still while there is none. */
    bool unsettles = group->kind == GROUP_REPLICAT && order->moves;
    return (!unsettles || home_delete_checkpoint(line->home, group->name, error)) &&
           order_write(line->home, group->name, order, error);
}
