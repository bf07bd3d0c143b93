/* servers/NAME.json: what the tools of one MCP server share. It is laid into each of them before that is
 * decoded and hashed, so a published definition is whole by itself. A tool's own member wins, except that
 * both `redact`s apply. */
#pragma once

#include "cli/config/source.h"
#include "proxy/tool.h"

/* Refuses a member that a server cannot have. Values are checked with each tool. */
MUST_USE Result server_file_load(Arena *arena, const char *path, Source *server);
Json *server_file_schema(Arena *arena);

/* The file that a tool's file names, beside its folder; NULL if it names none. */
const char *server_file_of(Arena *arena, const Source *tool);

const Json *tool_with_server(Arena *arena, const Json *tool, const Json *server);
/* Decodes a tool's file with its server's, which may be NULL, and an org's vars. A failure names the file and
 * the place at fault. */
MUST_USE Result tool_file_decode(Arena *arena, const Source *source, const Source *server, TextPairs vars,
                                 Tool *tool);
