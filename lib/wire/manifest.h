/* The manifest: the signed ceiling on what one specialist of one org may do, and until when.
 * This is the document alone; policy/ceiling.h holds ops to it, and policy/lifecycle.h reads its dates. */
#pragma once

#include "lib/wire/envelope.h"
#include "lib/wire/op.h"

#define MANIFEST_KIND "manifest"
#define MANIFEST_VERSION 1
#define DEFAULT_SPECIALIST "default"

/* What one sandbox may use. Decoding fills in every default, so only the last can be zero. */
typedef struct {
    int64_t pids_max;
    int64_t memory_max_bytes;
    Json *cpu_max;      /* as written, and what is encoded: a number of CPUs, or cgroup's "QUOTA PERIOD" */
    int64_t cpu_millis; /* the same, in thousandths of a CPU; set by decoding */
    int64_t io_max;     /* bytes a second, each way */
    int64_t workspace_output_max_bytes;
    int64_t workspace_logs_max_bytes;
    int64_t workspace_tmp_max_bytes;
    int64_t workspace_files_max; /* in each writable place */
    int64_t model_tokens_max;    /* for a whole chain of runs, not a sandbox; 0 for no limit */
} Limits;
extern const Shape limits_shape; /* encodes every field that is not zero */
Limits limits_default(Arena *arena);

typedef struct {
    const char *org; /* whom it was signed for */
    const char *specialist;
    const char *runner_version;
    Environment environment;
    const char *event_schema_version;
    OpSet allowed_ops;
    Texts allowed_tools;
    Texts sorted_tools; /* the same, for manifest_allows_tool(); set by decoding */
    Texts allowed_executables;
    Texts helper_executables;
    Texts sandbox_modes; /* names, in order; see manifest_run_mode() and manifest_network_ceiling() */
    NetworkMode network_policy;
    Texts allowed_domains;        /* lower case: "host", for ports 80 and 443, or "host:port" */
    Texts allowed_address_ranges; /* private CIDR ranges that those names may resolve to */
    int64_t max_runtime_ms;
    int64_t max_output_bytes;
    int64_t grace_ms; /* max_runtime_ms when left out */
    Hash image;
    Texts runtime_paths;
    TextPairs env;
    Limits limits;
    uint32_t redact_patterns; /* bits of redact_pattern_names, for inline output and logs */
    Hash prompt_bundle_hash;
    Hash policy_hash;
    Hash tools_hash;
    Hash manifest_hash;
    int64_t created_at;
    int64_t expires_at;
    const char *schema;
    const Json *document; /* what was decoded */
} Manifest;
extern const Shape manifest_shape;

/* As an author writes it: hashes, dates, org and specialist may be missing. `culprit` may be NULL. */
MUST_USE Result manifest_decode_draft(Arena *arena, const Json *json, Manifest *manifest,
                                      const Json **culprit);
/* The names of those fields. */
extern const char *const manifest_filled_fields[];
/* A finished one: all of those are present, and manifestHash is right (else hash_mismatch). */
MUST_USE Result manifest_parse(Arena *arena, Bytes text, Manifest *manifest);
/* Of the canonical document with manifestHash left out. */
MUST_USE Result manifest_hash(const Json *document, Hash *hash);
/* Sets manifestHash in `document`, then decodes it. */
MUST_USE Result manifest_finish(Arena *arena, Json *document, Manifest *manifest);

/* The payload is the canonical document. */
Envelope manifest_sign(Arena *arena, const SigningKey *key, const Manifest *manifest);
/* Verifies (signature_invalid), then decodes. It does not look at the time. */
MUST_USE Result manifest_open(Arena *arena, const Envelope *envelope, PublicKeys trusted, Manifest *manifest);

bool manifest_allows_op(const Manifest *manifest, OpKind kind);
bool manifest_allows_tool(const Manifest *manifest, const char *name);
bool manifest_lists_mode(const Manifest *manifest, SandboxMode mode);
/* The file mode that a run gets: the one `asked` for if it is listed (else sandbox_mode_not_allowed), or for
 * NULL the first listed, or read-only. */
MUST_USE Result manifest_run_mode(const Manifest *manifest, const char *asked, SandboxMode *mode);
/* Whether network-off holds: it is listed, and before any network-proxy-only. */
bool manifest_network_off(const Manifest *manifest);
/* The most that an exec_argv may ask for in a run of this mode. */
NetworkMode manifest_network_ceiling(const Manifest *manifest, SandboxMode mode);
/* The inline bytes that an op gets: what it asked for, held to maxOutputBytes. */
int64_t manifest_output_limit(const Manifest *manifest, const Op *op);
/* Whether allowedDomains has exactly this host, in any letter case, and port. */
bool domains_allow(Texts allowed_domains, const char *host, int port);
/* What to mend in an entry of such a list; NULL if nothing. */
const char *domain_entry_flaw(Arena *arena, const char *entry);
/* The same for a path in a sandbox's read-only root, and for an entry of helperExecutables. */
const char *root_path_flaw(Arena *arena, const char *path);
const char *helper_entry_flaw(Arena *arena, const char *path);
/* Refuses a variable that no sandbox may be given. *culprit is then its value in `source`. */
MUST_USE Result env_check(TextPairs env, const Json *source, const Json **culprit);
/* Whether the path's last part names a shell, or a launcher of other programs such as env. */
bool executable_is_shell(const char *path);
