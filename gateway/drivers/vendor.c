/* tool_call and http_request. The call is made once, before the decision, so the policy judges and an
 * approver sees the very request that gateway/tools sends. Its reply is redacted there, as it is read. */
#include "gateway/drivers/drivers.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/subject.h"
#include "gateway/tools/tools.h"

static Result load_request(Arena *arena, const char *org, MemoryClaim *claim, Subject *subject) {
    Blob blob = subject->reference.blob;
    int64_t most = subject->gateway->limits.body_max;
    if (blob.size <= most)
        TRY(claim_more(claim, (size_t)blob.size));
    TRY(blob_get(subject->gateway->db, arena, org, blob.hash, (size_t)most, &subject->referenced_request));
    Bytes text; /* a mistake in it is reported when the call is made from it */
    return succeeded(text_from_saved(arena, subject->referenced_request, &text)) ? claim_for_json(claim, text)
                                                                                 : ok();
}

typedef struct {
    Arena *arena;
    const Subject *subject;
    Call *call;
    Result result;
} CallBuild;

static void build_call(void *context) {
    CallBuild *build = context;
    const Subject *subject = build->subject;
    build->result = call_prepare(build->arena, &subject->publication->manifest, subject->publication->tools,
                                 subject->op, subject->referenced_request, build->call);
}

static Result prepare(Subject *subject, Arena *arena, const char *org, MemoryClaim *claim) {
    if (subject->op->reference)
        TRY(load_request(arena, org, claim, subject));
    CallBuild build = {.arena = arena, .subject = subject, .call = NEW(arena, Call)};
    claim_work(claim, arena_size(arena), build_call, &build);
    TRY(build.result);
    subject->call = build.call;
    subject->external = build.call->effect != TOOL_READ;
    return ok();
}

static const Executor gateway_executor = {.execute = tool_execute};
const Driver tool_call_driver = {.executor = &gateway_executor, .prepare = prepare};
const Driver http_request_driver = {.executor = &gateway_executor, .prepare = prepare};
