#include "runner/job.h"

#include "lib/base/file.h"
#include "runner/delivery.h"
#include "runner/inputs.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { STOP_PATIENCE_MS = 3000, LAST_RESULTS_MS = 5000 };

static void end_early(void *context) {
    Job *job = context;
    Run *run = session_enter(&job->session);
    bool keep = job->signal != SIGINT &&
                (job->program->options.detach || run->awaiting > 0 || unsettled_any(&job->session.unsettled));
    job->ending = keep ? RUN_DETACH : job->serving && job->session.entered == 1 ? RUN_FINISH : RUN_CANCEL;
    job->ended = run_end(run, job->ending);
    /* Cancelled ops still get their result lines, once their sandboxes are gone. */
    bool results_due = !keep && succeeded(job->ended);
    while (results_due && job->session.entered > 1)
        results_due = signal_wait(job->program->loop, &job->session.changed, LAST_RESULTS_MS);
    if (job->ending != RUN_FINISH)
        http_cancel(&run->abort);
    session_leave(&job->session);
}

void job_stop(Job *job, int signal) {
    if (job->stop.cancelled)
        return;
    job->signal = signal;
    job->session.continuous = false;
    job->session.run->runner->remote.patience_ms = STOP_PATIENCE_MS;
    http_cancel(&job->stop);
    if (job->input)
        line_reader_stop(job->input);
    task_group_spawn(job->program->loop, &job->stopping, end_early, job);
}

typedef struct {
    Job *job;
    int number;
    Watch *watch;
} Trap;

/* A second Ctrl-C does not wait for the gateway. */
static void on_signal(void *context, int events) {
    (void)events;
    const Trap *trap = context;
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

static Result work_heeding_signals(Job *job, Uploads inputs, JobFunction *work, void *context) {
    Trap traps[] = {{job, SIGINT}, {job, SIGTERM}, {job, SIGHUP}};
    for (size_t i = 0; i < COUNT(traps); i++)
        trap_set(&traps[i]);
    Result worked = inputs_upload(job->session.run, inputs);
    if (succeeded(worked) && !job->stop.cancelled)
        worked = work(job, context);
    task_group_wait(job->program->loop, &job->stopping);
    for (size_t i = 0; i < COUNT(traps); i++)
        watch_free(traps[i].watch);
    return worked;
}

static Result conclude(Job *job, Result worked, int out) {
    const RunnerOptions *options = &job->program->options;
    Run *run = job->session.run;
    if (!job->stop.cancelled) {
        /* A failure here is no reason to throw away a run that someone else began. */
        bool keep = succeeded(worked) ? options->detach : options->resume != NULL;
        /* Ending the run would stop an op of which the agent was told that it may still happen. */
        keep |= !unsettled_report(&job->session.unsettled, run->runner);
        job->ending = keep ? RUN_DETACH : succeeded(worked) ? RUN_FINISH : RUN_CANCEL;
        job->ended = job->session.retired ? ok() : run_end(run, job->ending);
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
    Result fetched = out >= 0 ? in_context(outputs_deliver(run, out), "--out %s", options->out) : ok();
    TRY(cut_short ? ok() : worked);
    TRY(job->ended);
    return fetched;
}

static Result out_open(const char *path, int *out) {
    TRY(in_context(directory_make(path, 0777), "--out"));
    *out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *out < 0 || faccessat(*out, ".", W_OK, 0) < 0 ? fail_errno("--out %s", path) : ok();
}

static Result options_check(const RunnerOptions *options) {
    if (options->resume &&
        (options->from_run || options->on_behalf_of || options->correlation_id || options->sandbox_mode))
        return fail(REASON_USAGE, "--from-run, --on-behalf-of, --correlation-id and --sandbox-mode are fixed "
                                  "when a run starts, so they do not go with --resume");
    return ok();
}

RunOrder job_order(const RunnerOptions *options) {
    return (RunOrder){.resume = options->resume,
                      .from_run = options->from_run,
                      .on_behalf_of = options->on_behalf_of,
                      .correlation_id = options->correlation_id};
}

Result job_run(Program *program, JobFunction *work, void *context) {
    RunOrder order = job_order(&program->options);
    return job_run_as(program, &order, work, context);
}

Result job_run_as(Program *program, const RunOrder *order, JobFunction *work, void *context) {
    const RunnerOptions *options = &program->options;
    TRY(options_check(options));
    Uploads inputs;
    TRY(inputs_find(program->arena, options->inputs, options->sensitive_inputs, &inputs));
    AUTO_CLOSE int out = -1;
    if (options->out)
        TRY(out_open(options->out, &out));
    Runner *runner = NULL;
    TRY(program_connect(program, &runner));
    Job job = {program};
    TRY(session_open(runner, order, options->continuous, &job.session));
    Result result = conclude(&job, work_heeding_signals(&job, inputs, work, context), out);
    session_close(&job.session);
    return result;
}
