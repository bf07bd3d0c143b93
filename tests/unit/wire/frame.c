#include "lib/wire/frame.h"

#include "tests/support/check.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    int socket;
    Frame frame;
} Sending;

static void send_then_close(void *context) {
    Sending *sending = context;
    ignore(frame_send(test_loop(), sending->socket, &sending->frame, MINUTE_MS));
    fd_close(&sending->socket);
}

static int receiving(Frame frame) {
    int ends[2];
    cr_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    Sending *sending = NEW(test_arena(), Sending);
    *sending = (Sending){ends[0], frame};
    task_spawn(test_loop(), send_then_close, sending);
    return ends[1];
}

Test(frame, carries_large_parts_and_a_descriptor) {
    char *large = NEW_ARRAY(test_arena(), char, 3 * MIB);
    random_fill(large, 3 * MIB);
    int file = open(write_file(scratch_folder(), "file", "passed"), O_RDONLY);
    Frame sent = {7, {BYTES("a\0b"), {large, 3 * MIB}}, true, file}, got;
    int socket = receiving(sent);
    assert_ok(frame_receive(test_loop(), test_arena(), socket, 4 * MIB, MINUTE_MS, &got));
    cr_assert(got.type == 7 && got.has_fd && got.parts[2].size == 0);
    cr_assert(bytes_equal(got.parts[0], sent.parts[0]) && bytes_equal(got.parts[1], sent.parts[1]));
    cr_assert_str_eq(read_file(format("/proc/self/fd/%d", got.fd)), "passed");
    assert_fails(frame_receive(test_loop(), test_arena(), socket, KIB, MINUTE_MS, &got),
                 REASON_CONNECTION_RESET, "");
}

Test(frame, past_the_limit_is_refused_unread) {
    Frame got;
    int socket = receiving((Frame){1, {BYTES("12345"), BYTES("678")}});
    assert_fails(frame_receive(test_loop(), test_arena(), socket, 7, MINUTE_MS, &got), REASON_TOO_LARGE,
                 "8 bytes");
}

Test(frame, a_socket_may_have_a_long_path) {
    const char *folder = format("%s/%0200d", scratch_folder(), 0), *path = format("%s/socket", folder);
    int listener = -1, connected = -1;
    assert_ok(directory_make(folder, 0700));
    assert_ok(frame_listen(path, &listener));
    assert_ok(frame_connect(test_loop(), path, &connected));
    cr_assert_geq(accept(listener, NULL, NULL), 0);
}
