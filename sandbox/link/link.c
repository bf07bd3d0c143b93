#include "sandbox/link/link.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/wire/frame.h"
#include "sandbox/link/hub.h"
#include "sandbox/link/leases.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TOKEN_BYTES = 24, LEASES_KEPT_FOR_OPS = 256 };

struct Links {
    Loop *loop;
    int egress_fd; /* the program, opened once: its path may lie where the process's own user cannot look */
    Result egress_opened;
    Hub *hub;
    Semaphore hub_in_use;
    Leases leases;
    TaskGroup removals;
};

Result links_new(Loop *loop, const char *range, const char *egress_path, Links **links) {
    Links *made = allocate(sizeof *made);
    Result valid = leases_init(&made->leases, range);
    if (failed(valid)) {
        free(made);
        return valid;
    }
    made->loop = loop;
    made->egress_fd = open(egress_path, O_RDONLY | O_CLOEXEC);
    made->egress_opened = made->egress_fd < 0 ? fail_errno("%s", egress_path) : ok();
    *links = made;
    return ok();
}

void links_free(Links *links) {
    if (!links)
        return;
    task_group_wait(links->loop, &links->removals);
    hub_close(links->hub);
    fd_close(&links->egress_fd);
    free(links);
}

static Result file_in_memory(Bytes content, int *fd) {
    *fd = memfd_create("capgate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0)
        return fail_errno("memfd_create");
    TRY(fd_write_all(*fd, content));
    if (lseek(*fd, 0, SEEK_SET) < 0 || fcntl(*fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return fail_errno("sealing a file");
    return ok();
}

bool links_plentiful(const Links *links) {
    return leases_free(&links->leases) > LEASES_KEPT_FOR_OPS;
}

static Result start_egress(Link *link, ChildPlan plan, int listener) {
    AUTO_ARENA Arena *arena = arena_new();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    link->worker_fd = ends[0];
    AUTO_CLOSE int asking = ends[1];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("pipe");
    link->refusals_fd = ends[0];
    AUTO_CLOSE int refusing = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    AUTO_CLOSE int setup_fd = ends[0];
    link->setup_fd = ends[1];
    TRY(fd_set_nonblocking(link->setup_fd));

    const ChildFd fds[] = {{listener, EGRESS_LISTENER_FD}, {asking, EGRESS_WORKER_FD},
                           {refusing, EGRESS_REFUSALS_FD}, {setup_fd, EGRESS_SETUP_FD},
                           {STDERR_FILENO, STDERR_FILENO}, {link->links->egress_fd, EGRESS_FIRST_FREE_FD}};
    plan.argv = TEXTS(text_format(arena, "/proc/self/fd/%d", EGRESS_FIRST_FREE_FD));
    plan.directory = "/";
    plan.fds = fds;
    plan.fd_count = COUNT(fds);
    plan.own_session = true;
    plan.parent_death_signal = SIGKILL;
    return child_start(&plan, &link->egress);
}

typedef struct {
    Links *links;
    uint32_t lease;
} LinkRemoval;

static void remove_rule(void *context) {
    LinkRemoval removal = *(LinkRemoval *)context;
    Links *links = removal.links;
    free(context);
    semaphore_enter(links->loop, &links->hub_in_use, 1);
    /* A lease whose rule may still stand is never given out again. */
    if (!log_failure(hub_disconnect(links->hub, removal.lease), "removing a link's rule"))
        lease_return(&links->leases, removal.lease);
    semaphore_leave(&links->hub_in_use);
}

static void release(Link *link) {
    fd_close(&link->token_fd);
    fd_close(&link->worker_fd);
    fd_close(&link->refusals_fd);
    fd_close(&link->setup_fd);
    fd_close(&link->namespace);
    LinkRemoval *removal = allocate(sizeof *removal);
    *removal = (LinkRemoval){link->links, link->lease};
    task_group_spawn(link->links->loop, &link->links->removals, remove_rule, removal);
    *link = (Link){0};
}

static Result unavailable(Result cause) {
    return fail(REASON_PROXY_ONLY_UNAVAILABLE, "This worker cannot start the egress process: %s",
                cause.message);
}

static Result connect_lease(Links *links, uint32_t lease, int namespace, int *listener) {
    semaphore_enter(links->loop, &links->hub_in_use, 1);
    Result connected = links->hub ? ok() : hub_open(links->loop, &links->hub);
    if (succeeded(connected))
        connected = hub_connect(links->hub, lease, namespace, listener);
    semaphore_leave(&links->hub_in_use);
    return connected;
}

Result link_open(Links *links, int namespace, ChildPlan egress, Link *link) {
    *link = (Link){0};
    if (failed(links->egress_opened))
        return unavailable(links->egress_opened);
    uint32_t lease = 0;
    while (!lease_take(&links->leases, &lease)) {
        if (links->removals.running == 0)
            return fail(REASON_PROXY_ONLY_UNAVAILABLE,
                        "Every link address of this worker is in use; try again when other ops have ended.");
        task_group_wait(links->loop, &links->removals);
    }
    AUTO_CLOSE int listener = -1;
    Result connected = connect_lease(links, lease, namespace, &listener);
    if (failed(connected)) {
        lease_return(&links->leases, lease);
        return connected;
    }
    *link = (Link){.links = links,
                   .lease = lease,
                   .token_fd = -1,
                   .worker_fd = -1,
                   .refusals_fd = -1,
                   .setup_fd = -1,
                   .namespace = fcntl(namespace, F_DUPFD_CLOEXEC, 0)};
    Result started = link->namespace < 0 ? fail_errno("fcntl") : start_egress(link, egress, listener);
    if (succeeded(started))
        return started;
    release(link);
    return unavailable(started);
}

/* The ports that allowedDomains has for the names that clients take to mean their own machine. */
static Texts loopback_ports(Arena *arena, Texts domains) {
    Texts ports = {0};
    for (size_t i = 0; i < domains.count; i++) {
        const char *host = text_lower(arena, text_before(arena, domains.items[i], ":"));
        const char *colon = strchr(domains.items[i], ':');
        if (!texts_contain(TEXTS("127.0.0.1", "localhost"), host) && !text_ends_with(host, ".localhost"))
            continue;
        Texts listed = colon ? TEXTS(colon + 1) : TEXTS("80", "443");
        for (size_t j = 0; j < listed.count; j++)
            if (!texts_contain(ports, listed.items[j]))
                PUSH(arena, &ports, listed.items[j]);
    }
    return ports;
}

static Result open_loopback_ports(Link *link, Texts ports) {
    for (size_t i = 0; i < ports.count; i++) {
        AUTO_CLOSE int listener = -1;
        int64_t port = 0;
        if (!text_to_int(ports.items[i], &port))
            continue;
        TRY(hub_listen_inside(link->links->hub, link->namespace, (int)port, &listener));
        TRY(frame_send(link->links->loop, link->worker_fd,
                       &(Frame){LINK_LOOPBACK, .has_fd = true, .fd = listener}, MINUTE_MS));
    }
    return ok();
}

Result link_assign(Link *link, const Grant *grant) {
    AUTO_ARENA Arena *arena = arena_new();

    DottedQuad address = dotted_quad(lease_far_address(link->lease));
    EgressSetup setup = {address.text,
                         text_format(arena, LINK_TOKEN_PREFIX "%s", random_hex(arena, TOKEN_BYTES)),
                         grant->network,
                         grant->allowed_domains,
                         grant->allowed_address_ranges,
                         .lasting = grant->session != NULL,
                         .model_profiles = grant->session ? grant->session->model_profiles : (Texts){0}};
    (void)snprintf(link->url, sizeof link->url, "http://%s:%d", address.text, LINK_PORT);
    TRY(file_in_memory(bytes_of(setup.token), &link->token_fd));
    Result told = task_write(link->links->loop, link->setup_fd,
                             shape_write(arena, &egress_setup_shape, &setup), MINUTE_MS);
    fd_close(&link->setup_fd);
    if (failed(told))
        return unavailable(told);
    Result opened = op_spec(grant->op)->runs_program
                        ? open_loopback_ports(link, loopback_ports(arena, grant->allowed_domains))
                        : ok();
    fd_close(&link->namespace);
    return opened;
}

Result link_review(Link *link, LinkStep step, int64_t timeout_ms) {
    enum { CHECK_EVERY_MS = 250 };
    Loop *loop = link->links->loop;
    int64_t give_up_at = monotonic_ms() + timeout_ms;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("pipe");
    AUTO_CLOSE int done = ends[0];
    Hash grant = hash_of(step.grant_text);
    Frame order = {step.approved ? LINK_REVIEW_APPROVED : LINK_REVIEW,
                   {step.grant_text.size ? hash_bytes(&grant) : (Bytes){0}},
                   .has_fd = true,
                   .fd = ends[1]};
    Result sent = frame_send(loop, link->worker_fd, &order, timeout_ms);
    close(ends[1]);
    while (succeeded(sent) && !task_wait_fd(loop, done, READABLE, CHECK_EVERY_MS)) {
        if (step.check)
            TRY(step.check(step.context));
        if (monotonic_ms() >= give_up_at)
            return fail(REASON_TIMEOUT, "No gateway decided on the open connections in time.");
    }
    char answer = 0;
    if (failed(sent) || read(done, &answer, 1) != 1)
        return fail(REASON_PROXY_ONLY_UNAVAILABLE, "The egress process has ended.");
    return ok();
}

static const char *field_text(Arena *arena, const char *field, size_t size) {
    return text_from(arena, utf8_repair(arena, (Bytes){field, strnlen(field, size)}));
}

void link_refusals(Link *link, Arena *arena, Violations *violations) {
    EgressRefusal refusal;
    while (violations->count < VIOLATIONS_MAX &&
           read(link->refusals_fd, &refusal, sizeof refusal) == sizeof refusal) {
        bool known = refusal.reason > REASON_OK && refusal.reason < REASON_COUNT;
        PUSH(arena, violations,
             (Violation){VIOLATION_NETWORK, field_text(arena, refusal.name, sizeof refusal.name),
                         reason_name(known ? (Reason)refusal.reason : REASON_NETWORK_NOT_ALLOWED),
                         field_text(arena, refusal.message, sizeof refusal.message)});
    }
}

void link_close(Link *link, Arena *arena, Violations *violations) {
    if (!link->links)
        return;
    child_stop(link->links->loop, &link->egress, SIGKILL, MINUTE_MS);
    link_refusals(link, arena, violations);
    release(link);
}
