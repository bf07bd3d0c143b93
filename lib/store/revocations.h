/* What operators have revoked. A revocation is for ever, and one in the system org holds in every org. */
#pragma once

#include "lib/store/row_json.h"

typedef struct {
    const char *kind;
    const char *subject;
    const char *comment;
    const char *revoked_by;
} Revocation;

/* *created is false if it stood already. */
MUST_USE Result revocations_insert(Tx *tx, const Revocation *revocation, bool *created);
/* Revokes each token that descends from the one in `revocation`; *ids are those that were not revoked yet. */
MUST_USE Result revocations_insert_issued(Tx *tx, const Revocation *revocation, Texts *ids);
/* Whether the org has a key, manifest, build, runner or token by this name. */
MUST_USE Result revocations_subject_known(Tx *tx, const char *kind, const char *subject, bool *known);
/* The runner or worker that the gateway issued this certificate to, or NULL. */
MUST_USE Result revocations_certificate_holder(Tx *tx, Hash fingerprint, const char **holder);
/* Appends descriptions to the array, newest first. `kind` and `subject` may be NULL. */
MUST_USE Result revocations_list(Db *db, const char *kind, const char *subject, ListPage *page);
extern const Shape revocation_row;

/* The kind of revocation that bars this runner or worker, or NULL. */
MUST_USE Result revocations_of_machine(Db *db, Arena *arena, const char *org, const char *name,
                                       Hash fingerprint, const char **kind);
MUST_USE Result revocations_of_machine_in(Tx *tx, const char *name, Hash fingerprint, const char **kind);
/* Those of the key ids that are revoked for the org. */
MUST_USE Result revocations_of_keys(Db *db, Arena *arena, const char *org, Texts key_ids, Texts *revoked);
