/* What the tests of approvals share: a server that plays a vendor and a webhook's receiver, and a policy. */
#pragma once

#include "lib/net/server.h"
#include "tests/support/agent.h"
#include "tests/support/person.h"

typedef struct {
    const char *url;
    Json *requests; /* {"path", "text", "body", "headers", "time"} of each */
    Texts answers;  /* the statuses to give next; then 200 */
    void (*on_request)(void *context);
    void *context;
} Receiver;
Receiver *receiver_start(void);

/* Applies the rules, with tools crm_lookup and crm_refund that call the receiver. `manifest` has more fields.
 */
void apply_with_tools(Stack *stack, const Receiver *vendor, const char *manifest, const char *rules);

#define WORK_RULE \
    "{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','artifact_list','exec_" \
    "argv']}}"
#define REFUND_RULE(approval) \
    "{'id':'refunds','description':'Money " \
    "leaves.','effect':'require_approval','when':{'tool':'crm_refund'},'approval':{" approval "}}"

const char *refund_op(int amount);
/* Sends the op, which must then wait for a person, and returns its approval's id. */
const char *ask_approval(const Agent *agent, const char *id, const char *op);
Json *cast_vote(Person *person, const char *approval_id, const char *decision, const char *body);
