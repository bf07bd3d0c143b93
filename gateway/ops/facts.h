/* The facts that a decision is made on. Every decision in the gateway takes them from here, so that an op,
 * its calls, redirects and connections, and a download all see a run's labels, files and sensitivity alike.
 * Those functions that take a transaction can yield. */
#pragma once

#include "gateway/ops/subject.h"
#include "lib/store/ops.h"

/* Without a look at the workspace, for a subject that already says what it reads. */
Facts facts_in_run(const Subject *subject, const Run *run);
/* As `policy` needs them for an op that arrived now. With a NULL run they are those of a new run in the
 * manifest's first mode, and `tx` is not used. */
MUST_USE Result facts_for_subject(Tx *tx, const Subject *subject, const Policy *policy, const Run *run,
                                  Facts *facts);

typedef enum {
    FACTS_TO_DECIDE,  /* the run as it stands */
    FACTS_AS_DECIDED, /* the files, labels and level that the op's decision was made on */
    FACTS_TO_CONNECT, /* those files, with the labels and level of now and what the op's approval answered */
} FactsMoment;

MUST_USE Result facts_for_op(Tx *tx, const Subject *subject, const Policy *policy, const Run *run,
                             const OpRecord *op, FactsMoment moment, Facts *facts);

/* Adds the rules that people answered in this approval to those that ask nobody. */
MUST_USE Result facts_add_approval(Tx *tx, Arena *arena, const char *approval_id, Facts *facts);
