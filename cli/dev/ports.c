#include "cli/dev/ports.h"

#include "lib/base/file.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* Below the range that Linux hands to outgoing connections, so none of those takes a port while we are down.
 */
#define FIRST_PORT 12000
#define PORT_COUNT 20000

static bool port_free(int64_t port) {
    AUTO_CLOSE int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int on = 1;
    return setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
}

Result port_choose(int64_t *port) {
    for (int attempt = 0; attempt < 100; attempt++) {
        if (*port > 0 && port_free(*port))
            return ok();
        uint32_t random;
        random_fill(&random, sizeof random);
        *port = FIRST_PORT + random % PORT_COUNT;
    }
    return fail_errno("finding a free port on 127.0.0.1");
}
