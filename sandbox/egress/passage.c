/* The way to one host: the manifest's list, the gateway's decision, the name's addresses, the connection.
 * The name is resolved only once it is allowed, since a look-up is itself a way out. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum { CONNECT_TIMEOUT_MS = 30000, CONNECT_TIMEOUT_WITH_MORE_MS = 3000 };

typedef struct {
    const char *host;
    const char *port;
    struct addrinfo *found;
    int status;
} Lookup;

bool host_is_literal(const char *host) {
    struct addrinfo *found = NULL;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

static void look_up(void *context) {
    Lookup *lookup = context;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    lookup->status = getaddrinfo(lookup->host, lookup->port, &hints, &lookup->found);
}

static void free_addresses(void *found) {
    freeaddrinfo(found);
}

/* getaddrinfo() blocks, and it alone resolves names as the host's other programs do. */
static Result resolve(Connection *connection, struct addrinfo **found) {
    Destination to = connection->destination;
    Lookup lookup = {to.host, text_format(connection->arena, "%d", (int)to.port)};
    if (!task_on_thread(connection->egress->loop, look_up, &lookup))
        return fail(REASON_OVERLOADED, "Too many names are being resolved at once.");
    if (lookup.status != 0)
        return fail(REASON_CONNECTION_FAILED, "%s could not be resolved: %s.", to.host,
                    gai_strerror(lookup.status));
    arena_defer(connection->arena, free_addresses, lookup.found);
    *found = lookup.found;
    return ok();
}

Result address_admit(const Egress *egress, Address address, bool literal) {
    TRY(address_check(address, REACH_ANY));
    if (egress->setup.network == NETWORK_FULL)
        return ok();
    for (size_t i = 0; i < egress->ranges.count; i++)
        if (address_in_range(address, egress->ranges.items[i]))
            return ok();
    if (literal || failed(address_check(address, REACH_PUBLIC)))
        return fail(REASON_ADDRESS_NOT_ALLOWED,
                    "%s is %s, and is not in the manifest's allowedAddressRanges.",
                    address_text(address).text, literal ? "an IP address" : "not a public address");
    return ok();
}

static Result dial(Loop *loop, const struct addrinfo *address, int *upstream) {
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return fail_errno("connect");
    int error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (task_wait_fd(loop, fd, WRITABLE,
                     address->ai_next ? CONNECT_TIMEOUT_WITH_MORE_MS : CONNECT_TIMEOUT_MS))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    errno = error;
    if (error)
        return fail_errno("connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *upstream = fd_take(&fd);
    return ok();
}

static Result connect_upstream(Connection *connection) {
    Destination to = connection->destination;
    struct addrinfo *found = NULL;
    TRY(resolve(connection, &found));
    bool literal = host_is_literal(to.host);
    Result refused = fail_plainly(REASON_ADDRESS_NOT_ALLOWED), dialled = {0};
    for (const struct addrinfo *at = found; at && failed(dialled); at = at->ai_next) {
        Address address;
        if (!address_from_socket(at->ai_addr, &address))
            continue;
        Result admitted = address_admit(connection->egress, address, literal);
        TRY(connection->barred);
        if (failed(admitted))
            refused = admitted;
        else
            dialled = dial(connection->egress->loop, at, &connection->upstream);
    }
    if (dialled.reason == REASON_UNSET)
        return refuse_passage(connection, refused);
    if (failed(dialled))
        return fail(REASON_CONNECTION_FAILED, "%s:%d: %s", to.host, (int)to.port, dialled.message);
    return ok();
}

static Result check_listed(const EgressSetup *setup, Destination to) {
    if (setup->network == NETWORK_FULL)
        return ok();
    if (setup->network != NETWORK_ALLOWLIST)
        return fail(REASON_NETWORK_NOT_ALLOWED,
                    "With network proxy-only a program reaches only the run's tools, at $CAPGATE_URL.");
    if (!domains_allow(setup->allowed_domains, to.host, (int)to.port))
        return fail(REASON_NETWORK_NOT_ALLOWED, "%s:%d is not in the manifest's allowedDomains.", to.host,
                    (int)to.port);
    return ok();
}

static Bytes passage_key(Connection *const *connection) {
    return (Bytes){(const char *)connection, sizeof(void *)};
}

Result passage_open(Connection *connection) {
    Result listed = check_listed(&connection->egress->setup, connection->destination);
    if (failed(listed))
        return refuse_passage(connection, listed);
    map_put(connection->egress->passages, passage_key(&connection), connection);
    Result opened = ask_passage(connection);
    if (succeeded(opened)) {
        /* A rule on this host may have labelled the run or made the op sensitive, as one on a call may. */
        review_passages(connection->egress, &connection->destination, true);
        opened = connect_upstream(connection);
    }
    if (succeeded(opened))
        opened = connection->barred;
    if (failed(opened))
        passage_close(connection);
    return opened;
}

void passage_close(Connection *connection) {
    map_remove(connection->egress->passages, passage_key(&connection));
    fd_close(&connection->upstream);
}
