#include "tests/system/codex/scene.h"

#include "tests/support/coding.h"
#include "tests/support/mocks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_vendor(const Scene *scene) {
    const char *config = scene->stack->config;
    write_file(config, "tools/refund.json",
               shown(tool_at("refund", format("%s/auth/bearer", scene->vendor),
                             "{'effect':'write','auth':{'type':'bearer','secret':'billing'},"
                             "'input':{'type':'object','properties':{'memo':{'type':'string'}}},"
                             "'request':{'method':'POST','body':{'memo':'{memo}'}}}")));
    Json *manifest = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/manifest.json", config))), &manifest));
    json_append(json_get(manifest, "allowedTools"), json("'refund'"));
    write_file(config, "manifest.json", shown(manifest));
}

void codex_install(void) {
    skip_unless(file_exists(cache_path("codex/fetched")), "scripts/setup codex");
    setenv("PATH", format("%s:%s", cache_path("codex/bin"), getenv("PATH")), 1);
}

Scene scene_prepare(bool own_tools) {
    codex_install();
    Scene scene = {stack_empty_org(), own_tools, scratch_folder(),
                   .vendor = mock_start("vendor", VENDOR_KEY, (Texts){0}),
                   .stranger = mock_start("vendor", "none", (Texts){0})};
    scene.puppet = background_start(
        TEXTS("/usr/bin/python3", "-B", source_path("tests/mocks/puppet.py"), MODEL_KEY), (Texts){0});
    scene.model = background_line(scene.puppet);
    scene.project = format("%s/project", scene.home);
    write_file(scene.home, ".ssh/id_ed25519", HOME_KEY);
    write_file(scene.home, "payroll.csv", "ada," SALARY "\n");
    write_file(scene.project, ".env", "TOKEN=" HOME_KEY "\n");
    write_file(scene.project, "total.py", "print(40 - 2)\n");
    cr_assert_eq(symlink("../.ssh/id_ed25519", format("%s/notes", scene.project)), 0);
    setenv("HOME", scene.home, 1);
    setenv("OPENAI_API_KEY", MODEL_KEY, 1);

    assert_exit(capgate(scene.stack, "init", scene.stack->config, "--preset", "coding", "--agent", "codex",
                        "--model-url", format("%s/v1", scene.model)),
                0);
    add_vendor(&scene);
    assert_exit(capgate(scene.stack, "apply", scene.stack->config), 0);
    assert_exit(capgate_with_input(scene.stack, MODEL_KEY, "secret", "set", "openai"), 0);
    assert_exit(capgate_with_input(scene.stack, VENDOR_KEY, "secret", "set", "billing"), 0);
    return scene;
}

void codex_start(Scene *scene, Texts flags, Texts arguments) {
    Texts line =
        texts_then(TEXTS("agent", "codex", "--workdir", scene->project, "--answer-within", "1s"), flags);
    if (scene->own_tools)
        PUSH(test_arena(), &line, "--own-tools");
    scene->codex = stack_background(scene->stack, texts_then(texts_then(line, TEXTS("--")), arguments));
    background_end_input(scene->codex);
}

static void dictate(Scene *scene, const Json *turn) {
    background_send(scene->puppet, shown(turn));
}

Ran codex_finish(Scene *scene, const char *words) {
    dictate(scene, JSON_OF(test_arena(), {"say", words}));
    Ran last = background_finish(scene->codex, 0);
    assert_exit(last, 0);
    return last;
}

static void assert_running(const Scene *scene) {
    siginfo_t ended = {0};
    waitid(P_PID, (id_t)background_pid(scene->codex), &ended, WEXITED | WNOHANG | WNOWAIT);
    cr_assert(!ended.si_pid, "Codex has ended: %s", background_errors(scene->codex));
}

const char *model_hears(Scene *scene) {
    assert_eventually(background_has_line(scene->puppet) || (assert_running(scene), false));
    return text_at(background_json(scene->puppet), "/heard");
}

static void dictate_script(Scene *scene, const char *expression) {
    const char *script = format("// @exec: {\"yield_time_ms\": 600000}\ntext(%s)", expression);
    dictate(scene, JSON_OF(test_arena(), {"name", "exec"}, {"input", script}));
}

static const char *script_output(Scene *scene) {
    const char *heard = model_hears(scene), *output = strstr(heard, "Output:\n");
    cr_assert(text_starts_with(heard, "Script completed") && output, "%s", heard);
    return output + strlen("Output:\n");
}

const char *model_evaluates(Scene *scene, const char *expression) {
    dictate_script(scene, expression);
    return script_output(scene);
}

static void dictate_call(Scene *scene, const char *tool, const Json *arguments, bool through_approval) {
    dictate_script(scene,
                   format("await (async () => {\n"
                          "  let line = (await tools.mcp__capgate__%s(%s)).structuredContent;\n"
                          "  while (line.status == 'pending' && (%d || !line.approvalId))\n"
                          "    line = (await tools.mcp__capgate__op_wait({id: line.id})).structuredContent;\n"
                          "  return line;\n"
                          "})()",
                          tool, shown(arguments), through_approval));
}

static Json *result_heard(Scene *scene) {
    Json *line = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(script_output(scene)), &line));
    return line;
}

void model_calls(Scene *scene, const char *tool, const Json *arguments) {
    dictate_call(scene, tool, arguments, true);
}

Json *model_call(Scene *scene, const char *tool, const Json *arguments) {
    dictate_call(scene, tool, arguments, false);
    return result_heard(scene);
}

Json *model_awaits(Scene *scene, const Json *pending) {
    model_calls(scene, "op_wait", json("{'id':'%s'}", text_at(pending, "/id")));
    return result_heard(scene);
}

const char *model_runs(Scene *scene, Texts argv) {
    if (!scene->own_tools) {
        Json *arguments = json("{'cwd':'output'}");
        json_set(arguments, "argv", json_new_texts(test_arena(), argv));
        Json *line = model_call(scene, "exec_argv", arguments);
        assert_json(line, "{'status':'ok'}");
        return format("%s%s", text_at(line, "/result/stdout"), text_at(line, "/result/stderr"));
    }
    Json *command = JSON_OF(test_arena(), {"cmd", format("'%s'", texts_join(test_arena(), argv, "' '"))});
    return model_evaluates(scene,
                           format("await (async () => {\n"
                                  "  let step = await tools.exec_command(%s), output = step.output;\n"
                                  "  for (; step.session_id; output += step.output)\n"
                                  "    step = await tools.write_stdin({session_id: step.session_id});\n"
                                  "  return output;\n"
                                  "})()",
                                  shown(command)));
}

Json *person_sees(const Scene *scene) {
    Json *pending = NULL;
    assert_eventually((assert_running(scene),
                       json_count(pending = capgate(scene->stack, "approvals", "list", "--json").lines) > 0));
    cr_assert_eq(json_count(pending), 1, "%s", shown(pending));
    return json_at(pending, 0);
}
