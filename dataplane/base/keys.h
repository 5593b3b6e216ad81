/* A key file: one key a line, each followed by the remote trails that it may write. A pump or an
 * Extract uses the first key, and a collector or a reader accepts any. One thread uses a `struct
 * keys`. */
#pragma once

#include "dataplane/base/error.h"

#include <stddef.h>
#include <stdint.h>

#define KEY_SIZE 32
#define KEY_NAME_SIZE 17

struct key {
    uint8_t secret[KEY_SIZE];
    char name[KEY_NAME_SIZE]; /* a fingerprint, which travels in the clear and may be logged */
    const char *trails;       /* patterns between spaces; "" allows all */
};

struct keys;

/* Writes a new key file with mode 0600. Never overwrites. */
bool keys_generate(const char *path, struct error *error);

struct keys *keys_open(const char *path, struct error *error);
void keys_close(struct keys *keys);
/* Reads the file again if it has changed. A fault is logged, and only the keys that can still be
 * read are found from then on. The keys returned before are no longer valid. */
void keys_refresh(struct keys *keys);
/* False for a moment after a change, since the file may be half written. */
bool keys_are_settled(const struct keys *keys);

/* As of the last time that the file had no fault. */
const struct key *keys_first(const struct keys *keys);
/* NULL if there is no such key. */
const struct key *keys_find(const struct keys *keys, const char *name);
bool key_allows(const struct key *key, const char *trail);
/* A secret for another purpose, from which the key cannot be worked out. */
void key_derive(const struct key *key, const void *purpose, size_t size, uint8_t secret[KEY_SIZE]);
