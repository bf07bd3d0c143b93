/* The table of drivers (gateway/ops/driver.h), and what they share. */
#pragma once

#include "gateway/ops/driver.h"

const Driver *driver_for(OpKind kind);

extern const Executor sandbox_executor;
extern const Driver artifact_read_driver, artifact_write_driver, artifact_edit_driver, exec_argv_driver,
    tool_call_driver, http_request_driver, browser_step_driver, exec_code_driver, session_step_driver;
/* In no row of the table: tool_call's driver hands it the calls to local MCP servers. */
extern const Driver server_call_driver;

/* For a driver's `session`. */
SessionTerms process_session_terms(const PermitTerms *terms);

/* For a driver's `redact`: these members of the result, where they are text. */
void redact_members(Arena *arena, uint32_t patterns, Json *result, Texts names);
