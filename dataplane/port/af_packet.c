#include "dataplane/port/af_packet.h"

#include "dataplane/port/host.h"

#include <net/if.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

#define MAC_ARGUMENT ",mac="

bool af_packet_is_named(const char *device) {
    return strstr(device, "_af_packet") != NULL;
}

bool af_packet_claim_address(struct buffer *arguments, struct rte_ether_addr *mac, int *claim,
                             struct error *error) {
    AUTO_FREE char *given = host_device_argument(buffer_text(arguments), "mac");
    AUTO_FREE char *interface = host_device_argument(buffer_text(arguments), "iface");
    char *start = strstr(buffer_text(arguments), MAC_ARGUMENT);
    if (start == NULL)
        return true;
    if (rte_ether_unformat_addr(given, mac) != 0 || !rte_is_valid_assigned_ether_addr(mac))
        return error_refuse(error, "give a unicast address, such as 02:00:00:00:00:01",
                            "\"%s\" is no MAC address for a DPDK port", given);
    const char *rest = strchrnul(start + 1, ',');
    memmove(start, rest, strlen(rest));
    arguments->size -= (size_t)(rest - start);

    struct packet_mreq request = {.mr_ifindex = (int)if_nametoindex(interface),
                                  .mr_type = PACKET_MR_UNICAST,
                                  .mr_alen = RTE_ETHER_ADDR_LEN};
    memcpy(request.mr_address, mac->addr_bytes, RTE_ETHER_ADDR_LEN);
    *claim = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    return (*claim >= 0 &&
            setsockopt(*claim, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request) == 0) ||
           error_system(error, "cannot receive the address %s on the interface %s", given,
                        interface);
}
