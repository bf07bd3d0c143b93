/* What the ledger says of runs, ops and their artifacts. An event carries ids, hashes and decisions, never
 * contents, and is queued in the transaction of the change that it records. Only file_records_add() yields.
 */
#pragma once

#include "gateway/ops/edit.h"
#include "lib/wire/event.h"

#define SYSTEM_ACTOR ((Actor){"gateway", "system"})

/* With the run's ids and hashes, and its runner as the actor. */
Event run_event(const Run *run, const char *type);
void run_record(Tx *tx, const Run *run, const char *type, const Json *details);
Event op_event(const RunEdit *edit, const OpRecord *op, const char *type);
/* An object for an event's details, which starts with what every event of this op has. */
Json *op_details(const RunEdit *edit, const OpRecord *op);

/* Such as "sandbox.exec.started", for "started". */
const char *attempt_event_type(const RunEdit *edit, const OpRecord *op, const char *what);

/* Adds these to the run's labels, with an event if any is new. `op` may be NULL. */
void run_add_labels(RunEdit *edit, const OpRecord *op, Texts labels);
/* Replaces *texts with a longer copy that also has these, each once; returns the ones that were new. */
Texts texts_extend(Arena *arena, Texts *texts, Texts more);

/* Adds the artifact and its event; returns the reference that results and events carry. `op` may be NULL. */
Json *artifact_record(RunEdit *edit, const OpRecord *op, Artifact *artifact);

/* The files of one op or upload. A few get an event each. Many share one (lib/ledger/file_list.h), and go to
 * the database as they come, so that they cost no memory. */
typedef struct {
    RunEdit *edit;
    const OpRecord *op; /* NULL for an upload */
    bool shared;        /* they have one event */
    Arena *arena;       /* of `unsent` */
    Artifacts unsent;
    const char *first_id;
    int64_t count, bytes;
    Hasher list;
} FileRecords;

#define AUTO_FILE_RECORDS __attribute__((cleanup(file_records_cleanup)))
FileRecords file_records_begin(RunEdit *edit, const OpRecord *op, size_t count);
/* Gives the artifact its id, which lasts as long as the edit if `kept`. It may yield. */
MUST_USE Result file_records_add(FileRecords *records, Artifact *artifact, bool kept);
void file_records_finish(FileRecords *records);
void file_records_cleanup(FileRecords *records);
