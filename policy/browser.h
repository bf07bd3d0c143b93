/* What holds for a browser whatever the rules say: it sends no form before a person has approved, and a
 * request that it holds counts as a `submit`. For an op without an action, none of these does anything. Pure.
 */
#pragma once

#include "policy/decision.h"

MUST_USE Result browser_check_ceiling(const Manifest *manifest, const Op *op);
/* A bit for each action that rules take the op for. */
uint32_t browser_actions(const Facts *facts);
/* Adds the approval that no policy can waive, or that the agent asked for itself. */
void browser_require_approval(Arena *arena, Decision *decision, const Facts *facts);
