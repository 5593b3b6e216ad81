/* An instance's folder. Any thread may use an open home.
 *
 *   dirprm  parameter files          dirchk  the registry, and readers' checkpoints
 *   dirdat  trails                   dirpcs  each process's lock, counters and socket
 *   dirrpt  reports, discard files   dircrd  the credential store */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/base/request.h"

#include <limits.h>

#define GROUP_NAME_SIZE 33
#define DEFAULT_TRAIL_FILE_SIZE (64 * MIB)

/* The two processes that are not groups, as named in dirpcs. */
#define MANAGER_NAME "MGR"
#define LINK_NAME "link"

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
    char remote[PATH_MAX]; /* the RMTTRAIL that it feeds, relative to the other home */
    size_t file_size;      /* of the output's files */
    int64_t added;         /* wall clock; set by the registry */
    bool task;             /* SOURCEISTABLE or SPECIALRUN: it runs once, to its end */
};

struct home;

/* The folder that home_open would use, which need not exist. The caller frees it. */
char *home_locate(const char *path);
/* `path` is --home's value or NULL. With `create`, makes the folders and the registry. */
struct home *home_open(const char *path, bool create, struct error *error);
void home_close(struct home *home);

#define AUTO_HOME CLEANUP(home_release) struct home
void home_release(struct home **home);

const char *home_folder(const struct home *home);
/* Twelve random hexadecimal digits, fixed when the home was made. */
const char *home_instance(const struct home *home);
/* A path in the home, unless it is absolute. The caller frees it. */
char *home_path(const struct home *home, const char *format, ...) PRINTF_LIKE(2, 3);
/* A group's own file, such as dirprm/eshop.prm or dirrpt/ESHOP.rpt. The caller frees it. */
char *home_parameter_path(const struct home *home, const char *group);
char *home_report_path(const struct home *home, const char *group);
/* Sends this process's events to ggserr.log and to the report called `name`. */
void home_open_log(const struct home *home, const char *name);

/* A reader's checkpoint in dirchk, which purging never passes; zeroed if there is none. */
bool home_read_checkpoint(struct home *home, const char *group, struct mark *mark,
                          struct error *error);
bool home_write_checkpoint(struct home *home, const char *group, const struct mark *mark,
                           struct error *error);
bool home_delete_checkpoint(struct home *home, const char *group, struct error *error);

/* Sends a request to a running group; see request_call. */
json_t *home_ask(struct home *home, const char *group, json_t *request, int64_t timeout,
                 struct error *error);
/* The same for a request that has only a name. */
json_t *home_tell(struct home *home, const char *group, const char *name, int64_t timeout,
                  struct error *error);
/* Starts a Replicat that has abended. Its home answers for it. */
#define REQUEST_REVIVE "target.revive"
/* Sends a request named "target.*" to one Replicat or pump. */
json_t *home_ask_reader(struct home *home, const struct group *reader, json_t *request,
                        int64_t timeout, struct error *error);
/* Sends a request named "target.*" to the group that reads a trail: a Replicat answers it, and a
 * pump passes it over its link. ERROR_TRANSIENT while that group or link is down. */
json_t *home_ask_downstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                            struct error *error);
/* The same for "source.*", through the trail's writer: an Extract, or a collector. */
json_t *home_ask_upstream(struct home *home, const char *trail, json_t *request, int64_t timeout,
                          struct error *error);
/* The same with a stop in place of the timeout. */
json_t *home_ask_writer(struct home *home, const char *trail, json_t *request,
                        const struct stop *stop, struct error *error);

/* For a reader that has failed with `error` in or after `file`. If the trail is a remote one that
 * can be fetched again, sets that going and makes the error ERROR_TRANSIENT. Returns false. */
bool home_ask_for_repair(struct home *home, const char *trail, uint32_t file, struct error *error);

/* Follows the readers of a trail through their counters, for one thread. Reading is cheap enough
 * to do every millisecond. */
struct downstream;
struct downstream *downstream_open(struct home *home, const char *trail);
void downstream_read(struct downstream *downstream, struct progress *progress);
void downstream_close(struct downstream *downstream);
