#include "cli/dev/ports.h"

#include "lib/base/file.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* Below the range that Linux hands to outgoing connections, so none of those takes a port while we are down.
 */
#define FIRST_PORT 12000
#define PORT_COUNT 20000

/* Binds the port without listening, and keeps it so. A server, which sets SO_REUSEADDR, can still take it.
 * A search for a new port does not set that, and so passes over it. */
static bool port_reserve(int64_t port, bool is_new) {
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bool bound = setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){!is_new}, sizeof(int)) == 0 &&
                 bind(holder, (struct sockaddr *)&address, sizeof address) == 0 &&
                 setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0;
    if (!bound)
        fd_close(&holder);
    return bound;
}

Result port_choose(int64_t *port) {
    if (*port > 0 && port_reserve(*port, false))
        return ok();
    for (int attempt = 0; attempt < 100; attempt++) {
        uint32_t random;
        random_fill(&random, sizeof random);
        *port = FIRST_PORT + random % PORT_COUNT;
        if (port_reserve(*port, true))
            return ok();
    }
    return fail_errno("finding a free port on 127.0.0.1");
}
