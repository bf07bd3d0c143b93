/* exec_code from the agent and back, decided and recorded, in alternation with a Jupyter kernel. */
#include "tests/support/code.h"
#include "tests/bench/support/measure.h"

enum { WARM_UP = 5 };
#define LOAD \
    "import numpy as np, pandas as pd\nrandom = np.random.default_rng(1)\n" \
    "table = pd.DataFrame({'region': random.choice(['east', 'north', 'south', 'west'], 10**6), " \
    "'cents': random.integers(0, 10**5, 10**6)})"

static Background *runner, *jupyter;

typedef struct {
    Samples ours, theirs;
} Race;

static const char *text_or_nothing(const Json *root, const char *pointer) {
    const char *text = json_find_text(root, pointer);
    return text ? text : "";
}

static Json *ask_jupyter(const char *action, const char *code) {
    background_send(jupyter, format("%s %s", action, shown(json_new_text(test_arena(), code))));
    return background_json(jupyter);
}

/* Both must say the same. */
static void run_both(Race *race, const char *action, const char *code) {
    const char *op = quoted("%s", code_op(code, "'timeoutMs':600000"));
    int64_t start = monotonic_ns();
    background_send(runner, op);
    Json *line = background_json(runner);
    samples_add(test_arena(), &race->ours, monotonic_ns() - start);
    assert_json(line, "{'status':'ok','result':{'error':null}}");
    Json *peer = ask_jupyter(action, code);
    samples_add(test_arena(), &race->theirs, int_at(peer, "/took"));
    cr_assert_str_eq(format("%s%s", text_at(line, "/result/stdout"), text_or_nothing(line, "/result/value")),
                     text_at(peer, "/said"));
}

static void report(const char *work, Race race, double at_most) {
    report_figure(&(Figure){work, UNIT_NANOSECONDS, samples_median(race.ours), "a Jupyter kernel",
                            samples_median(race.theirs), .at_most = at_most});
}

static void compare(const char *work, const char *code, size_t rounds, double at_most) {
    Race warming = {0}, race = {0};
    for (size_t i = 0; i < WARM_UP + bench_rounds(rounds); i++)
        run_both(i < WARM_UP ? &warming : &race, "run", code);
    report(work, race, at_most);
}

Test(code, beside_jupyter) {
    if (run("/usr/bin/python3", "-c", "import ipykernel, jupyter_client, pandas").exit_code != 0) {
        report_skipped("exec_code", "python3-ipykernel, python3-jupyter-client and python3-pandas");
        return;
    }
    Stack *stack = stack_org("{'allowedOps':['exec_argv','exec_code','session_step'],"
                             "'helperExecutables':['/usr/bin/uname'],'limits':{'memoryMaxBytes':2147483648}}",
                             NULL);
    runner = stack_background(stack, TEXTS("run"));
    jupyter = background_start(TEXTS("/usr/bin/python3", source_path("tests/bench/peers/jupyter.py")),
                               TEXTS(format("HOME=%s", scratch_folder())));
    Race unmeasured = {0}, opening = {0};
    for (size_t i = 0; i <= bench_rounds(20); i++) {
        run_both(i == 0 ? &unmeasured : &opening, "start", "print(1)");
        ask_jupyter("stop", "");
        background_send(runner, quoted("{'op':'session_step','args':{'action':'close'}}"));
        assert_json(background_json(runner), "{'status':'ok'}");
    }
    report("opening a session and running the first line, median", opening, 0.25);

    run_both(&unmeasured, "start", "");
    compare("exec_code of print(1) in an open session, median", "print(1)", 1000, 1);
    run_both(&unmeasured, "run", LOAD);
    compare("a group-by on a loaded table of a million rows, median", "table.groupby('region').cents.mean()",
            100, 1.1);
    ask_jupyter("stop", "");
    assert_exit(background_finish(jupyter, 0), 0);
    assert_exit(background_finish(runner, 0), 0);
}
