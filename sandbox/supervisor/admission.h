/* Admission: whether what a worker sent is a genuine grant for this start of this supervisor, unused, with
 * the request and the delta that it names. The request itself is never parsed here: that is the shell's job.
 * Nothing here yields, so two connections cannot use one nonce. */
#pragma once

#include "lib/wire/grant.h"
#include "lib/wire/supervision.h"

typedef struct {
    const char *start_id;
    PublicKeys trusted;
    Shortfalls shortfalls; /* any bars production */
    Map *nonces;           /* of grants that were used and have not expired, oldest first */
    int64_t now;           /* never goes back, so a forgotten nonce stays expired */
} Admission;

typedef struct {
    Bytes grant_text;
    Bytes request;
    Grant grant;
    WorkspaceDelta delta;
    int64_t admitted_at;
} AdmittedOp;

/* From a FRAME_RUN. Uses the grant up. */
MUST_USE Result admit(Arena *arena, Admission *admission, const Frame *frame, int64_t now, AdmittedOp *order);
void admission_close(Admission *admission);
