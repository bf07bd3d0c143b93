/* Finding an agent on the host, and the config that is written for it. system-codex runs the real Codex. */
#include "tests/support/mocks.h"
#include "tests/support/stack.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static Json *json_in(const char *folder, const char *name) {
    Json *document = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/%s", folder, name))), &document));
    return document;
}

/* As npm lays Codex out, with echo for its program. Returns that program's path. */
static const char *install_echo_as_codex(const char *home) {
    const char *package = format("%s/lib/node_modules/@openai/codex", home);
    const char *program =
        write_file(package, "node_modules/@openai/codex-linux-x64/vendor/any/bin/codex", "");
    assert_exit(run("/usr/bin/install", "/usr/bin/echo", program), 0);
    cr_assert_eq(chmod(write_file(package, "bin/codex.js", "#!/usr/bin/env node\n"), 0755), 0);
    assert_ok(directory_make(format("%s/bin", home), 0755));
    cr_assert_eq(symlink("../lib/node_modules/@openai/codex/bin/codex.js", format("%s/bin/codex", home)), 0);
    setenv("HOME", home, 1);
    setenv("PATH", format("%s/bin:/usr/bin", home), 1);
    return program;
}

Test(recipes, the_first_run_writes_a_config_of_its_own_and_names_the_secret) {
    Stack *stack = stack_org("{}", NULL);
    const char *program = install_echo_as_codex(format("%s/ana [b]", scratch_folder()));
    const char *before = capgate(stack, "manifest", "show").out;
    Ran first = capgate(stack, "agent", "codex");
    assert_command_fails(first, "secret_unavailable");
    const char *folder = format("%s/agents/%s/agent-codex", stack->directory, stack->org);
    assert_mentions(first.err, format("capgate apply %s\n", folder));
    assert_mentions(first.err, "capgate secret set openai");
    assert_json(json_in(folder, "manifest.json"), "{'runtimePaths':['%s'],'allowedTools':['openai']}",
                program);
    assert_mentions(before, "/usr/bin/true");
    cr_assert_str_eq(capgate(stack, "manifest", "show").out, before);
    assert_exit(capgate(stack, "policy", "check", folder, "--strict"), 0);

    assert_exit(capgate_with_input(stack, "sk-of-no-account", "secret", "set", "openai"), 0);
    Ran confined = capgate(stack, "agent", "codex", "--", "exec", "two words");
    assert_exit(confined, 0);
    assert_mentions(confined.out, "url='http://169.254.");
    assert_mentions(confined.out, "features.shell_tool=false");
    assert_mentions(confined.out, " exec two words\n");
    Ran own = capgate(stack, "agent", "codex", "--own-tools");
    assert_mentions(own.out, "web_search=disabled");
    cr_assert(!mentions(own.out, "shell_tool"));

    /* What its owner took away stays away. */
    Json *narrowed =
        set_members(json_in(folder, "manifest.json"), json("{'allowedExecutables':['/usr/bin/true']}"));
    write_file(folder, "manifest.json", shown(narrowed));
    assert_exit(capgate(stack, "apply", folder), 0);
    assert_command_fails(capgate(stack, "agent", "codex"), "executable_not_allowed");
    cr_assert(json_same(json_in(folder, "manifest.json"), narrowed));
}

Test(recipes, a_script_is_shown_alone_with_its_virtual_environment) {
    Stack *stack = stack_org("{'allowedOps':['exec_argv','session_step']}", NULL);
    const char *project = scratch_folder(), *python = format("%s/env/bin/python", project);
    assert_exit(run("/usr/bin/python3", "-m", "venv", "--without-pip", format("%s/env", project)), 0);
    Ran site = run(python, "-c", "import site; print(site.getsitepackages()[0], end='')");
    write_file(site.out, "sdk.py", "import os\nURL = os.environ['ANTHROPIC_BASE_URL']\n");
    write_file(project, "env/pip.conf", CANARY);
    write_file(project, ".env", CANARY);
    const char *script = write_file(project, "bot.py",
                                    "import os, sys, sdk\n"
                                    "top = os.path.dirname(__file__)\n"
                                    "print(sorted(os.listdir(top)), os.path.exists(top + '/env/pip.conf'),\n"
                                    "      sys.argv[1:], sdk.URL.split('/', 3)[3])\n");
    cr_assert_eq(chdir(project), 0);
    Ran ran = capgate(stack, "agent", "--", "env/bin/python", "-u", path_base(script), "bot.py");
    assert_exit(ran, 0);
    cr_assert_str_eq(ran.out, "['bot.py', 'env'] False ['bot.py'] profiles/anthropic\n");
    assert_mentions(ran.err, "capgate secret set anthropic");
}

Test(recipes, init_refuses_what_it_cannot_find_or_must_not_show) {
    const char *home = scratch_folder(), *folder = scratch_folder(), *state = format("%s/state", home);
    const char *fine = write_file(home, "bot.py", "");
    const struct {
        Texts flags;
        const char *error;
    } bad[] = {
        {TEXTS("codx"), "the recipes are: claude, codex"},
        {TEXTS("claude"), "npm install -g @anthropic-ai/claude-code"},
        {TEXTS(write_file(home, "notes", "Dear Ada,\n")), "names no interpreter"},
        {TEXTS(write_file(home, ".ssh/bot.py", "")), "where keys are kept"},
        {TEXTS(write_file(state, "bot.py", "")), "the deployment's folder"},
        {TEXTS(write_file(home, "bot", "#!/bin/sh\n")), "shell"},
        {TEXTS(fine, "--model-url", "http://ana:hunter2@127.0.0.1/"), "no login"},
    };
    Texts environment = TEXTS(format("HOME=%s", home), format("PATH=%s/bin", home));
    assert_ok(directory_make(format("%s/bin", home), 0755));
    cr_assert_eq(symlink("/usr/bin/python3", format("%s/bin/python3", home)), 0);
    Texts init =
        TEXTS(build_path("cmd/capgate"), "init", folder, "--dir", state, "--preset", "data", "--agent");
    for (size_t i = 0; i < COUNT(bad); i++) {
        Ran refused = run_program(texts_then(init, bad[i].flags), environment, NULL);
        assert_mentions(refused.err, bad[i].error);
        cr_assert(refused.exit_code != 0 && entries_of(folder).count == 0, "%s", refused.err);
    }
    assert_exit(run_program(texts_then(init, TEXTS(fine, "--model-url", "http://127.0.0.1:9/llm/v1/")),
                            environment, NULL),
                0);
    assert_json(json_in(folder, "manifest.json"), "{'runtimePaths':['%s']}", fine);
    assert_json(json_in(folder, "tools/openai.json"),
                "{'profile':{'baseUrl':'http://127.0.0.1:9/llm'},'allowPrivateAddress':true}");
}
