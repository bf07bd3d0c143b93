/* What workers call. lib/wire/dispatch.h describes the bodies. */
#include "gateway/dispatch/browser.h"

const Route dispatch_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/worker/assignments", ALLOW_WORKER, serve_assignments,
     "Receive this gateway's assignments for as long as the reply stays open.", .body = &worker_status_shape},
    {MACHINE_LISTENER, "POST", "/v1/worker/heartbeat", ALLOW_WORKER, serve_heartbeat,
     .summary = "Announce health and load, and renew leases."},
    {MACHINE_LISTENER, "POST", "/v1/worker/blobs", ALLOW_WORKER, serve_blobs,
     .summary = "Fetch blobs that a live grant covers."},
    {MACHINE_LISTENER, "POST", "/v1/worker/image", ALLOW_WORKER, serve_image,
     .summary = "Fetch the image of a live grant."},
    {MACHINE_LISTENER, "POST", "/v1/worker/output", ALLOW_WORKER, receive_output,
     .summary = "Pass on what a running program has printed."},
    {MACHINE_LISTENER, "POST", "/v1/worker/reports", ALLOW_WORKER, receive_report,
     .summary = "Deliver an op's signed report and outputs, or its refusal."},
    {MACHINE_LISTENER, "POST", "/v1/worker/link", ALLOW_WORKER, serve_link,
     .summary = "Make a call from inside a sandbox, or have its connections decided."},
    {MACHINE_LISTENER, "POST", "/v1/worker/closings", ALLOW_WORKER, receive_closing,
     .summary = "Deliver the signed report and trace of a browser session that closed between steps."},
    {0},
};
