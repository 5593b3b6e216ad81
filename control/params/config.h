/* A parameter file as typed configuration. Everything in a config lives until config_free.
 * Durations are microseconds. Paths stand as written; relative ones start at the home. */
#pragma once

#include "control/params/problems.h"
#include "dataplane/flow/ddl_rules.h"
#include "dataplane/flow/peering.h"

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
    int mtu, vlan, queues; /* 0 if not given */
    int megabits;          /* MAXMBITS n: a second, for all pumps together; 0 for no cap */
};

/* Without a KEYFILE, as in a file from GoldenGate, PORT alone is enough to accept pumps. */
static inline bool link_may_listen(const struct link_config *link) {
    return link->listen != NULL || (link->key_file == NULL && link->dpdk_device == NULL);
}

/* Which groups an AUTOSTART or AUTORESTART line means. */
struct group_pattern {
    bool extracts, replicats;
    const char *name; /* upper case, with wildcards */
};

/* AUTORESTART; by default 2 retries, 2 minutes apart, counted over 120 minutes. */
struct restart_rule {
    struct group_pattern groups;
    int retries;
    int64_t wait, reset;
};

/* PURGEOLDEXTRACTS. Checkpoints are always honoured. */
struct purge_rule {
    const char *trails; /* with wildcards */
    int64_t keep_time;  /* 0 if not given */
    int keep_files;     /* 1 if not given, or if a time is */
    int64_t frequency;  /* 0 if not given */
};

/* ACCESSRULE, in the order written. The first rule that matches decides. */
struct access_rule {
    const char *program, *address, *user; /* with wildcards; "*" if not given */
    int priority;                         /* PRI n; 0 if not given */
    bool deny;
};

/* HTTP [OFF] [, ADDRESS address] [, PORT n] [, CERTFILE path, KEYFILE path] */
struct http_config {
    bool given, off;
    const char *address;           /* numeric; 127.0.0.1 by default */
    int port;                      /* 0: one that is free */
    const char *certificate, *key; /* both or neither; needed unless the address is loopback */
};

struct manager_config {
    int port;
    struct link_config link;
    struct http_config http;
    const char *alert_command; /* or NULL */
    size_t low_disk;           /* LOWDISKMB n; 1 GiB by default */
    const struct group_pattern *autostart;
    size_t autostart_count;
    const struct restart_rule *restarts;
    size_t restart_count;
    const struct purge_rule *purges;
    size_t purge_count;
    const struct access_rule *access;
    size_t access_count;
    int64_t lag_report;             /* how often lag is checked; 0 if not given */
    int64_t lag_info, lag_critical; /* thresholds for the event log; -1 if not given */
};

/* EXTTRAIL, or RMTTRAIL after RMTHOST, with the TABLE lines that follow it. */
struct output_config {
    const char *trail;       /* NULL for RMTTASK */
    const char *remote_host; /* NULL for a local trail */
    int remote_port;
    const char *task_group; /* RMTTASK REPLICAT, GROUP name; upper case */
    bool single_run;        /* named by EXTFILE or RMTFILE */
    size_t file_size;       /* MEGABYTES n; 0 if not given */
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
    bool encrypt;    /* ENCRYPTTRAIL */
    int compression; /* COMPRESSIONLEVEL n; 1 by default */
    struct load_config load;
    bool source_is_table; /* SOURCEISTABLE: copies the tables once, and stops */
    /* WARNLONGTRANS: by default an hour, checked every 5 minutes. */
    int64_t long_transaction, long_transaction_check;
};

/* DISCARDFILE */
struct discard_config {
    const char *path; /* dirrpt/GROUP.dsc by default; NULL after NODISCARDFILE */
    size_t limit;     /* 50 MB by default */
    bool purge;       /* each start begins a new file */
};

/* REPORTCOUNT EVERY n RECORDS | SECONDS | MINUTES | HOURS [, RATE]; zeros if not given. */
struct report_config {
    int64_t records, interval;
    bool rate;
};

struct replicat_config {
    struct selection selection;
    size_t batch_bytes;                   /* BATCHSQL [BATCHMB n]; 32 MiB by default */
    bool commit_nowait;                   /* COMMIT_WAIT NOWAIT */
    bool row_by_row;                      /* NOBATCHSQL */
    int load_parallelism;                 /* LOADPARALLELISM n; 0: chosen from the machine */
    int group_operations;                 /* GROUPTRANSOPS n; 0 if not given */
    int max_operations;                   /* MAXTRANSOPS n; 0 if not given */
    int parallelism;                      /* APPLY_PARALLELISM n; 0 if not given */
    bool special_run;                     /* SPECIALRUN */
    const char *input;                    /* EXTFILE or EXTTRAIL, for a special run; or NULL */
    const struct error_rule *error_rules; /* REPERROR outside any MAP */
    size_t error_rule_count;
};

struct config {
    struct arena arena;
    enum config_kind kind;
    const char *group; /* upper case; "MGR" for the Manager, "" for an unnamed one-time run */
    struct login login;
    const struct environment_setting *environment;
    size_t environment_count;
    struct report_config report;
    struct discard_config discard;
    struct ddl_rules ddl;
    struct peering peering;
    bool end_at_runtime; /* END RUNTIME: stops on reaching the moment at which it started */
    struct table_pattern checkpoint_table; /* of GLOBALS; NULLs for what is not given */
    struct manager_config manager;
    struct extract_config extract;
    struct replicat_config replicat;
};

/* Reads a file of a home, logging its notices; the error is its first problem, as
 * file:line:column: message. */
struct config *config_load(const char *home, const char *path, struct error *error);
/* The same without logging, for whoever is not about to run on it. */
struct config *config_inspect(const char *home, const char *path, struct error *error);
/* Reads `size` bytes as the file `path`, and adds all that is wrong with them to `problems`. The
 * result is fit to run only if they are all notices. With a NULL home, no file is included. */
struct config *config_parse(const char *home, const char *path, const char *text, size_t size,
                            struct problems *problems);
void config_free(struct config *config);
