#include "gateway/auth/publications.h"
#include "gateway/ops/access.h"

static Result list(Request *request) {
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    const Publication *publication;
    TRY(publication_get(request->gateway, request->arena, request->org, run.manifest_hash, &publication));
    Json *reply = json_new_object(request->arena);
    json_set(reply, "tools",
             tools_listing(request->arena, publication->tools, publication->manifest.allowed_tools));
    return reply_json(request, 200, reply);
}

const Route tools_routes[] = {
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/tools", ALLOW_RUNNER | ALLOW_READERS, list,
     "List the tools and HTTP profiles that a run may use."},
    {0},
};
