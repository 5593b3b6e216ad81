/* The tables that declare parameters and their options, and the parser that they drive.
 * For control/params alone, and for the reference that is printed from the tables. */
#pragma once

#include "control/params/config.h"
#include "control/params/phrase.h"
#include "dataplane/flow/clauses.h"

#define DEFAULT_PORT 7809

/* The kinds of file in which a parameter may stand. */
enum scope {
    IN_MANAGER = 1,
    IN_EXTRACT = 2,
    IN_REPLICAT = 4,
    IN_GLOBALS = 8,
    IN_GROUPS = IN_EXTRACT | IN_REPLICAT,
    IN_ANY = IN_MANAGER | IN_GROUPS | IN_GLOBALS,
};

enum standing {
    STANDING_WORKS,
    STANDING_NEEDLESS,    /* accepted with a notice */
    STANDING_UNAVAILABLE, /* its syntax is checked, and a group refuses to start on it */
    STANDING_REFUSED,     /* it belongs to another product */
};

struct parser;
struct keyword;

/* Reads what follows a keyword into `field`, which is `offset` bytes into the struct being
 * filled. False after adding a problem. */
typedef bool keyword_reader(struct parser *parser, const struct keyword *keyword, void *field);

/* Heads a reader's definition. */
#define KEYWORD_READER(name)                                                                       \
    bool name(struct parser *parser, UNUSED const struct keyword *keyword, UNUSED void *field)

/* A parameter or option. A table of them ends with a zeroed one. */
struct keyword {
    const char *names;    /* in upper case, with spaces between them */
    keyword_reader *read; /* NULL if nothing follows the keyword */
    size_t offset;
    int64_t least, most; /* of a number */
    const struct keyword *options;
    unsigned scopes; /* 0: wherever its parameter may stand */
    enum standing standing;
    const char *syntax; /* of what follows the keyword, for the reference */
    const char *help;   /* what it does; for any other standing, the reason or the remedy */
};

#define SWITCH(field) read_switch, offsetof(struct rule_switches, field)
#define NEEDLESS(reason) .standing = STANDING_NEEDLESS, .help = (reason)
#define UNAVAILABLE(remedy) .standing = STANDING_UNAVAILABLE, .help = (remedy)
#define REFUSED(remedy) .standing = STANDING_REFUSED, .help = (remedy)

/* The keyword that was read last. */
struct match {
    const struct keyword *keyword;
    char name[48];
    int variant; /* which of the keyword's names it was */
    struct place place;
};

struct rule_draft {
    struct table_rule rule;
    struct clauses clauses;
    bool is_exception;
};

struct parser {
    struct phrase phrase; /* over one statement */
    struct config *config;
    unsigned scope;
    struct match match;
    struct rule_switches switches;
    const char *remote_host;
    int remote_port;
    struct selection shared; /* an Extract's lines before its first trail */
    bool wildcards_only;
    struct rule_draft *draft; /* the TABLE or MAP line being read, or NULL */
};

extern const struct keyword parameters[], rule_clauses[], login_options[], link_options[];

/* A final S is optional in every keyword. */
bool keyword_find(const struct keyword *table, const struct lexeme *lexeme, struct match *match);
/* Reads one keyword of the table, with what follows it, into `target`. */
bool parse_keyword(struct parser *parser, const struct keyword *table, const char *what,
                   void *target);
/* Reads keywords up to the end of the statement or a closing parenthesis. */
bool parse_options(struct parser *parser, const struct keyword *table, void *target);
/* The same, inside parentheses. */
bool parse_group(struct parser *parser, const struct keyword *table, void *target);
/* A problem at the keyword that was read last. Returns false. */
bool parser_report(struct parser *parser, enum severity severity, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* SQL in one or more quoted pieces, or NULL. */
const char *parse_statement_text(struct parser *parser);
/* A word in upper case, or NULL. */
const char *parse_upper(struct parser *parser, const char *what);

/* Readers for any table, by the type of their field. */
keyword_reader read_flag;      /* bool: true for the keyword's first name, else false */
keyword_reader read_switch;    /* the same, for a field of the parser's switches */
keyword_reader read_variant;   /* an enum: which name it was */
keyword_reader read_number;    /* int */
keyword_reader read_megabytes; /* size_t */
keyword_reader read_time;      /* int64_t: a number, in the unit that ends the keyword's name */
keyword_reader read_duration;  /* int64_t: a number and its unit */
keyword_reader read_word;      /* const char * */
keyword_reader read_table;     /* struct table_pattern */
keyword_reader read_options;   /* a struct, by the keyword's options */
keyword_reader pass_value;     /* none: passes a word or a parenthesis */
keyword_reader pass_rest;      /* none: passes the rest of the statement */

/* Readers for one parameter each. Their field is the config. */
keyword_reader read_group_name, read_database, read_user, read_alias, read_environment;
keyword_reader read_report_count, read_discard_file, read_end, read_long_transactions;
keyword_reader read_remote_host, read_trail, read_remote_task, read_initial_load, read_batching;
keyword_reader read_encryption;
keyword_reader read_tuning, read_commit_wait;
keyword_reader read_ddl, read_ddl_error, read_sequences;
keyword_reader read_replicates, read_tag, read_excluded_tag, read_latest_wins;
keyword_reader read_http, read_autostart, read_autorestart, read_purge, read_access_rule;
keyword_reader read_rule, read_exclusion, read_wildcards_only, read_error_rule;

extern const struct keyword capture_options[], database_options[];

/* Readers for one clause each. */
keyword_reader read_columns, read_compared_columns, read_before_columns, read_resolutions;
keyword_reader read_assignments, read_lookup, read_events;

/* Reads all that follows the tables of a TABLE or MAP line. */
bool parse_clauses(struct parser *parser, struct table_rule *rule);
/* The selection that a TABLE or MAP line read now would join. */
struct selection *parser_selection(struct parser *parser);

/* Appends the reference tables of docs/parameters.md. */
void grammar_describe(struct buffer *out);
