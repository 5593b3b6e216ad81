/* memif's control socket, which Strait holds in the driver's place. Private to port/.
 *
 * DPDK's driver is not fit to face another process. As a server it listens before it is started,
 * and refuses whoever comes then; and it aborts the process on accepting a client that has already
 * gone. As a client it blocks while the server's backlog is full, and does not tell a refusal from
 * a slow answer. So the driver gets a private name, and a thread passes the messages between it
 * and one peer at a time. Packets do not come this way. The poll loop makes every call. */
#pragma once

#include "dataplane/base/buffer.h"

struct memif_socket;

/* Before DPDK starts. A server listens from now on, and its clients wait. A socket file that a
 * dead server has left is replaced. */
struct memif_socket *memif_socket_open(const char *name, bool abstract, bool server,
                                       struct error *error);
/* Appends the device arguments that give the driver its private name. */
void memif_socket_describe(const struct memif_socket *self, struct buffer *arguments);
/* Once the driver can answer. */
void memif_socket_start(struct memif_socket *self);
/* How many of the driver's connections have ended, with the driver done with each. */
unsigned memif_socket_endings(const struct memif_socket *self);
/* DPDK's interrupt thread must not run again. */
void memif_socket_close(struct memif_socket *self);
