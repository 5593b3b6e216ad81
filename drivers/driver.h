/* What control asks of a kind of database outside the data path. capture.h and apply.h have the
 * data path. Every call makes its own connection and may run on any thread. */
#pragma once

#include "dataplane/base/log.h"
#include "dataplane/base/mark.h"
#include "dataplane/base/request.h"
#include "dataplane/flow/ddl_rules.h"
#include "dataplane/flow/peering.h"

/* One group's side of a replication. The caller owns the strings. */
struct endpoint {
    const char *connection; /* holds secrets: never log it */
    const char *instance;   /* the home's identity; with `group`, it names what Strait adds */
    const char *group;
    struct selection selection;
    struct ddl_rules ddl;
    struct table_pattern checkpoint_table; /* a Replicat's, without wildcards; or NULLs */
    struct peering peering;
};

enum finding_level {
    FINDING_OK,
    FINDING_WARNING, /* replication runs, and the user should know */
    FINDING_PROBLEM, /* replication would not start */
};

struct finding {
    enum finding_level level;
    const char *subject, *message, *remedy; /* `remedy` may be empty */
};

/* A zeroed struct is empty. */
struct findings {
    struct arena arena;
    struct finding *items;
    size_t count;
};

void findings_add(struct findings *findings, enum finding_level level, const char *subject,
                  const char *remedy, const char *format, ...) PRINTF_LIKE(5, 6);
void findings_add_error(struct findings *findings, const char *subject, const struct error *error);
/* The first problem, or NULL. */
const struct finding *findings_problem(const struct findings *findings);
/* Fails with the first problem. */
bool findings_pass(const struct findings *findings, struct error *error);
/* The warnings, for a reply to another host, and back. */
json_t *findings_encode(const struct findings *findings);
void findings_decode(struct findings *findings, const char *subject, const json_t *warnings);
/* Logs the warnings. */
void findings_log(const struct findings *findings, enum log_event event);
void findings_free(struct findings *findings);

struct driver {
    const char *name;
    const struct capture_driver *capture; /* NULL if it cannot be a source */
    const struct apply_driver *apply;
    const struct verify_driver *verify; /* NULL if it cannot be compared */
    const struct admin_driver *admin;
    const struct cutover_driver *cutover; /* NULL if it cannot take part in one */
    /* Connects and no more. `description` gets the database, host and port, without secrets. */
    bool (*probe)(const char *connection, struct buffer *description, struct error *error);
    /* Runs the checks that precede a first start, and changes nothing. Either side may be NULL. */
    void (*check)(const struct endpoint *source, const struct endpoint *target,
                  struct findings *findings);
    /* Appends what an administrator runs once on each side, if that side's user needs anything. */
    bool (*write_grants)(const struct endpoint *source, const struct endpoint *target,
                         struct buffer *source_script, struct buffer *target_script,
                         struct error *error);
    /* Take away all that a stopped group added. Neither minds if there is nothing. */
    bool (*remove_source)(const struct endpoint *source, struct error *error);
    bool (*remove_target)(const struct endpoint *target, struct error *error);
    /* A source position as the database's users write it. */
    struct position_text (*format_position)(struct source_position position);
    bool (*parse_position)(const char *text, struct source_position *position);
};

/* With this before it, a connection string is the path of a folder for JSON lines. */
#define JSONL_SCHEME "jsonl:"

/* The driver that serves a connection string. */
const struct driver *driver_for(const char *connection);
