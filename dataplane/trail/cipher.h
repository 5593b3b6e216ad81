/* ENCRYPTTRAIL: seals frame bodies with AES-256-GCM. Headers stay readable, so writers, pumps and
 * collectors need no key. One thread uses a cipher. */
#pragma once

#include "dataplane/trail/frame.h"

struct trail_cipher;

/* `trail` is a prefix or one of its files. The key file is $STRAIT_TRAIL_KEY, or else
 * dircrd/trail.key beside the trail's folder; it is not read until it is needed. */
struct trail_cipher *trail_cipher_new(const char *trail);
void trail_cipher_free(struct trail_cipher *cipher);

/* Sets the header's flag and replaces `*body` with bytes that are valid until the next call.
 * Makes the key file if there is none. No position may be sealed twice by one cipher. */
bool trail_cipher_seal(struct trail_cipher *cipher, struct frame_header *header, struct scan *body,
                       struct error *error);
/* The reverse, for a frame with FRAME_ENCRYPTED. */
bool trail_cipher_open(struct trail_cipher *cipher, const struct frame_header *header,
                       struct scan *body, struct error *error);
