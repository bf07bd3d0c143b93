/* An agent's attachment, which gateway/dispatch/attachments.c relays. */
#include "gateway/dispatch/dispatch.h"

static const Shape attach_shape = SHAPE(
    AttachQuery, {INT_FIELD("attempt", AttachQuery, attempt), .required = true, .min = 1, .max = INT32_MAX,
                  .help = "Counts the runner's requests, so that the worker can tell the newest."});

const Route attachments_routes[] = {
    {ON_MACHINE("GET", "/v1/runs/{run}/ops/{op}/attachment"), .allowed = ALLOW_RUNNER, .query = &attach_shape,
     .handler = serve_attachment, .media_type = PARCEL_MEDIA_TYPE,
     .summary = "Receive the terminal output and MCP requests of the agent that this op started."},
    {ON_MACHINE("POST", "/v1/runs/{run}/ops/{op}/attachment"), .allowed = ALLOW_RUNNER,
     .checks_revocation = true, .handler = receive_runner_segment, .upload = BYTES_MEDIA_TYPE,
     .summary = "Send terminal input and MCP replies to the agent that this op started."},
    {ON_MACHINE("POST", "/v1/worker/attachment"), .allowed = ALLOW_WORKER, .checks_revocation = true,
     .handler = receive_worker_segment, .upload = PARCEL_MEDIA_TYPE,
     .summary = "Pass an agent's output and MCP requests on to its runner."},
    {0},
};
