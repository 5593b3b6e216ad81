#include "dataplane/base/keys.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_FORMAT "strait-key-1"
#define KEY_FILE_LIMIT (256 * KIB)
#define SETTLING_TIME (2 * SECOND)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r"
#define MAKE_ONE "make one with `strait keygen FILE`, and copy it to both hosts"

struct key_list {
    struct buffer text; /* the keys' trails point into it */
    struct key *items;
    size_t count;
};

struct keys {
    char *path;
    struct stat seen;
    struct key_list list;
    struct key first; /* of the last file that had no fault */
    bool faulty;
    int64_t settles; /* when the last change counts as complete */
};

static void put_hex(char *text, const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        text_format(text + 2 * i, 3, "%02x", bytes[i]);
}

/* A trail must never outlast its key. */
static bool sync_folder(const char *path) {
    AUTO_FREE char *name = memory_printf("%.*s.", (int)(basename(path) - path), path);
    AUTO_CLOSE int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 && fsync(folder) == 0;
}

bool keys_generate(const char *path, struct error *error) {
    uint8_t secret[KEY_SIZE];
    char line[sizeof KEY_FORMAT + (size_t)2 * KEY_SIZE + 1] = KEY_FORMAT " ";
    if (gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof secret) != 0)
        return error_set(error, ERROR_FAILED, "cannot get random bytes for a key");
    put_hex(line + sizeof KEY_FORMAT, secret, sizeof secret);
    line[sizeof line - 1] = '\n';
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 && errno == EEXIST)
        return error_refuse(error, "name a new file, or remove this one if nothing uses it",
                            "%s exists already", path);
    if (file >= 0 && file_write_all(file, line, sizeof line) && fsync(file) == 0 &&
        sync_folder(path))
        return true;
    error_system(error, "cannot write %s", path);
    if (file >= 0)
        unlink(path);
    return error_hint(error, "name a file in a folder that you can write to");
}

void key_derive(const struct key *key, const void *purpose, size_t size, uint8_t secret[KEY_SIZE]) {
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->secret, KEY_SIZE, purpose, size, secret) != 0)
        abort();
}

static bool parse_key(char *line, struct key *key) {
    const char *format = strtok_r(line, SPACE, &line);
    char *digits = strtok_r(NULL, SPACE, &line);
    size_t size = KEY_SIZE;
    if (digits == NULL || strcasecmp(format, KEY_FORMAT) != 0 || strlen(digits) != 2 * size ||
        gnutls_hex_decode(&(gnutls_datum_t){(uint8_t *)digits, 2 * KEY_SIZE}, key->secret, &size))
        return false;
    uint8_t fingerprint[KEY_SIZE];
    key_derive(key, "name", strlen("name"), fingerprint);
    put_hex(key->name, fingerprint, KEY_NAME_SIZE / 2);
    key->trails = line + strspn(line, SPACE);
    return true;
}

static void list_free(struct key_list *list) {
    if (list->count > 0)
        explicit_bzero(list->items, list->count * sizeof *list->items);
    if (list->text.size > 0)
        explicit_bzero(list->text.data, list->text.size);
    free(list->items);
    buffer_free(&list->text);
}

/* A fault fails it, and leaves the list with the keys of the other lines. */
static bool list_parse(const char *path, struct key_list *list, struct error *error) {
    bool sound = true;
    char *rest = buffer_text(&list->text);
    if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        rest += strlen(BYTE_ORDER_MARK);
    for (int number = 1; rest != NULL; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "#")] = '\0';
        if (line[strspn(line, SPACE)] == '\0' ||
            parse_key(line, &ARRAY_PUSH(list->items, list->count)))
            continue;
        explicit_bzero(&list->items[--list->count], sizeof *list->items);
        if (sound)
            sound = error_refuse(error, MAKE_ONE, "%s:%d: this is not a Strait key", path, number);
    }
    return sound && (list->count > 0 || error_refuse(error, MAKE_ONE, "%s holds no key", path));
}

/* Whatever is wrong with the file, a key that has left it is no longer accepted. */
static bool reload(struct keys *keys, struct error *error) {
    list_free(&keys->list);
    keys->list = (struct key_list){};
    if (!file_read(keys->path, KEY_FILE_LIMIT, &keys->list.text, error))
        return error_wrap(error, "key file"), error_hint(error, MAKE_ONE);
    if (!list_parse(keys->path, &keys->list, error))
        return false;
    keys->first = keys->list.items[0];
    keys->first.trails = "";
    return true;
}

static bool has_changed(struct keys *keys) {
    struct stat now = {}, before = keys->seen;
    if (stat(keys->path, &now) != 0)
        now = (struct stat){};
    keys->seen = now;
    return now.st_ino != before.st_ino || now.st_size != before.st_size ||
           now.st_ctim.tv_sec != before.st_ctim.tv_sec ||
           now.st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}

struct keys *keys_open(const char *path, struct error *error) {
    struct keys *keys = memory_zeroed(1, sizeof *keys);
    keys->path = memory_text(path);
    has_changed(keys);
    if (!reload(keys, error)) {
        keys_close(keys);
        return NULL;
    }
    if ((keys->seen.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        log_warning(EVENT_LINK, "other users can reach the key %s; chmod 600 it", path);
    return keys;
}

void keys_close(struct keys *keys) {
    if (keys == NULL)
        return;
    list_free(&keys->list);
    explicit_bzero(&keys->first, sizeof keys->first);
    free(keys->path);
    free(keys);
}

/* A faulty file is read each time, since the fault may be a passing lack of descriptors. */
void keys_refresh(struct keys *keys) {
    struct error error;
    bool changed = has_changed(keys);
    if (!changed && !keys->faulty)
        return;
    if (changed)
        keys->settles = clock_steady() + SETTLING_TIME;
    keys->faulty = !reload(keys, &error);
    if (!keys->faulty) {
        log_info(EVENT_LINK, "read the keys in %s again", keys->path);
    } else if (changed) {
        size_t count = keys->list.count;
        error_wrap(&error, "accepting %zu key%s", count, count == 1 ? "" : "s");
        log_failure(LOG_LEVEL_WARNING, EVENT_LINK, &error);
    }
}

bool keys_are_settled(const struct keys *keys) {
    return clock_steady() >= keys->settles;
}

const struct key *keys_first(const struct keys *keys) {
    return &keys->first;
}

const struct key *keys_find(const struct keys *keys, const char *name) {
    for (size_t i = 0; i < keys->list.count; i++)
        if (strcmp(keys->list.items[i].name, name) == 0)
            return &keys->list.items[i];
    return NULL;
}

bool key_allows(const struct key *key, const char *trail) {
    AUTO_FREE char *patterns = memory_text(key->trails);
    char *rest = patterns;
    for (char *pattern; (pattern = strtok_r(rest, SPACE ",", &rest)) != NULL;)
        if (fnmatch(basename(pattern), trail, FNM_CASEFOLD) == 0)
            return true;
    return key->trails[0] == '\0';
}
