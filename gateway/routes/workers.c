/* The fleet: which workers may connect, how they are, and draining them; and what workers call, whose bodies
 * lib/wire/dispatch.h describes. */
#include "lib/store/workers.h"
#include "gateway/dispatch/roster.h"
#include "lib/store/events.h"

static const char *state_of(const StoredWorker *stored, const WorkerStatus *status) {
    if (stored->silent_ms >= DISPATCH_SILENCE_MS)
        return "offline";
    if (!status->supervisor)
        return "no_supervisor";
    if (stored->draining || status->stopping)
        return status->running ? "draining" : "drained";
    return "ready";
}

typedef struct {
    StoredWorker stored;
    const char *state, *key;
    bool announced, supervised;
    WorkerStatus status;
    SupervisorHello supervisor;
    bool go;
    Shortfalls shortfalls;
} WorkerView;

static const Shape worker_shape =
    REPLY("Worker", WorkerView, ALWAYS(TEXT, "name", WorkerView, stored.name),
          ALWAYS(TEXT, "state", WorkerView, state), ALWAYS(BOOL, "draining", WorkerView, stored.draining),
          ALWAYS(TEXT, "evidenceKey", WorkerView, key),
          WHEN(announced, TIME, "seenAt", WorkerView, stored.announced_at),
          WHEN(announced, TEXT, "version", WorkerView, status.version),
          WHEN(announced, INT, "running", WorkerView, status.running),
          WHEN(supervised, INT, "capacity", WorkerView, supervisor.capacity),
          WHEN(supervised, ENUM, "sandboxBackend", WorkerView, supervisor.backend, sandbox_backend_names),
          WHEN(supervised, TEXT, "supervisorBuild", WorkerView, supervisor.build),
          WHEN(supervised, EITHER, "verdict", WorkerView, go, NAMES("NO_GO", "GO")),
          WHEN(supervised, OBJECTS, "reasons", WorkerView, shortfalls, &shortfall_shape));

static Json *worker_json(Arena *arena, const StoredWorker *stored) {
    WorkerView view = {*stored, .key = public_key_text(arena, stored->evidence_key)};
    view.announced = stored->announced.data &&
                     succeeded(shape_parse(arena, &worker_status_shape, stored->announced, &view.status)) &&
                     view.status.instance;
    view.supervised = view.announced && view.status.supervisor;
    view.state = view.announced ? state_of(stored, &view.status) : "offline";
    if (view.supervised) {
        view.supervisor = *view.status.supervisor;
        view.shortfalls = worker_shortfalls(arena, view.status.supervisor, stored->evidence_key);
        view.go = view.shortfalls.count == 0;
    }
    return shape_encode(arena, &worker_shape, &view);
}

static Result list(Request *request) {
    StoredWorkers stored;
    TRY(workers_list(request->db, request->arena, &stored));
    Json *workers = json_new_array(request->arena);
    for (size_t i = 0; i < stored.count; i++)
        json_append(workers, worker_json(request->arena, &stored.items[i]));
    return reply_rows(request, 200, workers);
}

static Result commit_change(Request *request, Tx *tx, const char *type, const char *key_id) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "worker", request_parameter(request, "worker"));
    json_set_text(details, "keyId", key_id);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
    TRY(tx_commit(tx));
    ignore(dispatch_refresh(dispatch_of(request->gateway)));
    return ok();
}

typedef struct {
    const char *name, *key_id;
} Changed;

static const Shape changed_shape = REPLY(NULL, Changed, ALWAYS(TEXT, "name", Changed, name));
static const Shape enrolled_shape =
    REPLY_AFTER(&changed_shape, NULL, Changed, ALWAYS(TEXT, "keyId", Changed, key_id));

typedef struct {
    Bytes evidence_key;
} Enrolment;

static const Shape enrolment_shape =
    SHAPE(Enrolment, {BYTES_FIELD("evidenceKey", Enrolment, evidence_key), .required = true, .max = KIB,
                      .help = "The public key of the worker's supervisor, in PEM or base64."});

static Result enrol(Request *request) {
    const char *name = request_parameter(request, "worker");
    if (!name_is_plain(name, 63, "-_."))
        return fail(REASON_INVALID_REQUEST, "A worker's name has 1 to 63 letters, digits and - _ .");
    PublicKey key;
    TRY(in_context(public_key_parse(((const Enrolment *)request->body)->evidence_key, &key), "evidenceKey"));
    AUTO_TX Tx *tx = request_tx(request);
    Rows created;
    workers_enrol(tx, name, key, &created);
    TRY(commit_change(request, tx, "admin.worker.enrolled", key_id(key).text));
    return reply_shape(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200, &enrolled_shape,
                       &(Changed){name, key_id(key).text});
}

static Result remove_worker(Request *request) {
    AUTO_TX Tx *tx = request_tx(request);
    TRY(workers_remove(tx, request_parameter(request, "worker")));
    return commit_change(request, tx, "admin.worker.removed", NULL);
}

static Result set_draining(Request *request, bool draining) {
    AUTO_TX Tx *tx = request_tx(request);
    TRY(workers_set_draining(tx, request_parameter(request, "worker"), draining));
    TRY(commit_change(request, tx, draining ? "admin.worker.drained" : "admin.worker.resumed", NULL));
    return reply_shape(request, 200, &changed_shape,
                       &(Changed){.name = request_parameter(request, "worker")});
}

static Result drain(Request *request) {
    return set_draining(request, true);
}

static Result resume(Request *request) {
    return set_draining(request, false);
}

const Route workers_routes[] = {
    {ON_PEOPLE("GET", "/v1/workers"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = WHOLE_DEPLOYMENT,
     .handler = list, .reply = LIST_OF("workers", &worker_shape),
     .summary = "List the workers with their health and load."},
    {ON_PEOPLE("PUT", "/v1/workers/{worker}"), .allowed = ALLOW_ADMIN, .scope = WHOLE_DEPLOYMENT,
     .body = &enrolment_shape, .handler = enrol, .other_status = 201, .reply = &enrolled_shape,
     .summary = "Admit a worker and pin its supervisor's evidence key."},
    {ON_PEOPLE("DELETE", "/v1/workers/{worker}"), .allowed = ALLOW_OPS, .scope = WHOLE_DEPLOYMENT,
     .handler = remove_worker, .summary = "Shut a worker out."},
    {ON_PEOPLE("POST", "/v1/workers/{worker}/drain"), .allowed = ALLOW_OPS, .scope = WHOLE_DEPLOYMENT,
     .handler = drain, .reply = &changed_shape, .summary = "Give a worker no new ops."},
    {ON_PEOPLE("POST", "/v1/workers/{worker}/resume"), .allowed = ALLOW_OPS, .scope = WHOLE_DEPLOYMENT,
     .handler = resume, .reply = &changed_shape, .summary = "Give a drained worker ops again."},
    {ON_MACHINE("POST", "/v1/worker/assignments"), .allowed = ALLOW_WORKER, .body = &worker_status_shape,
     .handler = serve_assignments, .media_type = PARCEL_MEDIA_TYPE,
     .summary = "Receive this gateway's assignments for as long as the reply stays open."},
    {ON_MACHINE("POST", "/v1/worker/heartbeat"), .allowed = ALLOW_WORKER, .handler = serve_heartbeat,
     .reads = &heartbeat_shape, .reply = &heartbeat_reply_shape,
     .summary = "Announce health and load, and renew leases."},
    {ON_MACHINE("POST", "/v1/worker/blobs"), .allowed = ALLOW_WORKER, .handler = serve_blobs,
     .upload = PARCEL_MEDIA_TYPE, .media_type = BYTES_MEDIA_TYPE,
     .summary = "Fetch blobs that a live grant covers."},
    {ON_MACHINE("POST", "/v1/worker/image"), .allowed = ALLOW_WORKER, .handler = serve_image,
     .upload = PARCEL_MEDIA_TYPE, .media_type = "application/x-tar",
     .summary = "Fetch the image of a live grant."},
    {ON_MACHINE("POST", "/v1/worker/output"), .allowed = ALLOW_WORKER, .handler = receive_output,
     .upload = PARCEL_MEDIA_TYPE, .summary = "Pass on what a running program has printed."},
    {ON_MACHINE("POST", "/v1/worker/reports"), .allowed = ALLOW_WORKER, .checks_revocation = true,
     .handler = receive_report, .upload = PARCEL_MEDIA_TYPE,
     .summary = "Deliver an op's signed report and outputs, or its refusal."},
    {ON_MACHINE("POST", "/v1/worker/link"), .allowed = ALLOW_WORKER, .handler = serve_link,
     .upload = PARCEL_MEDIA_TYPE, .media_type = PARCEL_MEDIA_TYPE,
     .summary = "Make a call from inside a sandbox, or have its connections decided."},
    {ON_MACHINE("POST", "/v1/worker/closings"), .allowed = ALLOW_WORKER, .handler = receive_closing,
     .upload = PARCEL_MEDIA_TYPE,
     .summary = "Deliver the signed report of a session that closed between steps, with its last changes or "
                "its trace."},
    {0},
};
