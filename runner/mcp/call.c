#include "runner/mcp/call.h"

#include "policy/advice.h"
#include "runner/mcp/advice.h"
#include "runner/mcp/arguments.h"
#include "runner/mcp/content.h"
#include "runner/mcp/relay.h"
#include "runner/mcp/sizing.h"
#include "runner/tools.h"

enum { ASK_AGAIN_MS = 500, CANCEL_RETRY_MS = 50 };

static Sizing sizing_of(McpCall *call, Texts *notes) {
    return (Sizing){call->arena, call->server->options->result_max, &call->server->parts, call->asked, notes};
}

static const Op *decoded(Arena *arena, Bytes line) {
    Op *op = NEW(arena, Op);
    return succeeded(op_parse(arena, line, op)) ? op : NULL;
}

void call_take_request(McpCall *call, const Json *op) {
    call->line = json_compact(call->arena, op);
    call->op = call->asked = decoded(call->arena, call->line);
    Sizing sizing = sizing_of(call, NULL);
    Bytes sized = sizing_request(&sizing);
    if (sized.data) {
        call->line = sized;
        call->op = decoded(call->arena, sized);
    }
}

bool call_reaches_outside(const McpCall *call) {
    return !call->line.data || (call->op && op_reaches_outside(call->op));
}

/* False, without a pause, once nobody is left to take the answer. */
static bool pause_to_ask_again(McpCall *call, int64_t ms) {
    const McpServer *server = call->server;
    if (server->client_left || server->job->stop.cancelled)
        return false;
    signal_wait(server->loop, &call->woken, ms);
    return true;
}

/* Only a run's holder may cancel its ops, so a joined op's run is held for that long. */
static Result cancel_once(McpCall *call) {
    HeldRun *run = call->run;
    if (run != &call->earlier)
        return op_cancel(run, call->id);
    AUTO_ARENA Arena *arena = arena_new();
    TRY(run_call(run, arena, (RemoteCall){"POST", "/resume"}, NULL));
    TRY(op_cancel(run, call->open.op_id));
    return run_call(run, arena, (RemoteCall){"POST", "/detach"}, NULL);
}

static void cancel_op(void *context) {
    McpCall *call = context;
    while (call->run && !call->run->abort.cancelled) {
        Result cancelled = cancel_once(call);
        if (cancelled.reason == REASON_NOT_FOUND) /* the op is still on its way to the gateway */
            signal_wait(call->server->loop, &call->woken, CANCEL_RETRY_MS);
        else if (!remote_failure_is_transient(cancelled) || !pause_to_ask_again(call, ASK_AGAIN_MS))
            return;
    }
}

void call_cancel(McpCall *call) {
    if (!call->cancelled && call->run)
        task_group_spawn(call->server->loop, &call->canceller, cancel_op, call);
    call->cancelled = true;
    signal_wake_all(&call->server->turns);
    if (!call->begun)
        signal_wake_all(&call->server->reload.changed);
}

static void stop_cancelling(McpCall *call) {
    call->run = NULL;
    signal_wake_all(&call->woken);
    task_group_wait(call->server->loop, &call->canceller);
}

/* An outage may last for hours, so only the first pending line is kept. */
static Json *ask_until_known(McpCall *call, HeldRun *run, Json *pending,
                             Json *(*ask)(McpCall *call, HeldRun *run, Arena *arena)) {
    for (call->latest = pending; pause_to_ask_again(call, ASK_AGAIN_MS);) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *line = ask(call, run, scratch);
        call->latest = pending;
        if (!result_is_pending(line)) {
            arena_adopt(call->arena, scratch);
            scratch = NULL;
            return line;
        }
    }
    return pending;
}

static Json *submit_again(McpCall *call, HeldRun *run, Arena *arena) {
    OpSubmission submission = {.line = {call->line},
                               .id = call->id,
                               .in_doubt = true,
                               .withdrawn = call->cancelled,
                               .latest = &call->latest};
    return op_submit(run, arena, &submission);
}

static Json *submit(McpCall *call, HeldRun *run) {
    call->run = run;
    Json *line =
        op_submit(run, call->arena,
                  &(OpSubmission){{call->line}, call->id, .live = call->is_relayed, .latest = &call->latest});
    if (result_is_pending(line)) {
        run->awaiting++;
        line = ask_until_known(call, run, line, submit_again);
        run->awaiting--;
    }
    stop_cancelling(call);
    return line;
}

static Json *follow_once(McpCall *call, HeldRun *run, Arena *arena) {
    Json *line = op_follow(run, arena, call->open.op_id, UNTIL_TAKEN);
    if (!line)
        return result_from_failure(
            run, arena, call->open.op_id,
            fail(REASON_NOT_FOUND, "The call never reached the gateway; make it again."));
    return op_watch(run, arena, line, &call->latest);
}

/* Outside the chain, whose own run is not paused meanwhile and must be free to give way to the next. */
static Json *follow_joined(McpCall *call) {
    HeldRun *run = call->run = &call->earlier;
    run->id = call->open.run_id;
    if (call->cancelled)
        task_group_spawn(call->server->loop, &call->canceller, cancel_op, call);
    Json *line = follow_once(call, run, call->arena);
    if (result_is_pending(line))
        line = ask_until_known(call, run, line, follow_once);
    stop_cancelling(call);
    return line;
}

static bool uses_files(const McpCall *call) {
    const Op *op = call->op;
    return op && (op_spec(op->kind)->workspace != FILES_NONE || call->tool_uses_files || op->body_file ||
                  op->save_as);
}

static Workdir *workdir_of(const McpCall *call) {
    return uses_files(call) ? call->server->workdir : NULL;
}

static Result files_share(const McpCall *call) {
    const McpServer *server = call->server;
    return uses_files(call) && server->share_files ? server->share_files(server->share_context) : ok();
}

/* Asks for the gateway's record of the call. Without a `request` it only joins, by the id of a call or of its
 * op, and is not_found if there is none. Joining gives this run the labels of the op's run. */
static Result open_at_gateway(McpCall *call, HeldRun *run, const char *id, Hash request) {
    AUTO_ARENA Arena *scratch = arena_new();
    CallRecord *open = &call->open;
    Json *body = JSON_OF(scratch, {"id", id}, {"askedAt", open->asked_at}), *reply = NULL;
    json_set_hash(body, "requestHash", request);
    TRY(run_call(run, scratch, (RemoteCall){"POST", "/open-calls", json_compact(scratch, body)}, &reply));
    const char *state = json_get_text(reply, "state");
    const char *run_id = json_get_text(reply, "runId"), *op_id = json_get_text(reply, "opId");
    bool named = run_id && op_id && hash_parse(json_get_text(reply, "requestHash"), &open->request);
    bool joined = named && text_equal(state, "joined");
    if (!joined && !texts_contain(TEXTS("new", "undecided"), state))
        return fail(REASON_INVALID_REPLY, "the gateway did not say whether the call is a new one");
    open->undecided = text_equal(state, "undecided");
    if (!open->asked_at)
        open->asked_at = text_copy(call->arena, json_get_text(reply, "askedAt"));
    if (joined) {
        open->run_id = text_copy(call->arena, run_id);
        open->op_id = text_copy(call->arena, op_id);
    }
    return ok();
}

/* A tool's schema is known only once the gateway has listed the run's tools. */
static Result take_tool_input(McpCall *call, HeldRun *run) {
    const Json *definition = NULL;
    Json *op = NULL;
    TRY(run_tool(run, call->op->tool, &definition));
    TRY(json_parse(call->arena, call->line, &op));
    call_take_request(call, arguments_for_tool(call->arena, definition, op));
    if (!call->op)
        return fail(REASON_INVALID_REQUEST, "The input is nested too deeply.");
    call->taken = op_request_hash(call->op);
    call->is_relayed = json_get(definition, "mcp");
    call->tool_uses_files = json_truth(json_get(definition, "usesWorkspace"));
    return ok();
}

/* Which program a bare name means depends on the manifest of the run that the call has entered. */
static Result take_program(McpCall *call, const HeldRun *run) {
    const char *meant = program_meant(call->arena, &run->manifest, call->op->argv.items[0], call->op->cwd);
    if (!meant)
        return ok();
    Json *op = NULL;
    TRY(json_parse(call->arena, call->line, &op));
    json_find(op, "/args/argv")->items[0].value = json_new_text(call->arena, meant);
    call_take_request(call, op);
    return ok();
}

static Result prepare_once(McpCall *call, HeldRun *run) {
    if (call->open.op_id)
        return open_at_gateway(call, run, call->open.op_id, (Hash){0});
    if (call->op && call->op->tool && !hash_present(call->taken))
        TRY(take_tool_input(call, run));
    if (call->op && json_get(call->op->args, "argv"))
        TRY(take_program(call, run));
    TRY(in_context(files_share(call), "your own changes to the files could not be brought in"));
    if (workdir_of(call))
        TRY(workdir_sync(workdir_of(call), run));
    if (!call_reaches_outside(call))
        return ok();
    call->opened = true;
    Hash request = call->op ? op_request_hash(call->op) : (Hash){0};
    return open_at_gateway(call, run, call->id, request);
}

/* Until the gateway has answered, a call that reaches the outside may be the repeat of one that is under way,
 * so it cannot be said to have failed. */
static Json *prepare(McpCall *call, HeldRun *run) {
    for (;;) {
        Result prepared = prepare_once(call, run);
        bool unknown = succeeded(prepared)
                           ? call->open.undecided
                           : call_reaches_outside(call) && remote_failure_is_transient(prepared);
        if (call->cancelled && call->line.data && !call->open.op_id)
            return result_from_failure(run, call->arena, call->id, fail_plainly(REASON_CANCELLED));
        if (!unknown)
            return succeeded(prepared) ? NULL : result_from_failure(run, call->arena, call->id, prepared);
        Result cause = failed(prepared) ? prepared : fail_plainly(REASON_CANCELLED);
        if (failed(prepared) && !result_is_pending(call->latest))
            call->latest = result_in_doubt(run, call->arena, call->id, cause);
        if (!pause_to_ask_again(call, ASK_AGAIN_MS))
            return result_in_doubt(run, call->arena, call->id, cause);
    }
}

/* The first page of every level would be the inside of one folder, such as node_modules. */
static Json *shallower_if_long(McpCall *call, HeldRun *run, Json *line) {
    Sizing sizing = sizing_of(call, NULL);
    Bytes shallow = sizing_shallow_listing(&sizing, line);
    if (!shallow.data || call->cancelled)
        return line;
    Json *top = op_submit(run, call->arena, &(OpSubmission){{shallow}});
    return result_status(top) == STATUS_OK ? top : line;
}

static Json *present(McpCall *call, HeldRun *run, const Json *line, Texts notes) {
    const char *advice = advice_after_failure(call->arena, &run->manifest, run->mode, call->op, line);
    if (advice)
        PUSH(call->arena, &notes, advice);
    Sizing sizing = sizing_of(call, &notes);
    if (call->is_relayed && op_status_final(result_status(line)) && json_get_text(line, "warning"))
        PUSH(call->arena, &notes, json_get_text(line, "warning"));
    if (call->is_relayed && json_find_text(line, "/result/notSaved"))
        PUSH(call->arena, &notes, json_find_text(line, "/result/notSaved"));
    const Json *relayed = relay_fetch(&sizing, run, line);
    if (relayed)
        return relay_present(&sizing, line, relayed);
    sizing_shorten(&sizing, line);
    return content_of_result(run, call->arena, line, notes);
}

static Json *carry_out(McpCall *call, HeldRun *run, Texts *notes) {
    call->latest = NULL;
    Json *line = shallower_if_long(call, run, submit(call, run));
    if (!call->op || op_spec(call->op->kind)->workspace == FILES_READ || result_status(line) == STATUS_DENIED)
        return line;
    Result shared = files_share(call);
    if (failed(shared))
        PUSH(call->arena, notes,
             text_format(call->arena, "Your own tools do not see the changes yet: %s.", shared.message));
    Result synced = workdir_of(call) ? workdir_sync(workdir_of(call), run) : ok();
    if (failed(synced))
        PUSH(call->arena, notes,
             text_format(call->arena, "The changes have not reached the person's folder yet: %s.",
                         synced.message));
    return line;
}

/* The op's run may have gained labels while it ran, and this run must have them before the agent has the
 * result.
 */
static Json *joined_result(McpCall *call, const Json **line) {
    RunChain *chain = &call->server->job->chain;
    *line = follow_joined(call);
    for (bool first = true;; first = false) {
        HeldRun *run = chain_enter(chain);
        Json *refusal = op_status_final(result_status(*line)) ? prepare(call, run) : NULL;
        bool again = refusal && chain_outlived(chain, NULL, refusal) && first;
        if (refusal && !again)
            *line = result_in_doubt(&call->earlier, call->arena, call->open.op_id,
                                    fail(result_reason(refusal), "%s", json_get_text(refusal, "message")));
        Texts notes =
            TEXTS("This is the result of the same call made through an earlier server; it was not run "
                  "again. Its files, processes and pages stay in that run. One more call would run it anew.");
        Json *result = again ? NULL : present(call, run, *line, notes);
        chain_leave(chain);
        if (result)
            return result;
    }
}

Json *call_run(McpCall *call, const Json **line) {
    RunChain *chain = &call->server->job->chain;
    call->earlier.runner = chain->run->runner;
    Texts notes = {0};
    for (bool first = true;; first = false) {
        HeldRun *run = chain_enter_for(chain, call->op);
        *line = prepare(call, run);
        if (call->open.op_id) {
            chain_leave(chain);
            return joined_result(call, line);
        }
        if (!*line)
            *line = carry_out(call, run, &notes);
        if (workdir_of(call))
            workdir_take_notes(workdir_of(call), *line, call->arena, &notes);
        bool again = chain_outlived(chain, call->op, *line) && first;
        if (!again)
            reload_take_notes(call->server, run, call->arena, &notes);
        Json *result = again ? NULL : present(call, run, *line, notes);
        chain_leave(chain);
        if (result)
            return result;
    }
}
