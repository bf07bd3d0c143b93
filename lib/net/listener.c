#include "lib/base/file.h"
#include "lib/net/server_private.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

static Result bind_to(const struct addrinfo *found, const char *address, int *bound) {
    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int yes = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail(errno == EADDRINUSE ? REASON_CONFLICT : REASON_UNAVAILABLE, "Cannot listen on %s: %s.",
                    address, strerror(errno));
    *bound = fd_take(&fd);
    return ok();
}

static Result listen_on(const char *address, int *fd) {
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || colon == address || !text_to_int(colon + 1, &port) || port < 0 || port > 65535)
        return fail(REASON_USAGE, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8443 or [::]:8443.", address);
    Bytes host = {address, (size_t)(colon - address)};
    if (host.size > 2 && address[0] == '[' && colon[-1] == ']')
        host = bytes_slice(host, 1, host.size - 2);
    AUTO_ARENA Arena *arena = arena_new();
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int error = getaddrinfo(text_from(arena, host), colon + 1, &hints, &found);
    if (error)
        return fail(REASON_USAGE, "Cannot listen on %s: %s.", address, gai_strerror(error));
    Result result = bind_to(found, address, fd);
    freeaddrinfo(found);
    return result;
}

static Result adopt(const char *address, int *fd) {
    int64_t number;
    int listening = 0;
    socklen_t size = sizeof listening;
    if (!text_to_int(address + strlen("fd:"), &number) || number < 0 || number > INT32_MAX ||
        getsockopt((int)number, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) < 0 || !listening ||
        fcntl((int)number, F_SETFD, FD_CLOEXEC) < 0)
        return fail(REASON_USAGE, "%s is not a listening socket.", address);
    *fd = (int)number;
    return ok();
}

Result listener_open(const char *address, int *fd, int *port) {
    AUTO_CLOSE int opened = -1;
    TRY(text_starts_with(address, "fd:") ? adopt(address, &opened) : listen_on(address, &opened));
    TRY(fd_set_nonblocking(opened));
    struct sockaddr_in6 bound = {0}; /* IPv4 keeps its port in the same place */
    socklen_t size = sizeof bound;
    if (getsockname(opened, (struct sockaddr *)&bound, &size) < 0)
        return fail_errno("reading the address of %s", address);
    bool internet = bound.sin6_family == AF_INET || bound.sin6_family == AF_INET6;
    int yes = 1;
    if (internet && setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) < 0)
        return fail_errno("setting up %s", address);
    *port = internet ? ntohs(bound.sin6_port) : 0;
    *fd = fd_take(&opened);
    return ok();
}
