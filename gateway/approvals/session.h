/* What an approver is shown of the session that a step would run in: the programs there run on what the
 * earlier steps left, in memory as in files. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"

typedef struct {
    const char *op_id;
    const Json *ending;
    bool may_run;   /* its program may still have been running when the step was decided */
    Json *readable; /* NULL if the request is erased or too large, or is more sensitive than the step */
} EarlierStep;

typedef struct {
    const char *id;
    NetworkMode network;
    bool opens;
    LIST(EarlierStep) steps; /* oldest first */
    bool steps_truncated;    /* there are older ones */
    Json *recipient;         /* readable: the start of the process that the step writes to */
} SessionView;
extern const Shape session_view_shape;

/* For a reader who may read the step's own request. *naming becomes the op whose words name files: for a
 * write, the receiving program with the text as its input. It yields. */
MUST_USE Result session_view(const Request *request, const char *org, const OpRecord *step, Op *naming,
                             SessionView *view);
