/* What `init --preset` writes, running what was built, and advice that is tested by following it. */
#include "tests/support/stack.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static Json *manifest_in(const char *folder) {
    Json *manifest = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/manifest.json", folder))), &manifest));
    return manifest;
}

static Ran init(const char *folder, Texts environment, Texts flags) {
    return run_program(texts_then(TEXTS(build_path("cmd/capgate"), "init", folder), flags), environment,
                       NULL);
}

static const char *fake_program(const char *folder, const char *name) {
    const char *path = write_file(folder, name, "#!/bin/sh\nexit 1\n");
    cr_assert_eq(chmod(path, 0755), 0);
    return path;
}

Test(presets, a_toolchain_in_a_home_folder_is_shown_alone) {
    const char *home = scratch_folder(), *folder = scratch_folder();
    const char *used = format("%s/.nvm/versions/node/v18.0.0", home);
    fake_program(used, "bin/node");
    fake_program(home, ".nvm/versions/node/v22.0.0/bin/node");
    write_file(used, "etc/npmrc", "//registry.example/:_authToken=hunter2\n");
    fake_program(home, ".local/bin/go");
    write_file(home, "sdk/README", "");
    cr_assert_eq(symlink("../.local", format("%s/sdk/go-linked", home)), 0);
    assert_exit(init(folder,
                     TEXTS(format("HOME=%s", home), format("PATH=%s/bin:%s/.local/bin:/usr/bin", used, home),
                           "PIP_INDEX_URL=https://ana:hunter2@index.example/simple"),
                     TEXTS("--preset", "coding")),
                0);
    Json *manifest = manifest_in(folder);
    cr_assert(find_match(json_get(manifest, "runtimePaths"), "'%s/bin'", used));
    cr_assert(!find_match(json_get(manifest, "runtimePaths"), "'%s'", used), "its etc/npmrc is shown");
    cr_assert(find_match(json_get(manifest, "allowedExecutables"), "'%s/bin/node'", used));
    assert_mentions(text_at(manifest, "/env/PATH"), format("%s/bin:", used));
    const char *rest = with_each_replaced(shown(manifest), used, "");
    cr_assert(!mentions(rest, home) && !mentions(rest, "hunter2"), "%s", rest);
    assert_exit(run(build_path("cmd/capgate"), "policy", "check", folder, "--strict"), 0);
    assert_exit(run(build_path("cmd/capgate"), "policy", "test", folder), 0);
}

Test(presets, a_mirror_replaces_the_public_hosts_and_a_bad_order_writes_nothing) {
    const char *folder = scratch_folder();
    const struct {
        Texts flags;
        const char *error;
    } bad[] = {
        {TEXTS("--preset", "codng"), "use coding or data"},
        {TEXTS("--registry", "http://127.0.0.1:9/"), "needs --preset"},
        {TEXTS("--preset", "data", "--registry", "npm=http://127.0.0.1:9/"), "(pypi)"},
        {TEXTS("--preset", "data", "--registry", "pypi=http://ana:hunter2@127.0.0.1/"), "no login"},
        {TEXTS("--preset", "data", "--registry", "pypi=http://127.0.0.1/?key=hunter2"), "no login or query"},
        {TEXTS("--preset", "data", "--registry", "127.0.0.1:9"), "an http or https URL"},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        Ran refused = init(folder, (Texts){0}, bad[i].flags);
        assert_exit(refused, 2);
        assert_mentions(refused.err, bad[i].error);
        cr_assert(!mentions(refused.err, "hunter2") && entries_of(folder).count == 0);
    }
    Texts flags = TEXTS("--preset", "data", "--registry", "pypi=http://127.0.0.1:3141/simple", "--registry",
                        "https://127.0.0.2");
    assert_exit(init(folder, (Texts){0}, flags), 0);
    assert_json(
        manifest_in(folder),
        "{'allowedDomains':['127.0.0.1:3141','127.0.0.2:443'],"
        "'allowedAddressRanges':['127.0.0.1/32','127.0.0.2/32'],'maxRuntimeMs':43200000,"
        "'env':{'PIP_INDEX_URL':'http://127.0.0.1:3141/simple','PIP_TRUSTED_HOST':'127.0.0.1:3141'}}");
    assert_command_fails(init(folder, (Texts){0}, flags), "conflict");
}

static const char *start(const char *program) {
    return format("{'op':'exec_argv','args':{'argv':['%s']}}", program);
}

#define BUILD \
    "import os, shutil\n" \
    "os.chdir('output'); os.mkdir('bin')\n" \
    "for path in 'bin/copy', 'elsewhere': shutil.copy('/usr/bin/true', path)\n" \
    "shutil.copyfile('/usr/bin/true', 'bin/plain')\n" \
    "for name, to in dict(near='copy', listed='/usr/bin/python3', helper='/bin/sh', out='../elsewhere',\n" \
    "                     root='/usr/bin').items():\n" \
    "    os.symlink(to, 'bin/' + name)\n" \
    "open('bin/text', 'w').write('ls'); os.chmod('bin/text', 0o755)\n" \
    "open('bin/script', 'w').write('#!/usr/bin/perl\\n'); os.chmod('bin/script', 0o755)\n"

Test(presets, a_built_program_starts_and_a_link_leads_only_to_what_could) {
    Stack *stack = stack_org("{'helperExecutables':['/workspace/output/bin','/bin/sh']}", NULL);
    const char *cases[][3] = {
        {"copy"},
        {"near"},
        {"listed"},
        {"helper", "executable_not_allowed", "neither in the manifest's allowedExecutables"},
        {"out", "executable_not_allowed", "leads to /workspace/output/elsewhere"},
        {"root/id", "executable_not_allowed", "leads to /usr/bin/id"},
        {"script", "executable_not_allowed", "needs /usr/bin/perl"},
        {"text", "executable_not_found", "#!/bin/sh"},
        {"plain", "executable_not_found", "chmod +x"},
        {"absent", "executable_not_found", "Build it"},
        {"root", "executable_not_found", "not a file"},
    };
    Texts ops = texts_copy(test_arena(), TEXTS(python_op(BUILD)));
    for (size_t i = 0; i < COUNT(cases); i++)
        PUSH(test_arena(), &ops, start(format("/workspace/output/bin/%s", cases[i][0])));
    Json *results = stack_run(stack, ops);
    assert_json(json_at(results, 0), "{'result':{'exitCode':0}}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Json *result = json_at(results, i + 1);
        if (!cases[i][1]) {
            assert_json(result, "{'status':'ok','result':{'exitCode':0,'violations':[]}}");
            continue;
        }
        assert_json(result, "{'reason':'%s'}", cases[i][1]);
        assert_mentions(text_at(result, "/message"), cases[i][2]);
    }
}

/* Each is tried, and the count of those that started is printed. */
#define TRY_STARTS(last) \
    "import os, shutil, subprocess\n" \
    "open('output/script', 'w').write('#!/bin/sh\\n'); os.chmod('output/script', 0o755)\n" \
    "started = 0\n" \
    "for path in ['/usr/bin/id', 'output/script', shutil.copy('/usr/bin/true', '/tmp'),\n" \
    "             shutil.copy('/usr/bin/true', " last ")]:\n" \
    "    try: started += subprocess.run([path], capture_output=True).returncode == 0\n" \
    "    except PermissionError: pass\n" \
    "print(started)\n"

Test(presets, the_advice_for_a_missing_helper_works_in_one_round) {
    Stack *stack = stack_org(NULL, NULL);
    Json *result = json_get(run_op(stack, python_op(TRY_STARTS("os.environ['HOME']"))), "result");
    assert_json(result, "{'stdout':'0\\n'}");
    Json *violations = json_get(result, "violations"), *helpers = json("[]");
    cr_assert_eq(json_count(violations), 5, "%s", shown(violations));
    for (size_t i = 0; i < json_count(violations); i++) {
        const char *entry = strchr(text_at(json_at(violations, i), "/message"), '"');
        json_append(helpers, json_new_text(test_arena(), text_before(test_arena(), entry + 1, "\"")));
    }
    assert_mentions(text_at(violations, "/4/message"), "Put it under /workspace/state");
    stack_apply(stack, format("{'helperExecutables':%s}", shown(helpers)), NULL);
    assert_json(run_op(stack, python_op(TRY_STARTS("'/workspace/state'"))),
                "{'result':{'stdout':'4\\n','violations':[]}}");
}

#define TOUCH(path, cwd) "{'op':'exec_argv','args':{'argv':['/usr/bin/touch','" path "'],'cwd':'" cwd "'}}"

Test(presets, the_advice_for_a_write_to_a_read_only_folder_works) {
    Stack *stack = stack_empty_org();
    assert_exit(capgate(stack, "init", stack->config, "--preset", "data"), 0);
    assert_exit(capgate(stack, "apply", stack->config), 0);
    Json *results =
        run_ops(stack, TOUCH("a", "/workspace"), TOUCH("a", "output"), TOUCH("/workspace/state/a", "input"),
                python_op("print('Read-only file system')"));
    assert_json(json_at(results, 0),
                "{'result':{'exitCode':1,'violations':[{'kind':'path','reason':'path_not_writable'}]}}");
    assert_mentions(text_at(results, "/0/result/violations/0/message"), "the cwd \"output\"");
    assert_mentions(text_at(results, "/0/result/violations/0/message"), "/workspace/state");
    cr_assert_eq(count_matches(results, "{'result':{'exitCode':0,'violations':[]}}"), 3, "%s",
                 shown(results));

    const char *ops = quoted("%s\n%s\n", TOUCH("a", "output"), TOUCH("/workspace/logs/a", "output"));
    results = capgate_with_input(stack, ops, "run", "--sandbox-mode", "read-only").lines;
    assert_mentions(text_at(results, "/0/result/violations/0/message"), "only /workspace/logs");
    assert_json(json_at(results, 1), "{'result':{'exitCode':0,'violations':[]}}");
}
