/* A tool_call whose tool is a local MCP server's (lib/wire/server.h). It is paced and keyed as any call is,
 * in gateway/tools, and carried out as a step of the server's session.
 *
 * - The grant has what the definition names, and none of the manifest's programs, paths, variables or hosts.
 * - A write that may have reached the server, and that the server did not end, is outcome_unknown. */
#include "gateway/dispatch/dispatch.h"
#include "gateway/drivers/drivers.h"
#include "gateway/drivers/server_files.h"
#include "gateway/tools/tools.h"
#include "proxy/mcp_result.h"

#include <string.h>

enum { LOG_KEPT_MAX = 2048, LOG_QUOTED_MAX = 160, JSON_RPC_INTERNAL_ERROR = -32603 };

/* The grant. */

static SessionTerms session(const PermitTerms *terms) {
    SessionTerms session = terms->step.session;
    session.server = (ServerReach *)&terms->op->server->reach;
    return session;
}

static Bytes request_for_sandbox(Arena *arena, const Call *call) {
    const ToolMcp *mcp = call->tool->mcp;
    ServerCall asked = {
        .tool = mcp->tool, .pinned = mcp->pinned, .arguments = json_new_encoded(arena, call->body)};
    Json *request = json_new_object(arena), *args = json_set_object(request, "args");
    json_set_text(request, "op", op_names[OP_EXEC_ARGV]);
    json_set(args, "argv", json_new_texts(arena, mcp->local->command));
    json_set_bytes(args, "stdin", shape_write(arena, &server_call_shape, &asked));
    return json_compact(arena, request);
}

static Result recast(Gateway *gateway, Arena *arena, const PermitTerms *terms, bool anew, Grant *grant,
                     Bytes *request, WorkspaceDelta *changes) {
    const LocalServer *server = terms->op->server;
    *request = request_for_sandbox(arena, terms->call);
    grant->op = OP_EXEC_ARGV;
    grant->request_hash = hash_of(*request);
    if (grant->mode == SANDBOX_DANGER_FULL_ACCESS)
        grant->mode = SANDBOX_WORKSPACE_WRITE;
    grant->allowed_executables = (Texts){server->command.items, 1};
    grant->helper_executables = server->helpers;
    grant->runtime_paths = server->runtime_paths;
    grant->env = server->env;
    grant->allowed_domains = server->domains;
    if (terms->call->tool->timeout_ms < grant->timeout_ms)
        grant->timeout_ms = terms->call->tool->timeout_ms;
    grant->max_output_bytes = SERVER_OUTPUT_MAX;
    return server_files_load(gateway, arena, terms, anew, grant, changes);
}

/* The outcome. */

/* From the start of a line if it can, and otherwise of a character. */
static Bytes tail_of(Bytes text, size_t most) {
    text = bytes_trim(text);
    if (text.size <= most)
        return text;
    Bytes tail = bytes_slice(text, text.size - most, most);
    const char *line_end = memchr(tail.data, '\n', tail.size);
    size_t skipped = line_end ? (size_t)(line_end - tail.data) + 1 : 0;
    while (skipped < tail.size && (tail.data[skipped] & 0xc0) == 0x80)
        skipped++;
    return bytes_slice(tail, skipped, tail.size);
}

/* The end of the server's log goes into the result, and the very end of it into the message. */
static Result explain(const ToolWork *work, const ServerAnswer *answer, Bytes log, Outcome *outcome) {
    Arena *arena = work->arena;
    const Tool *tool = work->call.tool;
    Result why = outcome->verdict;
    if (why.reason == REASON_VENDOR_ERROR)
        why =
            fail(why.reason, "%s", mcp_words_clean(arena, &tool->redact, work->vendor.scrubber, why.message));
    if (why.reason == REASON_TIMEOUT)
        why = fail(REASON_VENDOR_TIMEOUT, "It did not %s within %lld ms.",
                   answer->sent ? "answer" : "get ready", (long long)tool->timeout_ms);
    if (why.reason == REASON_CANCELLED || why.reason == REASON_TOOL_CHANGED || answer->answered)
        return why;
    /* More is cleaned than is kept, so that nothing is cut in two before it can be masked. */
    Bytes kept = {0};
    if (log.size && !redaction_names_fields(&tool->redact))
        kept = tail_of(redact_text(arena, tool->redact.patterns, tail_of(log, (size_t)2 * LOG_KEPT_MAX)),
                       LOG_KEPT_MAX);
    if (kept.size) {
        outcome->result = json_new_object(arena);
        json_set_bytes(outcome->result, "stderr", kept);
    }
    return fail(why.reason, "Server %s: %s%s%s%s", tool->mcp->server, why.message,
                answer->ended ? " The next call starts it anew." : "", kept.size ? " Its stderr ends: " : "",
                text_printable(arena, tail_of(kept, LOG_QUOTED_MAX)));
}

/* The list is for a person who imports it, so it is kept as the server gave it. */
static Result take_result(const ToolWork *work, Bytes result, VendorOutcome *called) {
    const Tool *tool = work->call.tool;
    VendorReply *reply = &called->reply;
    called->reply_bytes = (int64_t)result.size;
    if (tool->mcp->list) {
        Json *checked = NULL;
        if (failed(json_parse_shallow(work->arena, result, 1, &checked)) || !json_get(checked, "tools"))
            return fail(REASON_INVALID_REPLY, "The sandbox's list of tools is malformed.");
        reply->content = result;
    } else {
        TRY(mcp_result_clean(work->arena, work->vendor.claim, &tool->redact, work->vendor.scrubber, result,
                             &reply->content));
    }
    reply->form = BODY_JSON;
    if (tool->audit_keys.count)
        reply->audit_keys =
            call_audit_keys(work->arena, &work->call, mcp_result_data(work->arena, reply->content));
    return ok();
}

/* The outcome is that of a program, whose log and progress no rule of the tool's has redacted. */
static void forget_program(const ToolWork *work, Outcome *outcome) {
    size_t kept = 0;
    for (size_t i = 0; i < outcome->attachments.count; i++) {
        Attachment attachment = outcome->attachments.items[i];
        if (attachment.kind != ARTIFACT_STDOUT && attachment.kind != ARTIFACT_STDERR)
            outcome->attachments.items[kept++] = attachment;
    }
    outcome->attachments.count = kept;
    outcome->result = NULL;
    outcome->exit_code = (OptionalInt){0};
    json_set_from(work->details, outcome->details, TEXTS("worker", "grantHash"));
    outcome->details = work->details;
}

/* Makes a worker's outcome that of a tool's call. */
static Result conclude(ToolWork *work, Outcome *outcome, VendorOutcome *called) {
    const Json *given = outcome->result;
    Reason reason = outcome->verdict.reason;
    bool lost = reason == REASON_WORKER_LOST || reason == REASON_LEASE_LAPSED ||
                reason == REASON_EVIDENCE_INVALID || reason == REASON_OUTCOME_UNKNOWN;
    bool writes = work->call.effect != TOOL_READ;
    forget_program(work, outcome);
    called->took_effect = writes && !outcome->untaken;
    if (lost) /* the state machine knows what that means for a write */
        return outcome->verdict;

    ServerAnswer answer = {0};
    Bytes text = json_bytes(json_get(given, "answer"));
    if ((text.data || reason == REASON_OK) && failed(server_answer_read(work->arena, text, &answer))) {
        answer = (ServerAnswer){.sent = true};
        outcome->verdict = fail(REASON_INVALID_REPLY, "The sandbox's answer is malformed.");
    }
    outcome->session.restarted = answer.restarted;
    called->requests = answer.sent;
    bool refused = answer.answered && !answer.result.data &&
                   !(work->call.idempotency_key && answer.code == JSON_RPC_INTERNAL_ERROR);
    called->took_effect = writes && answer.sent && !refused;

    Result verdict = outcome->verdict;
    if (answer.result.data) {
        Result taken = take_result(work, answer.result, called);
        /* A reply that beat the stop stands. Any other failure is about the server's files. */
        if (failed(taken) || reason == REASON_TIMEOUT || reason == REASON_CANCELLED)
            verdict = taken;
    } else if (succeeded(verdict)) {
        verdict = fail(REASON_INVALID_REPLY, "The sandbox's answer has no result.");
    } else if (text.data) {
        verdict = explain(work, &answer, json_bytes(json_get(given, "stderr")), outcome);
    }
    if (called->took_effect && failed(verdict))
        verdict = vendor_outcome_unknown(verdict);
    verdict = tool_keep_reply(work, verdict, called, outcome);
    const Json *violations = json_get(given, "violations");
    if (json_count(violations)) {
        outcome->result = outcome->result ? outcome->result : json_new_object(work->arena);
        json_set(outcome->result, "violations", violations);
    }
    return verdict;
}

static Result carry(ToolWork *work, Outcome *outcome, VendorOutcome *called) {
    TRY(tool_admit(work));
    sandbox_execute(work->service->gateway, work->permit, work->arena, outcome);
    return conclude(work, outcome, called);
}

static void execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome) {
    outcome->untaken = true; /* if it ends before a worker is asked */
    tool_execute_by(gateway, permit, arena, carry, outcome);
}

/* Nobody is left to free the write's key, so a person must be able to. */
static void adopt(Gateway *gateway, Arena *arena, const PermitTerms *terms, Outcome *outcome) {
    ToolWork work;
    VendorOutcome called = {0};
    tool_work_begin(gateway, terms, arena, &work);
    outcome->verdict = conclude(&work, outcome, &called);
    if (failed(outcome->verdict) && work.call.idempotency_key && !called.took_effect)
        outcome->verdict = vendor_outcome_unknown(outcome->verdict);
}

static const Executor server_executor = {
    .execute = execute, .check_room = sandbox_check_room, .must_wait = sandbox_must_wait};
const Driver server_call_driver = {
    .executor = &server_executor, .session = session, .recast = recast, .adopt = adopt};
