#include "drivers/postgres/verify/desk.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/sql.h"
#include "drivers/postgres/verify/pairs.h"
#include "drivers/postgres/verify/queries.h"

#define SEAT_COUNT 4

struct seat {
    char session[64]; /* under the desk's lock, as are the next two; empty if the seat is free */
    int users;
    int64_t left_at;
    pthread_mutex_t turn; /* guards the connection */
    struct connection *connection;
};

struct verify_desk {
    const struct endpoint *endpoint;
    struct owner_name owner;
    struct point *point; /* NULL on the target's side */
    request_handler *mark;
    void *context;
    struct stop *halt;
    pthread_mutex_t lock;
    struct seat seats[SEAT_COUNT];
};

struct verify_desk *desk_open_target(const struct endpoint *target) {
    struct verify_desk *desk = memory_zeroed(1, sizeof *desk);
    desk->endpoint = target;
    desk->owner = owner_name(target);
    desk->halt = stop_new();
    pthread_mutex_init(&desk->lock, NULL);
    for (size_t i = 0; i < SEAT_COUNT; i++)
        pthread_mutex_init(&desk->seats[i].turn, NULL);
    return desk;
}

struct verify_desk *desk_open_source(const struct endpoint *source, struct point *point,
                                     request_handler *mark, void *context) {
    struct verify_desk *desk = desk_open_target(source);
    desk->point = point;
    desk->mark = mark;
    desk->context = context;
    return desk;
}

void desk_halt(struct verify_desk *desk) {
    stop_request(desk->halt);
    if (desk->point != NULL)
        point_halt(desk->point);
}

void desk_close(struct verify_desk *desk) {
    for (size_t i = 0; i < SEAT_COUNT; i++)
        connection_close(desk->seats[i].connection);
    stop_free(desk->halt);
    free(desk);
}

static void hang_up(struct seat *seat) {
    connection_close(seat->connection);
    seat->connection = NULL;
}

static struct seat *take_seat(struct verify_desk *desk, const char *session) {
    struct seat *own = NULL, *vacant = NULL;
    pthread_mutex_lock(&desk->lock);
    for (struct seat *seat = desk->seats; seat < desk->seats + SEAT_COUNT; seat++) {
        if (seat->users == 0 && (seat->connection == NULL ||
                                 clock_steady() - seat->left_at > DESK_PATIENCE_SECONDS * SECOND)) {
            hang_up(seat);
            vacant = seat;
        } else if (strcmp(seat->session, session) == 0) {
            own = seat;
        }
    }
    own = own != NULL ? own : vacant;
    if (own != NULL) {
        text_format(own->session, sizeof own->session, "%s", session);
        own->users++;
    }
    pthread_mutex_unlock(&desk->lock);
    return own;
}

static void leave_seat(struct verify_desk *desk, struct seat *seat) {
    pthread_mutex_lock(&desk->lock);
    seat->users--;
    seat->left_at = clock_steady();
    pthread_mutex_unlock(&desk->lock);
}

static bool connect_seat(struct verify_desk *desk, struct seat *seat, struct error *error) {
    if (seat->connection != NULL)
        return true;
    seat->connection =
        desk->point != NULL
            ? connection_open(desk->endpoint->connection, CONNECTION_SOURCE, desk->halt, error)
            : target_connect_helper(desk->endpoint, desk->halt, error);
    AUTO_FREE char *limits = sql_make(
        "SET idle_session_timeout = '%us'; SET idle_in_transaction_session_timeout = '%us'",
        (size_t)DESK_PATIENCE_SECONDS, (size_t)DESK_PATIENCE_SECONDS);
    return seat->connection != NULL && connection_run(seat->connection, error, limits);
}

static json_t *place_point(struct verify_desk *desk, struct connection *connection,
                           const char *name, struct error *error) {
    if (!point_start(desk->point, connection, name, error))
        return NULL;
    /* A mark that fails ends the capture, and with it the wait. */
    json_auto_t *request = json_pack("{s:s}", "request", "source.mark");
    json_auto_t *mark = desk->mark(desk->context, request, error);
    uint32_t laggard;
    if (!point_finish(desk->point, &laggard, error) || mark == NULL)
        return NULL;
    return json_pack("{s:I,s:s}", "laggard", (json_int_t)laggard, "after",
                     request_member(mark, "position"));
}

static json_t *await_point(struct verify_desk *desk, struct connection *connection, json_t *request,
                           struct error *error) {
    bool arrived = false;
    if (!point_await(connection, desk->owner.text, request_member(request, "after"),
                     request_flag(request, "hold"), &arrived, error))
        return NULL;
    return json_pack("{s:b}", "arrived", arrived);
}

static json_t *take_step(struct verify_desk *desk, struct connection *connection, json_t *request,
                         struct error *error) {
    const char *step = request_member(request, "step");
    bool source = desk->point != NULL;
    if (strcmp(step, "sums") == 0)
        return queries_sum(connection, request, error);
    if (source && strcmp(step, "tables") == 0)
        return pairs_offer(connection, desk->endpoint, error);
    if (source && strcmp(step, "rows") == 0)
        return queries_read(connection, request, error);
    if (!source && strcmp(step, "await") == 0)
        return await_point(desk, connection, request, error);
    if (!source && strcmp(step, "pairs") == 0)
        return pairs_make(connection, desk->endpoint, request, error);
    if (!source && strcmp(step, "patch") == 0)
        return queries_patch(connection, request, error);
    error_refuse(error, "run the same version of Strait on both hosts",
                 "a comparison has no step \"%s\"", step);
    return NULL;
}

static json_t *serve(struct verify_desk *desk, struct seat *seat, json_t *request,
                     struct error *error) {
    const char *step = request_member(request, "step"), *name = request_member(request, "point");
    if (strcmp(step, "close") == 0) {
        hang_up(seat);
        return json_object();
    }
    if (strcmp(step, "open") != 0 && seat->connection == NULL) {
        error_set(error, ERROR_TRANSIENT, "the comparison's session has ended");
        return NULL;
    }
    if (strcmp(step, "open") != 0)
        return take_step(desk, seat->connection, request, error);
    if (!connect_seat(desk, seat, error))
        return NULL;
    if (desk->point != NULL)
        return place_point(desk, seat->connection, name, error);
    connection_roll_back(seat->connection);
    return point_arm(seat->connection, desk->owner.text, name, error) ? json_object() : NULL;
}

/* A session that is at work needs no keeping alive. */
static void keep_alive(struct seat *seat) {
    struct error ignored; /* the next step meets it too */
    if (pthread_mutex_trylock(&seat->turn) != 0)
        return;
    if (seat->connection != NULL)
        connection_run(seat->connection, &ignored, "SELECT");
    pthread_mutex_unlock(&seat->turn);
}

json_t *desk_answer(void *context, json_t *request, struct error *error) {
    struct verify_desk *desk = context;
    struct seat *seat = take_seat(desk, request_member(request, "session"));
    if (seat == NULL) {
        error_refuse(error, "wait for one to end", "%d comparisons are running already",
                     SEAT_COUNT);
        return NULL;
    }
    json_t *reply = NULL;
    if (strcmp(request_member(request, "step"), "ping") == 0) {
        keep_alive(seat);
        reply = json_object();
    } else {
        pthread_mutex_lock(&seat->turn);
        reply = serve(desk, seat, request, error);
        if (reply == NULL)
            hang_up(seat);
        pthread_mutex_unlock(&seat->turn);
    }
    leave_seat(desk, seat);
    return reply;
}
