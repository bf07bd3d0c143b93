#include "sandbox/supervisor/process_steps.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/hints.h"

#include <sys/param.h>
#include <sys/wait.h>

enum { SHOW_EVERY_MS = 1000 };

static int64_t grace_ms(void) {
    return session_rules[SESSION_PROCESS].grace_ms;
}

/* The failure that it is stopped for stays the outcome. A shell that does not answer costs the session. */
static void stop(SandboxJob *job) {
    Result cause = job->outcome;
    job->deadline = monotonic_ms() + grace_ms();
    job->paused_at = job->paused_ms = 0;
    job->outcome = shell_send(job->slot->control, &(ShellMessage){.type = SHELL_STOP}, -1);
    for (bool heard = succeeded(job->outcome); heard && !job->ended && monotonic_ms() < job->deadline;) {
        job->outcome = ok();
        job_await_end(job);
        heard = failed(job->outcome); /* or else it has ended, or the shell has gone */
    }
    job->outcome = cause;
}

/* Has the shell do its part. Only a program in the foreground is held to the step's own time. */
static void pass_to_shell(SandboxJob *job) {
    Result released = step_release(job);
    job_fail(job, released);
    if (failed(released)) {
        job->ended = slot_running(job->slot);
        return;
    }
    if (!job->outputs)
        job->deadline += grace_ms();
    job_await_end(job);
    if (!job->ended && failed(job->outcome))
        stop(job);
}

/* Results. */

static Json *state_of(Arena *arena, Process *process) {
    Json *state = json_new_object(arena);
    json_set_text(state, "processId", process->id);
    json_set_bool(state, "running", process->running);
    if (process->running)
        return state;
    process->end_told = true;
    int signal = WIFSIGNALED(process->wait_status) ? WTERMSIG(process->wait_status) : 0;
    json_set_int(state, "exitCode", signal ? 128 + signal : WEXITSTATUS(process->wait_status));
    json_set(state, "signal", signal ? json_new_int(arena, signal) : json_new_null(arena));
    return state;
}

static void add_output(SandboxJob *job, Process *process) {
    process_catch_up(process);
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        ProcessStream *stream = &process->streams[i];
        const char *name = job->captures[i].name;
        int64_t dropped = 0;
        json_set_bytes(job->result, name,
                       unread_take(&stream->unread, job->arena,
                                   (size_t)MIN(job->order.grant.max_output_bytes, process->output_max),
                                   stream->ended, &dropped));
        if (dropped > 0)
            json_set_int(job->result, text_format(job->arena, "%sDroppedBytes", name), dropped);
        if (unread_ready(&stream->unread, stream->ended))
            json_set_int(job->result, text_format(job->arena, "%sUnreadBytes", name),
                         (int64_t)stream->unread.bytes.size);
    }
}

static void list(SandboxJob *job) {
    Json *listed = json_set_array(job->result, "processes");
    for (MapCursor at = {0}; map_next(job->session->processes->all, &at);) {
        Process *process = at.value;
        Json *entry = state_of(job->arena, process);
        json_set(entry, "argv", json_new_texts(job->arena, process->argv));
        json_append(listed, entry);
    }
}

/* Steps that start a program. */

static Result add_process(SandboxJob *job, const Op *op, Process **process) {
    ProcessTable *table = job->session->processes;
    const char *id = job->order.grant.op_id;
    if (map_get(table->all, bytes_of(id)))
        return fail(REASON_CONFLICT, "The session has a process %s already.", id);
    AUTO_CLOSE int output = -1, error = -1, their_output = -1, their_error = -1;
    TRY(slot_make_output(job->slot, &output, &their_output));
    TRY(slot_make_output(job->slot, &error, &their_error));
    TRY(shell_send(job->slot->control, &(ShellMessage){SHELL_OUTPUT, 0}, their_output));
    TRY(shell_send(job->slot->control, &(ShellMessage){SHELL_OUTPUT, 1}, their_error));
    *process = process_table_add(table, id, op->argv, (int[]){fd_take(&output), fd_take(&error)});
    (*process)->output_max = job->order.grant.max_output_bytes;
    return ok();
}

/* What the process writes from its last step to the end of this one is the job's output. */
static void attend(SandboxJob *job, Process *process) {
    process_lend_pipes(process, true);
    job->outputs = process->pipes;
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        int64_t dropped = 0;
        Bytes earlier = unread_take(&process->streams[i].unread, job->arena, UNREAD_MAX, true, &dropped);
        if (dropped > 0)
            job_take_output(
                job, i,
                bytes_of(text_format(job->arena, "[... %lld bytes left out ...]\n", (long long)dropped)));
        if (earlier.size > 0)
            job_take_output(job, i, earlier);
    }
    pass_to_shell(job);
    job_drain(job);
    job->outputs = NULL;
    process_lend_pipes(process, false);
}

/* One that leaves a child stays in the table, so that the child can go on writing, and be signalled. */
static void run_in_foreground(SandboxJob *job, Process *process) {
    attend(job, process);
    job->exited = !process->running && !job->refused;
    job->wait_status = process->wait_status;
    process_catch_up(process);
    process->end_told = true;
    process->left_others &= succeeded(job->outcome); /* or they were killed with it */
    if (job->exited && (process->left_others || process_has_writers(process) || process_has_output(process)))
        process_table_keep(process);
    else
        process_table_remove(process);
}

static void run_in_background(SandboxJob *job, Process *process) {
    pass_to_shell(job);
    if (job->refused || !hash_present(job->executable_hash)) {
        process_table_remove(process);
        return;
    }
    process_table_keep(process);
    job->result = state_of(job->arena, process);
}

/* The shell answers if the code may have run. Its answer goes to the gateway unparsed, as a string. */
static void run_code(SandboxJob *job) {
    job->executable_hash = job->session->executable_hash;
    attend(job, job->session->processes->console);
    job->session->executable_hash = job->executable_hash;
    job->exited = job->answer.size > 0;
    if (job->exited) {
        job->result = json_new_object(job->arena);
        json_set_bytes(job->result, "answer", job->answer);
    }
}

/* The shell writes a call's progress on its stdout. The server's log is for a failure's message alone. */
static void call_server(SandboxJob *job) {
    job->captures[1].sent = LIVE_OUTPUT_MAX;
    run_code(job);
    if (!job->result && job->deadline) { /* the shell had its order, and has not said what became of it */
        job->result = json_new_object(job->arena);
        json_set_bytes(job->result, "answer", server_answer_write(job->arena, &(ServerAnswer){.sent = true}));
    }
}

/* Steps on a process that is there. */

/* Sends on as live output what has come since the last time, and leaves it unread for the step's result.
 * `shown` counts each stream's bytes from its last read. */
static void show_unread(SandboxJob *job, const Process *process, int64_t shown[2]) {
    for (size_t i = 0; i < COUNT(process->streams) && succeeded(job->outcome); i++) {
        const Unread *unread = &process->streams[i].unread;
        size_t from = shown[i] > unread->dropped ? (size_t)(shown[i] - unread->dropped) : 0;
        shown[i] = unread->dropped + (int64_t)unread->bytes.size;
        job_fail(job, capture_relay(&job->captures[i], job->peer,
                                    bytes_slice(buffer_bytes(&unread->bytes), from, SIZE_MAX), false));
        job->abandoned |= failed(job->outcome);
    }
}

/* Running out of time is no failure. */
static void await_process(SandboxJob *job, Process *process, bool for_output) {
    ProcessTable *table = job->session->processes;
    process_catch_up(process);
    if (process_wait_is_over(process, for_output))
        return;
    table->awaited = process;
    table->awaits_output = for_output;
    table->wait_over = &job->ended;
    job->ended = false;
    int64_t until = job->started_at + job->order.grant.timeout_ms, shown[2] = {0};
    for (bool more = true; more;) {
        int64_t next = monotonic_ms() + SHOW_EVERY_MS;
        job->deadline = next < until ? next : until;
        job_await_end(job);
        more = job->outcome.reason == REASON_TIMEOUT && next < until;
        if (more) {
            job->outcome = ok();
            show_unread(job, process, shown);
        }
    }
    table->awaited = NULL;
    job->ended |= failed(job->outcome);
    if (job->outcome.reason == REASON_TIMEOUT)
        job->outcome = ok();
}

static void act_on(SandboxJob *job, const Op *op, Process *process) {
    pass_to_shell(job);
    bool waits = op->step == STEP_WAIT || json_get(op->args, "timeoutMs");
    if (waits && job->ended && succeeded(job->outcome))
        await_process(job, process, op->step == STEP_READ || op->step == STEP_WRITE);
    job->result = state_of(job->arena, process);
    if (succeeded(job->outcome)) /* or the output would go with a result that few read */
        add_output(job, process);
}

/* A failure means that the shell has not been asked. */
static Result carry_out(SandboxJob *job) {
    ProcessTable *table = job->session->processes;
    Op op;
    TRY(op_parse(job->arena, job->order.request, &op));
    survivors_begin_step(&table->survivors, job->order.grant.op_id);
    Process *process = NULL;
    if (job->order.grant.session->server) {
        call_server(job);
    } else if (op.language) {
        run_code(job);
    } else if (op_spec(op.kind)->runs_program) {
        TRY(add_process(job, &op, &process));
        (op.background ? run_in_background : run_in_foreground)(job, process);
    } else if (op.step == STEP_LIST || op.step == STEP_CLOSE) {
        pass_to_shell(job);
        job->result = json_new_object(job->arena);
        if (op.step == STEP_LIST)
            list(job);
    } else if ((process = map_get(table->all, bytes_of(op.process_id)))) {
        act_on(job, &op, process);
    } else {
        return fail(REASON_NOT_FOUND,
                    "Session %s has no process %s; the action list shows those that it has.", op.session_id,
                    op.process_id);
    }
    return ok();
}

bool process_step(SandboxJob *job) {
    const Cgroup *cgroup = &job->slot->cgroup;
    job_open_captures(job);
    Result served = cgroup_ran_out_of_memory(cgroup) ? ok() : carry_out(job);
    job_fail(job, served);
    job->ended |= failed(served);
    if (cgroup_ran_out_of_memory(cgroup)) {
        job->outcome =
            fail(REASON_MEMORY_LIMIT,
                 "The session needed more than its %lld bytes of memory and was closed; its processes and "
                 "variables are gone. Work on less at once.",
                 (long long)job->plan.limits.memory_max_bytes);
        return false;
    }
    job_blame_full_place(job);
    hints_add(job);
    return job->ended && slot_running(job->slot);
}
