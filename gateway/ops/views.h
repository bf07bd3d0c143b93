/* Runs, ops and artifacts as the API shows them. */
#pragma once

#include "lib/store/artifacts.h"
#include "lib/store/ops.h"
#include "lib/store/runs.h"

Json *run_json(Arena *arena, const Run *run);

/* A result line, as far as the op's row tells it. */
Json *op_line_json(Arena *arena, const OpRecord *op);
/* The whole line; the record must have been read with its result. */
Bytes op_line(Arena *arena, const OpRecord *op);
/* See lib/ledger/ending.h. */
Json *op_ending(Arena *arena, const OpRecord *op);
/* For listings: everything about the op but its contents. */
Json *op_summary(Arena *arena, const OpRecord *op);

Json *artifact_reference(Arena *arena, const Artifact *artifact);
Json *artifact_json(Arena *arena, const Artifact *artifact);
Json *workspace_file_json(Arena *arena, const WorkspaceFile *file);
