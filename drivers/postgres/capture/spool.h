/* The messages of one streamed transaction, kept in an unnamed, encrypted file until it ends. */
#pragma once

#include "dataplane/base/buffer.h"

struct spool;

struct spool *spool_open(const char *folder, uint32_t xid, struct error *error);
void spool_close(struct spool *spool);
uint32_t spool_xid(const struct spool *spool);

/* `xid` is the transaction or subtransaction that the message belongs to. */
bool spool_add(struct spool *spool, uint32_t xid, const void *message, size_t size,
               struct error *error);
/* Forgets a subtransaction and those inside it. */
bool spool_roll_back(struct spool *spool, uint32_t xid, struct error *error);

typedef bool spool_taker(void *context, struct scan message, struct error *error);
bool spool_replay(struct spool *spool, spool_taker *take, void *context, struct error *error);
