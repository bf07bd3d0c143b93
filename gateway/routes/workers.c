/* The fleet, for operators: which workers may connect, how they are, and draining them. */
#include "gateway/dispatch/dispatch.h"

#include "gateway/auth/admission.h"
#include "lib/store/events.h"
#include "lib/store/workers.h"

static const char *state_of(const StoredWorker *stored, const WorkerStatus *status) {
    if (!status->instance || stored->silent_ms >= DISPATCH_SILENCE_MS)
        return "offline";
    if (!status->supervisor)
        return "no_supervisor";
    if (stored->draining || status->stopping)
        return status->running ? "draining" : "drained";
    return "ready";
}

static Json *worker_json(Arena *arena, const StoredWorker *stored) {
    WorkerStatus status = {0};
    if (stored->announced.data &&
        failed(shape_parse(arena, &worker_status_shape, stored->announced, &status)))
        status = (WorkerStatus){0};
    Json *shown = json_new_object(arena);
    json_set_text(shown, "name", stored->name);
    json_set_text(shown, "state", state_of(stored, &status));
    json_set_bool(shown, "draining", stored->draining);
    json_set_text(shown, "evidenceKey", public_key_text(arena, stored->evidence_key));
    if (!status.instance)
        return shown;
    json_set_time(shown, "seenAt", stored->announced_at);
    json_set_text(shown, "version", status.version);
    json_set_int(shown, "running", status.running);
    const SupervisorHello *supervisor = status.supervisor;
    if (!supervisor)
        return shown;
    json_set_int(shown, "capacity", supervisor->capacity);
    json_set_text(shown, "sandboxBackend", sandbox_backend_names[supervisor->backend]);
    json_set_text(shown, "supervisorBuild", supervisor->build);
    Shortfalls shortfalls = worker_shortfalls(arena, supervisor, stored->evidence_key);
    json_set_text(shown, "verdict", shortfalls.count ? "NO_GO" : "GO");
    Json *reasons = json_set_array(shown, "reasons");
    for (size_t i = 0; i < shortfalls.count; i++)
        json_append(reasons, shape_encode(arena, &shortfall_shape, &shortfalls.items[i]));
    return shown;
}

static Result list(Request *request) {
    TRY(request_enter_system(request, ALLOW_OPS | ALLOW_AUDITOR));
    StoredWorkers stored;
    TRY(workers_list(request->db, request->arena, &stored));
    Json *reply = json_new_object(request->arena), *workers = json_set_array(reply, "workers");
    for (size_t i = 0; i < stored.count; i++)
        json_append(workers, worker_json(request->arena, &stored.items[i]));
    return reply_json(request, 200, reply);
}

static Result commit_change(Request *request, Tx *tx, const char *type, const char *key_id) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "worker", request_parameter(request, "worker"));
    json_set_text(details, "keyId", key_id);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
    TRY(tx_commit(tx));
    ignore(roster_refresh(dispatch_of(request->gateway)));
    return ok();
}

static Result reply_changed(Request *request, int status, const char *key_id) {
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "name", request_parameter(request, "worker"));
    json_set_text(reply, "keyId", key_id);
    return reply_json(request, status, reply);
}

typedef struct {
    Bytes evidence_key;
} Enrolment;

static const Field enrolment_fields[] = {
    {BYTES_FIELD("evidenceKey", Enrolment, evidence_key), .required = true, .max = KIB,
     .help = "The public key of the worker's supervisor, in PEM or base64."},
    {0},
};
static const Shape enrolment_shape = {sizeof(Enrolment), enrolment_fields};

static Result enrol(Request *request) {
    TRY(request_enter_system(request, ALLOW_ADMIN));
    const char *name = request_parameter(request, "worker");
    if (!name_is_plain(name, 63, "-_."))
        return fail(REASON_INVALID_REQUEST, "A worker's name has 1 to 63 letters, digits and - _ .");
    PublicKey key;
    TRY(in_context(public_key_parse(((const Enrolment *)request->body)->evidence_key, &key), "evidenceKey"));
    AUTO_TX Tx *tx = tx_begin(request->db, request->arena, SYSTEM_ORG);
    Rows created;
    workers_enrol(tx, name, key, &created);
    TRY(commit_change(request, tx, "admin.worker.enrolled", key_id(key).text));
    return reply_changed(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200, key_id(key).text);
}

static Result remove_worker(Request *request) {
    TRY(request_enter_system(request, ALLOW_OPS));
    AUTO_TX Tx *tx = tx_begin(request->db, request->arena, SYSTEM_ORG);
    TRY(workers_remove(tx, request_parameter(request, "worker")));
    return commit_change(request, tx, "admin.worker.removed", NULL);
}

static Result set_draining(Request *request, bool draining) {
    TRY(request_enter_system(request, ALLOW_OPS));
    AUTO_TX Tx *tx = tx_begin(request->db, request->arena, SYSTEM_ORG);
    TRY(workers_set_draining(tx, request_parameter(request, "worker"), draining));
    TRY(commit_change(request, tx, draining ? "admin.worker.drained" : "admin.worker.resumed", NULL));
    return reply_changed(request, 200, NULL);
}

static Result drain(Request *request) {
    return set_draining(request, true);
}

static Result resume(Request *request) {
    return set_draining(request, false);
}

const Route workers_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/workers", ALLOW_OPS | ALLOW_AUDITOR, list,
     "List the workers with their health and load.", .scope = NO_ORG},
    {PEOPLE_LISTENER, "PUT", "/v1/workers/{worker}", ALLOW_ADMIN, enrol,
     "Admit a worker and pin its supervisor's evidence key.", .body = &enrolment_shape, .scope = NO_ORG},
    {PEOPLE_LISTENER, "DELETE", "/v1/workers/{worker}", ALLOW_OPS, remove_worker, "Shut a worker out.",
     .scope = NO_ORG},
    {PEOPLE_LISTENER, "POST", "/v1/workers/{worker}/drain", ALLOW_OPS, drain, "Give a worker no new ops.",
     .scope = NO_ORG},
    {PEOPLE_LISTENER, "POST", "/v1/workers/{worker}/resume", ALLOW_OPS, resume,
     "Give a drained worker ops again.", .scope = NO_ORG},
    {0},
};
