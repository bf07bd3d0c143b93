/* A policy, compiled once from its document and then only read. Compiling is the costly part, so keep the
 * result by its hash; policy/decision.h applies it. */
#pragma once

#include "lib/wire/manifest.h"

#define POLICY_RULES_MAX 100000 /* the most that a gateway can be set to take */

typedef struct Policy Policy;

typedef enum { EFFECT_DENY, EFFECT_REQUIRE_APPROVAL, EFFECT_ALLOW } Effect;
extern const char *const effect_names[];

#define LABEL_ADVICE "a label has 1 to 64 letters, digits and _ - . :"
bool label_valid(const char *label);

/* One of the `tests` that an author keeps beside the rules: an op, its circumstances, and what should happen.
 */
typedef struct {
    const char *name;
    Json *source; /* the op as written */
    Op op;
    Texts run_labels;
    unsigned redaction_level; /* an index into redaction_level_names */
    Texts files;
    const char *specialist;
    Environment environment;
    const char *tool_effect;
    bool untrusted;
    const OpAgent *agent;
    Texts cleared_rules;
    const char *host;
    Effect expect;
    const char *rule_id;
    Texts adds_labels;
} Example;
typedef LIST(Example) Examples;

/* Fails with invalid_request or too_large, naming the rule, the field and the fix; *culprit, if given, is the
 * value at fault. The policy lives in `arena` and points into `document`. */
MUST_USE Result policy_compile(Arena *arena, const Json *document, const Policy **policy,
                               const Json **culprit);

/* The document for one org: the shared one with that org's `rules` (an array, or NULL) added. This is what
 * is hashed and published. */
Json *policy_with_rules(Arena *arena, const Json *document, const Json *rules);

Hash policy_hash(const Policy *policy);
const Json *policy_document(const Policy *policy);
Examples policy_examples(const Policy *policy);
/* Whether a `path` test can meet an exec_argv, or a local MCP server's call, so that Facts.read_paths must
 * list its files. */
bool policy_tests_workspace_paths(const Policy *policy, bool of_server);
/* Those of a workspace's paths that stand for all of them: as Facts.read_paths of an exec_argv they give the
 * same decision. At most two for each `path` test, unless a pattern is too costly to search, when it is all
 * of them. */
Texts policy_telling_paths(Arena *arena, const Policy *policy, Texts paths);
/* JSON Schema of the document. */
Json *policy_schema(Arena *arena);
