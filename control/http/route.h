/* One HTTP request with its reply, and the table that declares every route. The table drives both
 * dispatch and the OpenAPI description. Each request has a thread of its own, and may block. */
#pragma once

#include "control/home/registry.h"
#include "control/http/access.h"
#include "control/http/history.h"
#include "dataplane/base/stop.h"

/* What all requests share. */
struct site {
    struct home *home;
    struct access access;
    struct history *history;
    struct stop *closing;
};

struct exchange {
    struct site *site;
    const char *method, *path, *query;  /* never NULL */
    const char *authorization, *cookie; /* NULL if not sent */
    struct scan body;

    char *name;    /* the decoded part of the path that matched {name} */
    json_t *input; /* the body, if the route takes one */

    int status; /* 0 leaves it to the route, or to the error's code */
    const char *type;
    struct buffer reply;
    char *set_cookie; /* with a redirection to the page */
};

enum {
    STATUS_OK = 200,
    STATUS_CREATED = 201,
    STATUS_SEE_OTHER = 303,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_CONFLICT = 409,
    STATUS_UNPROCESSABLE = 422,
    STATUS_UNAVAILABLE = 503,
};

/* A member of a request's body. A list of them ends with a zeroed one. */
struct member {
    const char *name, *help;
    bool required;
};

/* Returns a new reference, which is the reply unless the handler has set `type` and written its
 * own; or NULL with an error. */
typedef json_t *route_handler(struct exchange *exchange, struct error *error);

struct route {
    const char *method, *path;
    route_handler *handle;
    const char *summary;          /* NULL keeps it out of the description */
    const struct member *members; /* all are strings; NULL if it takes no body */
    const char *type;             /* of a reply that is not JSON */
    int status;                   /* of success; 0 for STATUS_OK */
    bool open;                    /* it needs no token */
};

/* Ends with a zeroed route. */
extern const struct route routes[];

/* Fills in the reply. */
void route_answer(struct exchange *exchange);
void exchange_free(struct exchange *exchange);

/* views.c */
route_handler view_health, view_metrics, view_page, view_status, view_history, view_events;
route_handler view_settings, view_tune;
/* groups.c */
route_handler group_list_all, group_inspect, group_report, group_create, group_command,
    group_delete;
/* parameters.c */
route_handler parameters_list, parameters_get, parameters_put, parameters_delete;
/* Writes a group's or the Manager's file, unless it is faulty. */
bool parameters_store(struct exchange *exchange, const char *name, const char *text,
                      struct error *error);
/* openapi.c */
route_handler openapi_describe;
