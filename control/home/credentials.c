#include "control/home/credentials.h"

#include "control/home/store.h"

#include <sys/stat.h>

#define CREDENTIALS_VERSION 1
#define DEFAULT_DOMAIN "default"
#define SELECT_CREDENTIALS "SELECT domain, alias, database, user, password FROM credentials "

static const char schema[] =
    "CREATE TABLE credentials (domain TEXT COLLATE NOCASE, alias TEXT COLLATE NOCASE,"
    "                          database TEXT, user TEXT, password TEXT,"
    "                          PRIMARY KEY (domain, alias))";

struct gathering {
    struct arena *arena;
    struct credential *items;
    size_t count;
};

static const char *keep(struct arena *arena, const char *text) {
    return *text != '\0' ? arena_text(arena, text) : NULL;
}

static void gather(void *context, const char *const *columns) {
    struct gathering *found = context;
    ARRAY_PUSH(found->items, found->count) =
        (struct credential){keep(found->arena, columns[0]), keep(found->arena, columns[1]),
                            keep(found->arena, columns[2]), keep(found->arena, columns[3]),
                            keep(found->arena, columns[4])};
}

static bool run(struct home *home, const char *sql, struct store_values values,
                struct gathering *found, struct error *error) {
    AUTO_FREE char *path = home_path(home, "dircrd/credentials.db");
    struct stat facts;
    if (stat(path, &facts) == 0 && (facts.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        return error_refuse(error, "Give it mode 600 with chmod.",
                            "the credential store %s is open to other users", path);
    struct store *store = store_open(path, CREDENTIALS_VERSION, schema, error);
    bool done = store != NULL &&
                store_query(store, sql, values, found != NULL ? gather : NULL, found, error);
    store_close(store);
    return done;
}

static const char *domain_of(const char *domain) {
    return domain != NULL ? domain : DEFAULT_DOMAIN;
}

bool credentials_find(struct home *home, const char *domain, const char *alias, struct arena *arena,
                      struct credential *credential, struct error *error) {
    struct gathering found = {.arena = arena};
    bool read = run(home, SELECT_CREDENTIALS "WHERE domain = ?1 AND alias = ?2",
                    VALUES(domain_of(domain), alias), &found, error);
    AUTO_FREE struct credential *items = found.items;
    if (!read)
        return false;
    if (found.count == 0) {
        error_set(error, ERROR_MISSING, "the credential store has no alias %s in domain %s", alias,
                  domain_of(domain));
        return error_hint(error,
                          "Add it in ggsci: ALTER CREDENTIALSTORE ADD USER name, "
                          "PASSWORD password, ALIAS %s",
                          alias);
    }
    *credential = items[0];
    return true;
}

bool credentials_list(struct home *home, struct arena *arena, struct credential **credentials,
                      size_t *count, struct error *error) {
    struct gathering found = {.arena = arena};
    bool read = run(home, SELECT_CREDENTIALS "ORDER BY domain, alias", NO_VALUES, &found, error);
    *credentials = found.items;
    *count = found.count;
    return read;
}

bool credentials_create(struct home *home, struct error *error) {
    return run(home, SELECT_CREDENTIALS "LIMIT 0", NO_VALUES, NULL, error);
}

bool credentials_put(struct home *home, const struct credential *credential, struct error *error) {
    return run(home, "INSERT OR REPLACE INTO credentials VALUES (?1, ?2, ?3, ?4, ?5)",
               VALUES(domain_of(credential->domain), credential->alias, credential->database,
                      credential->user, credential->password),
               NULL, error);
}

bool credentials_delete(struct home *home, const char *domain, const char *alias,
                        struct error *error) {
    return run(home, "DELETE FROM credentials WHERE domain = ?1 AND alias = ?2",
               VALUES(domain_of(domain), alias), NULL, error);
}

bool credentials_delete_all(struct home *home, struct error *error) {
    return run(home, "DELETE FROM credentials", NO_VALUES, NULL, error);
}
