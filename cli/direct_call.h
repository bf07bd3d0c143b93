/* Calling a vendor from this machine, with no gateway, policy or record. Everything yields. */
#pragma once

#include "cli/command.h"
#include "cli/config/source.h"
#include "lib/wire/mcp_peer.h"
#include "proxy/vendor.h"

typedef struct {
    const char *secret_file; /* the value of the tool's secret; may be NULL */
    const char *ca_file;     /* may be NULL */
    const FileStore *files;  /* for a tool that sends or keeps any */
    Bytes secret;            /* in place of secret_file */
} DirectAccess;

/* Fails only if the call could not be begun; *verdict says how it went. *result is an op's, or NULL. */
MUST_USE Result direct_call(Cli *cli, DirectAccess access, const Call *call, Result *verdict, Json **result);

/* The tools of the remote server that a servers/NAME.json describes. If its tokens are kept in the gateway,
 * the secret is an access token, or may be left out. After a 401 or 403, *challenge is the server's
 * WWW-Authenticate, or ""; otherwise it is NULL. */
MUST_USE Result direct_list(Cli *cli, DirectAccess access, const char *name, const Source *server,
                            McpToolList *list, const char **challenge);
