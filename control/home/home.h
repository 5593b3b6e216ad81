/* An instance's folder. Any thread may use an open home. */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/base/request.h"

#define GROUP_NAME_SIZE 33

enum group_kind {
    GROUP_EXTRACT,
    GROUP_PUMP,
    GROUP_COLLECTOR,
    GROUP_REPLICAT,
};

/* A group's entry in the registry. Trails are prefixes, with the home's path in front. */
struct group {
    char name[GROUP_NAME_SIZE]; /* upper case */
    enum group_kind kind;
    char input[PATH_MAX];  /* the trail that a pump or Replicat reads */
    char output[PATH_MAX]; /* the local trail that an Extract or collector writes */
    size_t file_size;      /* of the output's files */
};

struct home;

/* `path` is --home's value or NULL. With `create`, makes the folders and the registry. */
struct home *home_open(const char *path, bool create, struct error *error);
void home_close(struct home *home);

const char *home_folder(const struct home *home);
/* Twelve random hexadecimal digits, fixed when the home was made. */
const char *home_instance(const struct home *home);
/* A path in the home, unless it is absolute. The caller frees it. */
char *home_path(const struct home *home, const char *format, ...) PRINTF_LIKE(2, 3);

/* A reader's checkpoint in dirchk, which purging never passes; zeroed if there is none. */
bool home_read_checkpoint(struct home *home, const char *group, struct mark *mark,
                          struct error *error);
bool home_write_checkpoint(struct home *home, const char *group, const struct mark *mark,
                           struct error *error);

/* Sends a request to a running group; see request_call. */
json_t *home_ask(struct home *home, const char *group, json_t *request, int64_t timeout,
                 struct error *error);
/* Sends a request named "target.*" to the group that reads a trail: a Replicat answers it, and a
 * pump passes it over its link. ERROR_TRANSIENT while that group or link is down. */
json_t *home_ask_downstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                            struct error *error);
/* The same for "source.*", through the trail's writer: an Extract, or a collector. */
json_t *home_ask_upstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                          struct error *error);

/* Follows the readers of a trail through their counters, for one thread. Reading is cheap enough
 * to do every millisecond. */
struct downstream;
struct downstream *downstream_open(struct home *home, const char *trail);
void downstream_read(struct downstream *downstream, struct progress *progress);
void downstream_close(struct downstream *downstream);
