#include "lib/base/map.h"
#include "sandbox/link/hub.h"
#include "sandbox/link/leases.h"
#include "tests/support/command.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <nftables/libnftables.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

Test(leases, each_is_given_once_and_none_lies_among_metadata_addresses) {
    Leases *leases = NEW(test_arena(), Leases);
    assert_ok(leases_init(leases, LEASE_RANGE));
    Map *given = map_new_in(test_arena());
    uint32_t lease = 0;
    while (lease_take(leases, &lease)) {
        const char *far = format("%s", dotted_quad(lease_far_address(lease)).text);
        cr_assert_null(map_put(given, bytes_of(far), given));
        cr_assert(text_starts_with(far, "169.254.") && (lease_far_address(lease) & 0x8003) == 0x8001, "%s",
                  far);
        cr_assert_not(mentions(far, ".254.169.") || mentions(far, ".254.170.") || mentions(far, ".254.255."),
                      "%s", far);
    }
    cr_assert_eq(map_count(given), (128 - 3) * 64);
    lease_return(leases, 5);
    cr_assert(lease_take(leases, &lease) && lease == 5 && !lease_take(leases, &lease));

    assert_ok(leases_init(leases, "169.254.169.0/24"));
    cr_assert_not(lease_take(leases, &lease));
    const char *const wrong[] = {"10.0.0.0/24",      "169.254.0.0/16", "169.254.128.2/30",
                                 "169.254.128.0/31", "169.254.128.0",  ""};
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_fails(leases_init(leases, wrong[i]), REASON_USAGE, LEASE_RANGE);
}

static int leave_network(void *context) {
    (void)context;
    return unshare(CLONE_NEWNET);
}

static int new_namespace(void) {
    Child holder;
    assert_ok(child_start(&(ChildPlan){TEXTS("sleep", "60"), .prepare = leave_network}, &holder));
    int namespace = open(format("/proc/%d/ns/net", holder.pid), O_RDONLY | O_CLOEXEC);
    child_stop(test_loop(), &holder, SIGKILL, SECOND_MS);
    return namespace;
}

/* Of the network namespace that the socket is in. */
static const char *rules_at(int socket) {
    AUTO_CLOSE int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC),
                   hub = ioctl(socket, SIOCGSKNS);
    cr_assert_eq(setns(hub, CLONE_NEWNET), 0);
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_output(nft);
    cr_assert_eq(nft_run_cmd_from_buffer(nft, "list ruleset"), 0);
    const char *ruleset = format("%s", nft_ctx_get_output_buffer(nft));
    nft_ctx_free(nft);
    cr_assert_eq(setns(own, CLONE_NEWNET), 0);
    Texts lines = {0};
    for (Bytes rest = bytes_of(ruleset), line; bytes_split(&rest, '\n', &line);)
        if (bytes_trim(line).size)
            PUSH(test_arena(), &lines, text_from(test_arena(), bytes_trim(line)));
    return texts_join(test_arena(), lines, " ");
}

/* Every other address, those of cloud metadata among them, meets a drop. */
Test(hub, the_kernels_ruleset_admits_one_port_of_one_address_for_each_link) {
    skip_unless(geteuid() == 0, "root, to make network namespaces");
    Hub *hub = NULL;
    assert_ok(hub_open(test_loop(), &hub));
    AUTO_CLOSE int namespace = new_namespace(), listener = -1, second = -1;
    assert_ok(hub_connect(hub, 1, namespace, &listener));
    const char *rules = "table inet capgate { set links { type ifname . ipv4_addr . ipv4_addr";
    const char *chains = "chain input { type filter hook input priority filter; policy drop; "
                         "iifname . ip saddr . ip daddr @links tcp dport 3128 accept } "
                         "chain forward { type filter hook forward priority filter; policy drop; } "
                         "chain output { type filter hook output priority filter; policy drop; "
                         "oifname . ip daddr . ip saddr @links tcp sport 3128 accept } }";
    const char *element = "elements = { \"link1\" . 169.254.128.6 . 169.254.128.5 }";
    cr_assert_str_eq(rules_at(listener), format("%s %s } %s", rules, element, chains));

    assert_fails(hub_connect(hub, 2, namespace, &second), REASON_PROXY_ONLY_UNAVAILABLE, "conflicts");
    assert_ok(hub_disconnect(hub, 1));
    cr_assert_str_eq(rules_at(listener), format("%s } %s", rules, chains));
    hub_close(hub);
}
