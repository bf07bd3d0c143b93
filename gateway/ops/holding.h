/* Starting runs, and which runner holds each. */
#pragma once

#include "gateway/auth/publications.h"
#include "gateway/ops/edit.h"
#include "gateway/ops/pipeline.h"

typedef struct {
    const char *id;
    Hash manifest_hash;
    const char *sandbox_mode;
    const char *on_behalf_of;
    const char *correlation_id;
    const char *from_run;
    bool keep_counts;
} Claim;
extern const Shape claim_shape;

/* The one place where a manifest's expiry bars a run. Repeating a claim gives the same run. */
MUST_USE Result run_claim(Request *request, const Claim *claim, Run *run);
/* A run under this manifest, as of `now`, that has no runner, files or labels yet. */
Run run_blank(const char *org, const char *id, const Manifest *manifest, SandboxMode mode, int64_t now);
/* Stores it, with the files and labels of `source` (locked; may be NULL) and its `run.started`. Flushes.
 * *taken says that another run has the id, and then nothing was done. */
MUST_USE Result run_create(Tx *tx, Run *run, const Run *source, Actor actor, bool *taken);

/* not_found for a runner of another specialist, or unless both are bound to one person or to none. A run that
 * predates binding is also seen by the person whom it names. People see every run of their org. */
MUST_USE Result run_check_visible(const Run *run, const Caller *caller);
/* That, and run_not_held unless the runner holds the run. */
MUST_USE Result run_check_holder(const Run *run, const Caller *runner);
/* The same, and notes that it has been heard from. */
MUST_USE Result run_check_held(RunEdit *edit, const Caller *runner);
MUST_USE Result run_detach(RunEdit *edit, const Caller *runner);
MUST_USE Result run_resume(RunEdit *edit, const Caller *runner);
/* The same for the run's last holder only, so that one which has slept takes nothing from its successor. */
MUST_USE Result run_reclaim(RunEdit *edit, const Caller *runner);
