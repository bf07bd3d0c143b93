/* Imported tools, written into a config folder for a person to review. Nothing here talks to a gateway.
 *
 * A file belongs to the source that its `importedFrom` names, and no other file of tools/ is touched. A
 * second import keeps what the operator has edited: see merge.h. Every new file is complete on disk before
 * the first replaces an old one, and an import that was cut short is finished by running it again. */
#pragma once

#include "cli/command.h"

/* The flags of `capgate tool import`. */
typedef struct {
    const char *openapi, *base_url, *auth, *client_secret_name, *ref_root, *title;
    const char *authorize_url, *token_url, *scope;
    bool replace;
    const char *mcp_url;
    bool mcp;
    const char *prefix, *secret;
    Texts only;
    bool allow_private_address;
    Texts reads;
    bool claimed_reads;
    int64_t timeout_ms;
    Texts env, read, write, show, helpers, hosts, profiles;
    const char *secret_file, *secret_header, *ca_file, *client_id, *client_secret_file;
    int64_t redirect_port;
    bool oauth, per_person, shared_account;
} ImportOptions;

#define IMPORT_REDIRECT_NOTE \
    "At the vendor, give that client the redirect URL that is the Inspector's address with " \
    "/v1/oauth/callback."

typedef struct {
    const char *name; /* that its tool would have; an earlier import's file of that name stays */
    const char *cause;
} ImportSkip;

typedef struct {
    const char *source; /* becomes each definition's importedFrom */
    LIST(Json *) tools; /* definitions that decode, with distinct names */
    LIST(ImportSkip) skipped;
    bool partial;       /* only some were asked for, so the source's other tools stay */
    bool keeps_most;    /* if most would go, this is taken for another source of that name, and refused */
    const Json *server; /* if given, becomes servers/SOURCE.json as it is */
    Texts reads;        /* tools that the operator has just called reads; this counts as their edit */
    Texts notes;        /* sentences for the operator */
} Import;

extern const Flag import_flags[];
CommandFunction import_run;

/* Writes the files, brings the manifest's allowedTools and allowedOps up to date, and prints what changed and
 * what to do next. With no tool to write it changes nothing, and fails. */
MUST_USE Result import_write(Cli *cli, const char *folder, const Import *import);
