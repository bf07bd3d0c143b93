#include "sandbox/supervisor/peer.h"

#include "lib/base/file.h"
#include "tests/support/check.h"

#include <sys/mman.h>
#include <sys/socket.h>

static Result receive(PeerState state, Frame sent) {
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    AUTO_CLOSE int worker = ends[0], supervisor = ends[1];
    AUTO_ARENA Arena *arena = arena_new();
    assert_ok(frame_send(test_loop(), worker, &sent, FOREVER));
    return peer_receive(arena, (Peer){test_loop(), supervisor}, state, &(Frame){0});
}

Test(peer, each_state_takes_its_own_frames_and_no_other) {
    const FrameType allowed[][3] = {
        [PEER_OPENING] = {FRAME_HELLO, FRAME_DROP_RUN, FRAME_RUN},
        [PEER_GREETED] = {0},
        [PEER_OWES_BLOBS] = {FRAME_BLOBS, FRAME_CANCEL},
        [PEER_OWES_IMAGE] = {FRAME_IMAGE, FRAME_CANCEL},
        [PEER_OP_RUNS] = {FRAME_CANCEL},
        [PEER_LINKED_OP_RUNS] = {FRAME_CANCEL, FRAME_PAUSE, FRAME_RESUME},
    };
    AUTO_CLOSE int file = memfd_create("blobs", MFD_CLOEXEC);
    for (PeerState state = 0; state < COUNT(allowed); state++) {
        for (uint32_t type = 0; type < 70; type++) {
            const FrameType *own = allowed[state];
            bool wanted = type && (type == own[0] || type == own[1] || type == own[2]);
            Result received = receive(state, (Frame){.type = type, .has_fd = true, .fd = file});
            cr_expect_eq(received.reason, wanted ? REASON_OK : REASON_INVALID_REQUEST, "frame %u in state %d",
                         type, state);
        }
    }
}

Test(peer, a_file_that_is_owed_must_be_a_regular_one) {
    AUTO_CLOSE int other = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_fails(receive(PEER_OWES_BLOBS, (Frame){.type = FRAME_BLOBS}), REASON_INVALID_REQUEST,
                 "regular file");
    assert_fails(receive(PEER_OWES_IMAGE, (Frame){.type = FRAME_IMAGE, .has_fd = true, .fd = other}),
                 REASON_INVALID_REQUEST, "regular file");
    assert_ok(receive(PEER_OWES_BLOBS, (Frame){.type = FRAME_CANCEL}));
}
