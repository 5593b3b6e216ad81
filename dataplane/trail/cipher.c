/* A sealed body is the key's name, a salt, the ciphertext and its tag. Each writer draws a salt and
 * derives its own key from it, so a frame's position can be its nonce even though recovery lets a
 * later writer use the position again. The header is authenticated with the body. */
#include "dataplane/trail/cipher.h"

#include "dataplane/base/keys.h"
#include "dataplane/base/log.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <unistd.h>

#define NAME_SIZE (KEY_NAME_SIZE - 1)
#define SALT_SIZE 16
#define LABEL_SIZE (NAME_SIZE + SALT_SIZE)
#define TAG_SIZE 16
#define NONCE_SIZE 12
#define COPY_THE_KEY "copy the trail key from the home whose Extract writes the trail to "

struct trail_cipher {
    char *path;
    struct keys *keys;
    uint8_t label[LABEL_SIZE]; /* the name and salt from which `aead` was made */
    gnutls_aead_cipher_hd_t aead;
    struct buffer context, output;
};

struct trail_cipher *trail_cipher_new(const char *trail) {
    struct trail_cipher *cipher = memory_zeroed(1, sizeof *cipher);
    const char *named = getenv("STRAIT_TRAIL_KEY");
    cipher->path = named != NULL ? memory_text(named)
                                 : memory_printf("%.*s../dircrd/trail.key",
                                                 (int)(basename(trail) - trail), trail);
    return cipher;
}

static void forget(struct trail_cipher *cipher) {
    if (cipher->aead != NULL)
        gnutls_aead_cipher_deinit(cipher->aead);
    cipher->aead = NULL;
}

void trail_cipher_free(struct trail_cipher *cipher) {
    if (cipher == NULL)
        return;
    forget(cipher);
    keys_close(cipher->keys);
    buffer_free(&cipher->context);
    buffer_free(&cipher->output);
    free(cipher->path);
    free(cipher);
}

static bool derive(struct trail_cipher *cipher, const struct key *key, struct error *error) {
    uint8_t secret[KEY_SIZE];
    forget(cipher);
    key_derive(key, cipher->label, LABEL_SIZE, secret);
    int result = gnutls_aead_cipher_init(&cipher->aead, GNUTLS_CIPHER_AES_256_GCM,
                                         &(gnutls_datum_t){secret, KEY_SIZE});
    explicit_bzero(secret, sizeof secret);
    return result == 0 || error_set(error, ERROR_FAILED, "cannot set up the trail's cipher: %s",
                                    gnutls_strerror(result));
}

static bool begin_sealing(struct trail_cipher *cipher, struct error *error) {
    if (access(cipher->path, F_OK) != 0) {
        if (!keys_generate(cipher->path, error))
            return error_hint(error, "name the trail's key file with SETENV (STRAIT_TRAIL_KEY)");
        log_warning(EVENT_DISK,
                    "made the trail key %s; keep a copy, and put one in each home "
                    "that reads the trail",
                    cipher->path);
    }
    keys_close(cipher->keys);
    cipher->keys = keys_open(cipher->path, error);
    if (cipher->keys == NULL)
        return false;
    memcpy(cipher->label, keys_first(cipher->keys)->name, NAME_SIZE);
    if (getentropy(cipher->label + NAME_SIZE, SALT_SIZE) != 0)
        return error_system(error, "cannot draw a salt for the trail's cipher");
    return derive(cipher, keys_first(cipher->keys), error);
}

/* The nonce, and then the header as it would be with no body. */
static const uint8_t *describe(struct trail_cipher *cipher, const struct frame_header *header) {
    cipher->context.size = 0;
    buffer_put_number(&cipher->context, header->file, 4);
    buffer_put_number(&cipher->context, header->offset, NONCE_SIZE - 4);
    frame_encode(&cipher->context, *header, NULL, 0);
    return cipher->context.data;
}

bool trail_cipher_seal(struct trail_cipher *cipher, struct frame_header *header, struct scan *body,
                       struct error *error) {
    if (cipher->aead == NULL && !begin_sealing(cipher, error))
        return false;
    header->flags |= FRAME_ENCRYPTED;
    const uint8_t *nonce = describe(cipher, header);
    size_t size = scan_left(body) + TAG_SIZE;
    uint8_t *sealed = buffer_reserve(&cipher->output, LABEL_SIZE + size);
    memcpy(sealed, cipher->label, LABEL_SIZE);
    if (gnutls_aead_cipher_encrypt(cipher->aead, nonce, NONCE_SIZE, nonce + NONCE_SIZE,
                                   FRAME_HEADER_SIZE, TAG_SIZE, body->at, scan_left(body),
                                   sealed + LABEL_SIZE, &size) != 0)
        return error_set(error, ERROR_FAILED, "cannot encrypt a frame");
    *body = scan_over(sealed, LABEL_SIZE + size);
    return true;
}

static bool adopt(struct trail_cipher *cipher, const uint8_t *label, struct error *error) {
    char name[KEY_NAME_SIZE] = "";
    memcpy(name, label, NAME_SIZE);
    name[strspn(name, "0123456789abcdef")] = '\0';
    if (cipher->keys != NULL)
        keys_refresh(cipher->keys);
    else
        cipher->keys = keys_open(cipher->path, error);
    const struct key *key = cipher->keys != NULL ? keys_find(cipher->keys, name) : NULL;
    if (key != NULL) {
        memcpy(cipher->label, label, LABEL_SIZE);
        return derive(cipher, key, error);
    }
    if (cipher->keys != NULL)
        error_set(error, ERROR_FAILED, "it is not in %s", cipher->path);
    error->code = ERROR_FAILED;
    error_wrap(error, "the trail is encrypted with key %s", name);
    return error_hint(error, COPY_THE_KEY "%s", cipher->path);
}

bool trail_cipher_open(struct trail_cipher *cipher, const struct frame_header *header,
                       struct scan *body, struct error *error) {
    const uint8_t *label = scan_bytes(body, LABEL_SIZE);
    size_t size = scan_left(body);
    if (label != NULL && (cipher->aead == NULL || memcmp(label, cipher->label, LABEL_SIZE) != 0) &&
        !adopt(cipher, label, error))
        return false;
    const uint8_t *nonce = describe(cipher, header);
    uint8_t *plain = buffer_reserve(&cipher->output, size);
    if (size < TAG_SIZE ||
        gnutls_aead_cipher_decrypt(cipher->aead, nonce, NONCE_SIZE, nonce + NONCE_SIZE,
                                   FRAME_HEADER_SIZE, TAG_SIZE, body->at, size, plain, &size) != 0)
        return error_set(error, ERROR_DAMAGED,
                         "the frame at file %" PRIu32 ", offset %" PRIu32 " has been tampered with",
                         header->file, header->offset);
    *body = scan_over(plain, size);
    return true;
}
