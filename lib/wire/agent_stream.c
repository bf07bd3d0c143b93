#include "lib/wire/agent_stream.h"

#include "lib/wire/link.h"
#include "lib/wire/parcel.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

/* An answer waits a moment, for data that it could travel with. */
enum { ANSWER_DELAY_MS = 40, PROBE_FIRST_MS = 250, PROBE_MAX_MS = 2000 };

enum {
    SEGMENT_ASKS = 1,     /* for an answer */
    SEGMENT_LAST = 2,     /* nothing follows in any lane */
    SEGMENT_HAS_LAST = 4, /* its sender has all that there will be */
};

/* Big-endian. Each lane's data follows. */
typedef struct {
    uint64_t flags;
    struct {
        uint64_t offset, size;
        uint64_t received, read; /* of the opposite direction, */
        uint64_t missed;         /* where bytes have come that do not follow `received` */
    } lanes[AGENT_LANES];
} SegmentHead;

typedef struct {
    AgentStream *stream;

    Buffer outgoing; /* from `acknowledged` on */
    uint64_t acknowledged, sent, read_by_peer;
    Semaphore sending;

    Buffer incoming; /* from `read` to `received` */
    Buffer handed;   /* to the reader */
    uint64_t received, read;
    uint64_t told_received, told_read;
    bool missed;
    ParcelReader reader;
} StreamLane;

struct AgentStream {
    Loop *loop;
    AgentEnd end;
    StreamLane lanes[AGENT_LANES];
    bool finished, delivered, peer_finished;
    int64_t answer_at, probe_at, probe_pause_ms;
    Result failure;
    Signal changed;
};

typedef struct {
    AgentMessage type;
    AgentEnd from;
    AgentLane lane;
    size_t most;
} FrameRule;

static const FrameRule frame_rules[] = {
    {AGENT_INPUT, AGENT_AT_RUNNER, AGENT_LANE_TERMINAL, AGENT_DATA_MAX},
    {AGENT_INPUT_END, AGENT_AT_RUNNER, AGENT_LANE_TERMINAL, 0},
    {AGENT_RESIZE, AGENT_AT_RUNNER, AGENT_LANE_TERMINAL, KIB},
    {AGENT_SIGNAL, AGENT_AT_RUNNER, AGENT_LANE_TERMINAL, KIB},
    {AGENT_OUTPUT, AGENT_AT_WORKER, AGENT_LANE_TERMINAL, AGENT_DATA_MAX},
    {AGENT_ERRORS, AGENT_AT_WORKER, AGENT_LANE_TERMINAL, AGENT_DATA_MAX},
    {AGENT_EXITED, AGENT_AT_WORKER, AGENT_LANE_TERMINAL, KIB},
    {AGENT_CALL, AGENT_AT_WORKER, AGENT_LANE_CALLS, LINK_MESSAGE_MAX + KIB},
    {AGENT_CALL_GONE, AGENT_AT_WORKER, AGENT_LANE_CALLS, KIB},
    {AGENT_REPLY_HEAD, AGENT_AT_RUNNER, AGENT_LANE_CALLS, AGENT_DATA_MAX},
    {AGENT_REPLY_DATA, AGENT_AT_RUNNER, AGENT_LANE_CALLS, AGENT_DATA_MAX + KIB},
    {AGENT_REPLY_END, AGENT_AT_RUNNER, AGENT_LANE_CALLS, KIB},
};

/* NULL if no frame may have that type and size. */
static const FrameRule *rule_for(const Parcel *frame) {
    size_t size = 0;
    for (size_t i = 0; i < PARCEL_PARTS; i++)
        size += frame->parts[i].size;
    for (size_t i = 0; i < COUNT(frame_rules); i++)
        if (frame_rules[i].type == frame->type && size <= frame_rules[i].most)
            return &frame_rules[i];
    return NULL;
}

static void answer_by(AgentStream *stream, int64_t time) {
    stream->answer_at = MIN(stream->answer_at, time);
    signal_wake_all(&stream->changed);
}

static Result next_piece(void *context, Bytes *piece) {
    StreamLane *lane = context;
    AgentStream *stream = lane->stream;
    while (lane->incoming.size == 0) {
        if (stream->peer_finished)
            return fail(REASON_CONNECTION_RESET, "The agent's session has closed.");
        TRY(stream->failure);
        signal_wait(stream->loop, &stream->changed, FOREVER);
    }
    Buffer spent = lane->handed;
    lane->handed = lane->incoming;
    lane->incoming = spent;
    buffer_clear(&lane->incoming);
    lane->read = lane->received;
    if (lane->read - lane->told_read >= AGENT_WINDOW / 4)
        answer_by(stream, 0);
    *piece = buffer_bytes(&lane->handed);
    return ok();
}

static void free_lane(void *context) {
    StreamLane *lane = context;
    buffer_free(&lane->outgoing);
    buffer_free(&lane->incoming);
    buffer_free(&lane->handed);
}

AgentStream *agent_stream_new(Loop *loop, Arena *arena, AgentEnd end) {
    AgentStream *stream = NEW(arena, AgentStream);
    *stream = (AgentStream){.loop = loop,
                            .end = end,
                            .answer_at = FOREVER,
                            .probe_at = FOREVER,
                            .probe_pause_ms = PROBE_FIRST_MS,
                            .failure = ok()};
    for (size_t i = 0; i < AGENT_LANES; i++) {
        StreamLane *lane = &stream->lanes[i];
        *lane = (StreamLane){.stream = stream, .reader = {.next = next_piece, .source = lane}};
        lane->outgoing = lane->incoming = lane->handed = buffer_new(AGENT_WINDOW);
        arena_defer(arena, free_lane, lane);
    }
    return stream;
}

Bytes agent_stream_name(Arena *arena, const char *org, const char *run_id, const char *op_id) {
    return bytes_of(text_format(arena, "%s %s %s", org, run_id, op_id));
}

/* Frames. */

static Result append(StreamLane *lane, Bytes bytes) {
    AgentStream *stream = lane->stream;
    for (;;) {
        TRY(stream->failure);
        if (stream->finished || stream->peer_finished)
            return fail(REASON_CONNECTION_RESET, "The agent's session has closed.");
        Bytes piece = bytes_slice(bytes, 0, AGENT_WINDOW - lane->outgoing.size);
        if (piece.size) {
            buffer_append(&lane->outgoing, piece);
            signal_wake_all(&stream->changed);
        }
        bytes = bytes_slice(bytes, piece.size, SIZE_MAX);
        if (bytes.size == 0)
            return ok();
        signal_wait(stream->loop, &stream->changed, FOREVER);
    }
}

Result agent_stream_send(AgentStream *stream, const Frame *frame) {
    Parcel parcel = {frame->type, {frame->parts[0], frame->parts[1], frame->parts[2]}};
    const FrameRule *rule = rule_for(&parcel);
    if (!rule || rule->from != stream->end)
        return fail(REASON_INVALID_REQUEST, "No frame of type %u and that size goes this way.", frame->type);
    StreamLane *lane = &stream->lanes[rule->lane];
    semaphore_enter(stream->loop, &lane->sending, 1);
    AUTO_BUFFER Buffer whole = buffer_new(BUFFER_ROOMY);
    parcel_write(&whole, &parcel);
    Result appended = append(lane, buffer_bytes(&whole));
    semaphore_leave(&lane->sending);
    return appended;
}

static Result refuse(AgentStream *stream, const char *what) {
    agent_stream_fail(stream,
                      fail(REASON_INVALID_REPLY, "The other end of the agent's attachment sent %s.", what));
    return stream->failure;
}

Result agent_stream_receive(AgentStream *stream, AgentLane lane, Arena *arena, Frame *frame) {
    ParcelReader *reader = &stream->lanes[lane].reader;
    Parcel parcel;
    if (stream->failure.reason == REASON_CANCELLED)
        return stream->failure;
    Result read = parcel_read_first(reader, arena, LINK_MESSAGE_MAX + KIB, &parcel);
    if (read.reason == REASON_TOO_LARGE)
        return refuse(stream, "a frame that is too large");
    TRY(read);
    const FrameRule *rule = rule_for(&parcel);
    if (!rule || rule->from == stream->end || rule->lane != lane)
        return refuse(stream, "a frame of the wrong type or size");
    TRY(parcel_read_rest(reader, arena, &parcel));
    *frame = (Frame){parcel.type, {parcel.parts[0], parcel.parts[1], parcel.parts[2]}, .fd = -1};
    return ok();
}

void agent_stream_finish(AgentStream *stream) {
    if (stream->finished)
        return;
    stream->finished = true;
    agent_stream_probe(stream);
}

bool agent_stream_delivered(const AgentStream *stream) {
    return stream->delivered;
}

void agent_stream_fail(AgentStream *stream, Result cause) {
    if (succeeded(stream->failure))
        stream->failure = cause;
    signal_wake_all(&stream->changed);
}

Result agent_stream_check(const AgentStream *stream) {
    return stream->failure;
}

/* Segments. */

static uint64_t written(const StreamLane *lane) {
    return lane->acknowledged + lane->outgoing.size;
}

static size_t sendable(const StreamLane *lane) {
    return MIN(MIN(written(lane), lane->read_by_peer + AGENT_WINDOW) - lane->sent,
               AGENT_WINDOW / AGENT_LANES);
}

static bool take_acknowledgement(StreamLane *lane, uint64_t received, uint64_t read, bool missed) {
    if (received > written(lane) || read > received || received - read > AGENT_WINDOW)
        return false;
    lane->read_by_peer = MAX(lane->read_by_peer, read);
    if (received < lane->acknowledged)
        return true;
    if (received > lane->acknowledged)
        buffer_consume(&lane->outgoing, received - lane->acknowledged);
    lane->acknowledged = received;
    if (missed || lane->sent < received)
        lane->sent = received;
    return true;
}

static bool take_data(StreamLane *lane, uint64_t offset, Bytes data) {
    uint64_t limit = lane->read + AGENT_WINDOW;
    if (offset > limit || data.size > limit - offset)
        return false;
    if (offset > lane->received) {
        lane->missed = true;
    } else if (offset + data.size > lane->received) {
        buffer_append(&lane->incoming, bytes_slice(data, lane->received - offset, SIZE_MAX));
        lane->received = offset + data.size;
        lane->missed = false;
    }
    return true;
}

static bool take_segment(AgentStream *stream, Bytes segment, int64_t now) {
    SegmentHead head;
    if (segment.size < sizeof head)
        return false;
    memcpy(&head, segment.data, sizeof head);
    Bytes rest = bytes_slice(segment, sizeof head, SIZE_MAX);
    uint64_t flags = be64toh(head.flags);
    bool whole = true, urgent = false;
    for (size_t i = 0; i < AGENT_LANES; i++) {
        StreamLane *lane = &stream->lanes[i];
        uint64_t offset = be64toh(head.lanes[i].offset), size = be64toh(head.lanes[i].size);
        if (size > rest.size || !take_data(lane, offset, bytes_slice(rest, 0, size)) ||
            !take_acknowledgement(lane, be64toh(head.lanes[i].received), be64toh(head.lanes[i].read),
                                  head.lanes[i].missed))
            return false;
        rest = bytes_slice(rest, size, SIZE_MAX);
        whole &= lane->received == offset + size;
        urgent |= lane->missed || lane->received - lane->told_received >= AGENT_WINDOW / 4;
    }
    stream->peer_finished |= whole && (flags & SEGMENT_LAST);
    stream->delivered |= stream->finished && (flags & SEGMENT_HAS_LAST);
    if (flags & SEGMENT_ASKS)
        answer_by(stream, urgent || stream->peer_finished ? now : now + ANSWER_DELAY_MS);
    return rest.size == 0;
}

void agent_stream_take_segment(AgentStream *stream, Bytes segment, int64_t now) {
    if (succeeded(stream->failure) && !take_segment(stream, segment, now))
        ignore(refuse(stream, "a segment that does not fit the stream"));
    signal_wake_all(&stream->changed);
}

void agent_stream_probe(AgentStream *stream) {
    stream->probe_at = 0;
    stream->probe_pause_ms = PROBE_FIRST_MS;
    answer_by(stream, 0);
}

static bool awaits_answer(const AgentStream *stream) {
    bool awaits = stream->finished && !stream->delivered;
    for (size_t i = 0; i < AGENT_LANES; i++)
        awaits |= stream->lanes[i].outgoing.size > 0;
    return awaits && !stream->peer_finished;
}

static int64_t due_at(const AgentStream *stream) {
    for (size_t i = 0; i < AGENT_LANES; i++)
        if (sendable(&stream->lanes[i]))
            return 0;
    return awaits_answer(stream) ? MIN(stream->answer_at, stream->probe_at) : stream->answer_at;
}

Bytes agent_stream_make_segment(AgentStream *stream, Arena *arena, int64_t now) {
    if (now < due_at(stream))
        return (Bytes){0};
    SegmentHead head = {0};
    Bytes data[AGENT_LANES];
    bool has_data = false, last = stream->finished;
    for (size_t i = 0; i < AGENT_LANES; i++) {
        StreamLane *lane = &stream->lanes[i];
        data[i] = bytes_slice(buffer_bytes(&lane->outgoing), lane->sent - lane->acknowledged, sendable(lane));
        head.lanes[i].offset = htobe64(lane->sent);
        head.lanes[i].size = htobe64(data[i].size);
        head.lanes[i].received = htobe64(lane->received);
        head.lanes[i].read = htobe64(lane->read);
        head.lanes[i].missed = htobe64(lane->missed);
        lane->sent += data[i].size;
        lane->told_received = lane->received;
        lane->told_read = lane->read;
        lane->missed = false;
        has_data |= data[i].size > 0;
        last &= lane->sent == written(lane);
    }
    bool asks = has_data || (awaits_answer(stream) && now >= stream->probe_at);
    if (asks) {
        stream->probe_pause_ms = has_data ? PROBE_FIRST_MS : MIN(2 * stream->probe_pause_ms, PROBE_MAX_MS);
        stream->probe_at = now + stream->probe_pause_ms;
    }
    stream->answer_at = FOREVER;
    head.flags = htobe64((asks ? SEGMENT_ASKS : 0) | (last ? SEGMENT_LAST : 0) |
                         (stream->peer_finished ? SEGMENT_HAS_LAST : 0));
    AUTO_BUFFER Buffer segment = buffer_new(AGENT_SEGMENT_MAX);
    buffer_append(&segment, (Bytes){(const char *)&head, sizeof head});
    for (size_t i = 0; i < AGENT_LANES; i++)
        buffer_append(&segment, data[i]);
    return buffer_take(&segment, arena);
}

Result agent_stream_await_segment(AgentStream *stream, Arena *arena, Bytes *segment) {
    for (;;) {
        TRY(stream->failure);
        int64_t now = monotonic_ms(), due = due_at(stream);
        *segment = agent_stream_make_segment(stream, arena, now);
        if (segment->data)
            return ok();
        signal_wait(stream->loop, &stream->changed, due == FOREVER ? FOREVER : due - now);
    }
}
