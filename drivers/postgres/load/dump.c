/* Runs pg_dump against the server that a connection has reached. */
#include "drivers/postgres/load/dump.h"

#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "drivers/postgres/sql.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT (1024 * MIB)

/* A list that ends in NULL. */
struct words {
    struct arena *arena;
    char **items;
    size_t count;
};

static void add_word(struct words *words, const char *word) {
    *(const char **)ARENA_PUSH(words->arena, words->items, words->count) = (char *)word;
}

static bool read_back(int file, struct buffer *out, struct error *error) {
    AUTO_FREE char *path = memory_printf("/proc/self/fd/%d", file);
    return file_read(path, OUTPUT_LIMIT, out, error);
}

static char *session_name(struct arena *arena, PGconn *pg) {
    return arena_printf(arena, APPLICATION_NAME ":dump:%d", PQbackendPID(pg));
}

/* pg_dump holds a lock on every table, and has no timeout for its waits on views. So a wait is
 * cancelled from here, with the state of a lock timeout. */
static bool check_not_waiting(struct connection *connection, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    AUTO_FREE char *sql = sql_make(
        "SELECT pg_stat_clear_snapshot();"
        "SELECT (pg_blocking_pids(pid))[1] AS holder, pg_cancel_backend(pid) FROM pg_stat_activity"
        " WHERE application_name = %L AND usename = session_user AND wait_event_type = 'Lock'",
        session_name(&arena, connection->pg));
    AUTO_RESULT *waiting = connection_query(connection, error, sql);
    if (PQntuples(waiting) == 0)
        return waiting != NULL;
    error_set(error, ERROR_TRANSIENT, "the schema cannot be read while process %s holds a lock",
              result_text(waiting, 0, "holder"));
    text_format(error->state, sizeof error->state, "55P03");
    return false;
}

/* False if the child had to be ended. */
static bool await_end(pid_t child, struct connection *connection, int *status,
                      struct error *error) {
    const struct stop *stop = connection->stop;
    AUTO_CLOSE int handle = pidfd_open(child, 0);
    struct pollfd watched[] = {{.fd = handle, .events = POLLIN},
                               {.fd = stop != NULL ? stop_descriptor(stop) : -1, .events = POLLIN}};
    bool fine = true;
    while (fine && handle >= 0 && poll(watched, COUNT_OF(watched), LOCK_PATIENCE) <= 0)
        fine = check_not_waiting(connection, error);
    if (watched[1].revents != 0)
        fine = error_set(error, ERROR_TRANSIENT, "stopped on request");
    if (!fine)
        kill(child, SIGKILL);
    waitpid(child, status, 0);
    return fine;
}

static bool run_program(struct connection *connection, char *const *arguments,
                        char *const *environment, struct buffer *output, struct error *error) {
    AUTO_CLOSE int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int complaints = memfd_create("complaints", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    pid_t child;
    errno = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (errno != 0) {
        error_system(error, "cannot run %s", arguments[0]);
        return error_hint(error, "install PostgreSQL's client programs, and put pg_dump on PATH");
    }
    int status = -1;
    if (!await_end(child, connection, &status, error))
        return false;
    if (status == 0)
        return read_back(out, output, error);

    AUTO_BUFFER text = {};
    if (!read_back(complaints, &text, error) || !connection_run(connection, error, "SELECT"))
        return false;
    /* It was killed, or met a table that was being altered or dropped. */
    static const char *const races[] = {"does not exist", "cache lookup failed",
                                        "could not open relation", "could not find tuple",
                                        "deadlock detected"};
    bool passing = text.size == 0;
    for (size_t i = 0; i < COUNT_OF(races); i++)
        passing |= strstr(buffer_text(&text), races[i]) != NULL;
    error_set(error, passing ? ERROR_TRANSIENT : ERROR_FAILED, "%s failed: %.*s", arguments[0],
              (int)strcspn(buffer_text(&text), "\n"), buffer_text(&text));
    return error_hint(error, "mend that, so that pg_dump --schema-only works as this user");
}

bool dump_check_program(struct connection *connection, const char *program, struct error *error) {
    AUTO_BUFFER output = {};
    if (!run_program(connection, (char *[]){(char *)program, "--version", NULL}, environ, &output,
                     error))
        return false;
    const char *text = buffer_text(&output);
    long version = strtol(text + strcspn(text, "0123456789"), NULL, 10);
    int server = PQserverVersion(connection->pg) / 10000;
    if (version >= server)
        return true;
    error_set(error, ERROR_FAILED, "%s is version %ld, older than the source server's version %d",
              program, version, server);
    return error_hint(error,
                      "install the client programs of PostgreSQL %d, and put their pg_dump "
                      "first on PATH",
                      server);
}

static void put_setting(struct buffer *out, const char *keyword, const char *value) {
    buffer_printf(out, " %s='", keyword);
    for (; *value != '\0'; value++) {
        if (*value == '\'' || *value == '\\')
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, (uint8_t)*value);
    }
    buffer_put_byte(out, '\'');
}

/* Secrets stay out of the argument list: the password goes in the environment. */
static const char *database_argument(struct arena *arena, PGconn *pg) {
    AUTO_BUFFER text = {};
    PQconninfoOption *options = PQconninfo(pg);
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
        if (option->val != NULL && option->val[0] != '\0' && option->dispchar[0] != '*' &&
            (option->compiled == NULL || strcmp(option->val, option->compiled) != 0))
            put_setting(&text, option->keyword, option->val);
    PQconninfoFree(options);
    put_setting(&text, "application_name", session_name(arena, pg));
    put_setting(&text, "options",
                arena_printf(arena, "%s -c standard_conforming_strings=on", PQoptions(pg)));
    return arena_printf(arena, "--dbname=%s", buffer_text(&text));
}

bool dump_take(struct connection *connection, const char *program, const char *snapshot,
               struct dump *dump, struct error *error) {
    AUTO_RESULT *closed = connection_query(
        connection, error,
        "SELECT format('--exclude-table=\"%s\".\"%s\"', replace(nspname, '\"', '\"\"'),"
        "              replace(relname, '\"', '\"\"'))"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        " WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid >= 16384"
        "   AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))");
    if (closed == NULL)
        return false;
    CLEANUP(arena_free) struct arena arena = {};
    const char *fixed[] = {
        program,
        "--schema-only",
        "--format=custom",
        "--no-password",
        "--no-publications",
        "--no-subscriptions",
        "--exclude-schema=strait",
        arena_printf(&arena, "--encoding=%s", connection_encoding(connection)),
        arena_printf(&arena, "--snapshot=%s", snapshot),
        database_argument(&arena, connection->pg),
    };
    struct words arguments = {.arena = &arena}, environment = {.arena = &arena};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        add_word(&arguments, fixed[i]);
    for (int row = 0; row < PQntuples(closed); row++)
        add_word(&arguments, PQgetvalue(closed, row, 0));
    add_word(&arguments, NULL);
    add_word(&environment, arena_printf(&arena, "PGPASSWORD=%s", PQpass(connection->pg)));
    for (char **setting = environ; *setting != NULL; setting++)
        if (strncmp(*setting, "PGPASSWORD=", strlen("PGPASSWORD=")) != 0)
            add_word(&environment, *setting);
    add_word(&environment, NULL);

    AUTO_BUFFER archive = {};
    for (int attempt = 1;
         !run_program(connection, arguments.items, environment.items, &archive, error); attempt++) {
        if (!error_has_state(error, "55P03"))
            return false;
        if (attempt % 100 == 3)
            log_warning(EVENT_LOAD, "%s; waiting", error->message);
        if (!connection_run(connection, error, "SELECT pg_sleep(0.4)"))
            return false;
    }
    return dump_parse(scan_over(archive.data, archive.size), dump, error);
}
