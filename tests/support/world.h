/* A small network for tests of links, cut off from the machine's own. The test, and the stack that it starts,
 * move to a network namespace whose only neighbour is another with tests/mocks/hosts.py in it:
 *
 *   allowed.test 10.77.0.2    neighbour.test 10.77.0.3    private.test 10.78.0.2
 *   the stack's host 10.77.0.1
 *
 * A test program that uses it must do so before it starts any stack. */
#pragma once

#include "tests/support/stack.h"

/* Skips the test without root. */
void world_enter(void);
/* Gives the stack the tools `customer` and `pay`, the profile `api` with the secret WORLD_SECRET, and
 * allowedDomains allowed.test and private.test with the range 10.77.0.0/24. `manifest` has further members.
 */
void world_apply(Stack *stack, const char *manifest, const char *policy);
#define WORLD_SECRET "the-stand-in-hosts-secret"
Stack *world_org(const char *policy);

/* An op (for run_ops) that runs `code` after tests/mocks/inside.py, and prints what it put in `found`. */
const char *world_op(const char *network, const char *code);
/* Asserts that such an op succeeded, and returns what it found. */
Json *world_found(const Json *line);
/* A request from the test itself to allowed.test. */
Json *world_get(const char *path);

/* The allowed host is reached through the link, and nothing else by any way. */
void world_assert_contained(const Stack *stack);
/* A running op's egress process is in a cgroup beside the op's, which then goes. Skips without cgroups. */
void world_assert_egress_bounded(Stack *stack);
