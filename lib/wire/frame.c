#include "lib/wire/frame.h"

#include "lib/base/file.h"
#include "lib/wire/frame_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define CONNECT_ATTEMPTS 200
#define CONNECT_PAUSE_MS 10

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} Control;

/* A long path is reached through a descriptor of its folder, which the caller closes. */
static Result address_of(const char *path, struct sockaddr_un *address, int *folder) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int room = sizeof address->sun_path;
    if (snprintf(address->sun_path, (size_t)room, "%s", path) < room)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    *folder = open(path_directory(arena, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0)
        return fail(REASON_UNAVAILABLE, "the folder of %s: %s", path, strerror(errno));
    if (snprintf(address->sun_path, (size_t)room, "/proc/self/fd/%d/%s", *folder, path_base(path)) >= room)
        return fail(REASON_TOO_LARGE, "the socket's name %s is too long", path_base(path));
    return ok();
}

Result frame_connect(Loop *loop, const char *path, int *connected) {
    struct sockaddr_un address;
    AUTO_CLOSE int folder = -1;
    TRY(address_of(path, &address, &folder));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno("socket");
    /* A full backlog cannot be polled for on a Unix socket. */
    for (int attempt = 1; connect(fd, (struct sockaddr *)&address, sizeof address) < 0; attempt++)
        if (errno != EAGAIN || attempt == CONNECT_ATTEMPTS || !task_sleep(loop, CONNECT_PAUSE_MS))
            return fail(REASON_UNAVAILABLE, "connecting to %s: %s", path, strerror(errno));
    *connected = fd_take(&fd);
    return ok();
}

Result frame_listen(const char *path, int *listener) {
    struct sockaddr_un address;
    AUTO_CLOSE int folder = -1;
    TRY(address_of(path, &address, &folder));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* The file takes the socket's own mode, so it is never open to others. */
    if (fd < 0 || fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno("listening at %s", path);
    *listener = fd_take(&fd);
    return ok();
}

static Result after_refusal(Loop *loop, int socket, int events, int64_t timeout_ms) {
    if (errno == EINTR)
        return ok();
    if (errno != EAGAIN)
        return fail(REASON_CONNECTION_RESET, "the other side hung up: %s", strerror(errno));
    if (!task_wait_fd(loop, socket, events, timeout_ms))
        return fail(REASON_TIMEOUT, "the other side was silent for %lld ms", (long long)timeout_ms);
    return ok();
}

static void message_advance(struct msghdr *message, size_t done) {
    while (message->msg_iovlen > 0 && done >= message->msg_iov->iov_len) {
        done -= message->msg_iov->iov_len;
        message->msg_iov++;
        message->msg_iovlen--;
    }
    if (message->msg_iovlen > 0) {
        message->msg_iov->iov_base = (char *)message->msg_iov->iov_base + done;
        message->msg_iov->iov_len -= done;
    }
    message->msg_control = NULL;
    message->msg_controllen = 0;
}

Result frame_send(Loop *loop, int socket, const Frame *frame, int64_t timeout_ms) {
    FrameHeader header = {.type = frame->type};
    struct iovec pieces[1 + FRAME_PARTS] = {{&header, sizeof header}};
    for (size_t i = 0; i < FRAME_PARTS; i++) {
        if (frame->parts[i].size > UINT32_MAX)
            return fail(REASON_TOO_LARGE, "a frame's part is past 4 GiB");
        header.sizes[i] = (uint32_t)frame->parts[i].size;
        pieces[1 + i] = (struct iovec){(void *)frame->parts[i].data, frame->parts[i].size};
    }
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT(pieces)};
    Control control = {.room = {0}};
    if (frame->has_fd) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &frame->fd, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    while (message.msg_iovlen > 0) {
        ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (sent < 0)
            TRY(after_refusal(loop, socket, WRITABLE, timeout_ms));
        else
            message_advance(&message, (size_t)sent);
    }
    return ok();
}

static void keep_descriptors(Arena *arena, struct msghdr *message, Frame *frame) {
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
        memcpy(&frame->fd, CMSG_DATA(header) + at, sizeof(int));
        frame->has_fd = true;
        fd_tie(arena, frame->fd);
    }
}

static Result receive_exactly(Loop *loop, Arena *arena, int socket, struct iovec room, int64_t timeout_ms,
                              Frame *frame) {
    while (room.iov_len > 0) {
        Control control;
        struct msghdr message = {
            .msg_iov = &room, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
        if (got == 0)
            return fail(REASON_CONNECTION_RESET, "the other side hung up");
        if (got < 0) {
            TRY(after_refusal(loop, socket, READABLE, timeout_ms));
            continue;
        }
        keep_descriptors(arena, &message, frame);
        room = (struct iovec){(char *)room.iov_base + got, room.iov_len - (size_t)got};
    }
    return ok();
}

Result frame_receive(Loop *loop, Arena *arena, int socket, size_t limit, int64_t timeout_ms, Frame *frame) {
    *frame = (Frame){.fd = -1};
    FrameHeader header = {0};
    TRY(receive_exactly(loop, arena, socket, (struct iovec){&header, sizeof header}, timeout_ms, frame));
    frame->type = header.type;
    TRY(frame_check_size(&header, limit));
    for (size_t i = 0; i < FRAME_PARTS; i++) {
        char *part = arena_alloc(arena, (size_t)header.sizes[i] + 1, 1);
        TRY(receive_exactly(loop, arena, socket, (struct iovec){part, header.sizes[i]}, timeout_ms, frame));
        frame->parts[i] = (Bytes){part, header.sizes[i]};
    }
    return ok();
}
