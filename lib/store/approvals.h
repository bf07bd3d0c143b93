/* Approvals as rows, each read in one statement with its op, its run and its votes. What was asked for never
 * changes, votes are only added, and an approval closes once. What returns a Result yields. */
#pragma once

#include "lib/store/row_json.h"
#include "lib/store/workspaces.h"
#include "policy/decision.h"

typedef enum {
    APPROVAL_UNSET,
    APPROVAL_PENDING,
    APPROVAL_APPROVED,
    APPROVAL_DENIED,
    APPROVAL_EXPIRED,
    APPROVAL_VOIDED
} ApprovalState;
extern const char *const approval_state_names[];

typedef struct {
    const char *person;
    const char *role;
    const char *token_id;
    bool approves;
    bool clears;
    const char *comment;
    int64_t time;
    int64_t revoked_at; /* when the token that cast it was revoked, if it has been */
    bool revoked;       /* that came before the approval was decided */
    bool in_batch;      /* cast with others; not stored */
    Texts aliases;      /* the person's other names */
} Vote;

typedef struct {
    const char *org;
    const char *id;
    const char *run_id;
    const char *op_id;
    int64_t workspace_version;
    Hash workspace_hash;
    Requirements requirements;
    int64_t created_at;
    int64_t expires_at;
    ApprovalState state;
    const char *reason;
    int64_t decided_at;
    bool refers; /* what would happen lies partly outside the request: in a file, an artifact or a page */

    /* The rest is only read. */
    LIST(Vote) votes;
    const char *op;
    const char *tool;
    const char *correlation_id;
    const char *op_status;
    Hash request_hash; /* absent once erased */
    Bytes request;     /* absent too in a listing, if it is large or sensitive */
    int64_t request_size;
    bool sensitive;
    const char *specialist;
    const char *on_behalf_of;
    bool on_behalf_of_verified;
    Texts run_labels;
    Hash manifest_hash;
    Hash policy_hash;
    int64_t run_ends_at; /* the manifest's expiry and grace, which no pause extends */
    const char *revoked; /* what revocation_of() says of the run */
    int64_t read_at;
    Bytes requirements_json, votes_json; /* the two lists as the database has them */
} Approval;
typedef LIST(Approval) Approvals;

void approval_insert(Tx *tx, const Approval *approval);
/* Does nothing unless it is pending. `reason` may be NULL. */
void approval_close(Tx *tx, const char *id, ApprovalState state, const char *reason);
void approval_add_vote(Tx *tx, const char *id, const Vote *vote);

/* Both flush, and fail with not_found. The first takes its run's row lock and leaves the request out. */
MUST_USE Result approval_lock(Tx *tx, const char *id, Approval *approval);
MUST_USE Result approval_find(Tx *tx, const char *id, Approval *approval);

typedef struct {
    ApprovalState state;
    bool newest_first;
    const char *id;
    const char *run_id;
    const char *after; /* the id that ended the previous page */
    int64_t limit;
    int64_t request_max;
} ApprovalFilter;

/* Appends to `approvals`. */
MUST_USE Result approvals_list(Db *db, Arena *arena, const char *org, const ApprovalFilter *filter,
                               Approvals *approvals);
/* In every org, those that are pending and past their time. Only `org` and `id` are filled in. */
MUST_USE Result approvals_due(Db *db, Arena *arena, int64_t limit, Approvals *approvals);
/* These three flush. */
MUST_USE Result snapshot_links(Tx *tx, const char *run_id, int64_t version, int64_t limit,
                               WorkspaceFiles *links);
/* The files and links whose paths match a POSIX regular expression. */
MUST_USE Result snapshot_matching(Tx *tx, const char *run_id, int64_t version, const char *pattern,
                                  int64_t limit, WorkspaceFiles *files);
/* By path: the files at `paths`, and then those beneath `folders`. */
MUST_USE Result snapshot_files_at(Tx *tx, const char *run_id, int64_t version, Texts paths, Texts folders,
                                  int64_t limit, WorkspaceFiles *files);
/* Appends the first files of its snapshot to an array, each with an artifact that holds those bytes. */
MUST_USE Result approval_files(Db *db, const Approval *approval, WorkspaceView view, int64_t limit,
                               Json *files);
extern const Shape snapshot_file_row;
