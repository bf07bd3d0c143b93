/* Whatever segments come, an end of an attachment hands on only frames of the right lane and direction, and
 * its own segments stay within bounds. The input is segments, each after its size in two bytes. */
#include "lib/wire/agent_stream.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    /* Nothing waits, so there is no need of a loop. */
    AgentStream *stream = agent_stream_new(NULL, arena, AGENT_AT_RUNNER);
    require(succeeded(agent_stream_send(stream, &(Frame){AGENT_INPUT, {BYTES("typed")}})));
    for (int64_t now = 0; input.size >= 2; now += 100) {
        size_t size = ((size_t)(uint8_t)input.data[0] << 8) | (uint8_t)input.data[1];
        agent_stream_take_segment(stream, bytes_slice(input, 2, size), now);
        input = bytes_slice(input, 2 + size, SIZE_MAX);
        require(agent_stream_make_segment(stream, arena, now).size <= AGENT_SEGMENT_MAX);
    }
    agent_stream_fail(stream, fail_plainly(REASON_RUN_ENDED));
    Frame frame;
    while (!refused(agent_stream_receive(stream, AGENT_LANE_TERMINAL, arena, &frame)))
        require(frame.type >= AGENT_OUTPUT && frame.type <= AGENT_EXITED &&
                frame.parts[0].size <= AGENT_DATA_MAX);
    while (!refused(agent_stream_receive(stream, AGENT_LANE_CALLS, arena, &frame)))
        require(frame.type == AGENT_CALL || frame.type == AGENT_CALL_GONE);
}
