/* Published manifests with their policy and tools, decoded once and cached by hash. Each is checked against
 * the trusted keys and its own hashes when it is loaded, so writing to the database is not enough to publish.
 * A miss starts a transaction of its own and yields, so call these outside any other. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runners.h"
#include "policy/policy.h"
#include "proxy/tool.h"

/* Read-only. Whether it has expired or been revoked is for the caller to ask. */
typedef struct {
    Manifest manifest;
    const Policy *policy;
    Tools tools;
    size_t size; /* of the policy's and the tools' text */
} Publication;

/* The publication lasts at least as long as `arena`. not_found if this org never published it. */
MUST_USE Result publication_get(Gateway *gateway, Arena *arena, const char *org, Hash manifest_hash,
                                const Publication **publication);
/* For showing what happened, which outlasts the key that signed the manifest: *publication is then NULL. */
MUST_USE Result publication_on_record(Gateway *gateway, Arena *arena, const char *org, Hash manifest_hash,
                                      const Publication **publication);
/* The tool or profile that the op names, or NULL; `publication` may be NULL too. */
const Tool *publication_tool(const Publication *publication, const Op *op);
/* The text of {"tools": [...]}, with those that the manifest allows. Yields. */
Bytes publication_listing(MemoryClaim *claim, Arena *arena, const Publication *publication);
/* A specialist's newest, as of this call: one round trip, shared with every other caller of that moment.
 * Inside a transaction, read specialists.manifest_hash instead. */
MUST_USE Result publication_current(Gateway *gateway, Arena *arena, const char *org, const char *specialist,
                                    const Publication **publication);
/* The same for the request's org, as of when its caller was let in: usually no round trip at all. */
MUST_USE Result request_publication(const Request *request, const char *specialist,
                                    const Publication **publication);

/* What the calling runner last registered, which gives a run its provenance. Fails with runner_unknown if the
 * caller has not registered, manifest_stale if it registered with another manifest than `manifest_hash`, and
 * policy_stale if the newest publication has another policy. An older manifest under the same policy stays
 * good until it expires. Expiry and revocation are left to the claim's own transaction. */
MUST_USE Result runner_for_claim(Request *request, Hash manifest_hash, Registration *registration,
                                 const Publication **publication);

/* Checks that the documents are valid and are the ones that the manifest names. Pure, and for claim_work().
 */
MUST_USE Result publication_assemble(Arena *arena, const Manifest *manifest, const Json *policy,
                                     const Json *tools, Publication *publication);
