#include "sandbox/link/hub.h"

#include "lib/base/file.h"
#include "lib/wire/link.h"
#include "sandbox/link/leases.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netinet/in.h>
#include <nftables/libnftables.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Interfaces, through libmnl. A socket acts on the network namespace that its thread was in when it was
 * opened. Each change returns 0, or -1 with errno set. */

typedef struct {
    const char *name;
    uint32_t index;
    uint32_t address; /* host order, in a /30 */
} Interface;

enum { MESSAGE_MAX = 2048, PREFIX_BITS = 30 };

typedef struct {
    _Alignas(struct nlmsghdr) char bytes[MESSAGE_MAX];
} Message;

static struct mnl_socket *netlink_open(void) {
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (socket && mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID) < 0) {
        int error = errno;
        mnl_socket_close(socket);
        errno = error;
        return NULL;
    }
    return socket;
}

static struct nlmsghdr *begin(Message *message, uint16_t type, uint16_t flags) {
    struct nlmsghdr *header = mnl_nlmsg_put_header(message->bytes);
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return header;
}

static int exchange(struct mnl_socket *socket, const struct nlmsghdr *header) {
    Message reply;
    if (mnl_socket_sendto(socket, header, header->nlmsg_len) < 0)
        return -1;
    ssize_t got = mnl_socket_recvfrom(socket, reply.bytes, sizeof reply.bytes);
    return got < 0 || mnl_cb_run(reply.bytes, (size_t)got, 0, 0, NULL, NULL) < 0 ? -1 : 0;
}

static struct ifinfomsg *put_interface(struct nlmsghdr *header, const Interface *interface) {
    struct ifinfomsg *info = mnl_nlmsg_put_extra_header(header, sizeof *info);
    info->ifi_index = (int)interface->index;
    return info;
}

/* By default each end gets a queue for every CPU, which only slows its making. */
static void put_new_interface(struct nlmsghdr *header, const Interface *interface) {
    put_interface(header, interface);
    mnl_attr_put_strz(header, IFLA_IFNAME, interface->name);
    mnl_attr_put_u32(header, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(header, IFLA_NUM_RX_QUEUES, 1);
}

/* A veth pair: `here`, and `there` in the namespace that the descriptor names. Both are down. */
static int netlink_add_pair(struct mnl_socket *socket, const Interface *here, const Interface *there,
                            int namespace) {
    Message message = {{0}};
    struct nlmsghdr *header = begin(&message, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
    put_new_interface(header, here);
    struct nlattr *kind = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(header, VETH_INFO_PEER);
    put_new_interface(header, there);
    mnl_attr_put_u32(header, IFLA_NET_NS_FD, (uint32_t) namespace);
    mnl_attr_nest_end(header, peer);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, kind);
    return exchange(socket, header);
}

static int netlink_raise(struct mnl_socket *socket, const Interface *interface) {
    Message message = {{0}};
    struct nlmsghdr *header = begin(&message, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(header, sizeof *address);
    *address = (struct ifaddrmsg){
        .ifa_family = AF_INET, .ifa_prefixlen = PREFIX_BITS, .ifa_index = interface->index};
    mnl_attr_put_u32(header, IFA_LOCAL, htonl(interface->address));
    mnl_attr_put_u32(header, IFA_ADDRESS, htonl(interface->address));
    if (exchange(socket, header) < 0)
        return -1;
    header = begin(&message, RTM_NEWLINK, 0);
    struct ifinfomsg *info = put_interface(header, interface);
    info->ifi_flags = info->ifi_change = IFF_UP;
    return exchange(socket, header);
}

static int netlink_delete(struct mnl_socket *socket, const Interface *interface) {
    Message message = {{0}};
    struct nlmsghdr *header = begin(&message, RTM_DELLINK, 0);
    put_interface(header, interface);
    return exchange(socket, header);
}

/* The hub. */

/* The kernel may take a second to notice the carrier of a pair whose two ends have the same index. */
enum { SANDBOX_INDEX = 100, FIRST_FAR_INDEX = 1000 };

#define RULESET \
    "table inet capgate {\n" \
    "  set links { type ifname . ipv4_addr . ipv4_addr; }\n" \
    "  chain input {\n" \
    "    type filter hook input priority 0; policy drop;\n" \
    "    iifname . ip saddr . ip daddr @links tcp dport %d accept\n" \
    "  }\n" \
    "  chain forward { type filter hook forward priority 0; policy drop; }\n" \
    "  chain output {\n" \
    "    type filter hook output priority 0; policy drop;\n" \
    "    oifname . ip daddr . ip saddr @links tcp sport %d accept\n" \
    "  }\n" \
    "}\n"

struct Hub {
    Loop *loop;
    int namespace;
    struct mnl_socket *netlink;
    struct nft_ctx *nft;
};

typedef struct HubWork HubWork;
struct HubWork {
    Result (*work)(HubWork *call);
    Hub *hub;
    Arena *arena;
    uint32_t lease;
    int sandbox;
    int port;
    int listener;
    Result result;
};

static Result refused(const char *what) {
    return fail(REASON_PROXY_ONLY_UNAVAILABLE, "This worker cannot give the sandbox a link: %s: %s.", what,
                strerror(errno));
}

static void run_work(void *context) {
    HubWork *call = context;
    call->result = call->work(call);
}

/* Without root there is no way back from another network namespace, so a short-lived thread goes instead.
 * Only the calling task waits for it: the kernel's network lock can be held for tens of milliseconds.
 * Nothing here ever runs in the host's namespace. */
static Result on_own_thread(HubWork *call) {
    return task_on_thread(call->hub->loop, run_work, call) ? call->result : refused("starting a thread");
}

static Result enter(int namespace) {
    return setns(namespace, CLONE_NEWNET) < 0 ? refused("entering a network namespace") : ok();
}

static Result run_nft(HubWork *call, const char *commands) {
    struct nft_ctx *nft = call->hub->nft;
    int status = nft_run_cmd_from_buffer(nft, commands);
    const char *errors = nft_ctx_get_error_buffer(nft);
    if (status == 0)
        return ok();
    return fail(REASON_PROXY_ONLY_UNAVAILABLE, "This worker cannot give the sandbox a link: nftables: %.*s",
                (int)strcspn(errors, "\n"), errors);
}

static Result make_namespace(Hub *hub) {
    if (unshare(CLONE_NEWNET) < 0)
        return refused("making a network namespace");
    hub->namespace = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    hub->netlink = netlink_open();
    return hub->namespace < 0 || !hub->netlink ? refused("opening the new network namespace") : ok();
}

static Result load_rules(HubWork *call) {
    /* libnftables ends the process if it cannot have such a socket. */
    AUTO_CLOSE int probe = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (probe < 0)
        return refused("the kernel has no nftables (modprobe nf_tables)");
    call->hub->nft = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_error(call->hub->nft);
    return run_nft(call, text_format(call->arena, RULESET, LINK_PORT, LINK_PORT));
}

static Result create(HubWork *call) {
    TRY(make_namespace(call->hub));
    return load_rules(call);
}

static Result try_parts(HubWork *call) {
    Hub *hub = call->hub;
    Interface near = {.name = "near", .index = SANDBOX_INDEX},
              far = {.name = "far", .index = FIRST_FAR_INDEX};
    if (failed(make_namespace(hub)))
        return fail(REASON_PROXY_ONLY_UNAVAILABLE, "A network namespace cannot be set up.");
    if (netlink_add_pair(hub->netlink, &far, &near, hub->namespace) < 0)
        return fail(REASON_PROXY_ONLY_UNAVAILABLE, "A veth pair cannot be made.");
    if (failed(load_rules(call)))
        return fail(REASON_PROXY_ONLY_UNAVAILABLE, "An nftables filter cannot be loaded.");
    return ok();
}

static Result open_with(Loop *loop, Result (*work)(HubWork *call), Hub **hub) {
    AUTO_ARENA Arena *arena = arena_new();
    Hub *made = allocate(sizeof *made);
    *made = (Hub){.loop = loop, .namespace = -1};
    Result created = on_own_thread(&(HubWork){.work = work, .hub = made, .arena = arena});
    if (failed(created)) {
        hub_close(made);
        made = NULL;
    }
    *hub = made;
    return created;
}

Result hub_open(Loop *loop, Hub **hub) {
    return open_with(loop, create, hub);
}

Result hub_trial(Loop *loop) {
    Hub *hub = NULL;
    TRY(open_with(loop, try_parts, &hub));
    hub_close(hub);
    return ok();
}

void hub_close(Hub *hub) {
    if (!hub)
        return;
    if (hub->nft)
        nft_ctx_free(hub->nft);
    if (hub->netlink)
        mnl_socket_close(hub->netlink);
    fd_close(&hub->namespace);
    free(hub);
}

static Interface far_end(const HubWork *call) {
    return (Interface){text_format(call->arena, "link%u", call->lease), FIRST_FAR_INDEX + call->lease,
                       lease_far_address(call->lease)};
}

static Result change_element(HubWork *call, const char *verb) {
    Interface far = far_end(call);
    return run_nft(call, text_format(call->arena, "%s element inet capgate links { \"%s\" . %s . %s }", verb,
                                     far.name, dotted_quad(lease_sandbox_address(call->lease)).text,
                                     dotted_quad(far.address).text));
}

static Result listen_at(uint32_t host, int port, int *listener) {
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(host)}};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return refused("listening for its connections");
    *listener = fd_take(&fd);
    return ok();
}

static Result make_pair(HubWork *call, struct mnl_socket *inside) {
    struct mnl_socket *hub = call->hub->netlink;
    Interface far = far_end(call), near = {"eth0", SANDBOX_INDEX, lease_sandbox_address(call->lease)};
    int status = netlink_add_pair(hub, &far, &near, call->sandbox);
    /* The lease's last pair may still be there, since the kernel clears a dead namespace in its own time. */
    if (status < 0 && (errno == EEXIST || errno == EBUSY)) {
        netlink_delete(hub, &far);
        status = netlink_add_pair(hub, &far, &near, call->sandbox);
    }
    if (status < 0 && (errno == EEXIST || errno == EBUSY))
        return refused("its interface conflicts with another");
    if (status < 0)
        return refused(errno == EOPNOTSUPP ? "the kernel has no veth (modprobe veth)" : "making a veth pair");
    if (netlink_raise(hub, &far) < 0 || netlink_raise(inside, &near) < 0)
        return refused("setting its addresses");
    TRY(listen_at(far.address, LINK_PORT, &call->listener));
    return change_element(call, "add");
}

static Result join(HubWork *call) {
    TRY(enter(call->sandbox));
    struct mnl_socket *inside = netlink_open();
    if (!inside)
        return refused("opening the sandbox's network namespace");
    Result joined = enter(call->hub->namespace);
    if (succeeded(joined))
        joined = make_pair(call, inside);
    mnl_socket_close(inside);
    return joined;
}

Result hub_connect(Hub *hub, uint32_t lease, int namespace, int *listener) {
    AUTO_ARENA Arena *arena = arena_new();
    HubWork call = {
        .work = join, .hub = hub, .arena = arena, .lease = lease, .sandbox = namespace, .listener = -1};
    Result joined = on_own_thread(&call);
    if (failed(joined))
        fd_close(&call.listener);
    *listener = call.listener;
    return joined;
}

static Result listen_inside(HubWork *call) {
    TRY(enter(call->sandbox));
    return listen_at(INADDR_LOOPBACK, call->port, &call->listener);
}

Result hub_listen_inside(Hub *hub, int namespace, int port, int *listener) {
    HubWork call = {.work = listen_inside, .hub = hub, .sandbox = namespace, .port = port, .listener = -1};
    Result listening = on_own_thread(&call);
    *listener = call.listener;
    return listening;
}

static Result disconnect(HubWork *call) {
    TRY(enter(call->hub->namespace));
    return change_element(call, "delete");
}

Result hub_disconnect(Hub *hub, uint32_t lease) {
    AUTO_ARENA Arena *arena = arena_new();
    return on_own_thread(&(HubWork){.work = disconnect, .hub = hub, .arena = arena, .lease = lease});
}
