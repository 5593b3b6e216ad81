/* Every command, declared once. The table drives parsing, HELP, completion and the reference. */
#include "control/shell/command.h"
#include "control/shell/shell.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define HOMELESS COMMAND_HOMELESS
#define LOGGED COMMAND_LOGGED
#define MANAGER "MANAGER|MGR"
#define EXTRACT "EXTRACT|EXT"
#define REPLICAT "REPLICAT|REP"
#define PARAMS "PARAMS|PARAM"
#define GROUPS "[EXTRACT | REPLICAT | ER] groups"
#define BEGIN "BEGIN NOW | BEGIN yyyy-mm-dd [hh:mi[:ss[.ffffff]]]"
#define PLACE "EXTSEQNO n [, EXTRBA n]"

/* clang-format off */
const struct command commands[] = {
    {"CREATE SUBDIRS", command_create_subdirs, HOMELESS, "",
     .help = "Makes a home: in the folder that --home or STRAIT_HOME names, else in the current one"},

    {"START " MANAGER, command_start_manager, LOGGED, "",
     .help = "Starts the Manager in the background"},
    {"STOP " MANAGER, command_stop_manager, LOGGED, "[!]",
     .help = "Stops the Manager, and leaves the groups running"},
    {"REFRESH " MANAGER, command_refresh_manager, LOGGED, "",
     .help = "Has the Manager read its parameters again; a faulty file leaves the old ones in force"},
    {"INFO|STATUS " MANAGER, command_info_manager, 0, "",
     .help = "Says whether the Manager runs, with its port and process"},

    {"ADD " EXTRACT, command_add_extract, LOGGED,
     "group, TRANLOG [, " BEGIN " | LSN position] | EXTTRAILSOURCE trail | SOURCEISTABLE",
     .help = "Adds an Extract, a pump, or a task that copies tables once"},
    {"ADD " REPLICAT, command_add_replicat, LOGGED,
     "group, EXTTRAIL trail [, " BEGIN " | " PLACE "] [, CHECKPOINTTABLE table] | SPECIALRUN",
     .help = "Adds a Replicat, or a task that applies a load once"},
    {"ALTER " EXTRACT, command_alter, LOGGED, "group [, " BEGIN " | LSN position] [, ETROLLOVER]",
     "Has a stopped Extract skip ahead, or start a new trail file", TYPE_EXTRACT},
    {"ALTER " REPLICAT, command_alter, LOGGED,
     "group [, EXTTRAIL trail] [, " BEGIN " | " PLACE "]",
     "Moves a stopped Replicat; INFO prints a position that this takes", TYPE_REPLICAT},
    {"ALTER", command_alter, LOGGED, "group, option...",
     "The same, for a group of either type", TYPE_ER},
    {"DELETE", command_delete, LOGGED, GROUPS " [!]",
     .help = "Deletes stopped groups with their slot or checkpoint; ! goes on without the database"},

    {"ADD EXTTRAIL", command_add_trail, LOGGED, "trail, EXTRACT group [, MEGABYTES n]",
     "Gives an Extract a local trail, in files of 64 MB by default", VARIANT_LOCAL},
    {"ADD RMTTRAIL", command_add_trail, LOGGED, "trail, EXTRACT group [, MEGABYTES n]",
     "Gives a pump or an Extract its remote trail", VARIANT_REMOTE},
    {"ALTER EXTTRAIL", command_add_trail, LOGGED, "trail, EXTRACT group, MEGABYTES n",
     "Changes the size of a trail's files, from the Extract's next start", VARIANT_LOCAL},
    {"ALTER RMTTRAIL", command_add_trail, LOGGED, "trail, EXTRACT group, MEGABYTES n",
     "The same; a pump's remote files always have the size of its local ones", VARIANT_REMOTE},
    {"INFO EXTTRAIL", command_info_trail, 0, "trails",
     "Shows each local trail's writer and end", VARIANT_LOCAL},
    {"INFO RMTTRAIL", command_info_trail, 0, "trails",
     "Shows each remote trail's pump and acknowledged end", VARIANT_REMOTE},
    {"DELETE EXTTRAIL", command_delete_trail, LOGGED, "trail",
     "Takes a trail from its stopped writer; the files stay", VARIANT_LOCAL},
    {"DELETE RMTTRAIL", command_delete_trail, LOGGED, "trail",
     "The same for a remote trail", VARIANT_REMOTE},

    {"START", command_start, LOGGED, GROUPS " [, ATCSN position | AFTERCSN position | SKIPTRANSACTION]",
     .help = "Starts groups, and fails if one abends before it runs. The options are a Replicat's"},
    {"STOP", command_stop, LOGGED, GROUPS " [!]",
     .help = "Stops groups and waits for them; an abended one is no longer restarted"},
    {"KILL", command_kill, LOGGED, GROUPS,
     .help = "Kills groups, which show as ABENDED and are not restarted"},
    {"INFO|STATUS ALL", command_info_all, 0, "[TASKS | ALLPROCESSES]",
     .help = "One line for the Manager and for each group"},
    {"INFO", command_info, 0, GROUPS " [, DETAIL] [, SHOWCH] [, TASKS | ALLPROCESSES]",
     .help = "Shows state, lag and position; DETAIL adds trails and files, SHOWCH checkpoints"},
    {"STATUS", command_status, 0, GROUPS " [, TASKS | ALLPROCESSES]",
     .help = "Shows each group's state"},
    {"LAG", command_lag, 0, GROUPS, .help = "Shows the lag of each group's last transaction"},
    {"STATS", command_stats, 0,
     GROUPS " [, TOTAL | DAILY | HOURLY | LATEST]... [, TABLE tables | TOTALSONLY tables] "
            "[, REPORTRATE HR | MIN | SEC] [, RESET]",
     .help = "Counts operations by table since each running group started"},
    {"SEND", command_send, 0,
     GROUPS ", STATUS | GETLAG | REPORT | ROLLOVER | SHOWTRANS | STOP | FORCESTOP",
     .help = "Asks running groups; ROLLOVER and SHOWTRANS are an Extract's"},

    {"DBLOGIN", command_dblogin, 0,
     "[SOURCEDB database] [USERID user [, PASSWORD password] | USERIDALIAS alias [DOMAIN domain]]",
     .help = "Names the database for the commands below, and tries the login"},
    {"REGISTER " EXTRACT, command_register, LOGGED, "group",
     .help = "Makes the Extract's replication slot, from which point no change is missed"},
    {"UNREGISTER " EXTRACT, command_unregister, LOGGED, "group",
     .help = "Drops a stopped or deleted Extract's slot and publications"},
    {"ADD TRANDATA", command_trandata, LOGGED, "tables [ALLCOLS | KEYCOLSONLY]",
     "Has the source log each row's key, or with ALLCOLS all of its old values", VARIANT_ADD},
    {"INFO TRANDATA", command_trandata, 0, "tables",
     "Shows each table's replica identity", VARIANT_INFO},
    {"DELETE TRANDATA", command_trandata, LOGGED, "tables",
     "Puts back the replica identity that a table had", VARIANT_DELETE},
    {"ADD SCHEMATRANDATA", command_trandata, LOGGED, "schema [ALLCOLS | KEYCOLSONLY]",
     "ADD TRANDATA for the tables that a schema has now", VARIANT_ADD | VARIANT_SCHEMA},
    {"INFO SCHEMATRANDATA", command_trandata, 0, "schema",
     "INFO TRANDATA for a schema", VARIANT_INFO | VARIANT_SCHEMA},
    {"DELETE SCHEMATRANDATA", command_trandata, LOGGED, "schema",
     "DELETE TRANDATA for a schema", VARIANT_DELETE | VARIANT_SCHEMA},
    {"ADD CHECKPOINTTABLE", command_checkpoint_table, LOGGED, "[table]",
     "Makes a table in which Replicats show their checkpoints", VARIANT_ADD},
    {"INFO CHECKPOINTTABLE", command_checkpoint_table, 0, "[table]",
     "Says when the table was made", VARIANT_INFO},
    {"DELETE CHECKPOINTTABLE", command_checkpoint_table, LOGGED, "[table] [!]",
     "Drops the table; no checkpoint is lost", VARIANT_DELETE},
    {"LIST TABLES|TABLE", command_list_tables, 0, "[tables]",
     .help = "Lists the tables that a pattern matches"},

    {"ADD CREDENTIALSTORE", command_add_store, LOGGED, "",
     .help = "Makes the credential store, which only the home's owner can read"},
    {"ALTER CREDENTIALSTORE", command_alter_store, LOGGED,
     "ADD | REPLACE | DELETE USER user[@database] [, PASSWORD password] [, ALIAS alias] "
     "[, DOMAIN domain]",
     .help = "Changes a login. At a terminal, a missing password is asked for"},
    {"INFO CREDENTIALSTORE", command_info_store, 0, "[DOMAIN domain]",
     .help = "Lists aliases and users"},
    {"DELETE CREDENTIALSTORE", command_delete_store, LOGGED, "[!]",
     .help = "Deletes every login"},

    {"EDIT " PARAMS, command_edit_params, LOGGED, "group | MGR | file",
     .help = "Opens a parameter file in $VISUAL, $EDITOR or vi, and then checks it"},
    {"VIEW " PARAMS, command_view_params, 0, "group | MGR | file",
     .help = "Prints a parameter file, with passwords masked"},
    {"VIEW REPORT", command_view_report, 0, "group[n] | MGR",
     .help = "Prints a report; with a digit, an earlier one"},
    {"VIEW GGSEVT", command_view_events, 0, "", .help = "Prints ggserr.log"},
    {"OBEY", command_obey, HOMELESS, "file",
     .help = "Runs the commands in a file, going on past those that fail"},
    {"ALLOWNESTED|NOALLOWNESTED", command_nothing, HOMELESS, "",
     .help = "Has no effect: OBEY files may always nest, 16 deep"},
    {"SHELL|SH", command_shell, HOMELESS | COMMAND_VERBATIM, "command",
     .help = "Runs a command of the operating system, in the home"},
    {"HISTORY", command_history, HOMELESS, "[n]",
     .help = "Lists the last commands typed at a terminal"},
    {"VERSIONS|VERSION", command_version, HOMELESS, "", .help = "Prints Strait's version"},
    {"HELP|?", command_help, HOMELESS, "[command]",
     .help = "Lists the commands, or explains those that begin with these words"},
    {"EXIT|QUIT", command_exit, HOMELESS, "", .help = "Leaves the shell, as the end of input does"},
    {},
};
/* clang-format on */

/* The part of a name after its first word. */
static const char *next_word(const char *name) {
    name += strcspn(name, " ");
    return name + (*name == ' ');
}

/* Passes as much of the name as the line has, and returns the rest of the name. */
static const char *pass_name(struct line *line, const char *name) {
    while (*name != '\0' && line_accept(line, name))
        name = next_word(name);
    return name;
}

static void put_name(const struct command *command, struct buffer *out) {
    for (const char *word = command->name; *word != '\0'; word = next_word(word))
        buffer_printf(out, "%s%.*s", word == command->name ? "" : " ", (int)strcspn(word, "| "),
                      word);
}

void command_usage(const struct command *command, struct buffer *out) {
    put_name(command, out);
    buffer_printf(out, "%s%s", command->syntax[0] != '\0' ? " " : "", command->syntax);
}

const struct command *command_find(struct line *line, struct error *error) {
    const struct command *found = NULL;
    size_t found_length = 0, longest_part = 0;
    for (const struct command *command = commands; command->name != NULL; command++) {
        line->at = 0;
        if (*pass_name(line, command->name) == '\0' && line->at > found_length) {
            found = command;
            found_length = line->at;
        }
        longest_part = MAX(longest_part, line->at);
    }
    line->at = found_length;
    if (found != NULL)
        return found;
    const char *first = line->words[0].text;
    bool in_second = longest_part > 0 && line->count > 1;
    error_set(error, ERROR_USAGE, "unknown command \"%.40s%s%.40s\"", first, in_second ? " " : "",
              in_second ? line->words[1].text : "");
    error_hint(error, "HELP%s%s lists the commands.", longest_part > 0 ? " " : "",
               longest_part > 0 ? first : "");
    return NULL;
}

static void offer_keywords(const char *syntax, void (*offer)(void *context, const char *word),
                           void *context) {
    while (*syntax != '\0') {
        size_t length = 0;
        while (isupper((unsigned char)syntax[length]))
            length++;
        char word[32];
        text_format(word, sizeof word, "%.*s", (int)length, syntax);
        if (length > 0)
            offer(context, word);
        syntax += MAX(length, 1);
    }
}

void command_complete(const char *typed, void (*offer)(void *context, const char *word),
                      void *context) {
    struct line line = {};
    struct error ignored;
    bool split = words_split(&line.arena, typed, &line.words, &line.count, &ignored);
    for (const struct command *command = commands; split && command->name != NULL; command++) {
        line.at = 0;
        const char *rest = pass_name(&line, command->name);
        if (*rest == '\0')
            offer_keywords(command->syntax, offer, context);
        else if (line_at_end(&line))
            offer_keywords(arena_copy(&line.arena, rest, strcspn(rest, " ")), offer, context);
    }
    arena_free(&line.arena);
}

bool command_help(struct line *line, struct error *error) {
    bool listing = line_at_end(line), shown = false;
    size_t start = line->at;
    for (const struct command *command = commands; command->name != NULL; command++) {
        line->at = start;
        const char *rest = pass_name(line, command->name);
        if (*rest != '\0' && !line_at_end(line))
            continue;
        AUTO_BUFFER text = {};
        (listing ? put_name : command_usage)(command, &text);
        printf(listing ? "  %-24s%s\n" : "%s\n    %s.\n", buffer_text(&text), command->help);
        shown = true;
    }
    if (listing)
        puts("\nHELP followed by a command gives its syntax.");
    line->at = start;
    return shown || line_expected(line, "a command", error);
}

void shell_describe(struct buffer *out) {
    buffer_put_text(out, "| Command | What it does |\n|---|---|\n");
    for (const struct command *command = commands; command->name != NULL; command++) {
        AUTO_BUFFER usage = {};
        command_usage(command, &usage);
        buffer_put_text(out, "| `");
        for (const char *at = buffer_text(&usage); *at != '\0'; at++)
            buffer_printf(out, "%s%c", *at == '|' ? "\\" : "", *at);
        buffer_printf(out, "` | %s |\n", command->help);
    }
}
