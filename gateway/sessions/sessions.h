/* The gateway's record of sessions (lib/wire/session.h). The sandbox host keeps the sandbox, its lease and
 * the orgs' quotas; what is kept here is that a session which opened does not end unrecorded.
 *
 * A session has a row from before its worker hears of the step that may open it. It then ends in one of three
 * ways, each with its kind's closing event: in a step, between steps, or with its worker. The first two have
 * the supervisor's signed evidence of the teardown. Everything but session_gone() yields. */
#pragma once

#include "gateway/ops/permit.h"
#include "lib/wire/report.h"

/* For a step whose run has no home, or one whose worker has `left`. */
MUST_USE Result session_gone(SessionKind kind, bool left);
/* Before the grant of a step that may open it leaves, so that no closing can come first. Fails with
 * quota_exceeded if it is a session of processes, and the org has `org_max` of those. */
MUST_USE Result session_expect(Db *db, const Grant *grant, const char *worker_instance, int64_t org_max);
/* That step was never sent, or its worker has refused it. */
MUST_USE Result session_unexpect(Db *db, const Grant *grant);
/* After any checked report on the grant. If the session has closed, adds the event to the outcome. */
MUST_USE Result session_take_report(Db *db, Arena *arena, const Grant *grant, const Report *report,
                                    Outcome *outcome);
/* Commits the outcome of a closing that no step asked for, under the grant that opened the session, and
 * merges the changes that came with it. A repeat of that for a session of processes changes nothing. */
MUST_USE Result session_record_closing(Gateway *gateway, Arena *arena, const Grant *grant,
                                       const Outcome *outcome);
/* Closes those whose worker was removed or restarted, or not heard after `silent_since` (0: never). */
MUST_USE Result sessions_record_losses(Gateway *gateway, int64_t silent_since);
