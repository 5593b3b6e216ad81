#include "dataplane/port/memif.h"

#include "dataplane/base/stop.h"
#include "dataplane/port/host.h"
#include "dataplane/port/memif_socket.h"

#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <semaphore.h>
#include <unistd.h>

#define USUAL_SOCKET "/run/memif.sock"

struct memif {
    uint16_t id;
    bool client, started, parked;
    struct memif_socket *socket;
    unsigned attempts; /* of a client, to connect */
    int bell;
    struct rte_intr_handle *handle;
    sem_t arrived, leave;
};

bool memif_is_named(const char *device) {
    return strncmp(device, "net_memif", strlen("net_memif")) == 0;
}

struct memif *memif_new(struct buffer *arguments, struct error *error) {
    AUTO_FREE char *role = host_device_argument(buffer_text(arguments), "role");
    AUTO_FREE char *name = host_device_argument(buffer_text(arguments), "socket");
    AUTO_FREE char *abstract = host_device_argument(buffer_text(arguments), "socket-abstract");
    bool server = strcmp(role, "server") == 0 || strcmp(role, "master") == 0;
    struct memif_socket *socket = memif_socket_open(*name != '\0' ? name : USUAL_SOCKET,
                                                    strcmp(abstract, "no") != 0, server, error);
    if (socket == NULL)
        return NULL;
    memif_socket_describe(socket, arguments);
    struct memif *memif = memory_zeroed(1, sizeof *memif);
    *memif = (struct memif){.client = !server, .socket = socket};
    return memif;
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

/* Runs on the interrupt thread. Posting `arrived` releases its writes to the driver's state, which
 * `park` acquires; `leave` does the same for the poll loop's. */
static void stay_parked(void *context) {
    struct memif *memif = context;
    bell_clear(memif->bell);
    sem_post(&memif->arrived);
    await(&memif->leave);
}

static void park(struct memif *memif) {
    if (memif->parked)
        return;
    bell_ring(memif->bell);
    await(&memif->arrived);
    memif->parked = true;
}

static void unpark(struct memif *memif) {
    if (memif->parked)
        sem_post(&memif->leave);
    memif->parked = false;
}

bool memif_start(struct memif *memif, uint16_t id, struct error *error) {
    memif->id = id;
    memif->bell = bell_new();
    memif->handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
    sem_init(&memif->arrived, 0, 0);
    sem_init(&memif->leave, 0, 0);
    memif->started = memif->handle != NULL && rte_intr_fd_set(memif->handle, memif->bell) == 0 &&
                     rte_intr_type_set(memif->handle, RTE_INTR_HANDLE_EXT) == 0 &&
                     (memif->client || rte_eth_dev_start(id) == 0) &&
                     rte_intr_callback_register(memif->handle, stay_parked, memif) == 0;
    if (memif->started) {
        memif_socket_start(memif->socket);
        return true;
    }
    rte_intr_instance_free(memif->handle);
    close(memif->bell);
    return error_set(error, ERROR_FAILED, "cannot start the memif device");
}

bool memif_tend(struct memif *memif) {
    unpark(memif);
    park(memif);
    struct rte_eth_link link;
    if (rte_eth_link_get_nowait(memif->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP)
        return true;
    /* An attempt is never given up while it lasts, however slow the server is. */
    if (memif->client && memif_socket_endings(memif->socket) == memif->attempts)
        memif->attempts += rte_eth_dev_stop(memif->id) == 0 && rte_eth_dev_start(memif->id) == 0;
    unpark(memif);
    return false;
}

void memif_close(struct memif *memif) {
    if (memif->started)
        park(memif);
    memif_socket_close(memif->socket);
    if (!memif->started)
        free(memif);
}
