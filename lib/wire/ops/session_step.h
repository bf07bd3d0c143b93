/* What a manifest must list for a step of a session of processes. */
#pragma once

#include "lib/wire/manifest.h"

/* A kind that allowedOps must gain before it allows this op, which need not be a step; else OP_UNSET. Listing
 * session_step or exec_code allows sessions, and whoever can open a session can close it. A request that
 * names a file needs the op that reads or writes one. */
OpKind op_kind_lacking(const Manifest *manifest, const Op *op);
