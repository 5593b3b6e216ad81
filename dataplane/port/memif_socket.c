#include "dataplane/port/memif_socket.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/base/stop.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_KIND (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG 16
#define DRIVER_SUFFIX ".driver"
/* All that is known here of the protocol: a message's size, and how one end refuses the other. */
#define MESSAGE_SIZE 128
#define DISCONNECT 8
#define REASON_OFFSET 6
#define REASON_SIZE 96
#define REFUSAL_PAUSE SECOND
#define ACCEPT_PAUSE (20 * MILLISECOND)

struct socket_name {
    char text[sizeof((struct sockaddr_un){}.sun_path)];
    bool abstract;
};

struct memif_socket {
    bool server, started;
    struct socket_name shared, driver;
    int listener; /* on the shared name for a server, and on the driver's for a client */
    struct stop *closing;
    pthread_t thread;
    atomic_uint endings;
    /* The thread's. */
    bool refused;
    char reason[REASON_SIZE];
};

static socklen_t locate(const struct socket_name *name, struct sockaddr_un *address) {
    size_t size = strlen(name->text);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + name->abstract, name->text, size);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size + 1);
}

/* A socket that is connected to the name, or listens on it; or -1 with errno set. */
static int open_socket(const struct socket_name *name, bool listening) {
    struct sockaddr_un address;
    socklen_t size = locate(name, &address);
    int opened = socket(AF_UNIX, SOCKET_KIND, 0);
    if (opened < 0 || (listening ? bind(opened, (struct sockaddr *)&address, size) == 0 &&
                                       listen(opened, BACKLOG) == 0
                                 : connect(opened, (struct sockaddr *)&address, size) == 0))
        return opened;
    int cause = errno;
    close(opened);
    errno = cause;
    return -1;
}

static bool is_socket_file(const struct socket_name *name) {
    struct stat status;
    return !name->abstract && lstat(name->text, &status) == 0 && S_ISSOCK(status.st_mode);
}

static int listen_as_server(const struct memif_socket *self) {
    if (is_socket_file(&self->shared)) {
        AUTO_CLOSE int probe = open_socket(&self->shared, false);
        if (probe < 0 && errno == ECONNREFUSED)
            unlink(self->shared.text);
    }
    int listener = open_socket(&self->shared, true);
    if (listener >= 0 && is_socket_file(&self->driver))
        unlink(self->driver.text);
    return listener;
}

struct memif_socket *memif_socket_open(const char *name, bool abstract, bool server,
                                       struct error *error) {
    struct memif_socket made = {
        .server = server, .shared.abstract = abstract, .driver.abstract = abstract || !server};
    if (strlen(name) + sizeof DRIVER_SUFFIX > sizeof made.shared.text) {
        error_refuse(error, "give a shorter one", "the memif socket's name %s is too long", name);
        return NULL;
    }
    text_format(made.shared.text, sizeof made.shared.text, "%s", name);
    /* A server's private name is as hard to reach as its shared one. A client checks its caller. */
    if (server)
        text_format(made.driver.text, sizeof made.driver.text, "%s" DRIVER_SUFFIX, name);
    else
        text_format(made.driver.text, sizeof made.driver.text, "strait-memif-%08x%08x",
                    arc4random(), arc4random());
    made.listener = server ? listen_as_server(&made) : open_socket(&made.driver, true);
    if (made.listener < 0) {
        error_system(error, "cannot open the memif socket %s", name);
        error_hint(error, "give a name that no other server has, in a folder that exists");
        return NULL;
    }
    made.closing = stop_new();
    return memcpy(memory_zeroed(1, sizeof made), &made, sizeof made);
}

void memif_socket_describe(const struct memif_socket *self, struct buffer *arguments) {
    /* The driver takes the last value of a repeated argument. */
    buffer_printf(arguments, ",socket=%s,socket-abstract=%s", self->driver.text,
                  self->driver.abstract ? "yes" : "no");
}

/* One of the two, either of which may be -1, once it can be read; or -1 when closing. */
static int await_input(const struct memif_socket *self, int first, int second) {
    struct pollfd watches[] = {
        {first, POLLIN, 0}, {second, POLLIN, 0}, {stop_descriptor(self->closing), POLLIN, 0}};
    while (poll(watches, COUNT_OF(watches), -1) <= 0)
        continue;
    return watches[2].revents != 0 ? -1 : watches[0].revents != 0 ? first : second;
}

static void note_refusal(struct memif_socket *self, const char *given) {
    char reason[REASON_SIZE];
    text_format(reason, sizeof reason, "%.*s", REASON_SIZE - 1, given);
    for (char *at = reason; *at != '\0'; at++)
        if (*at < ' ')
            *at = ' ';
    if (strcmp(reason, self->reason) != 0)
        log_warning(EVENT_LINK,
                    "the memif connection was refused: %s. Give both ends the same id, secret and "
                    "number of queues",
                    reason);
    memcpy(self->reason, reason, sizeof reason);
    self->refused = true;
}

/* Passes on one message, with the descriptor that it may carry. False if either end has gone. */
static bool pass_message(struct memif_socket *self, int from, int to) {
    char bytes[MESSAGE_SIZE] = {};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {};
    struct iovec vector = {bytes, sizeof bytes};
    /* With room for exactly one descriptor, the kernel closes any further ones. */
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(from, &message, MSG_CMSG_CLOEXEC);
    AUTO_CLOSE int carried = -1;
    if (size >= 0 && message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&carried, CMSG_DATA(&control.header), sizeof carried);
    if (size != MESSAGE_SIZE)
        return false;
    if (bytes[0] == DISCONNECT && bytes[1] == 0)
        note_refusal(self, bytes + REASON_OFFSET);
    return sendmsg(to, &message, MSG_NOSIGNAL) == size;
}

/* The driver is always the first to close, so it never writes to a closed socket, and it has
 * forgotten one peer before it meets the next. */
static void converse(struct memif_socket *self, int driver, int peer) {
    for (int from; peer >= 0 && (from = await_input(self, driver, peer)) >= 0;)
        if (!pass_message(self, from, from == driver ? peer : driver))
            break;
    shutdown(driver, SHUT_WR);
    char ignored[MESSAGE_SIZE];
    while (await_input(self, driver, -1) >= 0 && recv(driver, ignored, sizeof ignored, 0) > 0)
        continue;
}

static bool is_this_process(int caller) {
    struct ucred who = {};
    socklen_t size = sizeof who;
    return getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 && who.pid == getpid();
}

static void attend(struct memif_socket *self, int caller) {
    if (!self->server && !is_this_process(caller))
        return;
    AUTO_CLOSE int called = open_socket(self->server ? &self->driver : &self->shared, false);
    self->refused = false;
    if (!self->server)
        converse(self, caller, called);
    else if (called >= 0)
        converse(self, called, caller);
    if (self->refused && !self->server)
        stop_sleep(self->closing, REFUSAL_PAUSE);
    self->endings++;
}

static void *attend_until_closed(void *context) {
    struct memif_socket *self = context;
    pthread_setname_np(pthread_self(), "memif-socket");
    while (await_input(self, self->listener, -1) >= 0) {
        AUTO_CLOSE int caller = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (caller >= 0)
            attend(self, caller);
        else
            stop_sleep(self->closing, ACCEPT_PAUSE);
    }
    return NULL;
}

void memif_socket_start(struct memif_socket *self) {
    self->thread = thread_start(attend_until_closed, self);
    self->started = true;
}

unsigned memif_socket_endings(const struct memif_socket *self) {
    return self->endings;
}

void memif_socket_close(struct memif_socket *self) {
    stop_request(self->closing);
    if (self->started)
        pthread_join(self->thread, NULL);
    if (self->server && !self->shared.abstract)
        unlink(self->shared.text);
    close(self->listener);
    stop_free(self->closing);
    free(self);
}
