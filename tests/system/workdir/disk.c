/* A workspace behaves like a disk: the same seeded operations (disk.py) leave it and a plain folder
 * identical, however they are split across ops and runs. CAPGATE_DISK_SEED plays other games. */
#include "lib/base/file.h"
#include "tests/system/workdir/folder.h"

#include <stdlib.h>
#include <string.h>

#define SCRIPT source_path("tests/system/workdir/disk.py")
#define ON_HOST(...) on_host(TEXTS(__VA_ARGS__))
#define IN_SANDBOX(...) in_sandbox(TEXTS(__VA_ARGS__))

static Random dice(void) {
    int64_t seed = 17;
    const char *given = getenv("CAPGATE_DISK_SEED");
    cr_assert(!given || text_to_int(given, &seed));
    return (Random){(uint64_t)seed};
}

static const char *next_seed(Random *random) {
    return format("%zu", random_below(random, 1000000));
}

static const char *on_host(Texts words) {
    Ran ran = run_program(texts_then(TEXTS("/usr/bin/python3", SCRIPT), words), (Texts){0}, NULL);
    assert_exit(ran, 0);
    return ran.out;
}

static Json *arguments_of(Texts words) {
    Json *args = json_new_object(test_arena());
    json_set(args, "argv",
             json_new_texts(test_arena(), texts_then(TEXTS("/usr/bin/python3", "input/disk.py"), words)));
    return args;
}

static const char *in_sandbox(Texts words) {
    return format("{\"op\":\"exec_argv\",\"args\":%s}", shown(arguments_of(words)));
}

static void assert_same(const char *actual, const char *expected, const char *where) {
    size_t line = 0;
    for (size_t i = 0; actual[i] && actual[i] == expected[i]; i++)
        line = actual[i] == '\n' ? i + 1 : line;
    cr_assert(text_equal(actual, expected),
              "%s has\n%.300s\nwhere the plain folder has\n%.300s\nafter %.300s", where, actual + line,
              expected + line, text_before(test_arena(), expected, "\n"));
}

/* One `capgate run`, whose ops must print what is expected of them. Returns the run's id. */
static const char *run_agreeing(const Stack *stack, Texts flags, Texts ops, Texts expected) {
    Ran ran = stack_command(stack, texts_join(test_arena(), ops, "\n"), texts_then(TEXTS("run"), flags));
    assert_exit(ran, 0);
    cr_assert_eq(json_count(ran.lines), ops.count);
    for (size_t i = 0; i < ops.count; i++) {
        assert_json(json_at(ran.lines, i),
                    "{'result':{'exitCode':0,'stdoutTruncated':false,'violations':[]}}");
        assert_same(text_at(json_at(ran.lines, i), "/result/stdout"), expected.items[i], "The workspace");
    }
    return text_at(ran.lines, "/0/runId");
}

Test(disk, random_operations_across_ops_and_runs_match_a_plain_folder) {
    Stack *stack = stack_org(NULL, NULL);
    Random random = dice();
    const char *given = scratch_folder(), *output = scratch_folder(), *state = scratch_folder();
    for (int i = 0; i < 6; i++)
        ON_HOST("play", next_seed(&random), given);
    const char *last = run_agreeing(stack, TEXTS("--in", SCRIPT, "--in", given),
                                    TEXTS(IN_SANDBOX("look", format("input/%s", path_base(given)))),
                                    TEXTS(ON_HOST("look", given)));
    for (int runs = 0; runs < 8; runs++) {
        const char *tree = ON_HOST("look", output, state);
        Texts ops = {0}, expected = {0};
        /* A run that goes astray first, so that the next one has to copy the files, and not share them. */
        if (runs % 3 == 2)
            assert_exit(capgate_with_input(stack, IN_SANDBOX("play", "astray", "output", "state"), "run",
                                           "--from-run", last),
                        0);
        PUSH(test_arena(), &ops, IN_SANDBOX("look", "output", "state"));
        PUSH(test_arena(), &expected, tree);
        for (size_t more = 1 + random_below(&random, 6); more > 0; more--) {
            const char *seed = next_seed(&random);
            PUSH(test_arena(), &ops, IN_SANDBOX("play", seed, "output", "state"));
            PUSH(test_arena(), &expected, ON_HOST("play", seed, output, state));
        }
        last = run_agreeing(stack, TEXTS("--from-run", last), ops, expected);
    }
    const char *tree = ON_HOST("look", output, state);
    cr_assert_gt(strlen(tree), 500);
    run_agreeing(stack, TEXTS("--from-run", last), TEXTS(IN_SANDBOX("look", "output", "state")), TEXTS(tree));
}

Test(disk, what_is_copied_out_matches_a_plain_folder) {
    Stack *stack = stack_org(NULL, NULL);
    Random random = dice();
    const char *plain = scratch_folder(), *copy = scratch_folder();
    Texts ops = {0}, expected = {0};
    for (int i = 0; i < 10; i++) {
        const char *seed = next_seed(&random);
        PUSH(test_arena(), &ops, IN_SANDBOX("play", seed, "--tame", "output"));
        PUSH(test_arena(), &expected, ON_HOST("play", seed, "--tame", plain));
    }
    PUSH(test_arena(), &ops, IN_SANDBOX("play", "undelivered", "state"));
    PUSH(test_arena(), &expected, ON_HOST("play", "undelivered", scratch_folder()));
    run_agreeing(stack, TEXTS("--in", SCRIPT, "--out", copy), ops, expected);
    assert_same(ON_HOST("look", copy), ON_HOST("look", plain), "The copy");
}

/* The agent and the person take turns, and the server is restarted now and then. */
Test(disk, a_shared_folder_and_its_workspace_match_a_plain_folder) {
    Stack *stack = stack_org(NULL, NULL);
    Random random = dice();
    const char *plain = scratch_folder(), *shared = scratch_folder();
    for (int servers = 0; servers < 3; servers++) {
        Background *server = serve(stack, shared, "--in", SCRIPT);
        for (int turn = 0; turn < 6; turn++) {
            const char *seed = next_seed(&random);
            const char *expected = ON_HOST("play", seed, "--shared", plain);
            Texts words = TEXTS("play", seed, "--shared", "output"),
                  look = TEXTS("look", "--shared", "output");
            if (random_below(&random, 2)) {
                ON_HOST("play", seed, "--shared", shared);
                words = look;
                expected = ON_HOST("look", "--shared", plain);
            }
            Json *result = await_call(server, "exec_argv", shown(arguments_of(words)));
            assert_same(text_at(result, "/structuredContent/result/stdout"), expected, "The workspace");
            assert_same(ON_HOST("look", "--shared", shared), ON_HOST("look", "--shared", plain),
                        format("With the notes \"%s\", the shared folder",
                               notes_of(json_get(result, "structuredContent"))));
        }
        assert_exit(background_finish(server, 0), 0);
        const char *seed = next_seed(&random);
        ON_HOST("play", seed, "--shared", plain);
        ON_HOST("play", seed, "--shared", shared);
    }
}
