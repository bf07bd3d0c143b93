/* Importing an MCP server's tools. servers/PREFIX.json is made from the one that is there and the flags, the
 * server is listed exactly as that file describes it, and each tool that can be used becomes a definition.
 * A local server runs only in a sandbox. */
#pragma once

#include "cli/import/import.h"
#include "lib/wire/mcp_peer.h"
#include "proxy/tool.h"

/* mcp.c */

typedef enum {
    FLAGS_OF_ANY_SERVER = 1,
    FLAGS_OF_LOCAL_SERVER = 2,
    FLAGS_OF_REMOTE_SERVER = 4,
    FLAGS_OF_ACCOUNT = 8
} McpFlagKind;
/* A usage error that names the first flag of those kinds that was given. */
MUST_USE Result mcp_import_refuse_flags(const ImportOptions *options, unsigned kinds);
MUST_USE Result mcp_import(Cli *cli, const char *folder, Import *import);

/* mcp_tools.c. Pure. */

/* Fills the import's tools, skipped and reads. Its source and server are set. */
MUST_USE Result mcp_tools_define(Arena *arena, const ImportOptions *options, const McpToolList *list,
                                 Import *import);
/* Decodes a tool that has nothing but the server's members. `path` names the server's file in a failure. */
MUST_USE Result mcp_server_check(Arena *arena, const char *path, const char *name, const Json *server,
                                 Tool *tool);
bool mcp_claims_to_read(const Json *claims);

/* mcp_local.c: what a local server is given. */

/* Lays the flags over `server`, and the command if `words` has one. It starts nothing. */
MUST_USE Result mcp_local_define(Arena *arena, const ImportOptions *options, Texts words,
                                 const char *deployment, Json *server);
/* Adds what the operator may not expect of that. */
void mcp_local_caution(Arena *arena, const Json *server, Texts *notes);
/* What it is given, as labelled lines; none for a remote server or NULL. */
TextPairs mcp_server_describe(Arena *arena, const Json *server);

/* mcp_sandbox.c */

/* Lists a local server through a deployment that is made for this alone, and then removed. Yields. */
MUST_USE Result mcp_local_list(Cli *cli, const char *name, const Json *server, McpToolList *list);

/* mcp_remote.c */

/* Lists a remote server, and sets the `auth` that it turned out to need. Yields. */
MUST_USE Result mcp_remote_import(Cli *cli, const char *path, Json *server, McpToolList *list, Texts *notes);
