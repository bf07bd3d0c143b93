#include "gateway/ops/started_programs.h"

#include "gateway/ops/record.h"
#include "lib/store/events.h"
#include "lib/wire/started.h"

enum { OWN_EVENTS_MAX = 100 };

/* Its id, or NULL where nothing more may be stored. */
static const char *keep_list(RunEdit *edit, const OpRecord *op, const SessionMemory *session, Bytes lines) {
    if (edit->run.revoked || !hash_present(op->request_hash))
        return NULL;
    Artifact artifact = {.kind = ARTIFACT_TRACE,
                         .label = "programs.jsonl",
                         .blob = blob_put(edit->tx, lines),
                         .sensitive = op->sensitive || !session || session->sensitive};
    artifact_record(edit, op, &artifact);
    return artifact.id;
}

static void add_event(RunEdit *edit, const OpRecord *op, const char *type, const Json *details) {
    Event event = op_event(edit, op, type);
    event.actor = SYSTEM_ACTOR;
    event.details = details;
    events_append(edit->tx, &event);
}

void started_programs_record(RunEdit *edit, const OpRecord *op, SessionMemory *session,
                             const Outcome *outcome) {
    Bytes lines = outcome->session.started;
    int64_t from = outcome->session.started_from, end = from + (int64_t)lines.size;
    if (session && session->recorded > from)
        lines = bytes_slice(lines, (size_t)(session->recorded - from), SIZE_MAX);
    /* Without room for them now, the next report brings them again. */
    if (lines.size == 0 || (outcome->emptied && !outcome->session.closed))
        return;
    if (session)
        session->recorded = end;
    const char *list = outcome->emptied ? NULL : keep_list(edit, op, session, lines);
    int64_t count = 0;
    for (size_t i = 0; i < lines.size; i++)
        count += lines.data[i] == '\n';
    if (count > OWN_EVENTS_MAX) {
        Json *details = op_details(edit, op);
        json_set_int(details, "count", count);
        json_set_text(details, "listId", list);
        add_event(edit, op, "agent.programs_started", details);
        return;
    }
    Bytes line;
    for (int64_t number = 1; number <= count && bytes_split(&lines, '\n', &line); number++) {
        Json *details = op_details(edit, op);
        StartedProgram program;
        if (succeeded(shape_parse(edit->arena, &started_program_shape, line, &program))) {
            json_set_text(details, "program", program.path);
            json_set_time(details, "startedAt", program.time);
        }
        json_set_text(details, "listId", list);
        json_set_int(details, "line", number);
        add_event(edit, op, "agent.program_started", details);
    }
}
