/* Bootstrap tokens, the runners that they became, and the certificates that the gateway issued. */
#pragma once

#include "lib/store/people.h"

typedef struct {
    const char *org;
    const char *id;
    const char *specialist;
    Hash build;
    int64_t expires_at;
    const char *on_behalf_of; /* NULL unless it is bound to a person */
} BootstrapToken;

/* Fills in the specialist and the expiry. runner_unknown if the org has no such build. *revoked says whether
 * the build is. */
MUST_USE Result bootstrap_tokens_insert(Tx *tx, BootstrapToken *token, Hash secret_hash, int64_t lifetime_ms,
                                        const char *created_by, const char *issuer_id, SignInBound bound,
                                        bool *revoked);
/* Whether a gateway from before runners were bound still uses the database. */
MUST_USE Result earlier_gateway_connected(Db *db, bool *connected);
/* NULL if no org has it. */
MUST_USE Result bootstrap_tokens_org(Db *db, Arena *arena, Hash secret_hash, const char **org);

typedef struct {
    BootstrapToken token;
    const char *runner_id; /* whoever used the token first */
    Hash request_hash;     /* and with which certificate request */
    const char *revoked;
    int64_t now;
} RunnerEnrolment;

/* Makes the token this runner's unless it is another's, and says how things then stand. */
MUST_USE Result runners_enrol(Tx *tx, Hash secret_hash, const char *runner_id, Hash request_hash,
                              RunnerEnrolment *enrolment);

typedef struct {
    const char *runner_id;
    const char *specialist;
    Hash runner_hash;
    const char *build_name;
    const char *build_id;
    Hash manifest_hash; /* absent before the first registration */
    Hash policy_hash;
    const char *runner_version;
    Texts supported_ops;
    const char *sandbox_mode; /* may be NULL */
    int64_t booted_at;
} Registration;

typedef struct {
    Registration registration;
    Hash sealed_manifest;
    Hash newest_manifest; /* its specialist's */
    Hash newest_policy;
    const char *revoked; /* the runner, or the manifest that was asked about */
    int64_t now;
} StoredRunner;

/* runner_unknown if it never enrolled. */
MUST_USE Result runners_find(Db *db, Arena *arena, const char *org, const char *id, Hash manifest_hash,
                             StoredRunner *runner);
void runners_register(Tx *tx, const Registration *registration);

typedef struct {
    const char *specialist;
    const char *before; /* an id */
    int64_t limit;
} RunnerFilter;

/* Appends descriptions to the array, newest first. */
MUST_USE Result runners_list(Db *db, const char *org, const RunnerFilter *filter, Json *runners);
extern const Shape runner_row;

/* `renewable` is whether it may still be renewed once it has ended. */
void certificates_insert(Tx *tx, Hash fingerprint, const char *holder, Texts hosts, int64_t expires_at,
                         bool renewable);
/* Notes that it is being renewed with this certificate request. If it has `ended`, *renewed is false unless
 * it is renewable and has been renewed with no other. Flushes. */
MUST_USE Result certificates_renew(Tx *tx, Hash fingerprint, bool ended, Hash request_hash, bool *renewed);
