/* A config folder (manifest.json, policy.json, tools/, servers/ and orgs/), and what it comes to for one org.
 * Every failure names the file, the place, the field and the fix. Nothing here talks to a gateway. */
#pragma once

#include "cli/config/source.h"
#include "policy/policy.h"
#include "proxy/tool.h"

typedef struct {
    const char *org;
    Source source;
    const char *schema;
    const char *description;
    TextPairs vars;
    Json *rules;
} OrgFile;
extern const Shape org_file_shape;

typedef struct {
    Source manifest; /* empty when only a policy file was loaded */
    Source policy;
    LIST(Source) tools;
    LIST(Source) servers;
    LIST(OrgFile) orgs;
} ConfigFolder;

MUST_USE Result config_load(Arena *arena, const char *path, ConfigFolder *folder);
/* For the author's tools: a folder, or a policy file, which is read with the folder around it if that has a
 * manifest. */
MUST_USE Result config_load_draft(Arena *arena, const char *path, ConfigFolder *folder);

typedef struct {
    const ConfigFolder *folder;
    const OrgFile *org_file; /* may be NULL */
    Manifest manifest;       /* a draft, with its org, specialist and hashes but perhaps no dates */
    const Policy *policy;
    Tools tools;
} Config;

/* With a NULL org, the shared part alone. A NULL specialist is the manifest's, else the default one. */
MUST_USE Result config_for(Arena *arena, const ConfigFolder *folder, const char *org, const char *specialist,
                           Config *config);
/* The file and place of a value of the policy. */
const char *config_policy_place(Arena *arena, const Config *config, const Json *value);
/* The manifest with the dates that it lacks, and its hash. */
MUST_USE Result config_finish(Arena *arena, const Config *config, int64_t now, int64_t lifetime_ms,
                              Manifest *manifest);
