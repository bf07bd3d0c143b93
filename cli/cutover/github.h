/* Asking GitHub's REST API how a commit's CI checks ended. */
#pragma once

#include "lib/base/loop.h"
#include "sandbox/readiness/attestation.h"

typedef struct {
    const char *api_url;
    const char *repository; /* OWNER/NAME */
    const char *token_file; /* optional for a public repository */
    const char *ca_file;    /* optional */
} GitHub;

/* The latest runs of the required checks, whatever their outcome. */
MUST_USE Result github_check_runs(Loop *loop, Arena *arena, const GitHub *github, const char *commit,
                                  CheckRuns *runs);
