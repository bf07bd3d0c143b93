/* One end of an attachment: the frames of lib/wire/agent.h as a stream of bytes in each lane, carried in
 * segments by gateways that may lose, repeat or reorder them.
 *
 * - Bytes are kept until the other end has them. Every segment says how far each lane has been sent, so a
 *   loss shows at the next one, and an end that waits to hear sends empty ones.
 * - No more than a window is sent beyond what the other end has read. So a segment can always be taken at
 *   once, and an end holds three windows for each lane at most.
 * - The other end is not trusted: a segment or frame that breaks these rules ends the stream.
 *
 * agent_stream_send(), agent_stream_receive() and agent_stream_await_segment() yield. Times are monotonic. */
#pragma once

#include "lib/wire/agent.h"

#define AGENT_WINDOW ((size_t)(256 * KIB))
#define AGENT_SEGMENT_MAX (AGENT_WINDOW + KIB)

typedef enum { AGENT_AT_RUNNER, AGENT_AT_WORKER } AgentEnd;
typedef struct AgentStream AgentStream;

/* It lasts as long as the arena. */
AgentStream *agent_stream_new(Loop *loop, Arena *arena, AgentEnd end);

/* Any number of tasks may send, and one for each lane receive. After the other end has finished, and its last
 * frame has been received, a receive fails with connection_reset. */
MUST_USE Result agent_stream_send(AgentStream *stream, const Frame *frame);
MUST_USE Result agent_stream_receive(AgentStream *stream, AgentLane lane, Arena *arena, Frame *frame);

/* Nothing more is to be sent; agent_stream_delivered() says when the other end has it all. */
void agent_stream_finish(AgentStream *stream);
bool agent_stream_delivered(const AgentStream *stream);
/* Sends now fail with the first such cause, and so do receives once they have had what has arrived. */
void agent_stream_fail(AgentStream *stream, Result cause);
MUST_USE Result agent_stream_check(const AgentStream *stream);

/* For whoever carries the segments. */
void agent_stream_take_segment(AgentStream *stream, Bytes segment, int64_t now);
/* Absent if none is due. */
Bytes agent_stream_make_segment(AgentStream *stream, Arena *arena, int64_t now);
/* Waits until one is due. It fails only when the stream has. */
MUST_USE Result agent_stream_await_segment(AgentStream *stream, Arena *arena, Bytes *segment);
/* Makes one due, since the last may have been lost. */
void agent_stream_probe(AgentStream *stream);

/* How a gateway and a worker name an attachment. `op_id` started the agent. */
Bytes agent_stream_name(Arena *arena, const char *org, const char *run_id, const char *op_id);
