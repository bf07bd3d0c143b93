/* One exec_argv for a person: the program's output as it comes, byte for byte, and its exit code. */
#include "runner/job.h"

#include "lib/base/file.h"

#include <inttypes.h>
#include <signal.h>
#include <sysexits.h>
#include <unistd.h>

#define REPLACEMENT BYTES("\xef\xbf\xbd")
enum { STDIN_SILENCE_MS = 1000, OUTPUT_WAIT_MS = 20000 };

typedef struct {
    const char *name;
    int fd;
    Buffer shown;
} Stream;

typedef struct {
    Bytes line;
    Stream streams[2];
} Exec;

/* Live output is only a preview. It is followed for as long as it must be the very bytes that the program
 * wrote: no chunk lost, and none repaired. False once that has ended. */
static bool chunks_show(Loop *loop, Exec *exec, const Json *chunks, int64_t *sequence) {
    for (size_t i = 0; i < json_count(chunks); i++) {
        const Json *chunk = json_at(chunks, i);
        Stream *stream = &exec->streams[text_equal(json_get_text(chunk, "stream"), "stderr")];
        Bytes text = json_bytes(json_get(chunk, "text"));
        if (json_int_or(json_get(chunk, "sequence"), 0) != ++*sequence || bytes_contains(text, REPLACEMENT) ||
            stream->shown.size + text.size >= stream->shown.limit ||
            failed(stream_show(loop, stream->fd, text)))
            return false;
        buffer_append(&stream->shown, text);
    }
    return true;
}

static void follow(HeldRun *run, Exec *exec, const char *id) {
    int64_t sequence = 0;
    for (bool more = true; more;) {
        AUTO_ARENA Arena *arena = arena_new();
        const char *query =
            text_format(arena, "/output?after=%" PRId64 "&waitMs=%d", sequence, OUTPUT_WAIT_MS);
        Json *reply = NULL;
        more = succeeded(run_call(run, arena,
                                  (RemoteCall){"GET", op_route(arena, id, query), .wait_ms = OUTPUT_WAIT_MS},
                                  &reply)) &&
               chunks_show(run->runner->loop, exec, json_get(reply, "chunks"), &sequence) &&
               !json_truth(json_get(reply, "done"));
    }
}

static Result rest_show(HeldRun *run, Arena *arena, const Stream *stream, const Json *result) {
    const Json *outcome = json_get(result, "result");
    Bytes text = json_bytes(json_get(outcome, stream->name));
    bool truncated = json_truth(json_get(outcome, text_format(arena, "%sTruncated", stream->name)));
    const char *artifact = result_artifact(result, stream->name);
    bool inexact = truncated || (text.data && bytes_contains(text, REPLACEMENT));
    if (artifact && inexact && !isatty(stream->fd)) {
        Transfer download = {stream->fd, (int64_t)stream->shown.size, hasher_new()};
        return run_fetch_artifact(run, artifact, &download);
    }
    Bytes shown = buffer_bytes(&stream->shown);
    size_t same = 0;
    while (text.data && same < text.size && same < shown.size && text.data[same] == shown.data[same])
        same++;
    if (same < text.size)
        TRY(stream_show(run->runner->loop, stream->fd, bytes_slice(text, same, SIZE_MAX)));
    if (artifact && truncated)
        notice("%s was shortened; artifact %s has it, and so would a pipe", stream->name, artifact);
    return ok();
}

/* Programs try system calls that they can do without, so those matter only if it failed. */
static void violations_announce(const Json *violations, bool with_calls) {
    for (size_t i = 0; i < json_count(violations); i++) {
        const Json *violation = json_at(violations, i);
        const char *message = json_get_text(violation, "message");
        const char *name = json_get_text(violation, "name");
        bool is_call = text_equal(json_get_text(violation, "kind"), "syscall");
        if (is_call && with_calls && name)
            notice("the sandbox refused the system call %s", name);
        else if (!is_call && message)
            notice("%s", message);
    }
}

static void unfinished_announce(const Json *files) {
    enum { NAMED_MAX = 10 };
    for (size_t i = 0; i < json_count(files) && i < NAMED_MAX; i++) {
        const char *path = json_get_text(json_at(files, i), "path"),
                   *id = json_get_text(json_at(files, i), "id");
        if (path && id)
            notice("what it wrote to %s is kept: capgate artifacts get %s", path, id);
    }
    if (json_count(files) > NAMED_MAX)
        notice("`capgate artifacts` has the other files that it wrote");
}

static int exit_code_of(const Json *result) {
    const Json *outcome = json_get(result, "result");
    int64_t signal = json_int_or(json_get(outcome, "signal"), 0);
    if (result_is_pending(result))
        return EX_TEMPFAIL;
    if (result_status(result) != STATUS_OK)
        return 1;
    return (int)(signal > 0 ? EXIT_BY_SIGNAL + signal : json_int_or(json_get(outcome, "exitCode"), 1));
}

static Result result_show(RunnerProgram *program, HeldRun *run, const Exec *exec, const Json *result) {
    Arena *arena = program->arena;
    program->exit_code = exit_code_of(result);
    if (program->options.json)
        return stream_write(program->loop, STDOUT_FILENO, json_line(arena, result));
    for (size_t i = 0; i < COUNT(exec->streams); i++)
        TRY(rest_show(run, arena, &exec->streams[i], result));
    violations_announce(json_find(result, "/result/violations"), program->exit_code != 0);
    const char *message = json_get_text(result, "message");
    const char *reason = json_get_text(result, "reason");
    if (result_is_pending(result))
        notice("the program may have run, or may still; before you run it again, see: capgate ops show %s %s "
               "(%s)",
               run->id, json_get_text(result, "id"), reason);
    else if (message && reason)
        notice("%s (%s)", message, reason);
    else if (message)
        notice("%s", message);
    unfinished_announce(json_find(result, "/result/unfinished"));
    return ok();
}

static Result work(RunnerJob *job, void *context) {
    Exec *exec = context;
    RunnerProgram *program = job->program;
    bool live = !program->options.json;
    HeldRun *run = chain_enter(&job->chain);
    Json *result =
        op_submit(run, program->arena, &(OpSubmission){{exec->line}, .until = UNTIL_TAKEN, .live = live});
    if (result_status(result) == STATUS_AWAITING_APPROVAL)
        result = op_await(run, program->arena, result, UNTIL_DECIDED);
    if (live && !result_is_pending(result) && !op_status_final(result_status(result)))
        follow(run, exec, json_get_text(result, "id"));
    if (stream_has_no_reader(STDOUT_FILENO))
        job_stop(job, SIGPIPE);
    result = op_await(run, program->arena, result, UNTIL_FINAL);
    Op op;
    if (result_is_pending(result) && succeeded(op_parse(program->arena, exec->line, &op)))
        pending_add(&job->chain.pending, &op, result);
    Result shown = result_show(program, run, exec, result);
    chain_leave(&job->chain);
    /* As for any program before `| head`, a reader that has had enough is no fault. */
    return stream_has_no_reader(STDOUT_FILENO) ? ok() : shown;
}

/* A script often hands on a pipe that nobody will ever write to or close. */
static Result stdin_read(RunnerProgram *program, Bytes *input) {
    bool asked = program->options.wait_for_stdin;
    if (!asked && isatty(STDIN_FILENO))
        return ok();
    if (!asked && !stream_ready(program->loop, STDIN_FILENO, STDIN_SILENCE_MS)) {
        notice("going on without stdin, which is silent; --stdin waits for it");
        return ok();
    }
    TRY(in_context(fd_read_all(program->arena, STDIN_FILENO, JSON_BODY_MAX, input),
                   "stdin (a larger input can go in with --in)"));
    if (!utf8_valid(*input))
        return fail(REASON_INVALID_REQUEST, "stdin is not UTF-8 text; pass it as a file, with --in");
    return ok();
}

static Result line_make(RunnerProgram *program, Bytes *line) {
    const RunnerOptions *options = &program->options;
    if (options->network && name_index(network_mode_names, options->network) < 0)
        return fail(REASON_USAGE, "--network must be one of: %s",
                    texts_join(program->arena, texts_of(network_mode_names), ", "));
    for (size_t i = 0; i < program->words.count; i++)
        if (!utf8_valid(bytes_of(program->words.items[i])))
            return fail(REASON_USAGE, "argument %zu is not UTF-8 text", i);
    Bytes input = {0};
    TRY(stdin_read(program, &input));
    Json *op = JSON_OF(program->arena, {"op", op_names[OP_EXEC_ARGV]});
    Json *args = json_set_object(op, "args");
    json_set(args, "argv", json_new_texts(program->arena, program->words));
    json_set_text(args, "network", options->network);
    json_set_text(args, "cwd", options->cwd);
    if (options->timeout_ms != OP_TIMEOUT_DEFAULT_MS)
        json_set_int(args, "timeoutMs", options->timeout_ms);
    if (input.size > 0)
        json_set_bytes(args, "stdin", input);
    *line = json_compact(program->arena, op);
    return ok();
}

static Result run(RunnerProgram *program) {
    Exec exec = {.streams = {{"stdout", STDOUT_FILENO, buffer_new(JSON_BODY_MAX)},
                             {"stderr", STDERR_FILENO, buffer_new(JSON_BODY_MAX)}}};
    TRY(line_make(program, &exec.line));
    Result result = job_run(program, job_order(&program->options), work, &exec);
    for (size_t i = 0; i < COUNT(exec.streams); i++)
        buffer_free(&exec.streams[i].shown);
    return result;
}

static const Flag flags[] = {EXEC_FLAGS, {0}};
const RunnerMode exec_mode = {"exec", "Run one program in a sandbox, and give its output and exit code.",
                              "-- PROGRAM [ARG]...", flags, run};
