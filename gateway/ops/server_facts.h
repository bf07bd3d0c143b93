/* The files that rules judge a local MCP server's call on: those in the folders that it is shown, as for any
 * session, and no others. It yields. */
#pragma once

#include "gateway/ops/facts.h"

/* `run` is as the op sees it. Completes loaded->session. */
MUST_USE Result server_facts_load(Tx *tx, const FactsQuery *query, const Run *run, FactsLoaded *loaded);
