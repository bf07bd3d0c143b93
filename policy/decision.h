/* The decision: the manifest's ceiling, then the rules, over facts that the caller has gathered.
 * Rules are unordered: any deny wins, then require_approval, then allow, and no match is a denial. */
#pragma once

#include "lib/base/clock.h"
#include "policy/policy.h"

/* The ops that started what runs in a step's session; see policy/aliases.h. */
typedef struct {
    const Op *recipient; /* of the step's text */
    LIST(const Op *) bystanders;
} SessionPrograms;

/* Everything that a rule can test. What the op itself says (path, argv, body, network, a URL's host and so
 * on) is read from it; the rest is here. A gateway builds them only in gateway/ops/facts.c. */
typedef struct {
    const Op *op;
    const Manifest *manifest; /* the run's; it gives the specialist and the environment */
    SandboxMode mode;
    Texts run_labels;
    Texts cleared_rules; /* rules that a person has cleared for the rest of the run */

    /* It could read a sensitive artifact: its path or reference, or for a program any file of the workspace.
     */
    bool sensitive;
    /* Workspace files that it reads besides its own `path`: the one behind its reference, and for a program
     * all of them or policy_telling_paths() (needed only if policy_tests_workspace_paths()). */
    Texts read_paths;
    int64_t content_ref_size;
    /* Where links lead the op's own `path`, if elsewhere. The op must then pass under both names. */
    const char *resolved_path;
    SessionPrograms programs;

    /* For a call to a vendor, from the definition and the request that will be sent. One that is
     * left NULL, and that the op does not say, counts against the op. */
    const char *tool_effect; /* "read", "write", "export" or "model" */
    bool untrusted;          /* its definition says so of its replies */
    const char *host;
    const char *method;
    const char *url_path;
    const char *url_query;
    const Json *referenced_body; /* the `body` behind a reference */
    /* The files that it sends and saves, as named and as links resolve. An artifact that has no path goes by
     * its id. A flaw, such as a missing file, is for whoever gathered these to act on. */
    Texts sent_paths, saved_paths;
    const Result *file_flaw;
    bool body_is_file;
    int64_t reply_max; /* its definition's reply.maxBytes, or 0 */
    /* A body that is text is parsed for each decision, unless the caller has done that. NULL then means that
     * rules cannot see into it. */
    bool text_body_parsed;
    const Json *text_body;
    bool body_mislabelled; /* its Content-Type has a server read it as something other than JSON */

    /* Deciding not the op but one connection that its sandbox opens, to `host` and `port`. Add the rules of
     * the op's own approval to cleared_rules. */
    bool connection;
    int64_t port;
    /* Deciding a writing request that its sandbox holds, to `host` by `method`: see policy/browser.h. */
    bool held;
} Facts;

/* The same facts, had the op named its resolved_path. */
Facts facts_as_resolved(Arena *arena, const Facts *facts);

#define APPROVAL_LIFETIME_MS (72 * HOUR_MS)

typedef enum { ONCE_UNSET, ONCE_PER_RUN, ONCE_PER_MODEL } AskOnce;

/* What one rule asks of people. An op goes on when every one of its requirements is met. */
typedef struct {
    const char *rule_id;
    const char *description; /* may be NULL */
    Texts roles;             /* who may decide; an admin always may */
    int64_t count;           /* distinct approvers */
    int64_t expires_after_ms;
    bool clearable; /* approvers may clear the rule for the rest of the run */
    AskOnce once;   /* if set, every approval clears it */
    /* What clearing adds to the run's cleared rules, if not the rule's id: "RULE for PROFILE MODEL". */
    const char *clearance;
} Requirement;
typedef LIST(Requirement) Requirements;
extern const Shape requirement_shape;

/* A matched rule's cap on how often it may match; 0 is no cap. */
typedef struct {
    const char *rule_id;
    int64_t per_run;
    int64_t per_minute; /* across the runs of one specialist of one org */
} RuleCap;

/* Rule ids for what no rule of the policy decided. An author's ids cannot take this form. */
#define RULE_MANIFEST "(manifest)"
#define RULE_DEFAULT "(default)"
#define RULE_BROWSER "(browser)"
#define RULE_SESSION "(session)" /* closing one needs no rule */

/* It points into the arena given and into the policy. Zeroed, it denies. */
typedef struct {
    Effect effect;
    const char *rule_id;
    Hash policy_hash;
    Reason reason;             /* of a denial; otherwise REASON_OK */
    const char *message;       /* for the agent; NULL when allowed */
    Texts add_labels;          /* new to the run: add them with the decision, whatever its effect */
    bool mark_sensitive;       /* the op's artifacts are sensitive */
    Texts cleared_by;          /* those of the cleared rules without which it would have asked */
    Requirements requirements; /* with EFFECT_REQUIRE_APPROVAL */
    LIST(RuleCap) caps;        /* unless denied: the caller counts these; see decision_apply_cap() */
} Decision;

Decision policy_decide(Arena *arena, const Policy *policy, const Facts *facts);
/* The rules alone, for trying them out. */
Decision policy_apply_rules(Arena *arena, const Policy *policy, const Facts *facts);

/* For what is no op but reveals as much as this one: rules may stop, hold or label it, but none need allow
 * it. An allowing decision may have no rule id. */
Decision policy_restrict(Arena *arena, const Policy *policy, const Facts *facts);

/* Whether the op needs a person only for the request that it is going to hold. It can then go ahead as far as
 * that request, so that they are asked once, and see what would be sent. */
bool policy_asks_later(Arena *arena, const Policy *policy, const Facts *facts);
/* Whether this is a held request that rules did not count when its op arrived. */
bool policy_counts_again(const Facts *facts);

/* Turns the decision into a denial if the cap is used up by this many earlier matches. */
void decision_apply_cap(Arena *arena, Decision *decision, const RuleCap *cap, int64_t in_run,
                        int64_t in_last_minute);

/* Whether a deny rule of this policy stops the op, for an approval given under an older one. */
bool policy_forbids(Arena *arena, const Policy *policy, const Facts *facts, Decision *denial);

Json *decision_encode(Arena *arena, const Decision *decision);
extern const Shape decision_shape;
/* An array with what each rule made of the op, and why. Slow: it visits every rule. */
Json *policy_explain(Arena *arena, const Policy *policy, const Facts *facts);
