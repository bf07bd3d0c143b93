/* The client's side of MCP on stdio, message by message. */
#pragma once

#include "tests/support/sleeper.h"

#define STATELESS_META \
    "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'," \
    "'io.modelcontextprotocol/clientCapabilities':{}}"

/* Sends one line, with ' for ", and returns the next. */
Json *exchange(Background *server, const char *message);
const char *call_message(int id, const char *tool, const char *arguments);
/* The result of a tools/call. */
Json *call(Background *server, const char *tool, const char *arguments);
/* Repeats the call for as long as it is pending. */
Json *await_call(Background *server, const char *tool, const char *arguments);
/* The arguments of python_op(). */
const char *python_arguments(const char *code);
