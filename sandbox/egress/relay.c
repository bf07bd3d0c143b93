/* Moving bytes between the sandbox and a host. Nothing is sent out once the connection is barred. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define SPLICE_SIZE ((size_t)(256 * KIB))
#define REPLY_HEAD_MAX ((size_t)(64 * KIB))
enum { SPLICES_PER_TURN = 16, LINGER_MS = 30000, PROBE_SECONDS = 1, STATUS_AT = sizeof "HTTP/1.1" };

static Result splice_some(Connection *connection, int from, int to, int waited_on, int events, size_t size,
                          size_t *moved) {
    for (;;) {
        TRY(connection->verdict);
        ssize_t count = splice(from, NULL, to, NULL, size, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
        *moved = count > 0 ? (size_t)count : 0;
        if (count >= 0)
            return ok();
        if (errno != EAGAIN && errno != EINTR)
            return fail_errno("splice");
        task_wait_fd(connection->egress->loop, waited_on, events, FOREVER);
    }
}

/* Until `from` ends, which is then passed on. False if `to` failed first. */
static bool pump(Connection *connection, int from, int to) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];
    fcntl(writing, F_SETPIPE_SZ, (int)SPLICE_SIZE);
    for (size_t turn = 1, held = 0, moved = 0;; turn++) {
        if (failed(splice_some(connection, from, writing, from, READABLE, SPLICE_SIZE, &held)) || held == 0)
            break;
        for (; held > 0; held -= moved)
            if (failed(splice_some(connection, reading, to, to, WRITABLE, held, &moved)))
                return false;
        if (turn % SPLICES_PER_TURN == 0)
            task_yield(connection->egress->loop);
    }
    shutdown(to, SHUT_WR);
    return true;
}

static void pump_inward(void *context) {
    Connection *connection = context;
    if (!pump(connection, connection->upstream, connection->client)) {
        shutdown(connection->upstream, SHUT_RDWR);
        shutdown(connection->client, SHUT_RDWR);
    }
}

static Result send_out(Connection *connection, Bytes bytes) {
    TRY(connection->verdict);
    return task_write(connection->egress->loop, connection->upstream, bytes, FOREVER);
}

static void discard_until_end(Connection *connection, int64_t timeout_ms) {
    char scrap[16 * KIB];
    size_t got = 0;
    while (succeeded(task_read(connection->egress->loop, connection->client, scrap, sizeof scrap, timeout_ms,
                               &got)) &&
           got > 0)
        task_yield(connection->egress->loop);
}

void client_finish(Connection *connection) {
    shutdown(connection->client, SHUT_WR);
    discard_until_end(connection, LINGER_MS);
}

/* The sandbox has sent its last, and may or may not still read: only a probe tells, once its kernel has
 * forgotten a closed socket. Without one, a host that never closes would use up a session's connections. */
static void await_inward(Connection *connection, TaskGroup *inward) {
    int client = connection->client;
    if (inward->running) {
        setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int));
        setsockopt(client, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
        setsockopt(client, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    while (inward->running) {
        signal_wait(connection->egress->loop, &inward->ended, PROBE_SECONDS * SECOND_MS);
        if (inward->running && poll(&(struct pollfd){.fd = client}, 1, 0) > 0)
            shutdown(connection->upstream, SHUT_RDWR);
    }
}

void relay_tunnel(Connection *connection) {
    Loop *loop = connection->egress->loop;
    TaskGroup inward = {0};
    task_group_spawn(loop, &inward, pump_inward, connection);
    Bytes first = {0};
    /* A host that has closed may still have a reply on its way to a slow reader. */
    if (failed(request_peek(connection->reader, 0, &first)) || failed(send_out(connection, first)) ||
        !pump(connection, connection->client, connection->upstream)) {
        shutdown(connection->upstream, SHUT_WR);
        discard_until_end(connection, FOREVER);
    }
    await_inward(connection, &inward);
}

/* Passes interim replies on, and adds to the final one that the connection will not be used again. */
static Result pass_reply_head(Connection *connection) {
    Loop *loop = connection->egress->loop;
    AUTO_BUFFER Buffer held = buffer_new(2 * REPLY_HEAD_MAX);
    for (;;) {
        Bytes bytes = buffer_bytes(&held);
        const char *line_end = memchr(bytes.data, '\n', bytes.size);
        const char *head_end = memmem(bytes.data, bytes.size, "\r\n\r\n", 4);
        bool interim = bytes.size > STATUS_AT && bytes.data[STATUS_AT] == '1';
        if (line_end && !interim) {
            size_t line = (size_t)(line_end + 1 - bytes.data);
            AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
            buffer_append(&out, bytes_slice(bytes, 0, line));
            buffer_append_text(&out, "Connection: close\r\n");
            buffer_append(&out, bytes_slice(bytes, line, SIZE_MAX));
            return task_write(loop, connection->client, buffer_bytes(&out), FOREVER);
        }
        if (head_end) {
            size_t size = (size_t)(head_end + 4 - bytes.data);
            TRY(task_write(loop, connection->client, bytes_slice(bytes, 0, size), FOREVER));
            buffer_consume(&held, size);
            continue;
        }
        size_t got = 0;
        char *room = buffer_reserve(&held, REPLY_HEAD_MAX);
        if (room)
            TRY(task_read(loop, connection->upstream, room, REPLY_HEAD_MAX, FOREVER, &got));
        if (got == 0)
            return fail_plainly(REASON_INVALID_REPLY);
        buffer_advance(&held, got);
    }
}

static void pass_reply(void *context) {
    Connection *connection = context;
    if (succeeded(pass_reply_head(connection)))
        pump_inward(connection);
    else
        shutdown(connection->client, SHUT_WR);
}

Bytes body_piece(Buffer *out, Bytes piece, bool chunked) {
    buffer_clear(out);
    if (chunked)
        buffer_printf(out, "%zx\r\n", piece.size);
    buffer_append(out, piece);
    buffer_append_text(out, chunked ? "\r\n" : "");
    return buffer_bytes(out);
}

/* The request is written anew from what was parsed, so the host cannot frame or route it another way. */
static Result send_request(Connection *connection, const RequestHead *head, const char *authority,
                           const char *target) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    buffer_printf(&out, "%s %s HTTP/1.%d\r\nHost: %s\r\n", head->method, target,
                  !head->http_1_0 || head->chunked, authority);
    for (size_t i = 0; i < head->headers.count; i++)
        if (!head_is_hop_header(head, head->headers.items[i].name))
            buffer_printf(&out, "%s: %s\r\n", head->headers.items[i].name, head->headers.items[i].value);
    if (head->chunked)
        buffer_append_text(&out, "Transfer-Encoding: chunked\r\n");
    else if (head->content_length >= 0)
        buffer_printf(&out, "Content-Length: %lld\r\n", (long long)head->content_length);
    buffer_append_text(&out, "Connection: close\r\n\r\n");
    TRY(send_out(connection, buffer_bytes(&out)));
    for (Bytes piece = BYTES("."); piece.size;) {
        TRY(request_read_body(connection->reader, &piece));
        TRY(send_out(connection, body_piece(&out, piece, head->chunked)));
    }
    return ok();
}

void relay_request(Connection *connection, const RequestHead *head, const char *authority,
                   const char *target) {
    Loop *loop = connection->egress->loop;
    TaskGroup inward = {0};
    task_group_spawn(loop, &inward, pass_reply, connection);
    if (failed(send_request(connection, head, authority, target)))
        shutdown(connection->upstream, SHUT_WR);
    discard_until_end(connection, FOREVER);
    shutdown(connection->upstream, SHUT_WR);
    await_inward(connection, &inward);
}
