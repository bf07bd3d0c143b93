/* An agent under `capgate agent`, beside the same program outside: how long until its first output, and how
 * long until it has answered a key. Both run on a pseudo-terminal, and the rounds alternate. */
#include "tests/bench/support/measure.h"
#include "tests/support/coding.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PERIOD_MS = 10, TURNS = 5, WARM_UP = 5, PATIENCE_MS = 60000 };

typedef struct {
    pid_t pid;
    int fd;
} Terminal;

static void read_until(const Terminal *terminal, const char *wanted) {
    char shown[8192] = "";
    for (size_t size = 0; !mentions(shown, wanted);) {
        bool ready = poll(&(struct pollfd){terminal->fd, POLLIN}, 1, PATIENCE_MS) == 1;
        ssize_t got = ready ? read(terminal->fd, shown + size, sizeof shown - 1 - size) : 0;
        cr_assert_gt(got, 0, "no \"%s\" in: %s", wanted, shown);
        size += (size_t)got;
    }
}

static Terminal start_until(Texts argv, const char *wanted) {
    PUSH(test_arena(), &argv, NULL);
    Terminal terminal = {0};
    terminal.pid = forkpty(&terminal.fd, NULL, NULL, &(struct winsize){24, 80});
    cr_assert_geq(terminal.pid, 0);
    if (terminal.pid == 0) {
        execv(argv.items[0], (char *const *)argv.items);
        _exit(127);
    }
    read_until(&terminal, wanted);
    return terminal;
}

static void await_exit(Terminal *terminal) {
    int status = 0;
    cr_assert(waitpid(terminal->pid, &status, 0) == terminal->pid && status == 0, "it ended with %d", status);
    fd_close(&terminal->fd);
}

/* Applies the coding preset for it, and gives the command that runs it confined. */
static Texts confine(const char *agent, Texts flags, Texts arguments) {
    Stack *stack = stack_private((Texts){0});
    const char *config = scratch_folder();
    assert_exit(capgate(stack, "init", config, "--preset", "coding", "--agent", agent, "--model-url",
                        "http://127.0.0.1:9"),
                0);
    assert_exit(capgate(stack, "apply", config), 0);
    assert_exit(capgate_with_input(stack, "sk-never-used", "secret", "set", "openai"), 0);
    Texts command = texts_then(TEXTS(build_path("cmd/capgate"), "agent", "--dir", stack->directory), flags);
    return texts_then(texts_then(command, TEXTS("--", agent)), arguments);
}

static void compare_starts(const char *work, Texts confined, Texts outside, const char *wanted) {
    Texts commands[] = {confined, outside};
    Samples samples[COUNT(commands)] = {0};
    for (size_t round = 0; round <= bench_rounds(20); round++)
        for (size_t i = 0; i < COUNT(commands); i++) {
            int64_t started = monotonic_ns();
            Terminal terminal = start_until(commands[i], wanted);
            if (round > 0)
                samples_add(test_arena(), &samples[i], monotonic_ns() - started);
            await_exit(&terminal);
        }
    double ours = samples_median(samples[0]), theirs = samples_median(samples[1]);
    report_figure(&(Figure){format("%s, median", work), UNIT_NANOSECONDS, ours, "outside", theirs});
    report_figure(&(Figure){"added to that start", UNIT_NANOSECONDS, ours - theirs, .at_most = 300e6});
}

Test(agent, a_start) {
    Texts arguments = TEXTS("-c", "print('started')");
    const char *project =
        path_directory(test_arena(), write_file(scratch_folder(), "README", "A project.\n"));
    compare_starts("a Python agent's first output, with --workdir",
                   confine("/usr/bin/python3", TEXTS("--workdir", project), arguments),
                   texts_then(TEXTS("/usr/bin/python3"), arguments), "started");
}

/* Its program has 300 MB. Outside, it is still given no network. */
Test(agent, b_start_of_codex) {
    const char *folder = cache_path("codex/bin");
    if (!file_exists(folder)) {
        report_skipped("Codex's start", "scripts/setup codex");
        return;
    }
    setenv("PATH", format("%s:%s", folder, getenv("PATH")), 1);
    setenv("CODEX_HOME", scratch_folder(), 1);
    Ran found =
        run("/usr/bin/find", cache_path("codex/lib"), "-path", "*/vendor/*/bin/codex", "-printf", "%p");
    compare_starts("codex --version", confine("codex", (Texts){0}, TEXTS("--version")),
                   TEXTS("/usr/bin/unshare", "--user", "--net", found.out, "--version"), "codex-cli");
}

static void press_key(void *terminal) {
    assert_ok(fd_write_all(((Terminal *)terminal)->fd, BYTES("a")));
    read_until(terminal, "A");
}

Test(agent, c_keystroke) {
    Texts arguments = TEXTS("-c", "import os, tty\n"
                                  "tty.setraw(0)\n"
                                  "print('started', flush=True)\n"
                                  "while (key := os.read(0, 1)) != b'q': os.write(1, key.upper())");
    Terminal terminals[] = {start_until(confine("/usr/bin/python3", (Texts){0}, arguments), "started"),
                            start_until(texts_then(TEXTS("/usr/bin/python3"), arguments), "started")};
    Samples samples[COUNT(terminals)] = {0};
    for (int turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; i < COUNT(terminals); i++) {
            Samples more =
                measure_calls(test_arena(), WARM_UP, bench_rounds(100), PERIOD_MS, press_key, &terminals[i]);
            for (size_t k = 0; k < more.count; k++)
                samples_add(test_arena(), &samples[i], more.items[k]);
        }
    for (size_t i = 0; i < COUNT(terminals); i++) {
        assert_ok(fd_write_all(terminals[i].fd, BYTES("q")));
        await_exit(&terminals[i]);
    }
    double ours = samples_median(samples[0]), theirs = samples_median(samples[1]);
    report_figure(&(Figure){"a keystroke's echo, median", UNIT_NANOSECONDS, ours, "outside", theirs});
    report_figure(&(Figure){"added to that echo", UNIT_NANOSECONDS, ours - theirs, .at_most = 5e6});
    report_figure(
        &(Figure){"the echo's 99th percentile", UNIT_NANOSECONDS, samples_percentile(samples[0], 99)});
}
