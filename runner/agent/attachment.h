/* The runner's end of the attachment to its run's agent: frames each way, in order and without loss, also
 * when a gateway restarts. What the agent wrote before the runner attached comes first.
 *
 * A frame that is received has a type of that lane and direction, and a bounded size. Its parts come from the
 * sandbox, so they are hostile. All but attachment_open() and attachment_stop() yield. */
#pragma once

#include "lib/wire/agent.h"
#include "runner/run.h"

typedef struct Attachment Attachment;

/* `op_id` is the op that started the agent, and has succeeded. It connects in the background. */
Attachment *attachment_open(HeldRun *run, const char *op_id);

/* Copies the frame, and waits while the other end is behind on its lane. Any number of tasks may send. */
MUST_USE Result attachment_send(Attachment *attachment, const Frame *frame);
/* The lane's next frame, in `arena`. One task for each lane. Once the attachment has ended, and all that came
 * has been received, it fails with the cause: connection_reset if the session closed. */
MUST_USE Result attachment_receive(Attachment *attachment, AgentLane lane, Arena *arena, Frame *frame);

/* Sends and receives that wait, and later ones, fail as cancelled. */
void attachment_stop(Attachment *attachment);
/* Stops and frees it, before the run is freed. No send or receive may be under way. NULL is fine. */
void attachment_close(Attachment *attachment);
