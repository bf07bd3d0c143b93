/* Commits what an executor brought back: the result, its files, artifacts and events, in one transaction.
 *
 * - An outcome counts only while its attempt is the op's current one, so committing it twice does no harm.
 * - Inline output is redacted first. A revoked run keeps no output, and an ended run's files never change.
 * - If the outputs cannot be stored, the op still ends: as outcome_unknown if it was external. */
#pragma once

#include "gateway/ops/subject.h"

typedef struct {
    const PermitTerms *terms;
    const Subject *subject;
    int64_t offered_at; /* to a worker, by the monotonic clock; 0 if that is not known */
} EndedAttempt;

/* Tries until the database has answered or the gateway stops, then acknowledges. *line is the op's final line
 * if this gave it one, and lasts as long as the arena. */
MUST_USE Result outcome_commit(Arena *arena, const EndedAttempt *attempt, const Outcome *outcome,
                               Bytes *line);
