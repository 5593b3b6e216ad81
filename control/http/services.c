#include "control/http/services.h"

#include "control/http/server.h"
#include "control/monitor/alerts.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <sys/socket.h>
#include <sys/un.h>

struct services {
    struct server *server; /* or NULL */
    struct alerts *alerts;
};

/* systemd's notification protocol is one datagram; a name that begins with @ is abstract. */
static void tell_systemd(const char *state) {
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (name == NULL || strlen(name) >= sizeof address.sun_path)
        return;
    text_format(address.sun_path, sizeof address.sun_path, "%s", name);
    if (*name == '@')
        address.sun_path[0] = '\0';
    AUTO_CLOSE int channel = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (channel >= 0)
        sendto(channel, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}

static struct services *start(struct home *home, const struct manager_config *config,
                              struct error *error) {
    struct server *server = config->http.off ? NULL : server_open(home, &config->http, error);
    /* Replication does not wait for a page that nobody has asked for. */
    if (server == NULL && !config->http.off) {
        if (config->http.given)
            return NULL;
        log_failure(LOG_LEVEL_WARNING, EVENT_GENERAL, error);
    }
    struct services *services = memory_zeroed(1, sizeof *services);
    *services = (struct services){.server = server, .alerts = alerts_start(home, config)};
    if (server != NULL)
        log_info(EVENT_STARTED, "metrics are at %smetrics; \"strait status --url\" gives the page",
                 server_url(server));
    return services;
}

static const char *url(const struct services *services) {
    return services->server != NULL ? server_url(services->server) : "";
}

static void announce(UNUSED struct services *services) {
    tell_systemd("READY=1");
}

static void refresh(struct services *services, const struct manager_config *config) {
    alerts_configure(services->alerts, config);
}

static void stop(struct services *services) {
    tell_systemd("STOPPING=1");
    server_close(services->server);
    alerts_stop(services->alerts);
    free(services);
}

const struct manager_services operator_services = {start, url, announce, refresh, stop};
