/* The file holds whole blocks, and the unfinished last one stays in memory. A block is written
 * again after a cut, so its nonce is a count of all blocks sealed, which is stored before it. */
#include "dataplane/trail/scratch.h"

#include "dataplane/base/keys.h"
#include "dataplane/io/disk.h"

#include <fcntl.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_SIZE (32 * KIB)
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define NO_BLOCK UINT64_MAX

struct stored_block {
    uint8_t nonce[NONCE_SIZE];
    uint8_t sealed[BLOCK_SIZE + TAG_SIZE];
};

struct scratch {
    struct disk_file file;
    gnutls_aead_cipher_hd_t aead;
    uint64_t size, seals;
    uint64_t opened_number; /* of the block in `opened`, or NO_BLOCK */
    uint8_t last[BLOCK_SIZE], opened[BLOCK_SIZE];
    struct stored_block stored;
};

static bool make_key(struct scratch *scratch, struct error *error) {
    uint8_t secret[KEY_SIZE];
    bool made = getentropy(secret, sizeof secret) == 0 &&
                gnutls_aead_cipher_init(&scratch->aead, GNUTLS_CIPHER_AES_256_GCM,
                                        &(gnutls_datum_t){secret, sizeof secret}) == 0;
    explicit_bzero(secret, sizeof secret);
    return made || error_set(error, ERROR_FAILED, "cannot make a key for a scratch file");
}

struct scratch *scratch_open(const char *folder, struct error *error) {
    char *path = memory_printf("%s/scratch.XXXXXX", folder);
    int handle = mkostemp(path, O_CLOEXEC);
    if (handle < 0) {
        error_system(error, "cannot make a scratch file in %s", folder);
        free(path);
        return NULL;
    }
    unlink(path);
    struct scratch *scratch = memory_zeroed(1, sizeof *scratch);
    scratch->file = (struct disk_file){.disk = disk_plain(), .path = path, .handle = handle};
    scratch->opened_number = NO_BLOCK;
    if (make_key(scratch, error))
        return scratch;
    scratch_close(scratch);
    return NULL;
}

void scratch_close(struct scratch *scratch) {
    if (scratch->aead != NULL)
        gnutls_aead_cipher_deinit(scratch->aead);
    disk_close(&scratch->file);
    free(scratch);
}

uint64_t scratch_size(const struct scratch *scratch) {
    return scratch->size;
}

static bool seal_last(struct scratch *scratch, uint64_t number, struct error *error) {
    struct stored_block *stored = &scratch->stored;
    size_t size = sizeof stored->sealed;
    scratch->seals++;
    memset(stored->nonce, 0, NONCE_SIZE);
    memcpy(stored->nonce, &scratch->seals, sizeof scratch->seals);
    if (gnutls_aead_cipher_encrypt(scratch->aead, stored->nonce, NONCE_SIZE, &number, sizeof number,
                                   TAG_SIZE, scratch->last, BLOCK_SIZE, stored->sealed, &size) != 0)
        return error_set(error, ERROR_FAILED, "cannot encrypt %s", scratch->file.path);
    return disk_write(&scratch->file, stored, sizeof *stored, number * sizeof *stored, error);
}

/* The plain bytes of a block, valid until the next call; or NULL. */
static const uint8_t *open_block(struct scratch *scratch, uint64_t number, struct error *error) {
    if (number == scratch->size / BLOCK_SIZE)
        return scratch->last;
    if (number == scratch->opened_number)
        return scratch->opened;
    struct stored_block *stored = &scratch->stored;
    size_t got = 0, size = BLOCK_SIZE;
    scratch->opened_number = NO_BLOCK;
    if (!disk_read(&scratch->file, stored, sizeof *stored, number * sizeof *stored, &got, error))
        return NULL;
    if (got != sizeof *stored ||
        gnutls_aead_cipher_decrypt(scratch->aead, stored->nonce, NONCE_SIZE, &number, sizeof number,
                                   TAG_SIZE, stored->sealed, sizeof stored->sealed, scratch->opened,
                                   &size) != 0) {
        error_refuse(error, "check the disk, then start the group again",
                     "%s does not hold what was written to it", scratch->file.path);
        return NULL;
    }
    scratch->opened_number = number;
    return scratch->opened;
}

bool scratch_append(struct scratch *scratch, const void *data, size_t size, struct error *error) {
    for (size_t done = 0, part; done < size; done += part) {
        size_t at = scratch->size % BLOCK_SIZE;
        part = MIN(size - done, BLOCK_SIZE - at);
        memcpy(scratch->last + at, (const uint8_t *)data + done, part);
        if (at + part == BLOCK_SIZE && !seal_last(scratch, scratch->size / BLOCK_SIZE, error))
            return false;
        scratch->size += part;
    }
    return true;
}

bool scratch_cut(struct scratch *scratch, uint64_t size, struct error *error) {
    const uint8_t *block = open_block(scratch, size / BLOCK_SIZE, error);
    if (block == NULL)
        return false;
    if (block != scratch->last)
        memcpy(scratch->last, block, BLOCK_SIZE);
    scratch->size = size;
    scratch->opened_number = NO_BLOCK;
    return true;
}

bool scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t size,
                  struct error *error) {
    for (size_t done = 0, part; done < size; done += part) {
        const uint8_t *block = open_block(scratch, (offset + done) / BLOCK_SIZE, error);
        size_t at = (offset + done) % BLOCK_SIZE;
        if (block == NULL)
            return false;
        part = MIN(size - done, BLOCK_SIZE - at);
        memcpy((uint8_t *)data + done, block + at, part);
    }
    return true;
}
