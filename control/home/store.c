#include "control/home/store.h"

#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <sys/stat.h>

#define COLUMN_LIMIT 16
#define BUSY_MILLISECONDS 10000

struct store {
    sqlite3 *database;
    char *path;
    pthread_mutex_t lock; /* recursive: held from store_begin to store_end */
};

static bool store_failed(const struct store *store, struct error *error) {
    int code = sqlite3_errcode(store->database);
    error_set(error,
              code == SQLITE_FULL   ? ERROR_NO_SPACE
              : code == SQLITE_BUSY ? ERROR_TRANSIENT
                                    : ERROR_FAILED,
              "cannot use %s: %s", store->path, sqlite3_errmsg(store->database));
    return code == SQLITE_FULL && error_hint(error, HINT_NO_SPACE);
}

static void pass_row(sqlite3_stmt *statement, store_row_handler *handler, void *context) {
    const char *columns[COLUMN_LIMIT] = {};
    for (int i = 0; i < MIN(sqlite3_column_count(statement), COLUMN_LIMIT); i++) {
        const char *text = (const char *)sqlite3_column_text(statement, i);
        columns[i] = text != NULL ? text : "";
    }
    handler(context, columns);
}

bool store_query(struct store *store, const char *sql, struct store_values values,
                 store_row_handler *handler, void *context, struct error *error) {
    pthread_mutex_lock(&store->lock);
    sqlite3_stmt *statement = NULL;
    int code = sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    for (size_t i = 0; i < values.count && code == SQLITE_OK; i++)
        code = sqlite3_bind_text(statement, (int)i + 1, values.items[i], -1, SQLITE_STATIC);
    if (code == SQLITE_OK)
        while ((code = sqlite3_step(statement)) == SQLITE_ROW)
            if (handler != NULL)
                pass_row(statement, handler, context);
    bool done = code == SQLITE_DONE || store_failed(store, error);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&store->lock);
    return done;
}

bool store_run(struct store *store, const char *sql, struct store_values values,
               struct error *error) {
    return store_query(store, sql, values, NULL, NULL, error);
}

static void keep_text(void *context, const char *const *columns) {
    char **text = context;
    free(*text);
    *text = memory_text(columns[0]);
}

bool store_text(struct store *store, const char *sql, struct store_values values, char **text,
                struct error *error) {
    *text = NULL;
    return store_query(store, sql, values, keep_text, text, error);
}

bool store_begin(struct store *store, struct error *error) {
    pthread_mutex_lock(&store->lock);
    if (store_run(store, "BEGIN IMMEDIATE", NO_VALUES, error))
        return true;
    pthread_mutex_unlock(&store->lock);
    return false;
}

bool store_end(struct store *store, bool succeeded, struct error *error) {
    bool committed = succeeded && store_run(store, "COMMIT", NO_VALUES, error);
    if (!committed)
        sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&store->lock);
    return committed;
}

static bool read_version(struct store *store, long *version, struct error *error) {
    AUTO_FREE char *text = NULL;
    bool read = store_text(store, "PRAGMA user_version", NO_VALUES, &text, error);
    *version = text != NULL ? strtol(text, NULL, 10) : 0;
    return read;
}

/* Another process may be doing the same, so the version is read again under the write lock. */
static bool create_schema(struct store *store, int version, const char *schema,
                          struct error *error) {
    if (!store_begin(store, error))
        return false;
    AUTO_FREE char *sql = memory_printf("%s; PRAGMA user_version = %d", schema, version);
    long found = 0;
    bool made = read_version(store, &found, error) &&
                (found != 0 || sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK ||
                 store_failed(store, error));
    return store_end(store, made, error);
}

static bool prepare(struct store *store, int version, const char *schema, struct error *error) {
    /* SQLite would make a file that all may read. Its journal takes the file's mode. */
    struct stat facts;
    if (schema != NULL ? mknod(store->path, S_IFREG | 0600, 0) != 0 && errno != EEXIST
                       : stat(store->path, &facts) != 0)
        return error_system(error, "cannot open %s", store->path);
    if (sqlite3_open_v2(store->path, &store->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return store_failed(store, error);
    sqlite3_busy_timeout(store->database, BUSY_MILLISECONDS);
    long found = 0;
    if (!store_run(store, "PRAGMA secure_delete = ON", NO_VALUES, error) ||
        !read_version(store, &found, error))
        return false;
    if (found == 0)
        return schema != NULL ? create_schema(store, version, schema, error)
                              : error_set(error, ERROR_MISSING, "%s is empty", store->path);
    return found == version || error_refuse(error, "Use the version of Strait that made it.",
                                            "%s has format %ld, and this Strait reads format %d",
                                            store->path, found, version);
}

struct store *store_open(const char *path, int version, const char *schema, struct error *error) {
    struct store *store = memory_zeroed(1, sizeof *store);
    *store =
        (struct store){.path = memory_text(path), .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    if (prepare(store, version, schema, error))
        return store;
    store_close(store);
    return NULL;
}

void store_close(struct store *store) {
    if (store == NULL)
        return;
    sqlite3_close(store->database);
    pthread_mutex_destroy(&store->lock);
    free(store->path);
    free(store);
}
