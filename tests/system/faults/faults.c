#include "tests/system/faults/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static void kill_for(Daemon *daemon, int64_t outage_ms) {
    cluster_kill(daemon);
    task_sleep(test_loop(), outage_ms);
    assert_ok(daemon_start(daemon));
}

/* A gateway that gets no answer from the database as it starts exits, for its service manager to try again.
 */
static bool gateway_serves(Daemon *gateway) {
    if (mentions(read_file(gateway->log_path) + gateway->log_start, " serves "))
        return true;
    Result running = daemon_check(test_loop(), gateway);
    if (failed(running)) {
        assert_mentions(running.message, "(unavailable)");
        assert_ok(daemon_start(gateway));
    }
    return false;
}

static void await_gateway(Daemon *gateway) {
    assert_eventually(gateway_serves(gateway));
}

static void kill_gateway(Trial *trial, size_t which, int64_t outage_ms) {
    kill_for(&trial->cluster->gateways[which].daemon, outage_ms);
    await_gateway(&trial->cluster->gateways[which].daemon);
}

static void kill_gateways_in_a_write(Trial *trial, size_t which, int64_t outage_ms) {
    GatewayHost *gateways = trial->cluster->gateways;
    trial->bank->holding = true;
    assert_eventually(trial->bank->held > 0);
    cluster_kill(&gateways[1 - which].daemon);
    kill_for(&gateways[which].daemon, outage_ms);
    trial->bank->holding = false;
    assert_ok(daemon_start(&gateways[1 - which].daemon));
    for (size_t i = 0; i < PAIR; i++)
        await_gateway(&gateways[i].daemon);
}

/* One goes at once, and the other as in an upgrade. */
static void outlast_patience(Trial *trial, size_t which, int64_t outage_ms) {
    GatewayHost *gateways = trial->cluster->gateways;
    callers_hold(trial->callers);
    cluster_kill(&gateways[which].daemon);
    daemon_stop(test_loop(), &gateways[1 - which].daemon);
    task_sleep(test_loop(), (int64_t)4 * CALLER_PATIENCE_MS + outage_ms);
    for (size_t i = 0; i < PAIR; i++)
        assert_ok(daemon_start(&gateways[i].daemon));
    for (size_t i = 0; i < PAIR; i++)
        await_gateway(&gateways[i].daemon);
    callers_release(trial->callers);
}

/* Each has a payment waiting, which is approved just before it wakes. */
static void sleep_callers(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    callers_hold(trial->callers);
    callers_signal(trial->callers, SIGSTOP);
    task_sleep(test_loop(), outage_ms);
    callers_release(trial->callers);
    callers_signal(trial->callers, SIGCONT);
}

/* That is also longer than the silence after which a run's holder loses it. */
static void sleep_past_certificates(Trial *trial, size_t which, int64_t outage_ms) {
    sleep_callers(trial, which, CERTIFICATE_SECONDS * SECOND_MS + outage_ms);
}

static void freeze_gateway(Trial *trial, size_t which, int64_t outage_ms) {
    const Child *gateway = &trial->cluster->gateways[which].daemon.child;
    child_signal(gateway, SIGSTOP);
    task_sleep(test_loop(), outage_ms);
    child_signal(gateway, SIGCONT);
}

static void kill_worker(Trial *trial, size_t which, int64_t outage_ms) {
    kill_for(&trial->cluster->workers[which].worker, outage_ms);
}

static void kill_supervisor(Trial *trial, size_t which, int64_t outage_ms) {
    kill_for(&trial->cluster->workers[which].supervisor, outage_ms);
}

static void kill_balancer(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    kill_for(&trial->cluster->balancer, outage_ms);
}

static void keep_checkpoint(Trial *trial) {
    Ran ran;
    assert_eventually((ran = capgate(trial->cluster->stack, "ledger", "checkpoint")).exit_code == 0);
    PUSH(test_arena(), &trial->checkpoints, write_file(scratch_folder(), "checkpoint", ran.out));
}

static void crash_database(Trial *trial, size_t number, int64_t outage_ms) {
    keep_checkpoint(trial);
    database_crash(&trial->cluster->databases[number]);
    task_sleep(test_loop(), outage_ms);
    database_recover(&trial->cluster->databases[number]);
    databases_await_standby(trial->cluster);
}

static void crash_primary(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    crash_database(trial, trial->cluster->primary, outage_ms);
}

static void crash_standby(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    crash_database(trial, 1 - trial->cluster->primary, outage_ms);
}

static void fail_over(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    keep_checkpoint(trial);
    database_crash(&trial->cluster->databases[trial->cluster->primary]);
    task_sleep(test_loop(), outage_ms);
    databases_fail_over(trial->cluster);
}

static void set_links(Relay *const *links, size_t count, LinkState state) {
    for (size_t i = 0; i < count; i++)
        relay_set(links[i], state);
}

/* A machine that loses power says no goodbye. Its address stays silent until work has resumed without it. */
static void fail_over_in_silence(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    Cluster *cluster = trial->cluster;
    Relay *links[] = {cluster->gateways[0].databases[cluster->primary],
                      cluster->gateways[1].databases[cluster->primary]};
    keep_checkpoint(trial);
    set_links(links, PAIR, LINK_SILENT);
    database_crash(&cluster->databases[cluster->primary]);
    task_sleep(test_loop(), outage_ms);
    databases_fail_over(cluster);
    size_t payments = trial->load->payments_made;
    assert_eventually(trial->load->payments_made > payments + 1);
    set_links(links, PAIR, LINK_RESET);
    set_links(links, PAIR, LINK_UP);
}

/* Half the time, what was held back is lost. */
static void cut(Trial *trial, Relay *const *links, size_t count, int64_t outage_ms) {
    const LinkState ways[] = {LINK_RESET, LINK_SILENT, LINK_DEAF};
    set_links(links, count, ways[random_below(&trial->random, COUNT(ways))]);
    task_sleep(test_loop(), outage_ms);
    if (random_below(&trial->random, 2))
        set_links(links, count, LINK_RESET);
    set_links(links, count, LINK_UP);
}

static void cut_database_link(Trial *trial, size_t which, int64_t outage_ms) {
    cut(trial, trial->cluster->gateways[which].databases, PAIR, outage_ms);
}

static void cut_balancer_link(Trial *trial, size_t which, int64_t outage_ms) {
    cut(trial, trial->cluster->gateways[which].front, PAIR, outage_ms);
}

static void cut_worker_link(Trial *trial, size_t which, int64_t outage_ms) {
    cut(trial, &trial->cluster->workers[which].link, 1, outage_ms);
}

static void cut_vendor_link(Trial *trial, size_t which, int64_t outage_ms) {
    (void)which;
    cut(trial, &trial->cluster->vendor_link, 1, outage_ms);
}

static void take_all_bytes(int folder) {
    AUTO_CLOSE int file = openat(folder, "bytes", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (off_t step = MIB; step >= 4 * KIB; step /= 16)
        while (fallocate(file, 0, lseek(file, 0, SEEK_END), step) == 0)
            continue;
    cr_assert_eq(errno, ENOSPC);
}

static void take_all_inodes(int folder) {
    AUTO_ARENA Arena *arena = arena_new();
    while (mknodat(folder, new_id(arena, "file"), S_IFREG | 0600, 0) == 0)
        continue;
    cr_assert_eq(errno, ENOSPC);
}

/* Ending runs free some room, so it is taken again and again. */
static void fill_disk(Trial *trial, size_t which, int64_t outage_ms) {
    const char *filler = format("%s/filler", trial->cluster->workers[which].disk);
    assert_ok(directory_make(filler, 0700));
    AUTO_CLOSE int folder = open(filler, O_DIRECTORY | O_CLOEXEC);
    bool inodes_too = random_below(&trial->random, 2);
    for (int64_t end = monotonic_ms() + SECOND_MS + outage_ms; monotonic_ms() < end;) {
        take_all_bytes(folder);
        if (inodes_too)
            take_all_inodes(folder);
        task_sleep(test_loop(), 20);
    }
    assert_ok(tree_remove_at(AT_FDCWD, filler));
}

const Fault faults[] = {
    {"kill a gateway", kill_gateway},
    {"kill both gateways during a vendor write", kill_gateways_in_a_write},
    {"stop both gateways for longer than the clients' patience", outlast_patience},
    {"put clients to sleep", sleep_callers},
    {"put clients to sleep past their certificates", sleep_past_certificates, .slow = true},
    {"freeze a gateway", freeze_gateway},
    {"kill a worker", kill_worker},
    {"kill a supervisor", kill_supervisor},
    {"kill HAProxy", kill_balancer},
    {"crash the primary", crash_primary},
    {"crash the standby", crash_standby},
    {"fail over", fail_over},
    {"fail over from a primary that falls silent", fail_over_in_silence, .slow = true},
    {"cut a gateway from the database", cut_database_link},
    {"cut a gateway from HAProxy", cut_balancer_link},
    {"cut a worker from HAProxy", cut_worker_link},
    {"cut the vendor off", cut_vendor_link},
    {"fill a worker's disk", fill_disk},
};
const size_t fault_count = COUNT(faults);
