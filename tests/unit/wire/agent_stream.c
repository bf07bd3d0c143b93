#include "lib/wire/agent_stream.h"
#include "tests/support/check.h"

#include <string.h>

enum { FRAMES = 60, IN_FLIGHT_MAX = 4, TURNS_MAX = 100000 };

/* One direction of one lane. Its frames have random sizes, and are filled with their numbers. */
typedef struct {
    AgentStream *from, *to;
    AgentMessage type;
    AgentLane lane;
    uint64_t seed;
    size_t received;
} Flow;

static Bytes content(Arena *arena, Random *random, size_t number) {
    size_t size =
        random_below(random, 2) ? random_below(random, 9) : random_below(random, AGENT_DATA_MAX + 1);
    return (Bytes){memset(arena_alloc(arena, size + 1, 1), (int)number, size), size};
}

static void send_all(void *context) {
    const Flow *flow = context;
    Random random = {flow->seed};
    for (size_t i = 0; i < FRAMES; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        assert_ok(agent_stream_send(flow->from, &(Frame){flow->type, {content(arena, &random, i)}}));
    }
}

static void receive_all(void *context) {
    Flow *flow = context;
    for (Random random = {flow->seed}; flow->received < FRAMES; flow->received++) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        assert_ok(agent_stream_receive(flow->to, flow->lane, arena, &frame));
        cr_assert(frame.type == flow->type &&
                  bytes_equal(frame.parts[0], content(arena, &random, flow->received)));
    }
}

/* Gateways that lose, repeat and reorder segments. */
typedef struct {
    Arena *arena;
    AgentStream *ends[2];
    Bytes in_flight[2][IN_FLIGHT_MAX];
    Random random;
    int64_t turns;
} Gateways;

static void carry(Gateways *gateways) {
    cr_assert(++gateways->turns < TURNS_MAX, "the stream is stuck");
    int64_t now = gateways->turns * 20;
    task_yield(test_loop());
    for (size_t from = 0; from < 2; from++) {
        Bytes *place = &gateways->in_flight[from][random_below(&gateways->random, IN_FLIGHT_MAX)];
        if (place->data && random_below(&gateways->random, 4))
            agent_stream_take_segment(gateways->ends[1 - from], *place, now);
        if (random_below(&gateways->random, 4))
            *place = agent_stream_make_segment(gateways->ends[from], gateways->arena, now);
        assert_ok(agent_stream_check(gateways->ends[1 - from]));
    }
}

Test(agent_stream, frames_arrive_once_and_in_order_and_an_unread_lane_holds_up_no_other) {
    for (uint64_t seed = 1; seed <= 8; seed++) {
        AUTO_ARENA Arena *arena = arena_new();
        AgentStream *runner = agent_stream_new(test_loop(), arena, AGENT_AT_RUNNER),
                    *worker = agent_stream_new(test_loop(), arena, AGENT_AT_WORKER);
        Gateways gateways = {arena, {runner, worker}, .random = {seed}};
        Flow flows[] = {{worker, runner, AGENT_OUTPUT, AGENT_LANE_TERMINAL, seed},
                        {worker, runner, AGENT_CALL, AGENT_LANE_CALLS, seed + 100},
                        {runner, worker, AGENT_INPUT, AGENT_LANE_TERMINAL, seed + 200},
                        {runner, worker, AGENT_REPLY_DATA, AGENT_LANE_CALLS, seed + 300}};
        TaskGroup senders = {0}, receivers = {0};
        for (size_t i = 0; i < COUNT(flows); i++) {
            task_group_spawn(test_loop(), &senders, send_all, &flows[i]);
            if (i > 0)
                task_group_spawn(test_loop(), &receivers, receive_all, &flows[i]);
        }
        while (receivers.running)
            carry(&gateways);
        cr_assert_eq(senders.running, 1, "the output that nobody reads must wait");

        task_group_spawn(test_loop(), &receivers, receive_all, &flows[0]);
        while (senders.running)
            carry(&gateways);
        agent_stream_finish(worker);
        while (!agent_stream_delivered(worker) || receivers.running)
            carry(&gateways);
        Frame frame;
        assert_fails(agent_stream_receive(runner, AGENT_LANE_CALLS, arena, &frame), REASON_CONNECTION_RESET,
                     "session has closed");
    }
}

static AgentStream *end_at(AgentEnd end) {
    return agent_stream_new(test_loop(), test_arena(), end);
}

Test(agent_stream, what_breaks_the_rules_ends_the_stream) {
    AgentStream *runner = end_at(AGENT_AT_RUNNER), *worker = end_at(AGENT_AT_WORKER);
    assert_fails(agent_stream_send(worker, &(Frame){.type = AGENT_INPUT}), REASON_INVALID_REQUEST,
                 "this way");
    assert_ok(agent_stream_send(runner, &(Frame){AGENT_INPUT, {BYTES("typed")}}));
    Bytes segment = agent_stream_make_segment(runner, test_arena(), 0);
    Frame frame;
    agent_stream_take_segment(worker, segment, 0);
    assert_ok(agent_stream_receive(worker, AGENT_LANE_TERMINAL, test_arena(), &frame));

    AgentStream *other = end_at(AGENT_AT_RUNNER);
    agent_stream_take_segment(other, segment, 0);
    assert_fails(agent_stream_receive(other, AGENT_LANE_TERMINAL, test_arena(), &frame), REASON_INVALID_REPLY,
                 "wrong type");

    other = end_at(AGENT_AT_WORKER);
    agent_stream_take_segment(other, bytes_slice(segment, 0, segment.size - 1), 0);
    assert_fails(agent_stream_check(other), REASON_INVALID_REPLY, "does not fit");

    /* It acknowledges bytes that this end never sent. */
    other = end_at(AGENT_AT_RUNNER);
    agent_stream_take_segment(other, agent_stream_make_segment(worker, test_arena(), SECOND_MS), 0);
    assert_fails(agent_stream_check(other), REASON_INVALID_REPLY, "does not fit");
}
