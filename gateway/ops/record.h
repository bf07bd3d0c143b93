/* What the ledger says of runs and ops, and an op's moves from status to status. */
#pragma once

#include "gateway/ops/edit.h"

#define SYSTEM_ACTOR ((Actor){"gateway", "system"})
/* Hints (lib/store/hints.h): some running attempt must stop; this op has a new status or more output. */
#define STOPS_TOPIC "attempt-stops"
const char *op_topic(Arena *arena, const char *org, const char *run_id, const char *op_id);

/* With the run's ids and hashes, and its runner as the actor. */
Event run_event(const Run *run, const char *type);
Event op_event(const RunEdit *edit, const OpRecord *op, const char *type);
/* An object for an event's details, which starts with what every event of this op has. */
Json *op_details(const RunEdit *edit, const OpRecord *op);

/* Keeps the run's counts and its paused clock in step, and tells whoever waits for the op. */
void op_move(RunEdit *edit, OpRecord *op, OpStatus status);
/* Moves it to `running` under a new attempt and lease. */
void op_begin_attempt(RunEdit *edit, OpRecord *op, const char *token, int64_t lease_ms);

typedef struct {
    Result verdict;
    OpStatus status;  /* if left unset, it follows from the reason */
    bool carried_out; /* an executor had it, so there is a finishing event */
    const Json *result;
    const Json *evidence;
    const Json *artifacts; /* references */
    const Json *details;
    OptionalInt exit_code;
    const Actor *actor; /* if not the runner */
} Conclusion;

/* Gives the op its final status, its result line and its closing events. */
void op_conclude(RunEdit *edit, OpRecord *op, const Conclusion *conclusion);
/* The event of a refusal that leaves no op behind, and its `denied` line. */
Bytes op_refuse_unstored(RunEdit *edit, const OpRecord *op, Result refusal);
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
