/* One command as it is read, the session that it runs in, and the table that declares them all. */
#pragma once

#include "control/home/registry.h"
#include "control/params/words.h"
#include "dataplane/base/arena.h"

struct session {
    const char *folder; /* --home's value, or NULL */
    struct home *home;  /* opened by the first command that needs it */
    char *connection;   /* from DBLOGIN; holds secrets */
    bool interactive, finished;
    bool answer_expected; /* a script may answer a question that was not asked */
    int depth;            /* of OBEY files */
    bool runaway;         /* they nest too deep, and all are given up */
    unsigned commands, failures;
    struct error first_failure;
};

/* The words that follow a command's name. What is taken from them lasts until the command ends. */
struct line {
    struct session *session;
    struct home *home; /* the session's, if the command needs one */
    const struct command *command;
    struct arena arena;
    const char *text; /* the whole line */
    struct word *words;
    size_t count, at;
    bool forced; /* it ended in ! */
};

enum command_flag {
    COMMAND_HOMELESS = 1, /* runs without a home */
    COMMAND_LOGGED = 2,   /* changes something, and so goes into ggserr.log */
    COMMAND_VERBATIM = 4, /* the rest of its line is not split into words */
};

typedef bool command_function(struct line *line, struct error *error);

struct command {
    /* Words between spaces; a word's other spellings follow it after a bar. */
    const char *name;
    command_function *run;
    unsigned flags;
    const char *syntax; /* of what follows the name */
    const char *help;
    int variant; /* tells apart the commands that share a function */
};

/* Ends with a zeroed command. */
extern const struct command commands[];

/* Passes the next word if it is one of the spellings, which have bars between them. */
bool line_accept(struct line *line, const char *spellings);
bool line_expect(struct line *line, const char *spellings, struct error *error);
bool line_at_end(const struct line *line);
/* Fails, on whatever is next or on the lack of it, with the command's syntax as the hint. */
bool line_expected(const struct line *line, const char *what, struct error *error);
bool line_end(const struct line *line, struct error *error);
/* `what` names the word for the message. */
bool line_word(struct line *line, const char *what, const char **text, struct error *error);
bool line_number(struct line *line, int64_t least, int64_t most, int64_t *number,
                 struct error *error);
bool line_tables(struct line *line, struct table_pattern *pattern, struct error *error);
/* What follows the first word of the line, as it was typed. */
const char *line_rest(const struct line *line);

/* Which groups a type word means. */
enum group_types {
    TYPE_EXTRACT = 1, /* pumps too */
    TYPE_REPLICAT = 2,
    TYPE_COLLECTOR = 4,
    TYPE_ER = TYPE_EXTRACT | TYPE_REPLICAT,
};

/* Reads `[EXTRACT | REPLICAT | ER] name`, with wildcards, and fails if that names no group. A
 * wildcard passes over tasks unless `with_tasks`. */
bool line_groups(struct line *line, bool with_tasks, struct group_list *groups,
                 struct error *error);
/* Reads the name of one group of those types. */
bool line_group(struct line *line, enum group_types types, struct group *group,
                struct error *error);

typedef bool group_action(struct line *line, const struct group *group, void *context,
                          struct error *error);
/* A group that fails is reported as a failure of its own, and the rest go on. */
bool line_for_each(struct line *line, const struct group_list *groups, group_action *action,
                   void *context, struct error *error);

/* session.c */
/* Opens the home if need be; with `create`, makes it. */
bool session_open_home(struct session *session, bool create, struct error *error);
void session_execute(struct session *session, const char *text);
/* Appends a command as it may be logged or remembered. */
void session_mask(const char *text, struct buffer *out);
/* Shows and counts a failure. */
void session_fail(struct session *session, const struct error *error);
/* True unless a person at a terminal declines. */
bool session_confirm(struct line *line, const char *question);
/* The connection from DBLOGIN, or NULL with an error. */
const char *session_connection(const struct session *session, struct error *error);
/* A trail as GoldenGate users write it: ./dirdat/lt. It lives in the line's arena. */
const char *session_trail(struct line *line, const char *trail);

/* input.c */
bool input_run(struct session *session, struct error *error);
command_function command_obey, command_history;

/* commands.c */
/* The command that the words begin with, whose name is then passed; or NULL with an error. */
const struct command *command_find(struct line *line, struct error *error);
/* Calls `offer` with each keyword that may follow the words of `typed`. */
void command_complete(const char *typed, void (*offer)(void *context, const char *word),
                      void *context);
/* Appends its name and syntax. */
void command_usage(const struct command *command, struct buffer *out);
command_function command_help;

/* files.c */
command_function command_create_subdirs, command_edit_params, command_view_params;
command_function command_view_report, command_view_events, command_shell;
command_function command_exit, command_version, command_nothing;

/* groups.c */
command_function command_add_extract, command_add_replicat, command_alter, command_delete;
command_function command_add_trail, command_delete_trail;
/* Keeps a stopped group from starting. Returns a descriptor to close, or -1. */
int groups_hold(struct line *line, const struct group *group, struct error *error);

/* lifecycle.c */
command_function command_start, command_stop, command_kill;
command_function command_start_manager, command_stop_manager, command_refresh_manager;
group_action lifecycle_stop;
/* False if the group has no pump of its own. */
bool lifecycle_stop_own_pump(struct line *line, const struct group *group, struct group *pump);

/* info.c */
command_function command_info_all, command_info, command_info_manager, command_info_trail;
command_function command_status;
/* RUNNING, STOPPED and so on. A group that waits out a lost connection is RUNNING. */
const char *info_state(const struct group_status *status);
/* The lines of INFO that say where a group is. */
void info_print_position(struct line *line, const struct group *group);

/* send.c */
command_function command_send, command_lag, command_stats;

/* database.c */
command_function command_dblogin, command_register, command_unregister, command_trandata;
command_function command_list_tables;
/* Gives a new Extract its slot now, if its parameters say where and what to capture. */
bool database_register_early(struct line *line, const struct group *group, struct error *error);
/* Takes away what a group added to DBLOGIN's database. */
bool database_clear(struct line *line, const char *group, enum group_kind kind,
                    struct error *error);

/* checkpoint_table.c */
command_function command_checkpoint_table;
bool checkpoint_table_read(struct line *line, struct table_pattern *table, struct error *error);
/* The one that GLOBALS names, or NULLs. */
bool checkpoint_table_default(struct line *line, struct table_pattern *table, struct error *error);

/* credentials.c */
command_function command_add_store, command_alter_store, command_info_store, command_delete_store;

/* Variants. */
enum {
    VARIANT_ADD,
    VARIANT_INFO,
    VARIANT_DELETE,
    VARIANT_SCHEMA = 4
};
enum {
    VARIANT_LOCAL,
    VARIANT_REMOTE
};
