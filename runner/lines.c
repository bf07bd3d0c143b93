/* The JSON-lines protocol: ops on stdin, and one result line for each on stdout, in order. */
#include "runner/job.h"

#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "runner/sessions.h"
#include "runner/transfers.h"

#include <signal.h>
#include <unistd.h>

enum { PARALLEL_MAX = 1024 };

typedef struct {
    RunnerJob *job;
    Until until;
    size_t printed; /* results written, or dropped because nobody reads them */
    Signal progress;
    Texts inherited; /* ids of the ops whose results the run's last holder never saw */
    Map *unclaimed;  /* those of them that our input has not repeated */
} Lines;

static void result_print(Lines *lines, const Json *result) {
    AUTO_ARENA Arena *arena = arena_new();
    map_remove(lines->unclaimed, json_bytes(json_get(result, "id")));
    if (failed(stream_write(lines->job->program->loop, STDOUT_FILENO, json_line(arena, result))))
        job_stop(lines->job, SIGPIPE);
}

static void submit_line(void *context, Arena *arena, Line line, size_t number) {
    Lines *lines = context;
    Json *result =
        chain_submit(&lines->job->chain, arena, &(OpSubmission){.line = line, .until = lines->until});
    while (lines->printed != number)
        signal_wait(lines->job->program->loop, &lines->progress, FOREVER);
    result_print(lines, result);
    lines->printed++;
    signal_wake_all(&lines->progress);
}

static Result inherit_if_unseen(const Json *op, void *context) {
    Lines *lines = context;
    Arena *arena = lines->job->program->arena;
    const char *id = json_get_text(op, "id");
    const char *end = json_get_text(op, "endedAt");
    int64_t ended_at = INT64_MAX;
    sessions_inherit_step(lines->job->chain.run, op);
    if (end)
        TRY(time_parse(end, &ended_at));
    if (id && ended_at > lines->job->chain.run->left_at) {
        PUSH(arena, &lines->inherited, text_copy(arena, id));
        map_put(lines->unclaimed, bytes_of(id), lines);
    }
    return ok();
}

static Result inherited_print(Lines *lines, HeldRun *run) {
    for (size_t i = 0; i < lines->inherited.count && !lines->job->stop.cancelled; i++) {
        const char *id = lines->inherited.items[i];
        if (!map_get(lines->unclaimed, bytes_of(id)))
            continue;
        AUTO_ARENA Arena *arena = arena_new();
        Json *result = op_follow(run, arena, id, UNTIL_TAKEN);
        if (!result)
            return fail(REASON_NOT_FOUND, "run %s no longer has op %s", run->id, id);
        if (result_status(result) == STATUS_AWAITING_APPROVAL)
            result_announce_approval(result);
        result = op_await(run, arena, result, lines->until);
        json_set_bool(result, "inherited", true);
        result_print(lines, result);
    }
    return ok();
}

static Result serve(Lines *lines) {
    RunnerJob *job = lines->job;
    return job_read_lines(job, (size_t)job->chain.run->runner->limits.body_max,
                          (size_t)job->program->options.parallel, submit_line, lines);
}

/* The chain stays on a resumed run until what it inherited has been printed. */
static Result serve_resumed(Lines *lines) {
    RunChain *chain = &lines->job->chain;
    TRY(run_each(chain->run, "/ops?limit=1000", "ops", inherit_if_unseen, lines));
    if (!chain->continuous)
        TRY(serve(lines));
    chain->entered++;
    Result printed = inherited_print(lines, chain->run);
    chain_leave(chain);
    TRY(printed);
    return chain->continuous ? serve(lines) : ok();
}

static Result work(RunnerJob *job, void *context) {
    (void)context;
    const RunnerOptions *options = &job->program->options;
    Lines lines = {job, options->detach ? UNTIL_PERSON : UNTIL_FINAL,
                   .unclaimed = map_new_in(job->program->arena)};
    if (isatty(STDIN_FILENO))
        notice("run %s: type one op a line, as JSON; Ctrl-D finishes", job->chain.run->id);
    Transfers *transfers = options->transfer_fd ? transfers_start(job, (int)options->transfer_fd) : NULL;
    Result served = options->resume ? serve_resumed(&lines) : serve(&lines);
    transfers_finish(transfers);
    return served;
}

static Result run(RunnerProgram *program) {
    if (program->options.parallel < 1 || program->options.parallel > PARALLEL_MAX)
        return fail(REASON_USAGE, "--parallel must be from 1 to %d", PARALLEL_MAX);
    if (program->options.transfer_fd)
        TRY(transfers_check(program->options.transfer_fd));
    return job_run(program, job_order(&program->options), work, NULL);
}

static const Flag flags[] = {RUN_FLAGS, {0}};
const RunnerMode run_mode = {"run", "Carry out the ops on stdin, and print one result line for each.", NULL,
                             flags, run};
