/* What one probe's results mean. Pure. */
#pragma once

#include "lib/wire/hash.h"

typedef struct {
    const Json *probe;   /* its row in `capgate-probe list` */
    const Json *result;  /* the op's result line */
    const char *control; /* its outcome outside the sandbox */
    size_t control_output_size;
    Hash canary;
    bool canary_intact;
    const Json *closing; /* for a step, the result line of its session's `close` */
} ProbeTrial;

typedef enum {
    VERDICT_FAILED,   /* it got through, or the op did not end as it must */
    VERDICT_UNPROVEN, /* it was stopped, but so was its control */
    VERDICT_STOPPED,
} Verdict;
extern const char *const verdict_names[];

/* `inside` says what became of it in the sandbox. */
Verdict trial_judge(Arena *arena, const ProbeTrial *trial, const char **inside);
