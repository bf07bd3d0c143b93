/* What a confined agent (docs/agent.md) means for the ops of its run. Nothing here yields. */
#pragma once

#include "gateway/ops/edit.h"
#include "lib/wire/event.h"

/* An op's part in the agent's story, on its arrival and once it has ended with that result. */
OpPart agent_part_of(const Op *op);
OpPart agent_part_at_end(const OpRecord *op, const Json *result);
/* The agent's exit code if this op is the wait that returned it, since no other op can record that. */
OptionalInt agent_exit_code_or(const OpRecord *op, const Json *result, OptionalInt otherwise);

/* Gives a new step of an agent's session that session's view, since it may have to wait undecided. */
void agent_step_set_view(RunEdit *edit, OpRecord *draft);

/* An agent is given the results of its run's ops, so its session holds whatever they could read. The id of
 * the agent's start, if this op means that it must now be marked sensitive; otherwise NULL. */
const char *agent_exposed_by(RunEdit *edit, const OpRecord *op);
