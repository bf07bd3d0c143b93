/* Artifacts: the record of each file that came into a run or that an op produced. The bytes are blobs. */
#pragma once

#include "lib/store/blobs.h"

typedef enum {
    ARTIFACT_UNSET,
    ARTIFACT_INPUT,
    ARTIFACT_OUTPUT,
    ARTIFACT_STDOUT,
    ARTIFACT_STDERR,
    ARTIFACT_LOG,
    ARTIFACT_SCREENSHOT,
    ARTIFACT_TRACE,
    ARTIFACT_VALIDATION_REPORT,
    ARTIFACT_DENIAL_REPORT,
} ArtifactKind;
extern const char *const artifact_kind_names[];

typedef struct {
    const char *id;
    int64_t number; /* orders a listing */
    const char *run_id;
    const char *op_id; /* NULL for an upload */
    ArtifactKind kind;
    const char *label;
    const char *path; /* NULL outside the workspace */
    Blob blob;
    bool sensitive;
    Bytes metadata; /* a JSON object, or absent */
    int64_t created_at;
} Artifact;
typedef LIST(Artifact) Artifacts;

void artifacts_insert(Tx *tx, Artifacts artifacts);
MUST_USE Result artifact_find(Db *db, Arena *arena, const char *org, const char *id, Artifact *artifact);
MUST_USE Result artifact_find_in(Tx *tx, const char *id, Artifact *artifact); /* flushes */
MUST_USE Result artifact_missing(const char *id);
/* Replaces each of one run's uploads with an earlier one that is like it in all but its id and time, if there
 * is one. They have no ids yet, and no two have the same path. Flushes. */
MUST_USE Result artifacts_find_twins(Tx *tx, Artifacts uploads);

/* The approval of the newest approved op that wrote these bytes to this path in the run, or NULL. Flushes. */
MUST_USE Result artifact_approval(Tx *tx, const char *run_id, const char *path, Hash hash, const char **id);

typedef struct {
    const char *run_id;
    const char *op_id;
    ArtifactKind kind;
    int64_t after; /* a number */
    int64_t limit;
    bool without_home; /* an agent's */
} ArtifactFilter;

MUST_USE Result artifacts_list(Db *db, Arena *arena, const char *org, const ArtifactFilter *filter,
                               Artifacts *artifacts);

#define HELD_REQUEST_LABEL "held-request.json"

typedef struct {
    Hash request; /* blobs; absent if there is none */
    Hash screenshot;
} HeldBlobs;

/* What the op held for this approval, or for a NULL id what it held last. */
MUST_USE Result artifacts_find_held(Db *db, Arena *arena, const char *org, const char *run_id,
                                    const char *op_id, const char *approval_id, HeldBlobs *held);
