#include "lib/base/systemd.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

void systemd_announce_ready(void) {
    static const char message[] = "READY=1";
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = name ? strlen(name) : 0;
    if (size == 0 || size >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, size + 1);
    if (name[0] == '@') /* an abstract name */
        address.sun_path[0] = '\0';
    AUTO_CLOSE int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (manager < 0 || sendto(manager, message, sizeof message - 1, 0, (struct sockaddr *)&address,
                              offsetof(struct sockaddr_un, sun_path) + size) < 0)
        log_warning("The service manager at %s could not be told: %s", name, strerror(errno));
}
