#include "sandbox/shell/protocol.h"

#include "lib/base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static const Field setup_fields[] = {
    {TEXT_FIELD("startId", ShellSetup, start_id), .required = true},
    {BASE64_FIELD("grantKeys", ShellSetup, grant_keys), .required = true},
    {TEXTS_FIELD("executables", ShellSetup, executables)},
    {BOOL_FIELD("anyExecutable", ShellSetup, any_executable)},
    {BOOL_FIELD("landlock", ShellSetup, landlock), .required = true},
    {INT_FIELD("tasksMax", ShellSetup, tasks_max)},
    {INT_FIELD("dataMaxBytes", ShellSetup, data_max_bytes)},
    {0},
};
const Shape shell_setup_shape = {.size = sizeof(ShellSetup), .fields = setup_fields};

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
} Control;

Result shell_send(int socket, const ShellMessage *message, int fd) {
    struct iovec body = {(void *)message, sizeof *message};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    Control control = {.room = {0}};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(sizeof fd);
    }
    return sendmsg(socket, &packet, MSG_NOSIGNAL) < 0 ? fail_errno("the sandbox's control socket") : ok();
}

static void read_control(struct msghdr *packet, int *fd, pid_t *sender) {
    for (struct cmsghdr *header = CMSG_FIRSTHDR(packet); header; header = CMSG_NXTHDR(packet, header)) {
        if (header->cmsg_type == SCM_CREDENTIALS) {
            struct ucred credentials;
            memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
            *sender = credentials.pid;
        } else if (header->cmsg_type == SCM_RIGHTS) {
            for (size_t at = 0; CMSG_LEN(at + sizeof *fd) <= header->cmsg_len; at += sizeof *fd) {
                fd_close(fd);
                memcpy(fd, CMSG_DATA(header) + at, sizeof *fd);
            }
        }
    }
}

Result shell_receive(int socket, ShellMessage *message, int *fd, pid_t *sender) {
    *message = (ShellMessage){0};
    *fd = -1;
    Control control;
    struct iovec body = {message, sizeof *message};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return ok();
    if (got >= 0)
        read_control(&packet, fd, sender);
    if (got != sizeof *message) {
        fd_close(fd);
        return fail(REASON_SANDBOX_UNAVAILABLE, "the sandbox's control socket closed");
    }
    message->text[sizeof message->text - 1] = '\0';
    return ok();
}

Result shell_refusal(const ShellMessage *message) {
    bool known = message->number > REASON_OK && message->number < REASON_COUNT;
    return fail(known ? (Reason)message->number : REASON_SANDBOX_UNAVAILABLE, "%s", message->text);
}
