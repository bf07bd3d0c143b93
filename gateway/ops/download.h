/* A runner's download gives the agent what an artifact_read would, so the rules on reading hold for it. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"

typedef struct {
    const char *path; /* NULL for an artifact that an op's own decision covers, such as its stdout */
    Hash hash;
    bool sensitive;
    const Json *reference; /* what events say of it */
} Download;

/* policy_denied, on the record, if a rule denies the read or wants a person who has not been asked. Commits
 * the rules' labels first. People are held to their roles instead, so for them it does nothing. */
MUST_USE Result download_decide(Request *request, const Run *run, const Download *download);
/* Whether the rules allow it and add no label, so that there would be nothing to record. Changes nothing. */
MUST_USE Result download_is_plain(Request *request, const Run *run, const Download *download, bool *plain);
