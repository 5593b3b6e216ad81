/* A parameter file as typed configuration. Everything in a config lives until config_free.
 * Durations are microseconds. Paths stand as written; relative ones start at the home. */
#pragma once

#include "dataplane/flow/selection.h"

enum config_kind {
    CONFIG_MANAGER,
    CONFIG_EXTRACT, /* an Extract or a pump; the registry says which */
    CONFIG_REPLICAT,
};

/* SOURCEDB or TARGETDB, USERID and USERIDALIAS; NULL where not given. */
struct login {
    const char *database; /* a libpq URI or connection string, service name, or odbc.ini DSN */
    const char *user, *password;
    const char *alias, *domain;
};

struct environment_setting {
    const char *name, *value;
};

enum link_kind {
    LINK_TCP,
    LINK_QUIC, /* on the DPDK port if there is one, else on kernel UDP */
};

/* LINK [TCP | QUIC] [, KEYFILE path] [, LISTEN address] [, DPDK 'device', IP address/prefix
 * [, GATEWAY address]], in the Manager's file: the home's one link process. */
struct link_config {
    enum link_kind kind;
    const char *key_file;
    const char *listen; /* collectors accept pumps here, on the Manager's PORT; or NULL */
    const char *dpdk_device, *dpdk_address, *dpdk_gateway;
};

/* Which groups an AUTOSTART or AUTORESTART line means. */
struct group_pattern {
    bool extracts, replicats;
    const char *name; /* upper case, with wildcards */
};

struct restart_rule {
    struct group_pattern groups;
    int retries;
    int64_t wait, reset;
};

struct purge_rule {
    const char *trails; /* with wildcards */
    int64_t keep_time;
    int keep_files;
};

struct manager_config {
    int port;
    struct link_config link;
    const struct group_pattern *autostart;
    size_t autostart_count;
    const struct restart_rule *restarts;
    size_t restart_count;
    const struct purge_rule *purges;
    size_t purge_count;
};

/* EXTTRAIL, or RMTTRAIL after RMTHOST, with the TABLE lines that follow it. */
struct output_config {
    const char *trail;
    const char *remote_host; /* NULL for a local trail */
    int remote_port;
    struct selection selection;
};

/* INITIALLOAD [PARALLELISM n] [, BUDGETMB n] [, RATEMB n] [, PGDUMP path] */
struct load_config {
    bool enabled;    /* the first start checks the target, then copies schema and rows */
    int parallelism; /* 0: chosen from the machine */
    size_t budget;   /* bytes of unapplied trail at which the load pauses; 1 GiB by default */
    size_t rate;     /* bytes a second; 0 for no limit */
    const char *dump_program; /* "pg_dump" by default */
};

struct extract_config {
    const struct output_config *outputs;
    size_t output_count;
    bool pass_through;
    int compression; /* COMPRESSIONLEVEL n; 1 by default */
    struct load_config load;
};

struct replicat_config {
    struct selection selection;
    size_t batch_bytes;   /* BATCHSQL [BATCHMB n]; 32 MiB by default */
    bool row_by_row;      /* NOBATCHSQL */
    int load_parallelism; /* LOADPARALLELISM n; 0: chosen from the machine */
};

struct config {
    struct arena arena;
    enum config_kind kind;
    const char *group; /* upper case */
    struct login login;
    const struct environment_setting *environment;
    size_t environment_count;
    struct manager_config manager;
    struct extract_config extract;
    struct replicat_config replicat;
};

/* Reads a file of a home, logging its notices; the error is its first problem, as
 * file:line:column: message. */
struct config *config_load(const char *home, const char *path, struct error *error);
void config_free(struct config *config);
