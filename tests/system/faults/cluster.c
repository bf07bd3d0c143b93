#include "tests/system/faults/cluster.h"

#include "cli/dev/credentials.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define HAPROXY "/usr/sbin/haproxy"

enum { MACHINE, PEOPLE };
static const char *const listener_urls[] = {[MACHINE] = "/runnerUrl", [PEOPLE] = "/apiUrl"};

static int balancer_port(const Cluster *cluster, size_t listener) {
    return (int)strtol(strrchr(text_at(cluster->stack->context, listener_urls[listener]), ':') + 1, NULL, 10);
}

static int gateway_port(size_t gateway, size_t listener) {
    return 2100 + 100 * (int)gateway + (int)listener;
}

static int front_port(size_t gateway, size_t listener) {
    return gateway_port(gateway, listener) + 10;
}

static void enter_namespaces(void) {
    skip_unless(file_exists(HAPROXY), "HAProxy");
    skip_unless(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) == 0, "root, to make namespaces");
    cr_assert(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    assert_exit(run("ip", "link", "set", "lo", "up"), 0);
    /* Whatever a killed daemon leaves running becomes a child of the test. */
    cr_assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    cr_assert(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
}

static void launch(const Cluster *cluster, Daemon *daemon, const char *name, Texts argv) {
    const char *directory = cluster->stack->directory;
    *daemon = (Daemon){.name = name,
                       .directory = directory,
                       .log_path = format("%s/logs/%s.log", directory, name),
                       .stop_signal = SIGTERM};
    for (size_t i = 0; i < argv.count; i++)
        PUSH(test_arena(), &daemon->argv, argv.items[i]);
    assert_ok(daemon_start(daemon));
}

static void start_gateway(Cluster *cluster, size_t number) {
    GatewayHost *host = &cluster->gateways[number];
    int link_port = gateway_port(number, 0) + 20;
    for (size_t i = 0; i < PAIR; i++) {
        host->front[i] = relay_start(front_port(number, i), gateway_port(number, i));
        host->databases[i] = relay_start(link_port + (int)i, database_port(i));
    }
    const char *url = format("postgresql://capgate_gateway@127.0.0.1:%d,127.0.0.1:%d/postgres"
                             "?sslmode=disable&target_session_attrs=read-write",
                             link_port, link_port + 1);
    launch(cluster, &host->daemon, format("gateway-%zu", number + 1),
           TEXTS(build_path("cmd/capgate-gateway"), "--environment=development", "--database-url", url,
                 "--database-password-file", GATEWAY_PASSWORD_FILE, "--database-timeout=4s",
                 format("--machine-listen=127.0.0.1:%d", gateway_port(number, MACHINE)),
                 format("--people-listen=127.0.0.1:%d", gateway_port(number, PEOPLE)),
                 format("--lease=%ds", LEASE_SECONDS),
                 format("--runner-certificate-lifetime=%ds", CERTIFICATE_SECONDS), "--tls-certificate",
                 GATEWAY_CERTIFICATE_FILE, "--tls-key", GATEWAY_KEY_FILE, "--ca-certificate",
                 CA_CERTIFICATE_FILE, "--ca-key", CA_KEY_FILE, "--manifest-key=manifest.key.pub",
                 "--grant-key", GRANT_KEY_FILE, "--ledger-key", LEDGER_KEY_FILE, "--secrets-key",
                 SECRETS_KEY_FILE));
}

static void start_balancer(Cluster *cluster) {
    const char *config = "defaults\n mode tcp\n balance roundrobin\n retries 3\n option redispatch 1\n"
                         " timeout connect 2s\n timeout check 2s\n timeout client 6m\n timeout server 6m\n"
                         " maxconn 400\n option httpchk GET /healthz\n";
    for (size_t listener = 0; listener < PAIR; listener++) {
        config = format("%slisten %s\n bind 127.0.0.1:%d\n", config, listener_urls[listener] + 1,
                        balancer_port(cluster, listener));
        for (size_t i = 0; i < PAIR; i++)
            config = format("%s server gateway-%zu 127.0.0.1:%d check port %d check-ssl verify none"
                            " inter 1s fastinter 200 downinter 200 rise 1 fall 2\n",
                            config, i + 1, front_port(i, listener), front_port(i, PEOPLE));
    }
    launch(cluster, &cluster->balancer, "haproxy",
           TEXTS(HAPROXY, "-db", "-n", "1000", "-f",
                 write_file(cluster->stack->directory, "haproxy.cfg", config)));
}

static void start_worker(Cluster *cluster, size_t number) {
    WorkerHost *host = &cluster->workers[number];
    const char *name = format("host-%zu", number + 1), *folder = scratch_folder();
    const char *socket = format("%s/socket", folder), *evidence_key = EVIDENCE_KEY_FILE;
    int link_port = 2020 + (int)number;
    assert_exit(capgate(cluster->stack, "worker", "enrol", name, "--out", folder, "--evidence-key",
                        format("%s/%s.pub", cluster->stack->directory, evidence_key)),
                0);
    host->link = relay_start(link_port, balancer_port(cluster, MACHINE));
    launch(cluster, &host->supervisor, format("supervisor-%zu", number + 1),
           TEXTS(build_path("cmd/capgate-supervisor"), "--socket", socket,
                 format("--state-dir=%s/supervisor", host->disk),
                 format("--grant-key=%s.pub", GRANT_KEY_FILE), "--evidence-key", evidence_key,
                 format("--spare-slots=%d", number == WITH_SPARES ? 2 : 0)));
    launch(cluster, &host->worker, format("worker-%zu", number + 1),
           TEXTS(build_path("cmd/capgate-worker"), format("--gateway-url=https://127.0.0.1:%d", link_port),
                 "--supervisor-socket", socket, format("--state-dir=%s/worker", host->disk),
                 format("--tls-certificate=%s/worker.pem", folder), format("--tls-key=%s/worker.key", folder),
                 format("--ca-file=%s/ca.pem", folder)));
}

Cluster *cluster_start(void) {
    enter_namespaces();
    Cluster *cluster = NEW(test_arena(), Cluster);
    /* `capgate dev` makes the keys and the schema. HAProxy then takes its ports. */
    cluster->stack = stack_private(TEXTS("--postgres-setting=fsync=off"));
    stack_stop(cluster->stack, SIGTERM);
    /* Or `capgate run` would take the deployment for its own, and start it. */
    json_remove(cluster->stack->context, "databaseUrl");
    write_file(cluster->stack->directory, "context.json", shown(cluster->stack->context));
    databases_start(cluster);
    cluster->vendor_link = relay_start(VENDOR_LINK_PORT, VENDOR_PORT);
    for (size_t i = 0; i < PAIR; i++)
        start_gateway(cluster, i);
    start_balancer(cluster);
    assert_eventually(capgate(cluster->stack, "worker", "list").exit_code == 0);
    for (size_t i = 0; i < PAIR; i++) {
        cluster->workers[i].disk = scratch_folder();
        cr_assert(mount("tmpfs", cluster->workers[i].disk, "tmpfs", 0, "size=64m,nr_inodes=8192,mode=755") ==
                  0);
    }
    for (size_t i = 0; i < PAIR; i++)
        start_worker(cluster, i);
    /* By name, since the worker of `capgate dev` may still be listed as ready. */
    for (size_t i = 0; i < PAIR; i++)
        assert_eventually(find_match(capgate(cluster->stack, "worker", "list").lines,
                                     "{'name':'host-%zu','state':'ready'}", i + 1));
    return cluster;
}

/* In an order in which they can stop. */
Daemons cluster_daemons(Cluster *cluster) {
    Daemons daemons = {0};
    for (size_t i = 0; i < PAIR; i++) {
        PUSH(test_arena(), &daemons, &cluster->workers[i].worker);
        PUSH(test_arena(), &daemons, &cluster->workers[i].supervisor);
    }
    PUSH(test_arena(), &daemons, &cluster->balancer);
    for (size_t i = 0; i < PAIR; i++)
        PUSH(test_arena(), &daemons, &cluster->gateways[i].daemon);
    PUSH(test_arena(), &daemons, &cluster->databases[cluster->primary].daemon);
    PUSH(test_arena(), &daemons, &cluster->databases[1 - cluster->primary].daemon);
    return daemons;
}

void cluster_stop(Cluster *cluster) {
    Daemons daemons = cluster_daemons(cluster);
    for (size_t i = 0; i < daemons.count; i++) {
        Daemon *daemon = daemons.items[i];
        daemon_stop(test_loop(), daemon);
        cr_expect(daemon->child.exit_code == 0 || daemon == &cluster->balancer, "%s",
                  daemon_check(test_loop(), daemon).message);
    }
}

void cluster_kill(Daemon *daemon) {
    assert_ok(daemon_check(test_loop(), daemon));
    child_stop(test_loop(), &daemon->child, SIGKILL, MINUTE_MS);
}

Texts children_of(pid_t pid) {
    Texts pids = {0};
    Bytes rest = bytes_trim(bytes_of(read_file(format("/proc/%d/task/%d/children", pid, pid))));
    for (Bytes word; rest.size > 0 && bytes_split(&rest, ' ', &word);)
        PUSH(test_arena(), &pids, text_from(test_arena(), word));
    return pids;
}

Texts cluster_orphans(Cluster *cluster) {
    Daemons daemons = cluster_daemons(cluster);
    Texts children = children_of(getpid()), orphans = {0};
    for (size_t i = 0; i < children.count; i++) {
        pid_t pid = (pid_t)strtol(children.items[i], NULL, 10);
        bool known = false;
        for (size_t k = 0; k < daemons.count; k++)
            known |= daemons.items[k]->child.pid == pid;
        if (!known && waitpid(pid, NULL, WNOHANG) == 0)
            PUSH(test_arena(), &orphans, format("%d %s", pid, read_file(format("/proc/%d/cmdline", pid))));
    }
    return orphans;
}
