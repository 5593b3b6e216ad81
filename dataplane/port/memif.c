#include "dataplane/port/memif.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/stop.h"

#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_kvargs.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define CONNECT_TIME SECOND

struct memif {
    uint16_t id;
    bool client, parked;
    int64_t next_start;
    int bell;
    struct rte_intr_handle *handle;
    sem_t arrived, leave;
};

bool memif_is_named(const char *device) {
    return strncmp(device, "net_memif", strlen("net_memif")) == 0;
}

/* The caller frees the result, which is "" if the argument is not given. */
static char *argument(const char *device, const char *name) {
    const char *comma = strchr(device, ',');
    struct rte_kvargs *list = rte_kvargs_parse(comma != NULL ? comma + 1 : "", NULL);
    const char *value = list != NULL ? rte_kvargs_get(list, name) : NULL;
    char *copy = memory_text(value != NULL ? value : "");
    rte_kvargs_free(list);
    return copy;
}

static bool is_server(const char *device) {
    AUTO_FREE char *role = argument(device, "role");
    return strcmp(role, "server") == 0 || strcmp(role, "master") == 0;
}

void memif_remove_stale_socket(const char *device) {
    AUTO_FREE char *path = argument(device, "socket");
    AUTO_FREE char *abstract = argument(device, "socket-abstract");
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct stat status;
    if (!is_server(device) || strcmp(abstract, "no") != 0 || lstat(path, &status) != 0 ||
        !S_ISSOCK(status.st_mode))
        return;
    text_format(name.sun_path, sizeof name.sun_path, "%s", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe >= 0 && connect(probe, (struct sockaddr *)&name, sizeof name) != 0 &&
        errno == ECONNREFUSED)
        unlink(path);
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

struct memif *memif_open(const char *device, uint16_t id, struct error *error) {
    struct memif *memif = memory_zeroed(1, sizeof *memif);
    *memif = (struct memif){.id = id,
                            .client = !is_server(device),
                            .bell = bell_new(),
                            .handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE)};
    sem_init(&memif->arrived, 0, 0);
    sem_init(&memif->leave, 0, 0);
    if (memif->handle != NULL && rte_intr_fd_set(memif->handle, memif->bell) == 0 &&
        rte_intr_type_set(memif->handle, RTE_INTR_HANDLE_EXT) == 0 &&
        (memif->client || rte_eth_dev_start(id) == 0) &&
        rte_intr_callback_register(memif->handle, stay_parked, memif) == 0)
        return memif;
    error_set(error, ERROR_FAILED, "cannot start the memif device");
    rte_intr_instance_free(memif->handle);
    close(memif->bell);
    free(memif);
    return NULL;
}

bool memif_tend(struct memif *memif, int64_t now) {
    unpark(memif);
    park(memif);
    struct rte_eth_link link;
    if (rte_eth_link_get_nowait(memif->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP) {
        memif->next_start = now;
        return true;
    }
    if (memif->client && now >= memif->next_start) {
        bool started = rte_eth_dev_stop(memif->id) == 0 && rte_eth_dev_start(memif->id) == 0;
        memif->next_start = started ? now + CONNECT_TIME : now;
    }
    unpark(memif);
    return false;
}

void memif_close(struct memif *memif) {
    park(memif);
}
