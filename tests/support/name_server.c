#include "tests/support/name_server.h"

#include <arpa/inet.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

enum { HEADER_SIZE = 12, TYPE_A = 1, NO_SUCH_NAME = 3 };

static struct {
    int socket;
    int64_t delay_ms; /* before its first answer */
    Signal hurried;
    size_t answered;
} server;

static void answer_question(void) {
    static const char name[] = "\002db\004test";
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1};
    uint8_t message[512] = {0};
    struct sockaddr_in asker;
    ssize_t size = recvfrom(server.socket, message, sizeof message - sizeof record, 0, &asker,
                            &(socklen_t){sizeof asker});
    cr_assert(size > HEADER_SIZE);
    bool known = memcmp(message + HEADER_SIZE, name, sizeof name) == 0;
    message[2] |= 0x80;
    message[3] = known ? 0x80 : 0x80 | NO_SUCH_NAME;
    if (known && message[HEADER_SIZE + sizeof name + 1] == TYPE_A) {
        message[7] = 1;
        memcpy(message + size, record, sizeof record);
        size += sizeof record;
    }
    cr_assert(sendto(server.socket, message, (size_t)size, 0, &asker, sizeof asker) == size);
    server.answered++;
}

static void serve_names(void *context) {
    (void)context;
    while (task_wait_fd(test_loop(), server.socket, READABLE, FOREVER)) {
        if (server.answered == 0 && server.delay_ms > 0)
            signal_wait(test_loop(), &server.hurried, server.delay_ms);
        answer_question();
    }
}

static void cover(const char *name, const char *content) {
    const char *own = write_file(scratch_folder(), name, content);
    cr_assert(mount(own, format("/etc/%s", name), NULL, MS_BIND, NULL) == 0, "%s", name);
}

/* Each test has a loopback address for its server, and a mount namespace in which that is the resolver. */
void name_server_start(int64_t delay_ms) {
    skip_unless(geteuid() == 0 && file_exists("/etc/resolv.conf"), "root, to replace /etc/resolv.conf");
    struct sockaddr_in address = {AF_INET, htons(53), {htonl(0x7f800000 + (uint32_t)getpid())}};
    server.socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    server.delay_ms = delay_ms;
    cr_assert(bind(server.socket, &address, sizeof address) == 0);
    cr_assert(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    cover("nsswitch.conf", "passwd: files\nhosts: dns\n");
    cover("resolv.conf",
          format("nameserver %s\nsearch .\noptions timeout:30 attempts:1\n", inet_ntoa(address.sin_addr)));
    task_spawn(test_loop(), serve_names, NULL);
}

void name_server_hurry(void) {
    server.delay_ms = 0;
    signal_wake_all(&server.hurried);
}

size_t name_server_answers(void) {
    return server.answered;
}
