/* Only the loop's thread calls libevent. It hands each request to a thread, which rings the bell
 * when the reply is ready; until then libevent keeps the request, even if its client has gone. */
#include "control/http/server.h"

#include "control/http/listener.h"
#include "control/http/route.h"
#include "control/params/lexer.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdatomic.h>
#include <unistd.h>

#define JOB_LIMIT 32
#define HEADER_LIMIT (16 * KIB)
#define SILENCE_SECONDS 120

struct job {
    struct evhttp_request *request; /* NULL while the job is free */
    struct exchange exchange;
    pthread_t thread;
    int bell;
    atomic_bool finished;
};

struct server {
    struct site site;
    struct listener listener;
    struct event_base *base;
    struct evhttp *http;
    int bell;
    struct event *rung;
    pthread_t thread;
    struct job jobs[JOB_LIMIT];
};

/* With these, a browser runs only the page's own script, whatever a name or message holds. */
static const char *const fixed_headers[][2] = {
    {"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-store"},
};

static const char *method_name(const struct evhttp_request *request) {
    switch (evhttp_request_get_command(request)) {
    case EVHTTP_REQ_GET:
        return "GET";
    case EVHTTP_REQ_HEAD:
        return "HEAD";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_PUT:
        return "PUT";
    default:
        return "DELETE"; /* libevent refuses the rest */
    }
}

static void *work(void *context) {
    struct job *job = context;
    route_answer(&job->exchange);
    job->finished = true;
    bell_ring(job->bell);
    return NULL;
}

static void on_request(struct evhttp_request *request, void *context) {
    struct server *server = context;
    struct job *job = server->jobs;
    while (job < server->jobs + JOB_LIMIT && job->request != NULL)
        job++;
    if (job == server->jobs + JOB_LIMIT) {
        evhttp_send_error(request, STATUS_UNAVAILABLE, NULL);
        return;
    }
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    *job = (struct job){
        .request = request,
        .bell = server->bell,
        .exchange = {.site = &server->site,
                     .method = method_name(request),
                     .path = path != NULL ? path : "",
                     .query = query != NULL ? query : "",
                     .authorization = evhttp_find_header(headers, "Authorization"),
                     .cookie = evhttp_find_header(headers, "Cookie"),
                     .body = scan_over(evbuffer_get_length(body) > 0 ? evbuffer_pullup(body, -1)
                                                                     : (const uint8_t *)"",
                                       evbuffer_get_length(body))},
    };
    job->thread = thread_start(work, job);
}

static void finish(struct job *job) {
    pthread_join(job->thread, NULL);
    struct exchange *exchange = &job->exchange;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(job->request);
    for (size_t i = 0; i < COUNT_OF(fixed_headers); i++)
        evhttp_add_header(headers, fixed_headers[i][0], fixed_headers[i][1]);
    evhttp_add_header(headers, "Content-Type", exchange->type);
    if (exchange->status == STATUS_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
    if (exchange->set_cookie != NULL) {
        evhttp_add_header(headers, "Set-Cookie", exchange->set_cookie);
        evhttp_add_header(headers, "Location", "/");
    }
    if (strcmp(exchange->method, "HEAD") != 0)
        evbuffer_add(evhttp_request_get_output_buffer(job->request), exchange->reply.data,
                     exchange->reply.size);
    evhttp_send_reply(job->request, exchange->status, NULL, NULL);
    exchange_free(exchange);
    job->request = NULL;
}

static void on_bell(evutil_socket_t bell, UNUSED short what, void *context) {
    struct server *server = context;
    bell_clear(bell);
    bool closing = stop_requested(server->site.closing);
    for (struct job *job = server->jobs; job < server->jobs + JOB_LIMIT; job++)
        if (job->request != NULL && (closing || job->finished))
            finish(job);
    if (closing)
        event_base_loopbreak(server->base);
}

static void *serve(void *context) {
    struct server *server = context;
    pthread_setname_np(pthread_self(), "http");
    event_base_dispatch(server->base);
    return NULL;
}

static void release(struct server *server) {
    if (server->http != NULL)
        evhttp_free(server->http);
    if (server->base != NULL)
        event_base_free(server->base);
    listener_close(&server->listener);
    free(server);
}

static bool prepare(struct server *server, const struct http_config *config, struct error *error) {
    server->base = event_base_new();
    server->http = server->base != NULL ? evhttp_new(server->base) : NULL;
    if (server->http == NULL)
        return error_system(error, "cannot make the HTTP server's event loop");
    evhttp_set_max_headers_size(server->http, HEADER_LIMIT);
    evhttp_set_max_body_size(server->http, PARAMS_FILE_LIMIT);
    evhttp_set_timeout(server->http, SILENCE_SECONDS);
    evhttp_set_gencb(server->http, on_request, server);
    return access_open(&server->site.access, server->site.home, config->certificate != NULL,
                       error) &&
           listener_open(&server->listener, server->http, server->site.home, config, error);
}

struct server *server_open(struct home *home, const struct http_config *config,
                           struct error *error) {
    struct server *server = memory_zeroed(1, sizeof *server);
    server->site.home = home;
    if (!prepare(server, config, error)) {
        release(server);
        return NULL;
    }
    server->site.closing = stop_new();
    server->site.history = history_start(home);
    server->bell = bell_new();
    server->rung = event_new(server->base, server->bell, EV_READ | EV_PERSIST, on_bell, server);
    event_add(server->rung, NULL);
    server->thread = thread_start(serve, server);
    return server;
}

const char *server_url(const struct server *server) {
    return server->listener.url;
}

void server_close(struct server *server) {
    if (server == NULL)
        return;
    stop_request(server->site.closing);
    bell_ring(server->bell);
    pthread_join(server->thread, NULL);
    history_stop(server->site.history);
    stop_free(server->site.closing);
    event_free(server->rung);
    close(server->bell);
    release(server);
}
