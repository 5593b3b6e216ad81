#include "control/http/access.h"

#include "dataplane/base/file.h"

#include <gnutls/crypto.h>
#include <strings.h>
#include <sys/random.h>

#define SECRET_BYTES ((SECRET_SIZE - 1) / 2)
#define SHORTEST_TOKEN 16
#define TOKEN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define BEARER "Bearer "
#define QUERY "token="

static void put_hexadecimal(char text[SECRET_SIZE], const uint8_t bytes[SECRET_BYTES]) {
    for (size_t i = 0; i < SECRET_BYTES; i++)
        text_format(text + 2 * i, 3, "%02x", bytes[i]);
}

static bool make_token(struct access *access, const char *path, struct error *error) {
    uint8_t bytes[SECRET_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return error_system(error, "cannot make a token");
    put_hexadecimal(access->token, bytes);
    AUTO_FREE char *line = memory_printf("%s\n", access->token);
    return file_replace(path, line, strlen(line), error);
}

static bool read_token(struct access *access, const char *path, struct error *error) {
    AUTO_BUFFER file = {};
    if (!file_read(path, KIB, &file, error))
        return error->code == ERROR_MISSING && make_token(access, path, error);
    const char *text = buffer_text(&file);
    text += strspn(text, "\xef\xbb\xbf \t\r\n");
    size_t length = strspn(text, TOKEN_LETTERS);
    if (length < SHORTEST_TOKEN || length >= SECRET_SIZE ||
        text[length + strspn(text + length, " \t\r\n")] != '\0')
        return error_refuse(error, "Delete it, and the Manager makes a new one.",
                            "%s must hold %d to %d letters, digits, - and _", path, SHORTEST_TOKEN,
                            SECRET_SIZE - 1);
    text_format(access->token, sizeof access->token, "%.*s", (int)length, text);
    return true;
}

bool access_open(struct access *access, struct home *home, bool encrypted, struct error *error) {
    AUTO_FREE char *path = home_path(home, TOKEN_FILE);
    access->encrypted = encrypted;
    if (!read_token(access, path, error))
        return false;
    /* Derived from the token, so that an open page outlasts a restart of the Manager. */
    uint8_t digest[SECRET_BYTES];
    char value[SECRET_SIZE];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, access->token, strlen(access->token), "page", 4,
                         digest) != 0)
        return error_set(error, ERROR_FAILED, "GnuTLS offers no SHA-256");
    put_hexadecimal(value, digest);
    text_format(access->cookie, sizeof access->cookie, "strait-%s=%s", home_instance(home), value);
    return true;
}

/* Takes the same time wherever the two differ. */
static bool is_secret(const char *secret, const char *given, size_t length) {
    return length == strlen(secret) && gnutls_memcmp(secret, given, length) == 0;
}

static bool is_token_after(const struct access *access, const char *prefix, const char *text) {
    size_t skip = strlen(prefix);
    return text != NULL && strncasecmp(text, prefix, skip) == 0 &&
           is_secret(access->token, text + skip, strlen(text + skip));
}

bool access_has_token(const struct access *access, const char *authorization) {
    return is_token_after(access, BEARER, authorization);
}

bool access_has_cookie(const struct access *access, const char *cookies) {
    for (const char *at = cookies; at != NULL && *at != '\0'; at += strspn(at, "; ")) {
        size_t length = strcspn(at, "; ");
        if (is_secret(access->cookie, at, length))
            return true;
        at += length;
    }
    return false;
}

char *access_log_in(const struct access *access, const char *query) {
    if (!is_token_after(access, QUERY, query))
        return NULL;
    return memory_printf("%s; Path=/; HttpOnly; SameSite=Strict%s", access->cookie,
                         access->encrypted ? "; Secure" : "");
}
