/* One connection carries one exchange. Each side writes an envelope, {"version", "body"} or
 * {"version", "error"}, and ends it by shutting its half of the socket. */
#include "dataplane/base/request.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define REQUEST_VERSION 1
#define MESSAGE_LIMIT (32 * MIB)
/* How long a server waits for a client to send or take a message. */
#define CLIENT_PATIENCE (10 * SECOND)

struct request_server {
    char *path;
    int socket;
    request_handler *handler;
    void *context;
    struct stop *stop;
    pthread_t acceptor;
    pthread_mutex_t lock;
    pthread_cond_t idle;
    size_t running;
};

struct exchange {
    struct request_server *server;
    int socket;
};

/* A socket address holds 107 bytes, so the path goes through a descriptor of its folder. Returns
 * that descriptor, which must stay open while the address is used. */
static int address_of(const char *path, struct sockaddr_un *address) {
    AUTO_FREE char *for_folder = memory_text(path);
    AUTO_FREE char *for_name = memory_text(path);
    int folder = open(dirname(for_folder), O_PATH | O_DIRECTORY | O_CLOEXEC);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    text_format(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s", folder,
                basename(for_name));
    return folder;
}

/* What ends a wait. A zeroed one never does. */
struct deadline {
    int64_t time;
    const struct stop *stop;
};

static struct deadline deadline_in(int64_t timeout) {
    return (struct deadline){.time = timeout > 0 ? clock_steady() + timeout : 0};
}

static bool await(int socket, short events, struct deadline deadline, struct error *error) {
    int64_t left = deadline.time - clock_steady();
    if ((deadline.time != 0 && left <= 0) ||
        (deadline.stop != NULL && stop_requested(deadline.stop)))
        return error_set(error, ERROR_TRANSIENT, "no answer came in time");
    struct pollfd watches[] = {
        {.fd = socket, .events = events},
        {.fd = deadline.stop != NULL ? stop_descriptor(deadline.stop) : -1, .events = POLLIN}};
    poll(watches, COUNT_OF(watches),
         deadline.time == 0 ? -1 : (int)(MIN(left, HOUR) / MILLISECOND + 1));
    return true;
}

static bool connection_lost(struct error *error) {
    return error_set(error, ERROR_TRANSIENT, "the process ended before it answered");
}

/* Takes the reference to `content`. */
static bool send_envelope(int socket, const char *member, json_t *content, struct deadline deadline,
                          struct error *error) {
    json_auto_t *envelope = json_pack("{s:i,s:o?}", "version", REQUEST_VERSION, member, content);
    AUTO_FREE char *text = json_dumps(envelope, JSON_COMPACT);
    if (text == NULL)
        return error_set(error, ERROR_FAILED, "a message cannot be written as JSON");
    size_t size = strlen(text);
    if (size > MESSAGE_LIMIT)
        return error_set(error, ERROR_FAILED, "a message passes the limit of %zu bytes",
                         MESSAGE_LIMIT);
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, text + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN)
            return connection_lost(error);
        else if (!await(socket, POLLOUT, deadline, error))
            return false;
    }
    shutdown(socket, SHUT_WR);
    return true;
}

static bool receive_all(int socket, struct buffer *text, struct deadline deadline,
                        struct error *error) {
    while (text->size <= MESSAGE_LIMIT) {
        ssize_t got = recv(socket, buffer_reserve(text, 64 * KIB), 64 * KIB, MSG_DONTWAIT);
        if (got == 0)
            return true;
        if (got > 0)
            text->size += (size_t)got;
        else if (errno != EAGAIN)
            return connection_lost(error);
        else if (!await(socket, POLLIN, deadline, error))
            return false;
    }
    return error_set(error, ERROR_FAILED, "a message passes the limit of %zu bytes", MESSAGE_LIMIT);
}

static json_t *receive_body(int socket, struct deadline deadline, struct error *error) {
    AUTO_BUFFER text = {};
    if (!receive_all(socket, &text, deadline, error))
        return NULL;
    json_auto_t *envelope = json_loadb((const char *)text.data, text.size, 0, NULL);
    json_t *body = json_object_get(envelope, "body");
    if (envelope == NULL)
        connection_lost(error);
    else if (json_integer_value(json_object_get(envelope, "version")) != REQUEST_VERSION)
        error_refuse(error, "Restart all of this home's processes.",
                     "the other process runs another version of Strait");
    else if (body == NULL)
        request_decode_error(json_object_get(envelope, "error"), error);
    else
        return json_incref(body);
    return NULL;
}

static void answer(const struct request_server *server, int socket) {
    struct error error = {};
    json_auto_t *request = receive_body(socket, deadline_in(CLIENT_PATIENCE), &error);
    json_t *reply = request != NULL ? server->handler(server->context, request, &error) : NULL;
    struct deadline deadline = deadline_in(CLIENT_PATIENCE);
    if (reply == NULL || !send_envelope(socket, "body", reply, deadline, &error))
        send_envelope(socket, "error", request_encode_error(&error), deadline, &error);
}

static void count_running(struct request_server *server, int change) {
    pthread_mutex_lock(&server->lock);
    server->running += (size_t)change;
    pthread_cond_signal(&server->idle);
    pthread_mutex_unlock(&server->lock);
}

static void exchange_end(struct exchange *exchange) {
    struct request_server *server = exchange->server;
    close(exchange->socket);
    free(exchange);
    count_running(server, -1);
}

static void *exchange_main(void *argument) {
    struct exchange *exchange = argument;
    answer(exchange->server, exchange->socket);
    exchange_end(exchange);
    return NULL;
}

static void exchange_start(struct request_server *server, int socket) {
    struct exchange *exchange = memory_zeroed(1, sizeof *exchange);
    *exchange = (struct exchange){server, socket};
    count_running(server, 1);
    pthread_t thread;
    if (pthread_create(&thread, NULL, exchange_main, exchange) == 0)
        pthread_detach(thread);
    else
        exchange_end(exchange);
}

static void *acceptor_main(void *argument) {
    struct request_server *server = argument;
    pthread_setname_np(pthread_self(), "requests");
    /* Signals are for the process's own threads; handlers inherit this mask. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    struct pollfd watches[] = {{.fd = server->socket, .events = POLLIN},
                               {.fd = stop_descriptor(server->stop), .events = POLLIN}};
    while (!stop_requested(server->stop)) {
        int socket = accept4(server->socket, NULL, NULL, SOCK_CLOEXEC);
        if (socket >= 0)
            exchange_start(server, socket);
        else if (errno == EAGAIN)
            poll(watches, COUNT_OF(watches), -1);
        else
            stop_sleep(server->stop, 100 * MILLISECOND); /* out of descriptors */
    }
    return NULL;
}

static void server_free(struct request_server *server) {
    unlink(server->path);
    file_close(&server->socket);
    stop_free(server->stop);
    pthread_mutex_destroy(&server->lock);
    pthread_cond_destroy(&server->idle);
    free(server->path);
    free(server);
}

struct request_server *request_listen(const char *path, request_handler *handler, void *context,
                                      struct error *error) {
    struct request_server *server = memory_zeroed(1, sizeof *server);
    *server = (struct request_server){
        .path = memory_text(path),
        .socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .handler = handler,
        .context = context,
        .stop = stop_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
    };
    unlink(path);
    struct sockaddr_un address;
    AUTO_CLOSE int folder = address_of(path, &address);
    if (folder >= 0 && bind(server->socket, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(path, 0600) == 0 && listen(server->socket, SOMAXCONN) == 0) {
        errno = pthread_create(&server->acceptor, NULL, acceptor_main, server);
        if (errno == 0)
            return server;
    }
    error_system(error, "cannot listen on %s", path);
    server_free(server);
    return NULL;
}

void request_server_close(struct request_server *server) {
    if (server == NULL)
        return;
    stop_request(server->stop);
    pthread_join(server->acceptor, NULL);
    pthread_mutex_lock(&server->lock);
    while (server->running > 0)
        pthread_cond_wait(&server->idle, &server->lock);
    pthread_mutex_unlock(&server->lock);
    server_free(server);
}

static json_t *call(const char *path, json_t *request, struct deadline deadline,
                    struct error *error) {
    struct sockaddr_un address;
    AUTO_CLOSE int folder = address_of(path, &address);
    AUTO_CLOSE int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (folder < 0 || connect(peer, (struct sockaddr *)&address, sizeof address) != 0) {
        error_set(error, ERROR_TRANSIENT, "nothing listens on %s", path);
        return NULL;
    }
    if (!send_envelope(peer, "body", json_incref(request), deadline, error))
        return NULL;
    return receive_body(peer, deadline, error);
}

json_t *request_call(const char *path, json_t *request, int64_t timeout, struct error *error) {
    return call(path, request, deadline_in(timeout), error);
}

json_t *request_call_until(const char *path, json_t *request, const struct stop *stop,
                           struct error *error) {
    return call(path, request, (struct deadline){.stop = stop}, error);
}

const char *request_member(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

json_int_t request_number(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

bool request_flag(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

const char *request_name(const json_t *request) {
    return request_member(request, "request");
}

/* The length of the character that `text` starts with, or 0 if it is not UTF-8. */
static size_t character_length(const char *text) {
    unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return 1;
    size_t length = 2 + (size_t)(first >= 0xe0) + (size_t)(first >= 0xf0);
    json_auto_t *checked = json_stringn(text, strnlen(text, length));
    return checked != NULL ? length : 0;
}

json_t *request_text(const char *text) {
    AUTO_FREE char *copy = memory_text(text);
    for (char *at = copy; *at != '\0';) {
        size_t length = character_length(at);
        if (length == 0)
            *at++ = '?';
        at += length;
    }
    return json_string(copy);
}

json_t *request_encode_error(const struct error *error) {
    return json_pack("{s:i,s:o,s:o,s:o}", "code", error->code, "state", request_text(error->state),
                     "message", request_text(error->message), "hint", request_text(error->hint));
}

void request_decode_error(const json_t *encoded, struct error *error) {
    json_int_t code = json_integer_value(json_object_get(encoded, "code"));
    bool known = code > ERROR_NONE && code <= ERROR_MISSING;
    error_set(error, known ? (enum error_code)code : ERROR_FAILED, "%s",
              request_member(encoded, "message"));
    error_hint(error, "%s", request_member(encoded, "hint"));
    text_format(error->state, sizeof error->state, "%s", request_member(encoded, "state"));
}
