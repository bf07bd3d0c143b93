#include "sandbox/supervisor/admission.h"

#include "lib/wire/view.h"
#include "sandbox/supervisor/session_rules.h"

#include <stdlib.h>

static void forget_expired(Admission *admission, int64_t now) {
    for (MapCursor at = {0}; map_next(admission->nonces, &at) && *(int64_t *)at.value <= now;)
        free(map_remove(admission->nonces, at.key));
}

void admission_close(Admission *admission) {
    forget_expired(admission, INT64_MAX);
}

static Result use_nonce(Admission *admission, const Grant *grant) {
    forget_expired(admission, admission->now);
    if (map_get(admission->nonces, bytes_of(grant->nonce)))
        return fail(REASON_GRANT_REPLAYED, "The grant has been used; each works once.");
    int64_t *expiry = allocate(sizeof *expiry);
    *expiry = grant->expires_at;
    map_put(admission->nonces, bytes_of(grant->nonce), expiry);
    return ok();
}

static Result check_readiness(Arena *arena, Shortfalls shortfalls) {
    Texts reasons = {0};
    for (size_t i = 0; i < shortfalls.count; i++)
        PUSH(arena, &reasons, shortfalls.items[i].reason);
    if (reasons.count == 0)
        return ok();
    bool only_cosigning =
        reasons.count == 1 && reason_from_name(reasons.items[0]) == REASON_ADR_COSIGN_PENDING;
    return fail(only_cosigning ? REASON_ADR_COSIGN_PENDING : REASON_NOT_READY,
                "This worker is NO_GO for production (%s); see capgate doctor.",
                texts_join(arena, reasons, ", "));
}

static bool may_be_written(const ServerReach *server, const char *folder) {
    WorkspaceArea area = workspace_area(folder);
    return area > AREA_INPUT && area < AREA_TMP && !path_in_agent_home(folder) &&
           folders_hold(server->shown, folder);
}

/* A local MCP server's session takes only its calls, and only the files of its folders. */
static Result check_server(const AdmittedOp *order) {
    const SessionTerms *terms = order->grant.session;
    const ServerReach *server = terms->server;
    if ((server != NULL) != text_starts_with(terms->id, SERVER_SESSION_PREFIX))
        return fail(REASON_GRANT_INVALID, "A server's calls, and nothing else, go to a server's session.");
    if (!server)
        return ok();
    if (terms->kind != SESSION_PROCESS || terms->agent || order->grant.op != OP_EXEC_ARGV ||
        order->grant.network == NETWORK_FULL)
        return fail(REASON_GRANT_INVALID, "The grant asks for more than a server may have.");
    for (size_t i = 0; i < server->writable.count; i++)
        if (!may_be_written(server, server->writable.items[i]))
            return fail(REASON_GRANT_INVALID, "A server cannot write %s.", server->writable.items[i]);
    for (size_t i = 0; i < order->delta.count; i++)
        if (!folders_hold(server->shown, order->delta.items[i].path))
            return fail(REASON_GRANT_INVALID, "The delta has a path outside the server's folders.");
    return ok();
}

Result admit(Arena *arena, Admission *admission, const Frame *frame, int64_t now, AdmittedOp *order) {
    *order = (AdmittedOp){.grant_text = frame->parts[0], .request = frame->parts[1], .admitted_at = now};
    Grant *grant = &order->grant;
    if (order->grant_text.size > GRANT_BYTES_MAX)
        return fail(REASON_TOO_LARGE, "The grant is past %zu bytes.", GRANT_BYTES_MAX);
    TRY(grant_open(arena, order->grant_text, admission->trusted, grant));
    TRY(grant_check(grant, admission->start_id, hash_of(order->request),
                    now > admission->now ? now : admission->now));
    if (!hash_equal(grant->delta_hash, hash_of(frame->parts[2])))
        return fail(REASON_GRANT_INVALID, "The grant is for another workspace delta.");
    OpHandler handler = grant->session ? session_rules[grant->session->kind].handler : HANDLER_SHELL;
    if (op_spec(grant->op)->handler != handler)
        return fail(REASON_GRANT_INVALID, "%s is not an op for a sandbox.", op_names[grant->op]);
    if (now > admission->now)
        admission->now = now;
    TRY(use_nonce(admission, grant));
    if (grant->environment == ENVIRONMENT_PRODUCTION)
        TRY(check_readiness(arena, admission->shortfalls));
    TRY(workspace_delta_read(arena, frame->parts[2], &order->delta));
    return grant->session ? check_server(order) : ok();
}
