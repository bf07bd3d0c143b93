/* Short ways to say a manifest, a policy and an op, all with ' for ". */
#pragma once

#include "policy/decision.h"
#include "policy/pattern.h"
#include "tests/support/check.h"

#define ALLOW_ALL "{'id':'all','effect':'allow','when':{}}"

/* A manifest that allows every op, with these fields laid over it. */
Manifest *manifest_with(const char *fields);
const Policy *policy_of(const char *rules);
/* In a workspace-write run under that manifest. */
Facts facts_of(const char *op);
Decision decide(const Policy *policy, Facts facts);
/* Reads a test's truth off what it does in an allow rule, a deny rule and an exception. */
Truth truth_of(const char *when, Facts facts);

#define assert_decides(decision, wanted_effect, wanted_rule) \
    do { \
        Decision made = (decision); \
        cr_assert(made.effect == (wanted_effect) && text_equal(made.rule_id, wanted_rule), "got %s", \
                  shown(decision_encode(test_arena(), &made))); \
    } while (0)
