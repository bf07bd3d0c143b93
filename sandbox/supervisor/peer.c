#include "sandbox/supervisor/peer.h"

#include <sys/stat.h>

#define SEND_TIMEOUT_MS (10 * SECOND_MS)
#define MAY(type) (UINT32_C(1) << (type))

/* All that may be asked of the supervisor, and when. */
static const struct {
    size_t bytes_max;
    int64_t timeout_ms;
    uint32_t frames;
    bool owes_file; /* any frame but FRAME_CANCEL must bring a regular file */
} states[] = {
    [PEER_OPENING] = {.frames = MAY(FRAME_HELLO) | MAY(FRAME_DROP_RUN) | MAY(FRAME_RUN),
                      .bytes_max = SUPERVISION_FRAME_MAX,
                      .timeout_ms = MINUTE_MS},
    [PEER_GREETED] = {.frames = 0, .bytes_max = KIB, .timeout_ms = FOREVER},
    [PEER_OWES_BLOBS] = {.frames = MAY(FRAME_BLOBS) | MAY(FRAME_CANCEL),
                         .bytes_max = KIB,
                         .timeout_ms = HOUR_MS,
                         .owes_file = true},
    [PEER_OWES_IMAGE] = {.frames = MAY(FRAME_IMAGE) | MAY(FRAME_CANCEL),
                         .bytes_max = KIB,
                         .timeout_ms = HOUR_MS,
                         .owes_file = true},
    [PEER_OP_RUNS] = {.frames = MAY(FRAME_CANCEL), .bytes_max = KIB, .timeout_ms = SECOND_MS},
    [PEER_LINKED_OP_RUNS] = {.frames = MAY(FRAME_CANCEL) | MAY(FRAME_PAUSE) | MAY(FRAME_RESUME),
                             .bytes_max = KIB,
                             .timeout_ms = SECOND_MS},
};

Result peer_receive(Arena *arena, Peer peer, PeerState state, Frame *frame) {
    TRY(frame_receive(peer.loop, arena, peer.socket, states[state].bytes_max, states[state].timeout_ms,
                      frame));
    bool allowed = frame->type < 32 && (states[state].frames & MAY(frame->type));
    struct stat status;
    if (states[state].owes_file && frame->type != FRAME_CANCEL &&
        !(allowed && frame->has_fd && fstat(frame->fd, &status) == 0 && S_ISREG(status.st_mode)))
        return fail(REASON_INVALID_REQUEST,
                    "The worker did not send the regular file that it was asked for.");
    if (!allowed)
        return fail(REASON_INVALID_REQUEST, "Frame %u %s.", frame->type,
                    state == PEER_OPENING ? "does not open an exchange" : "is out of turn");
    return ok();
}

Result peer_send(Peer peer, const Frame *frame) {
    return frame_send(peer.loop, peer.socket, frame, SEND_TIMEOUT_MS);
}

void peer_refuse(Peer peer, Result why) {
    Frame frame = {FRAME_REFUSED, {bytes_of(reason_name(why.reason)), bytes_of(why.message)}};
    ignore(peer_send(peer, &frame));
}

static Result fetch(Arena *arena, Peer peer, const Frame *question, PeerState state, int *file) {
    Frame answer;
    TRY(peer_send(peer, question));
    TRY(peer_receive(arena, peer, state, &answer));
    if (answer.type == FRAME_CANCEL)
        return fail_plainly(REASON_CANCELLED);
    *file = answer.fd;
    return ok();
}

Result peer_fetch_blobs(Arena *arena, Peer peer, BlobNeeds needs, int *file) {
    Bytes list = {(const char *)needs.items, needs.count * sizeof(BlobNeed)};
    return fetch(arena, peer, &(Frame){FRAME_NEED_BLOBS, {list}}, PEER_OWES_BLOBS, file);
}

Result peer_fetch_image(Arena *arena, Peer peer, int *file) {
    return fetch(arena, peer, &(Frame){.type = FRAME_NEED_IMAGE}, PEER_OWES_IMAGE, file);
}
