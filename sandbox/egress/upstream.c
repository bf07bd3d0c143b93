/* The way to one host: the manifest's list, the gateway's decision, the name's addresses, the connection.
 * The name is resolved only once it is allowed, since a look-up is itself a way out. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"
#include "lib/wire/supervision.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum { HOST_MAX = 253, CONNECT_TIMEOUT_MS = 30000, CONNECT_TIMEOUT_WITH_MORE_MS = 3000 };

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
        TRY(connection->verdict);
        if (failed(admitted))
            refused = admitted;
        else
            dialled = dial(connection->egress->loop, at, &connection->upstream);
    }
    if (dialled.reason == REASON_UNSET)
        return upstream_refuse(connection, refused);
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

static Bytes upstream_key(Connection *const *connection) {
    return (Bytes){(const char *)connection, sizeof(void *)};
}

static Result note_destination(Connection *connection, Result refusal) {
    Destination to = connection->destination;
    note_refusal(connection->egress, text_format(connection->arena, "%s:%d", to.host, (int)to.port), refusal);
    return refusal;
}

static Result verdict_of(const Destination *decided) {
    return decided->reason ? refusal_named(decided->reason, decided->message) : ok();
}

static Result ask_and_connect(Connection *connection) {
    Destinations decided;
    TRY(ask_destinations(connection->egress, connection->step, connection->arena,
                         &(Destinations){{&connection->destination, 1}}, &decided));
    Result verdict = verdict_of(&decided.list.items[0]);
    if (failed(verdict))
        return note_destination(connection, verdict);
    /* A rule on this host may have labelled the run or made the op sensitive, as one on a call may. */
    upstreams_review(connection->egress, &connection->destination, true);
    TRY(connect_upstream(connection));
    return connection->verdict;
}

Result upstream_open(Connection *connection, const Url *url) {
    if (strlen(url->host) > HOST_MAX)
        return fail(REASON_INVALID_REQUEST, "A host name has %d characters at most.", HOST_MAX);
    connection->destination = (Destination){.host = url->host, .port = url->port};
    Result listed = check_listed(&connection->egress->setup, connection->destination);
    if (failed(listed))
        return upstream_refuse(connection, listed);
    map_put(connection->egress->upstreams, upstream_key(&connection), connection);
    Result opened = ask_and_connect(connection);
    if (failed(opened))
        upstream_close(connection);
    return opened;
}

void upstream_close(Connection *connection) {
    map_remove(connection->egress->upstreams, upstream_key(&connection));
    fd_close(&connection->upstream);
}

Result upstream_refuse(Connection *connection, Result refusal) {
    Destination refused = connection->destination;
    refused.reason = reason_name(refusal.reason);
    refused.message = refusal.message;
    Destinations decided;
    ignore(note_destination(connection, refusal));
    ignore(ask_destinations(connection->egress, connection->step, connection->arena,
                            &(Destinations){{&refused, 1}}, &decided));
    return refusal;
}

static void bar(Connection *connection, Result verdict) {
    connection->verdict = note_destination(connection, verdict);
    if (connection->upstream >= 0) {
        shutdown(connection->upstream, SHUT_RDWR);
        shutdown(connection->client, SHUT_RDWR);
    }
}

static bool same_destination(const Destination *left, const Destination *right) {
    return left->port == right->port && text_equal(left->host, right->host);
}

static size_t index_of(const Destinations *all, const Destination *wanted) {
    size_t index = 0;
    while (index < all->list.count && !same_destination(&all->list.items[index], wanted))
        index++;
    return index;
}

/* An upstream is listed from before it first asks, and one listed after this began asks later than this did.
 * So none rests on a decision that is older than the review. */
void upstreams_review(Egress *egress, const Destination *except, bool strict) {
    AUTO_ARENA Arena *arena = arena_new();
    Destinations asked = {.open = true}, decided;
    for (MapCursor at = {0}; map_next(egress->upstreams, &at);) {
        const Connection *connection = at.value;
        const Destination *to = &connection->destination;
        if (except && same_destination(to, except))
            continue;
        if (succeeded(connection->verdict) && index_of(&asked, to) == asked.list.count)
            PUSH(arena, &asked.list, (Destination){text_copy(arena, to->host), to->port});
    }
    if (asked.list.count == 0)
        return;
    Result answered = ask_destinations(egress, egress->step, arena, &asked, &decided);
    if (failed(answered) && !strict)
        return;
    for (MapCursor at = {0}; map_next(egress->upstreams, &at);) {
        Connection *connection = at.value;
        size_t index = index_of(&asked, &connection->destination);
        if (index == asked.list.count || failed(connection->verdict))
            continue;
        Result verdict = failed(answered) ? answered : verdict_of(&decided.list.items[index]);
        if (failed(verdict))
            bar(connection, verdict);
    }
}
