/* What a supervisor signs about an op, and the gateway's check of it. The signature covers the result and the
 * list of outputs through their hashes, so the worker that carries them can alter nothing. */
#pragma once

#include "lib/wire/envelope.h"
#include "lib/wire/evidence.h"
#include "lib/wire/grant.h"
#include "lib/wire/workspace.h"

#define REPORT_KIND "report"
#define REPORT_VERSION 1
#define VIOLATIONS_MAX 64

typedef enum {
    VIOLATION_SYSCALL,    /* name: the call */
    VIOLATION_EXECUTABLE, /* name: a program that a child could not start */
    VIOLATION_PATH,       /* name: a file that was left out of the workspace, or could not be used */
    VIOLATION_NETWORK,    /* name: host and port */
} ViolationKind;

/* Something that the sandbox refused while the op went on. */
typedef struct {
    ViolationKind kind;
    const char *name;
    const char *reason; /* a reason's name; NULL for a syscall */
    const char *message;
} Violation;
typedef LIST(Violation) Violations;
extern const Shape violation_shape;

typedef struct {
    Hash content_hash;
    int64_t size;
} StreamOutput;

/* What an op left. Its pack is one file holding, end to end, the content of each changed file, then of each
 * unfinished one, then stdout, then stderr. A stream is kept only if the result does not hold it exactly. */
typedef struct {
    WorkspaceDelta changes;
    StreamOutput *standard_output; /* NULL if not kept */
    StreamOutput *standard_error;
    AttachedFiles attachments; /* a session's; they come last in the pack */
    WorkspaceDelta unfinished; /* the files that a stopped program wrote in output/; they join no workspace */
    Bytes started;             /* of an agent: the lines of lib/wire/started.h, */
    int64_t started_from;      /* from this offset on */
} Outputs;
extern const Shape outputs_shape;
/* Whether an op that ended for this reason is a program that its timeout or a limit stopped. */
bool op_left_unfinished(OpKind op, Reason reason);

typedef struct {
    Hash grant_hash;     /* of the grant envelope's text */
    Hash result_hash;    /* of the result's bytes, of which there may be none */
    Hash output_hash;    /* of the bytes of the Outputs; nothing left is no bytes */
    const char *reason;  /* a reason's name; NULL when the op was carried out */
    const char *message; /* with the reason */
    Violations violations;
    Evidence evidence;
    Texts
        programs; /* of a session that stays open: the steps whose programs may still have a process there */
} Report;
extern const Shape report_shape;

/* The three parts of FRAME_REPORT. */
typedef struct {
    Bytes envelope;
    Bytes result;
    Bytes outputs;
} SignedReport;

typedef struct {
    Report report;
    Result outcome; /* the report's reason and message */
    Json *result;   /* the op's `result`, not yet redacted; NULL if there is none */
    Outputs outputs;
} CheckedReport;

/* Fails with evidence_invalid unless `key` signed a complete report on this grant, covering these bytes,
 * whose confinement and cleanup are what the grant's environment demands and whose changes its mode allows.
 */
MUST_USE Result report_check(Arena *arena, const SignedReport *signed_report, PublicKey key,
                             const Grant *grant, Hash grant_hash, CheckedReport *checked);

/* Reads the Outputs of a report, unverified: for the worker, to find each blob in the pack. */
MUST_USE Result outputs_parse(Arena *arena, Bytes text, Outputs *outputs);
