/* The two artifacts that the gateway writes about a sandboxed op, for whoever looks into it later. */
#pragma once

#include "gateway/dispatch/dispatch.h"
#include "lib/wire/report.h"

/* What the sandbox refused while the op went on, and under which confinement. Nothing if it refused nothing.
 */
void denial_report_attach(Arena *arena, const Presented *presented, const Report *report, Outcome *outcome);
/* Why the outcome's verdict is evidence_invalid, with the envelope that the worker brought. */
void validation_report_attach(Arena *arena, const Presented *presented, Bytes envelope, Outcome *outcome);
