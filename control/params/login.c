#include "control/params/login.h"

#include "control/params/lexer.h"
#include "dataplane/base/file.h"
#include "drivers/driver.h"

#include <ctype.h>
#include <unistd.h>

/* The keys of the DataDirect and psqlODBC drivers that say where and how to connect. */
static const struct {
    const char *odbc, *libpq;
} dsn_keys[] = {
    {"Database", "dbname"}, {"HostName", "host"},          {"Servername", "host"},
    {"Server", "host"},     {"PortNumber", "port"},        {"Port", "port"},
    {"LogonID", "user"},    {"UserName", "user"},          {"UID", "user"},
    {"User", "user"},       {"Password", "password"},      {"PWD", "password"},
    {"SSLMode", "sslmode"}, {"TrustStore", "sslrootcert"},
};

static void put_setting(struct buffer *out, const char *key, const char *value) {
    if (value == NULL)
        return;
    buffer_printf(out, "%s%s='", out->size > 0 ? " " : "", key);
    for (; *value != '\0'; value++) {
        if (*value == '\'' || *value == '\\')
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, (uint8_t)*value);
    }
    buffer_put_byte(out, '\'');
}

static void put_uri_setting(struct buffer *out, const char *key, const char *value) {
    if (value == NULL)
        return;
    if (strchr("?&", buffer_text(out)[out->size - 1]) == NULL)
        buffer_put_byte(out, memchr(out->data, '?', out->size) != NULL ? '&' : '?');
    buffer_printf(out, "%s=", key);
    for (; *value != '\0'; value++)
        buffer_printf(out, "%%%02X", (unsigned char)*value);
}

static char *trim(char *text) {
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    text += strspn(text, " \t");
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
    return text;
}

struct dsn {
    struct buffer *out;
    bool found, encrypted, unverified;
};

static void read_dsn_key(struct dsn *dsn, const char *key, const char *value) {
    for (size_t i = 0; i < COUNT_OF(dsn_keys) && value[0] != '\0'; i++)
        if (strcasecmp(key, dsn_keys[i].odbc) == 0)
            put_setting(dsn->out, dsn_keys[i].libpq, value);
    if (strcasecmp(key, "EncryptionMethod") == 0)
        dsn->encrypted = strcmp(value, "1") == 0;
    if (strcasecmp(key, "ValidateServerCertificate") == 0)
        dsn->unverified = strcmp(value, "0") == 0;
}

static bool read_dsn(const char *path, const char *name, struct dsn *dsn, struct error *error) {
    AUTO_BUFFER file = {};
    if (!file_read(path, PARAMS_FILE_LIMIT, &file, error))
        return error_hint(error, "Set ODBCINI to the odbc.ini that has the section [%s].", name);
    bool inside = false;
    for (char *rest = buffer_text(&file), *line; (line = strsep(&rest, "\r\n")) != NULL;) {
        line = trim(line);
        if (line[0] == '[') {
            line[strcspn(line, "]")] = '\0';
            inside = strcasecmp(trim(line + 1), name) == 0;
            dsn->found |= inside;
        } else if (inside && strchr(line, '=') != NULL) {
            const char *key = trim(strsep(&line, "="));
            read_dsn_key(dsn, key, trim(line));
        }
    }
    if (dsn->encrypted)
        put_setting(dsn->out, "sslmode", dsn->unverified ? "require" : "verify-full");
    return true;
}

static const char *setting(const struct config *config, const char *name) {
    for (size_t i = config != NULL ? config->environment_count : 0; i > 0; i--)
        if (strcmp(config->environment[i - 1].name, name) == 0)
            return config->environment[i - 1].value;
    return getenv(name);
}

static bool find_dsn(const char *name, const struct config *config, const char *home,
                     struct dsn *dsn, struct error *error) {
    const char *named = setting(config, "ODBCINI"), *user_home = getenv("HOME");
    if (named != NULL && named[0] != '\0') {
        AUTO_FREE char *path =
            named[0] == '/' ? memory_text(named) : memory_printf("%s/%s", home, named);
        if (!read_dsn(path, name, dsn, error))
            return false;
        return dsn->found ||
               error_refuse(error, "Add the section, or write a URI or 'service=NAME' instead.",
                            "%s has no section [%s]", path, name);
    }
    AUTO_FREE char *local = memory_printf("%s/odbc.ini", home);
    AUTO_FREE char *personal = memory_printf("%s/.odbc.ini", user_home != NULL ? user_home : home);
    const char *paths[] = {local, personal};
    for (size_t i = 0; i < COUNT_OF(paths) && !dsn->found; i++)
        if (access(paths[i], F_OK) == 0 && !read_dsn(paths[i], name, dsn, error))
            return false;
    return true;
}

static void put_address(struct buffer *out, const char *address) {
    AUTO_FREE char *copy = memory_text(address);
    char *rest = copy;
    put_setting(out, "dbname", strsep(&rest, "@"));
    put_setting(out, "host", strsep(&rest, ":"));
    put_setting(out, "port", rest);
}

static bool is_uri(const char *text) {
    size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    return scheme > 0 && text[scheme] == ':';
}

static bool put_database(struct buffer *out, const char *database, const struct config *config,
                         const char *home, struct error *error) {
    size_t scheme = strlen(JSONL_SCHEME);
    if (strncmp(database, JSONL_SCHEME, scheme) == 0 && database[scheme] != '/') {
        buffer_printf(out, JSONL_SCHEME "%s/%s", home, database + scheme);
    } else if (is_uri(database) || strchr(database, '=') != NULL || database[0] == '\0') {
        buffer_put_text(out, database);
    } else if (strchr(database, '@') != NULL) {
        put_address(out, database);
    } else {
        struct dsn dsn = {.out = out};
        if (!find_dsn(database, config, home, &dsn, error))
            return false;
        if (!dsn.found)
            put_setting(out, "service", database);
    }
    return true;
}

char *login_resolve(const struct login *login, const struct config *config, const char *home,
                    struct error *error) {
    if (login->database == NULL) {
        error_refuse(error, "Add SOURCEDB or TARGETDB, with a DSN, a service or a quoted URI.",
                     "no database is named");
        return NULL;
    }
    AUTO_BUFFER out = {};
    if (!put_database(&out, login->database, config, home, error))
        return NULL;
    void (*put)(struct buffer *, const char *, const char *) =
        is_uri(login->database) ? put_uri_setting : put_setting;
    put(&out, "user", login->user);
    put(&out, "password", login->password);
    return memory_text(buffer_text(&out));
}
