/* Deciding approvals and showing them; gateway/ops/asking.h is where an op asks for one. An approval is given
 * only when each of its rules has enough different people of its roles, none of whom may be the one for whom
 * the run acts. A verdict commits together with its event and the op's new state. Whatever takes a Gateway or
 * a Request can yield. */
#pragma once

#include "gateway/approvals/session.h"
#include "gateway/frame/gateway.h"
#include "gateway/ops/asking.h"
#include "gateway/ops/named_files.h"
#include "lib/store/artifacts.h"

/* A list leaves out a larger request. */
#define LISTED_REQUEST_MAX (16 * KIB)

/* Who counts, and for what. Pure. */
bool requirement_admits(const Requirement *requirement, const char *role);
/* The different people whose approval stands for it; with `clearing`, only those who also cleared the rule.
 */
int64_t requirement_approvers(const Requirement *requirement, const Approval *approval, bool clearing);
/* Whether this approving vote is left out, because nothing shows that its person is not the one for whom the
 * run acts, or another who has approved. */
bool vote_is_unmatched(const Approval *approval, const Vote *vote);
/* Whether it has a part in the decision, or would have. */
bool vote_counts(const Approval *approval, const Vote *vote);
/* How many more people must approve, at the least. */
int64_t approval_shortfall(const Approval *approval);
/* Why this vote cannot be cast now: forbidden, self_approval, already_decided, approval_expired,
 * approval_voided, or invalid_request for clearing what no rule lets be cleared. */
MUST_USE Result approval_admits_vote(const Approval *approval, const Vote *vote);

/* Records the vote and, if it decides the approval, lets the op go on or fails it. `request_hash`, if
 * present, must be the request's. *approval is as it then stands. */
MUST_USE Result approval_vote(Gateway *gateway, Arena *arena, const char *org, const char *id, Vote vote,
                              Hash request_hash, Approval *approval);
/* Does nothing unless it is pending and past its time. */
MUST_USE Result approval_expire(Gateway *gateway, const char *org, const char *id);

typedef struct {
    const char *path;
    Blob blob;
    bool sensitive, can_read;
} ApprovalFile;

/* What takes more reading than an approval's row. All but the first needs approval_shows_request(). */
typedef struct {
    const Json *op_ending;
    bool shown;
    Json *files; /* of the snapshot */
    bool files_truncated;
    NamedFiles named;
    LIST(ApprovalFile) named_files; /* those, and the artifact that the request refers to */
    const Artifact *reference;
    const struct CallView *call;
    Hash screenshot;
    SessionView *session; /* of a step */
    Json *readable;
    const char *account; /* whose own credential the call uses, if anyone's */
} ApprovalDetails;

/* The second leaves out `can_read`. */
extern const Shape approval_shape, approval_file_shape;
/* Whether the request is still kept, and this person may read it. */
bool approval_shows_request(const Approval *approval, const Caller *caller);
/* The caller records the reading of a sensitive request first. */
MUST_USE Result approval_details(const Request *request, const Approval *approval, ApprovalDetails *details);
/* As this person may see it. `details` may be NULL. */
Json *approval_encode(Arena *arena, const Approval *approval, const Caller *caller,
                      const ApprovalDetails *details);
/* For a list: adds `readable`, if the view has the request. */
MUST_USE Result approval_add_readable(Gateway *gateway, Json *view);
