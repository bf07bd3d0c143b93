/* The programs that an agent has started, as a report on its session lists them (lib/wire/started.h). Each is
 * recorded once, however often it is reported. Arguments may hold anything, so they are kept in an artifact,
 * which can be erased, and events have only paths. Many programs in one report share an event. Nothing here
 * yields. */
#pragma once

#include "gateway/ops/session_memory.h"
#include "gateway/ops/terms.h"

/* Under the step that brought the report, or for a closing the one that opened the session. It advances
 * session->recorded, which the caller stores; `session` is NULL if it has been forgotten. */
void started_programs_record(RunEdit *edit, const OpRecord *op, SessionMemory *session,
                             const Outcome *outcome);
