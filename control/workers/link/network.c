#include "control/workers/link/network.h"

#include "dataplane/base/log.h"
#include "dataplane/port/dpdk.h"

static struct port *open_port(const struct link_config *config, const struct address *listen,
                              struct error *error) {
    if (config->dpdk_device == NULL)
        return udp_open(listen, config->mtu, error);
    struct dpdk_options options = {.device = config->dpdk_device,
                                   .address = config->dpdk_address,
                                   .gateway = config->dpdk_gateway,
                                   .listen = listen,
                                   .mtu = config->mtu,
                                   .queues = config->queues,
                                   .vlan = config->vlan};
    return dpdk_open(&options, error);
}

static bool uses_kernel_udp(const struct link_config *config) {
    return config->dpdk_device == NULL && config->kind == LINK_QUIC;
}

static bool open_first(struct network *network, const struct address *listen, struct error *error) {
    const struct link_config *config = network->config;
    if (config->dpdk_device == NULL && config->kind == LINK_TCP) {
        network->transports[0] = tcp_open(&network->options, listen, error);
        return network->transports[0] != NULL;
    }
    if (uses_kernel_udp(config) && listen == NULL)
        return true;
    struct port *port = open_port(config, listen, error);
    if (port == NULL)
        return false;
    network->node = port->node;
    network->transports[0] = quic_open(&network->options, port);
    return true;
}

bool network_open(struct network *network, const struct manager_config *manager,
                  const struct transport_options *options, struct error *error) {
    const struct link_config *config = &manager->link;
    *network = (struct network){.config = config, .options = *options, .node = -1};
    if (config->listen == NULL) {
        network->options.admit = NULL;
        return open_first(network, NULL, error);
    }
    struct address listen;
    if (!address_resolve(config->listen, manager->port, &listen, error)) {
        error->code = ERROR_FAILED;
        return false;
    }
    if (!open_first(network, &listen, error))
        return false;
    log_info(EVENT_LINK, "listening on %s for pumps, with %s", address_format(&listen).text,
             config->dpdk_device != NULL ? "QUIC on DPDK"
             : uses_kernel_udp(config)   ? "QUIC on kernel UDP"
                                         : "TLS over TCP");
    return true;
}

struct stream *network_dial(struct network *network, const struct address *peer, int64_t now,
                            struct error *error) {
    size_t place = !uses_kernel_udp(network->config) ? 0 : peer->any.sa_family == AF_INET ? 1 : 2;
    if (network->transports[place] == NULL) {
        struct address any = {.v6.sin6_family = peer->any.sa_family};
        struct port *port = udp_open(&any, network->config->mtu, error);
        if (port == NULL)
            return NULL;
        network->transports[place] =
            quic_open(&(struct transport_options){.keys = network->options.keys}, port);
    }
    return network->transports[place]->dial(network->transports[place], peer, now);
}

void network_receive(struct network *network, int64_t now) {
    for (size_t i = 0; i < COUNT_OF(network->transports); i++)
        if (network->transports[i] != NULL)
            network->transports[i]->receive(network->transports[i], now);
}

void network_send(struct network *network, int64_t now) {
    for (size_t i = 0; i < COUNT_OF(network->transports); i++)
        if (network->transports[i] != NULL)
            network->transports[i]->send(network->transports[i], now);
}

void network_wait(struct network *network, struct waiter *waiter, int64_t now) {
    for (size_t i = 0; i < COUNT_OF(network->transports); i++)
        if (network->transports[i] != NULL)
            network->transports[i]->wait(network->transports[i], waiter, now);
}

bool network_is_quiet(const struct network *network) {
    for (size_t i = 0; i < COUNT_OF(network->transports); i++)
        if (network->transports[i] != NULL && network->transports[i]->stream_count > 0)
            return false;
    return true;
}

void network_close(struct network *network) {
    for (size_t i = 0; i < COUNT_OF(network->transports); i++)
        if (network->transports[i] != NULL)
            network->transports[i]->close(network->transports[i]);
    *network = (struct network){};
}
