#include "lib/wire/dispatch.h"

#include <endian.h>
#include <string.h>

Bytes blob_needs_write(Arena *arena, const BlobNeed *needs, size_t count) {
    char *written = arena_alloc(arena, count + 1, BLOB_NEED_SIZE);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = htobe64((uint64_t)needs[i].size);
        memcpy(written + i * BLOB_NEED_SIZE, needs[i].hash.bytes, HASH_SIZE);
        memcpy(written + i * BLOB_NEED_SIZE + HASH_SIZE, &size, sizeof size);
    }
    return (Bytes){written, count * BLOB_NEED_SIZE};
}

BlobNeed blob_need_at(Bytes written, size_t index) {
    BlobNeed need;
    uint64_t size = 0;
    memcpy(need.hash.bytes, written.data + index * BLOB_NEED_SIZE, HASH_SIZE);
    memcpy(&size, written.data + index * BLOB_NEED_SIZE + HASH_SIZE, sizeof size);
    need.size = (int64_t)(be64toh(size) & INT64_MAX);
    return need;
}

static const Field status_fields[] = {
    {TEXT_FIELD("instance", WorkerStatus, instance), .required = true, .min = 1, .max = 64},
    {TEXT_FIELD("version", WorkerStatus, version), .required = true, .max = 64},
    {BOOL_FIELD("stopping", WorkerStatus, stopping)},
    {INT_FIELD("running", WorkerStatus, running), .required = true, .max = INT32_MAX},
    {POINTER_FIELD("supervisor", WorkerStatus, supervisor, &supervisor_hello_shape)},
    {0},
};
const Shape worker_status_shape = {.size = sizeof(WorkerStatus), .fields = status_fields, .open = true};

static const Shape run_name_shape =
    SHAPE(RunName, {TEXT_FIELD("org", RunName, org), .required = true, .max = 64},
          {TEXT_FIELD("runId", RunName, run_id), .required = true, .max = OP_ID_MAX});

static const Shape session_name_shape =
    SHAPE(SessionName, {TEXT_FIELD("org", SessionName, org), .required = true, .max = 64},
          {TEXT_FIELD("runId", SessionName, run_id), .required = true, .max = OP_ID_MAX},
          {ENUM_FIELD("kind", SessionName, kind, session_kind_names), .required = true},
          {TEXT_FIELD("id", SessionName, id), .required = true, .max = OP_ID_MAX},
          {TEXT_FIELD("openedBy", SessionName, opened_by), .required = true, .max = OP_ID_MAX},
          {TEXT_FIELD("cause", SessionName, cause), .max = 64});

static const Field heartbeat_fields[] = {
    {OBJECT_FIELD("status", Heartbeat, status, &worker_status_shape), .required = true},
    {TEXTS_FIELD("grants", Heartbeat, grants)},
    {OBJECTS_FIELD("runs", Heartbeat, runs, &run_name_shape), .max = HEARTBEAT_RUNS_MAX},
    {OBJECTS_FIELD("sessions", Heartbeat, sessions, &session_name_shape)},
    {0},
};
const Shape heartbeat_shape = {
    .size = sizeof(Heartbeat), .fields = heartbeat_fields, .open = true, .name = "Heartbeat"};

static const Field reply_fields[] = {
    {TEXTS_FIELD("verdicts", HeartbeatReply, verdicts)},
    {OBJECTS_FIELD("endedRuns", HeartbeatReply, ended_runs, &run_name_shape)},
    {OBJECTS_FIELD("endedSessions", HeartbeatReply, ended_sessions, &session_name_shape)},
    {TEXTS_FIELD("gateways", HeartbeatReply, gateways)},
    {0},
};
const Shape heartbeat_reply_shape = {
    .size = sizeof(HeartbeatReply), .fields = reply_fields, .open = true, .name = "HeartbeatReply"};
