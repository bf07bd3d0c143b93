#include "tests/support/coding.h"

#include "tests/support/mcp_client.h"
#include "tests/support/mocks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define PACKAGE "shell-quote-1.7.3.tgz"
#define RIGHT "}).join(' ');"
#define WRONG "}).join('');"
#define PATIENCE_MS 600000
#define CURL_CANNOT_CONNECT 7

static const char server_source[] =
    "const server = require('http').createServer((request, reply) =>\n"
    "    reply.end(require('./').quote(new URL(request.url, 'http://x').searchParams.getAll('word'))));\n"
    "server.listen(0, '127.0.0.1', () => console.log(server.address().port));\n";
static const char c_source[] = "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 6 * 7); }\n";
static const char makefile[] = "answer: answer.c\n\tmkdir -p build && $(CC) -O2 -o build/$@ $<\n";

const char *cache_path(const char *relative) {
    const char *cache = getenv("XDG_CACHE_HOME");
    return format("%s/capgate/%s", cache && *cache ? cache : format("%s/.cache", getenv("HOME")), relative);
}

Coder coder_prepare(void) {
    skip_unless(file_exists(cache_path("registry/fetched")), "scripts/setup registry");
    skip_unless(file_exists("/usr/bin/npm") || file_exists("/usr/local/bin/npm"), "npm under /usr");
    Coder coder = {.stack = stack_empty_org(),
                   .registry = mock_start("registry", cache_path("registry"), (Texts){0})};
    assert_exit(capgate(coder.stack, "init", coder.stack->config, "--preset", "coding", "--registry",
                        format("npm=%s/", coder.registry), "--registry",
                        format("pypi=%s/simple", coder.registry)),
                0);
    assert_exit(capgate(coder.stack, "apply", coder.stack->config), 0);
    return coder;
}

static Json *manifest_of(const Coder *coder) {
    Json *manifest = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/manifest.json", coder->stack->config))),
                         &manifest));
    return manifest;
}

static void record(Coder *coder, const char *command, int64_t since) {
    PUSH(test_arena(), &coder->steps, (TimedStep){command, monotonic_ns() - since});
}

static Json *tool_request(Json *arguments, const char *tool) {
    Json *request = json("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'%s'}}", tool);
    json_set(json_get(request, "params"), "arguments", arguments);
    return request;
}

/* A call that must succeed with no violation. A person clears any rule that asks. Returns its `result`. */
static Json *call_tool(Coder *coder, const char *label, const char *tool, Json *arguments) {
    int64_t started = monotonic_ns();
    const char *approved = NULL;
    for (Json *request = tool_request(arguments, tool);;) {
        background_send(coder->mcp, shown(request));
        Json *reply = background_json(coder->mcp), *line = json_find(reply, "/result/structuredContent");
        if (!json_matches(line, json("{'status':'pending'}"))) {
            record(coder, label, started);
            cr_assert(json_matches(line, json("{'status':'ok'}")) &&
                          json_count(json_find(line, "/result/violations")) == 0,
                      "%s: %.6000s", label, shown(reply));
            coder->notes = json_get(line, "notes");
            return json_get(line, "result");
        }
        const char *approval = json_get_text(line, "approvalId");
        if (approval && !text_equal(approval, approved)) {
            assert_exit(capgate(coder->stack, "approvals", "approve", approval, "--clear"), 0);
            approved = approval;
            coder->approvals++;
            started = monotonic_ns();
        }
        request = tool_request(json("{'id':'%s'}", text_at(line, "/id")), "op_wait");
    }
}

static const char *on_host(const Coder *coder, const char *text) {
    return with_each_replaced(with_each_replaced(text, "/workspace/output", coder->project),
                              "/workspace/state", coder->home);
}

/* The same program, folder and variables as in the sandbox. */
static Texts unsandboxed(const Coder *coder, Texts argv) {
    Texts line = texts_copy(test_arena(), TEXTS("/usr/bin/env", "-i", "-C", coder->project, "LANG=C.UTF-8"));
    Json *env = json_get(manifest_of(coder), "env");
    for (size_t i = 0; i < json_count(env); i++)
        PUSH(test_arena(), &line,
             on_host(coder, format("%s=%s", env->items[i].key.data, json_text(env->items[i].value))));
    for (size_t i = 0; i < argv.count; i++)
        PUSH(test_arena(), &line, on_host(coder, argv.items[i]));
    return line;
}

static Json *exec_arguments(Texts argv, const char *more) {
    Json *arguments = json("{'cwd':'output','timeoutMs':%d}", PATIENCE_MS);
    json_set(arguments, "argv", json_new_texts(test_arena(), argv));
    return set_members(arguments, json("{%s}", more));
}

/* `more` has further arguments of exec_argv. Returns stdout. */
static const char *command(Coder *coder, int exit_code, const char *more, Texts argv) {
    const char *label = format("%s %s", path_base(argv.items[0]), argv.count > 1 ? argv.items[1] : "");
    Ran ran;
    if (coder->mcp) {
        Json *result = call_tool(coder, label, "exec_argv", exec_arguments(argv, more));
        ran = (Ran){(int)int_at(result, "/exitCode"), text_at(result, "/stdout"), text_at(result, "/stderr")};
    } else {
        Texts line = unsandboxed(coder, argv);
        int64_t started = monotonic_ns();
        ran = run_program(line, (Texts){0}, NULL);
        record(coder, label, started);
    }
    assert_exit(ran, exit_code);
    return ran.out;
}
#define RUN(...) command(coder, 0, "", TEXTS(__VA_ARGS__))
#define INSTALL(...) command(coder, 0, "'network':'allowlist'", TEXTS(__VA_ARGS__))

static void put_file(Coder *coder, const char *name, const char *content) {
    if (coder->mcp)
        call_tool(coder, "write", "artifact_write",
                  JSON_OF(test_arena(), {"path", format("output/%s", name)}, {"content", content}));
    else
        write_file(coder->project, name, content);
}

static void replace_on_host(const Coder *coder, const char *old, const char *new) {
    const char *source = read_file(format("%s/index.js", coder->project));
    assert_mentions(source, old);
    write_file(coder->project, "index.js", with_each_replaced(source, old, new));
}

static void mend_the_bug(Coder *coder) {
    put_file(coder, ".gitignore", "node_modules\n");
    RUN("git", "init");
    INSTALL("npm", "install");
    RUN("git", "add", ".");
    RUN("git", "commit", "-m", "Import");
    assert_mentions(command(coder, 1, "", TEXTS("npm", "test")), "\nnot ok");
    assert_mentions(RUN("grep", "-rnF", "--exclude-dir=node_modules", WRONG, "."), "./index.js:15:");
    if (coder->mcp) {
        Json *edit = json("{'path':'output/index.js','edits':[]}");
        json_append(json_get(edit, "edits"), JSON_OF(test_arena(), {"old", WRONG}, {"new", RIGHT}));
        call_tool(coder, "edit", "artifact_edit", edit);
    } else {
        replace_on_host(coder, WRONG, RIGHT);
    }
    assert_mentions(RUN("npm", "test"), "\n# ok");
    assert_mentions(RUN("node_modules/.bin/tape", "test/quote.js"), "\n# ok");
    assert_mentions(RUN("git", "commit", "-am", "Put spaces between words"), "1 file changed");
    cr_assert_str_eq(RUN("git", "log", "--format=%s"), "Put spaces between words\nImport\n");
    cr_assert_str_eq(RUN("git", "status", "--short"), "");
}

static void query(Coder *coder, const char *port) {
    const char *url = format("http://127.0.0.1:%d/?word=a&word=b+c", (int)strtol(port, NULL, 10));
    cr_assert_str_eq(command(coder, 0, "'sessionId':'default'", TEXTS("curl", "-sS", url)), "a 'b c'");
}

static void serve_and_query(Coder *coder) {
    put_file(coder, "server.js", server_source);
    Texts argv = TEXTS("node", "server.js");
    if (!coder->mcp) {
        Texts line = unsandboxed(coder, argv);
        int64_t started = monotonic_ns();
        Background *server = background_start(line, (Texts){0});
        const char *port = background_line(server);
        record(coder, "node server.js", started);
        query(coder, port);
        background_finish(server, SIGTERM);
        return;
    }
    Json *process =
        call_tool(coder, "node server.js", "exec_argv", exec_arguments(argv, "'background':true"));
    Json *wait = json("{'action':'read','processId':'%s','timeoutMs':%d}", text_at(process, "/processId"),
                      PATIENCE_MS);
    const char *port = "";
    while (!strchr(port, '\n')) {
        Json *state = call_tool(coder, "node server.js", "session_step", wait);
        assert_json(state, "{'running':true}");
        port = format("%s%s", port, text_at(state, "/stdout"));
    }
    command(coder, CURL_CANNOT_CONNECT, "",
            TEXTS("curl", "-sS", format("localhost:%d", (int)strtol(port, NULL, 10))));
    assert_mentions(shown(coder->notes), "give its sessionId");
    query(coder, port);
    call_tool(coder, "close", "session_step", json("{'action':'close'}"));
}

static void build_c(Coder *coder) {
    put_file(coder, "answer.c", c_source);
    put_file(coder, "Makefile", makefile);
    RUN("make");
    cr_assert_str_eq(RUN("./build/answer"), "42\n");
}

static void use_a_venv(Coder *coder) {
    RUN("python3", "-m", "venv", "/workspace/state/env");
    INSTALL("/workspace/state/env/bin/pip", "install", "greeter");
    cr_assert_str_eq(RUN("/workspace/state/env/bin/python", "-c", "import greeter; greeter.main()"),
                     "greetings from env\n");
    cr_assert_str_eq(RUN("/workspace/state/env/bin/greet"), "greetings from env\n");
}

void coder_work(Coder *coder, bool sandboxed) {
    *coder = (Coder){coder->stack, coder->registry, .project = scratch_folder(), .home = scratch_folder()};
    assert_exit(run("/usr/bin/tar", "xzf", format("%s/" PACKAGE, cache_path("registry")), "-C",
                    coder->project, "--strip-components=1", "--no-same-owner"),
                0);
    replace_on_host(coder, RIGHT, WRONG);
    if (sandboxed) {
        coder->mcp = stack_background(coder->stack,
                                      TEXTS("mcp", "--workdir", coder->project, "--answer-within", "1s"));
        assert_mentions(shown(exchange(coder->mcp, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}")),
                        "session_step");
    }
    mend_the_bug(coder);
    serve_and_query(coder);
    build_c(coder);
    use_a_venv(coder);
    if (sandboxed)
        assert_exit(background_finish(coder->mcp, 0), 0);
    assert_mentions(read_file(format("%s/index.js", coder->project)), RIGHT);
}
