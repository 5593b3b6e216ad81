#include "dataplane/port/device.h"

#include "dataplane/base/buffer.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/port/af_packet.h"
#include "dataplane/port/eal.h"
#include "dataplane/port/host.h"
#include "dataplane/port/memif.h"

#include <rte_ethdev.h>

#define DESCRIPTORS 512
#define POOL_CACHE 128
#define NIC_QUEUES 4
/* A link is checked when it has been silent this long, and more often the more lately that it
 * has been down. */
#define CHECK_UP (200 * MILLISECOND)
#define CHECK_DOWN_SOONEST MILLISECOND
#define CHECK_DOWN_LATEST (20 * MILLISECOND)
/* An Ethernet header, a VLAN tag, a CRC, and what af_packet puts before a frame. */
#define FRAME_OVERHEAD 128

static int slot_size(int mtu) {
    return RTE_ALIGN(mtu + FRAME_OVERHEAD, (int)KIB);
}

/* These two copy each packet to or from a ring of their own. So they leave the hugepages to the
 * database, and they report a standard MTU whatever their slots hold. */
static bool has_own_rings(const char *device) {
    return memif_is_named(device) || af_packet_is_named(device);
}

static void add_default(struct buffer *device, const char *name, int value) {
    AUTO_FREE char *key = memory_printf(",%s=", name);
    if (strstr(buffer_text(device), key) == NULL)
        buffer_printf(device, "%s%d", key, value);
}

/* Sizes the rings of the two virtual drivers, where the user has not. Each must hold a whole frame
 * in one slot. */
static void complete_arguments(struct buffer *text, const struct dpdk_options *options, int mtu) {
    buffer_put_text(text, options->device);
    if (memif_is_named(options->device)) {
        add_default(text, "bsize", slot_size(PORT_LARGEST_MTU));
        add_default(text, "rsize", 8);
    } else if (af_packet_is_named(options->device)) {
        add_default(text, "framesz", slot_size(mtu));
        add_default(text, "blocksz", 16 * slot_size(mtu));
        add_default(text, "framecnt", 2048);
        add_default(text, "qpairs", MAX(options->queues, 1));
    }
}

static int configure(struct device *device, const struct dpdk_options *options) {
    struct rte_eth_dev_info info;
    int result = rte_eth_dev_info_get(device->id, &info);
    if (result != 0)
        return result;
    uint64_t hashes = info.flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_UDP;
    int usual = hashes != 0 ? MIN(NIC_QUEUES, MIN(info.max_rx_queues, info.max_tx_queues)) : 1;
    device->queues = (uint16_t)(options->queues != 0 ? options->queues : usual);
    device->checksums = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;
    struct rte_eth_conf settings = {
        .rxmode = {.mtu = has_own_rings(options->device) ? RTE_ETHER_MTU : device->mtu,
                   .mq_mode = hashes != 0 ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE},
        .rx_adv_conf.rss_conf.rss_hf = hashes,
        .txmode.offloads = device->checksums ? RTE_ETH_TX_OFFLOAD_UDP_CKSUM : 0};
    return rte_eth_dev_configure(device->id, device->queues, device->queues, &settings);
}

static int make_queues(struct device *device) {
    uint16_t receive = DESCRIPTORS, send = DESCRIPTORS;
    int result = rte_eth_dev_adjust_nb_rx_tx_desc(device->id, &receive, &send);
    if (result != 0)
        return result;
    int room = RTE_PKTMBUF_HEADROOM + slot_size(device->mtu);
    unsigned count = device->queues * (unsigned)(receive + send) + 4 * POOL_CACHE;
    if (device->pool == NULL)
        device->pool =
            rte_pktmbuf_pool_create("packets", count, POOL_CACHE, 0, (uint16_t)room, device->node);
    if (device->pool == NULL)
        return -rte_errno;
    unsigned node = (unsigned)device->node;
    for (uint16_t queue = 0; queue < device->queues && result == 0; queue++) {
        result = rte_eth_rx_queue_setup(device->id, queue, receive, node, NULL, device->pool);
        if (result == 0)
            result = rte_eth_tx_queue_setup(device->id, queue, send, node, NULL);
    }
    return result;
}

static bool start(struct device *device, const struct dpdk_options *options, struct error *error) {
    device->id = rte_eth_find_next(0);
    device->node = host_is_pci_address(options->device) ? rte_eth_dev_socket_id(device->id) : -1;
    if (device->mac_claim < 0)
        rte_eth_macaddr_get(device->id, &device->mac);
    int result = configure(device, options);
    if (result == 0)
        result = make_queues(device);
    if (result == 0 && device->memif == NULL)
        result = rte_eth_dev_start(device->id);
    if (result != 0)
        return error_refuse(error, "check the LINK line's MTU and QUEUES against the device",
                            "cannot start the DPDK device: %s", eal_cause(device->log, result));
    return device->memif == NULL || memif_start(device->memif, device->id, error);
}

static void release(struct device *device) {
    if (device->memif != NULL)
        memif_close(device->memif);
    file_close(&device->mac_claim);
    free(device->arguments);
    free(device->interface);
}

static void stop(struct device *device) {
    if (rte_eth_dev_stop(device->id) == 0)
        rte_eth_dev_close(device->id);
}

bool device_open(struct device *device, const struct dpdk_options *options, struct error *error) {
    bool memif = memif_is_named(options->device);
    bool own_slots = strstr(options->device, ",bsize=") != NULL;
    int usual_mtu = memif && !own_slots ? PORT_LARGEST_MTU : PORT_STANDARD_MTU;
    device->mtu = (uint16_t)(options->mtu != 0 ? options->mtu : usual_mtu);
    AUTO_BUFFER arguments = {};
    complete_arguments(&arguments, options, device->mtu);
    if (memif && (device->memif = memif_new(&arguments, error)) == NULL)
        return false;
    device->mac_claim = -1;
    bool af_packet = af_packet_is_named(options->device), ignored = false;
    if (af_packet) {
        device->arguments = memory_text(buffer_text(&arguments));
        device->interface = host_device_argument(options->device, "iface");
        device->interface_index = host_interface(device->interface, &ignored);
    }
    if (!af_packet || af_packet_claim_address(&arguments, &device->mac, &device->mac_claim, error))
        device->log = eal_start(buffer_text(&arguments), !has_own_rings(options->device), error);
    if (device->log != NULL && start(device, options, error))
        return true;
    release(device);
    eal_log_close(device->log);
    return false;
}

/* The driver's sockets stay bound to an interface that has been deleted, and cannot be moved. */
static bool reopen(struct device *device, struct error *error) {
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(device->id, &info) == 0) {
        stop(device);
        rte_dev_remove(info.device);
    }
    file_close(&device->mac_claim);
    AUTO_BUFFER arguments = {};
    buffer_put_text(&arguments, device->arguments);
    if (!af_packet_claim_address(&arguments, &device->mac, &device->mac_claim, error))
        return false;
    int result = rte_dev_probe(buffer_text(&arguments));
    if (result != 0)
        return error_set(error, ERROR_FAILED, "%s", eal_cause(device->log, result));
    struct dpdk_options options = {.device = device->arguments, .queues = device->queues};
    return start(device, &options, error);
}

/* The af_packet driver reports a link whatever becomes of its interface. */
static bool follow_interface(struct device *device) {
    bool has_link = false;
    unsigned index = host_interface(device->interface, &has_link);
    if (!has_link || index == 0)
        return false;
    if (index == device->interface_index)
        return true;
    device->interface_index = index;
    struct error error;
    if (reopen(device, &error)) {
        log_info(EVENT_LINK,
                 "the interface %s has been made again, and the DPDK device is now on it",
                 device->interface);
    } else {
        stop(device);
        error_wrap(&error, "the interface %s has been made again, and cannot be opened",
                   device->interface);
        error_hint(&error, "Check the interface, and restart this instance.");
        log_failure(LOG_LEVEL_ERROR, EVENT_LINK, &error);
    }
    /* Down until the next check, so that the new address is announced as the link comes up. */
    return false;
}

static bool is_up(struct device *device) {
    struct rte_eth_link link;
    if (device->memif != NULL)
        return memif_tend(device->memif);
    if (device->interface != NULL && !follow_interface(device))
        return false;
    return rte_eth_link_get_nowait(device->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

bool device_tend(struct device *device, int64_t heard, int64_t now) {
    if (now < device->next_check || (device->up && now - heard < CHECK_UP))
        return false;
    bool was_up = device->up;
    device->up = is_up(device);
    if (was_up || device->next_check == 0)
        device->last_up = now;
    int64_t pause = MIN(CHECK_DOWN_SOONEST + (now - device->last_up) / 32, CHECK_DOWN_LATEST);
    device->next_check = now + (device->up ? CHECK_UP : pause);
    if (device->up != was_up)
        log_write(device->up ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, EVENT_LINK,
                  "the DPDK device's link is %s", device->up ? "up" : "down");
    return device->up && !was_up;
}

void device_close(struct device *device) {
    release(device);
    stop(device);
    eal_log_close(device->log);
}
