#include "lib/wire/supervision.h"

static const Field shortfall_fields[] = {
    {TEXT_FIELD("reason", Shortfall, reason), .required = true},
    {TEXT_FIELD("message", Shortfall, message), .required = true},
    {TEXT_FIELD("cure", Shortfall, cure)},
    {0},
};
const Shape shortfall_shape = {
    .size = sizeof(Shortfall), .fields = shortfall_fields, .open = true, .name = "Shortfall"};

static const Field hello_fields[] = {
    {TEXT_FIELD("version", SupervisorHello, version), .required = true},
    {TEXT_FIELD("build", SupervisorHello, build), .required = true},
    {TEXT_FIELD("startId", SupervisorHello, start_id), .required = true},
    {TEXT_FIELD("evidenceKey", SupervisorHello, evidence_key), .required = true},
    {ENUM_FIELD("sandboxBackend", SupervisorHello, backend, sandbox_backend_names), .required = true},
    {INT_FIELD("processors", SupervisorHello, processors), .max = 65536},
    {INT_FIELD("capacity", SupervisorHello, capacity), .required = true},
    {INT_FIELD("running", SupervisorHello, running), .required = true},
    {OBJECTS_FIELD("reasons", SupervisorHello, shortfalls, &shortfall_shape), .required = true},
    {0},
};
const Shape supervisor_hello_shape = {.size = sizeof(SupervisorHello), .fields = hello_fields, .open = true};

Result refusal_named(const char *reason, const char *message) {
    Reason known = reason_from_name(reason);
    return fail(known == REASON_UNSET ? REASON_SANDBOX_UNAVAILABLE : known, "%s", message ? message : "");
}

Result refusal_of(const Frame *frame) {
    return refusal_named(frame->parts[0].data, frame->parts[1].data);
}
