/* Runs, ops and artifacts as the API shows them, each encoded by the table that also describes it. The line
 * of an op that has ended is stored and hashed, so its members and their order are part of the record. Pure.
 */
#pragma once

#include "lib/ledger/ending.h"
#include "lib/store/artifacts.h"
#include "lib/store/endings.h"
#include "lib/store/model_tokens.h"
#include "lib/store/ops.h"
#include "lib/store/runs.h"
#include "lib/wire/reply.h"

extern const Shape run_shape, op_line_shape, op_summary_shape, artifact_reference_shape, artifact_shape,
    workspace_file_shape;

/* The `modelTokens` of a run that is shown by itself. */
typedef struct {
    ModelTokens own;
    int64_t chain;
    int64_t max;
} RunTokens;
extern const Shape run_tokens_shape;

/* `endings` may be NULL. */
Json *run_json(Arena *arena, const Run *run, const EndingCounts *endings);

/* What a result line says beyond the op's row. */
typedef struct {
    const Json *artifacts;
    bool erased;
    const char *event_type;
    const char *message;
    const char *warning;
    const Json *result;
    const Json *evidence;
} LineContents;

Bytes op_line_write(Arena *arena, const OpRecord *op, LineContents contents);
/* The stored line, or one that says why there is none. The record must have been read with its result. */
Bytes op_line(Arena *arena, const OpRecord *op);
/* See lib/ledger/ending.h. */
Json *op_ending(Arena *arena, const OpRecord *op);
/* For listings: everything about the op but its contents. */
Json *op_summary(Arena *arena, const OpRecord *op);

Json *artifact_reference(Arena *arena, const Artifact *artifact);
Json *artifact_json(Arena *arena, const Artifact *artifact);
Json *workspace_file_json(Arena *arena, const WorkspaceFile *file);
