#include "runner/job.h"

#include "lib/base/file.h"
#include "runner/outputs.h"
#include "runner/uploads.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { STOP_PATIENCE_MS = 3000, LAST_RESULTS_MS = 5000 };

static void end_early(void *context) {
    RunnerJob *job = context;
    HeldRun *run = chain_enter(&job->chain);
    bool keep = job->signal != SIGINT &&
                (job->program->options.detach || run->awaiting > 0 || pending_any(&job->chain.pending));
    job->ending = keep ? RUN_DETACH : job->serving && job->chain.entered == 1 ? RUN_FINISH : RUN_CANCEL;
    if (job->serving && !keep)
        chain_close_sessions(&job->chain);
    job->ended = run_end(run, job->ending);
    /* Cancelled ops still get their result lines, once their sandboxes are gone. */
    bool results_due = !keep && succeeded(job->ended);
    while (results_due && job->chain.entered > 1)
        results_due = signal_wait(job->program->loop, &job->chain.changed, LAST_RESULTS_MS);
    if (job->ending != RUN_FINISH)
        http_cancel(&run->abort);
    chain_leave(&job->chain);
}

void job_stop(RunnerJob *job, int signal) {
    if (job->stop.cancelled)
        return;
    job->signal = signal;
    job->chain.continuous = false;
    job->chain.run->runner->remote.patience_ms = STOP_PATIENCE_MS;
    http_cancel(&job->stop);
    if (job->input)
        line_reader_stop(job->input);
    task_group_spawn(job->program->loop, &job->stopping, end_early, job);
}

typedef struct {
    RunnerJob *job;
    int number;
    Watch *watch;
} Trap;

/* A second Ctrl-C does not wait for the gateway. */
static void on_signal(void *context, int events) {
    (void)events;
    const Trap *trap = context;
    if (trap->job->on_signal) {
        trap->job->on_signal(trap->job->signal_context, trap->number);
        return;
    }
    if (trap->job->signal == SIGINT && trap->number == SIGINT)
        _exit(EXIT_BY_SIGNAL + SIGINT);
    job_stop(trap->job, trap->number);
}

/* A signal that our parent chose to ignore, as nohup does, stays ignored. */
static void trap_set(Trap *trap) {
    struct sigaction inherited;
    if (trap->number == SIGHUP && sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN)
        return;
    trap->watch = watch_signal(trap->job->program->loop, trap->number, on_signal, trap);
}

static Result work_until_signalled(RunnerJob *job, Uploads inputs, JobFunction *work, void *context) {
    Trap traps[] = {{job, SIGINT}, {job, SIGTERM}, {job, SIGHUP}};
    for (size_t i = 0; i < COUNT(traps); i++)
        trap_set(&traps[i]);
    Result worked = inputs_upload(job->chain.run, inputs);
    if (succeeded(worked) && !job->stop.cancelled)
        worked = work(job, context);
    task_group_wait(job->program->loop, &job->stopping);
    for (size_t i = 0; i < COUNT(traps); i++)
        watch_free(traps[i].watch);
    return worked;
}

static Result conclude(RunnerJob *job, Result worked, int out) {
    const RunnerOptions *options = &job->program->options;
    job->chain.continuous = false;
    HeldRun *run = chain_enter(&job->chain); /* an idle run may be being retired */
    chain_leave(&job->chain);
    if (!job->stop.cancelled) {
        /* A failure here is no reason to throw away a run that someone else began. */
        bool keep = succeeded(worked) ? options->detach : options->resume != NULL;
        /* Ending the run would stop an op of which the agent was told that it may still happen. */
        keep |= !pending_report(&job->chain.pending, run->runner);
        job->ending = keep ? RUN_DETACH : succeeded(worked) ? RUN_FINISH : RUN_CANCEL;
        if (job->ending == RUN_FINISH)
            chain_close_sessions(&job->chain);
        job->ended = job->chain.retired ? ok() : run_end(run, job->ending);
    }
    if (job->ending == RUN_DETACH && succeeded(job->ended))
        notice("run %s is detached; to go on: capgate run --resume %s", run->id, run->id);
    if (job->signal && !job->serving)
        job->program->exit_code = EXIT_BY_SIGNAL + job->signal;
    bool cut_short = job->signal && job->ending != RUN_FINISH;
    if (cut_short && job->ending == RUN_CANCEL && succeeded(job->ended))
        notice("run %s was cancelled", run->id);
    /* A server's client may leave at any moment, and what its calls finished is the person's all the same. */
    if (cut_short && !job->serving)
        return job->ended;
    if (!cut_short && !job->serving)
        TRY(worked);
    if (cut_short)
        run_leave(run);
    Result fetched = out >= 0 && !job->handed_over
                         ? in_context(outputs_deliver(run, out), "--out %s", options->out)
                         : ok();
    TRY(cut_short ? ok() : worked);
    TRY(job->ended);
    return fetched;
}

static Result out_open(const char *path, int *out) {
    TRY(in_context(directory_make(path, 0777), "--out"));
    *out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *out < 0 || faccessat(*out, ".", W_OK, 0) < 0 ? fail_errno("--out %s", path) : ok();
}

RunOrder job_order(const RunnerOptions *options) {
    return (RunOrder){.resume = options->resume,
                      .from_run = options->from_run,
                      .on_behalf_of = options->on_behalf_of,
                      .correlation_id = options->correlation_id};
}

Result job_run(RunnerProgram *program, RunOrder order, JobFunction *work, void *context) {
    const RunnerOptions *options = &program->options;
    if (options->resume &&
        (options->from_run || options->on_behalf_of || options->correlation_id || options->sandbox_mode))
        return fail(REASON_USAGE, "--from-run, --on-behalf-of, --correlation-id and --sandbox-mode are fixed "
                                  "when a run starts, so they do not go with --resume");
    Uploads inputs;
    TRY(inputs_find(program->arena, options->inputs, options->sensitive_inputs, &inputs));
    AUTO_CLOSE int out = -1;
    if (options->out)
        TRY(out_open(options->out, &out));
    Runner *runner = NULL;
    TRY(program_connect(program, &runner));
    if (order.enrolled)
        TRY(order.enrolled(runner, &order));
    if (order.prepare)
        order.prepare(runner, &order);
    RunnerJob job = {program};
    TRY(chain_open(runner, &order, options->continuous, &job.chain));
    Result result = conclude(&job, work_until_signalled(&job, inputs, work, context), out);
    chain_close(&job.chain);
    return result;
}

typedef struct {
    Arena *arena;
    Line line;
    size_t number;
    LineHandler *handle;
    void *context;
    Semaphore *open;
} InputLine;

static void handle_line(void *context) {
    InputLine *input = context;
    input->handle(input->context, input->arena, input->line, input->number);
    semaphore_leave(input->open);
    arena_free(input->arena);
}

Result job_read_lines(RunnerJob *job, size_t line_max, size_t at_once, LineHandler *handle, void *context) {
    Loop *loop = job->program->loop;
    LineReader reader = line_reader_new(loop, STDIN_FILENO, line_max);
    buffer_append(&reader.pending, job->unread);
    job->input = &reader;
    Semaphore open = {0};
    TaskGroup tasks = {0};
    Result read = ok();
    for (size_t number = 0; !job->stop.cancelled; number++) {
        semaphore_enter(loop, &open, at_once);
        Line line = {0};
        read = line_read(&reader, &line);
        if (failed(read) || !line.text.data)
            break;
        Arena *arena = arena_new();
        InputLine *input = NEW(arena, InputLine);
        line.text = bytes_copy(arena, line.text);
        *input = (InputLine){.arena = arena,
                             .line = line,
                             .number = number,
                             .handle = handle,
                             .context = context,
                             .open = &open};
        task_group_spawn(loop, &tasks, handle_line, input);
    }
    job->input = NULL;
    job->unread =
        bytes_copy(job->program->arena, bytes_slice(buffer_bytes(&reader.pending), reader.start, SIZE_MAX));
    line_reader_free(&reader);
    task_group_wait(loop, &tasks);
    return read;
}
