#include "tests/support/command.h"

#include "tests/support/site.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Enough for the deny battery under emulation. */
#define PATIENCE_MS (15 * MINUTE_MS)

struct Background {
    Child child;
    int input;
    int output;
    const char *errors;
    Buffer unread;
};

static Ran ran_of(int exit_code, const char *out, const char *err) {
    cr_assert(!mentions(err, "Sanitizer:") && !mentions(err, "runtime error:"), "%.6000s", err);
    Ran ran = {exit_code, out, err, json_new_array(test_arena())};
    for (Bytes rest = bytes_of(out), line; bytes_split(&rest, '\n', &line);) {
        Json *value;
        if (succeeded(json_parse(test_arena(), line, &value)))
            json_append(ran.lines, value);
    }
    return ran;
}

Ran run_program(Texts argv, Texts environment, const char *input) {
    ChildPlan plan = {argv, environment, .inherit_environment = true, .parent_death_signal = SIGTERM};
    ChildOutput output;
    Result result = child_run(test_loop(), test_arena(), &plan, bytes_of(input), PATIENCE_MS, &output);
    cr_assert(succeeded(result), "%s\nstdout: %.3000s\nstderr: %.3000s", result.message, output.out.data,
              output.err.data);
    return ran_of(output.exit_code, output.out.data, output.err.data);
}

Background *background_start(Texts argv, Texts environment) {
    Background *background = NEW(test_arena(), Background);
    int input[2], output[2];
    cr_assert(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    *background = (Background){.input = input[1],
                               .output = output[0],
                               .errors = write_file(scratch_folder(), "stderr.log", ""),
                               .unread = buffer_new(GIB)};
    AUTO_CLOSE int in = input[0], out = output[1];
    AUTO_CLOSE int err = open(background->errors, O_WRONLY | O_APPEND | O_CLOEXEC);
    ChildPlan plan = {argv,
                      environment,
                      .inherit_environment = true,
                      .fds = (const ChildFd[]){{in, 0}, {out, 1}, {err, 2}},
                      .fd_count = 3,
                      .own_session = true,
                      .parent_death_signal = SIGTERM};
    assert_ok(child_start(&plan, &background->child));
    site_adopt(background->child.pid, SIGTERM);
    assert_ok(fd_set_nonblocking(background->input));
    assert_ok(fd_set_nonblocking(background->output));
    return background;
}

pid_t background_pid(const Background *background) {
    return background->child.pid;
}

const char *background_errors(Background *background) {
    return read_file(background->errors);
}

/* The end of it, which is where the cause usually is. */
static const char *last_errors(Background *background) {
    const char *errors = background_errors(background);
    return errors + (strlen(errors) > 3000 ? strlen(errors) - 3000 : 0);
}

void background_send(Background *background, const char *line) {
    Result result = task_write(test_loop(), background->input, bytes_of(format("%s\n", line)), PATIENCE_MS);
    cr_assert(succeeded(result), "%s\nstderr: %s", result.message, last_errors(background));
}

/* Adds to `unread`; *got is 0 at the end. */
static Result read_more(Background *background, int64_t timeout_ms, size_t *got) {
    const size_t step = 64 * KIB;
    Result result = task_read(test_loop(), background->output, buffer_reserve(&background->unread, step),
                              step, timeout_ms, got);
    buffer_advance(&background->unread, *got);
    return result;
}

void background_end_input(Background *background) {
    fd_close(&background->input);
}

bool background_has_line(Background *background) {
    ignore(read_more(background, 0, &(size_t){0}));
    return bytes_contains(buffer_bytes(&background->unread), BYTES("\n"));
}

const char *background_line(Background *background) {
    while (!bytes_contains(buffer_bytes(&background->unread), BYTES("\n"))) {
        size_t got;
        Result result = read_more(background, PATIENCE_MS, &got);
        cr_assert(got > 0, "no line came: %s\nstderr: %s",
                  failed(result) ? result.message : "the output ended", last_errors(background));
    }
    Bytes rest = buffer_bytes(&background->unread), line = {0};
    bytes_split(&rest, '\n', &line);
    const char *text = text_from(test_arena(), line);
    buffer_consume(&background->unread, line.size + 1);
    return text;
}

Json *background_json(Background *background) {
    const char *line = background_line(background);
    Json *value;
    cr_assert(succeeded(json_parse(test_arena(), bytes_of(line), &value)), "not JSON: %.3000s", line);
    return value;
}

Ran background_finish(Background *background, int signal) {
    if (signal != 0)
        child_signal(&background->child, signal);
    fd_close(&background->input);
    int64_t give_up = monotonic_ms() + PATIENCE_MS;
    /* Its own children may keep the pipe open, so the end is its exit and then silence. */
    for (bool ended = false; !ended;) {
        cr_assert(monotonic_ms() < give_up, "it did not end\nstderr: %s", last_errors(background));
        ended = child_wait(test_loop(), &background->child, 20);
        for (size_t got = 1; got > 0 && succeeded(read_more(background, 0, &got));)
            continue;
    }
    fd_close(&background->output);
    return ran_of(background->child.exit_code, buffer_take(&background->unread, test_arena()).data,
                  background_errors(background));
}

Texts texts_then(Texts first, Texts second) {
    Texts all = {0};
    for (size_t i = 0; i < first.count + second.count; i++)
        PUSH(test_arena(), &all, i < first.count ? first.items[i] : second.items[i - first.count]);
    return all;
}
