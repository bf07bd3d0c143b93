/* Ops and look-ups that the tests of runs share. */
#pragma once

#include "tests/support/agent.h"

#define ALLOW_WORK \
    "{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','artifact_list','exec_" \
    "argv']}}"
/* Writes under output/ask/ need a person. */
#define ASK_RULE \
    "{'id':'ask','effect':'require_approval','when':{'op':['artifact_write'],'path':['output/ask/*']}}"
#define ASKING_POLICY "{'rules':[" ALLOW_WORK "," ASK_RULE "]}"

const char *write_op(const char *path, const char *content);
const char *read_op(const char *path);
/* Starts a program that prints and then sleeps for a minute; returns once it has printed. */
void start_sleeper(const Agent *agent, const char *id);
/* The types of one op's events, in order, joined by spaces. With a NULL id, those that concern no op. */
const char *event_types(const Json *events, const char *op_id);
Json *agent_run(const Agent *agent);
void approve(const Stack *stack, const Json *line);
/* The capgate command as a person with this role in the stack's org. */
Ran capgate_as(const Stack *stack, const char *role, Texts arguments);
/* One that has no labels, by its name after "capgate_". */
int64_t gateway_metric(const Stack *stack, const char *name);
