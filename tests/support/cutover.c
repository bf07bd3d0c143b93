#include "tests/support/cutover.h"

#include "certs/authority.h"
#include "lib/net/server.h"
#include "sandbox/readiness/attestation.h"
#include "tests/support/visitor.h"

#include <fcntl.h>

#define REPOSITORY "operator/capgate"
#define TOKEN "test-token"

const char *cutover_file(const Cutover *cutover, const char *name) {
    return path_join(test_arena(), cutover->folder, name);
}

static int64_t number_in(const HttpRequest *request, const char *name, int64_t fallback) {
    const char *text = http_parameter(request->query, name);
    int64_t number;
    return text && text_to_int(text, &number) ? number : fallback;
}

static void answer(HttpRequest *request, int status, const Json *body) {
    http_reply(request, status, "application/json; charset=utf-8", json_compact(request->arena, body));
}

static void serve_github(HttpRequest *request, void *context) {
    const Cutover *cutover = context;
    if (cutover->rate_limited) {
        http_set_header(request, "x-ratelimit-remaining", "0");
        http_set_header(request, "x-ratelimit-reset", "1800000000");
    }
    if (cutover->rate_limited || !http_header(request->headers, "User-Agent")) {
        answer(request, 403, json("{'message':'Forbidden'}"));
        return;
    }
    /* It is a private repository, so without the token there is none. */
    if (!text_equal(http_header(request->headers, "Authorization"), "Bearer " TOKEN) ||
        !text_equal(request->path, "/repos/" REPOSITORY "/commits/" TEST_COMMIT "/check-runs")) {
        answer(request, 404, json("{'message':'Not Found'}"));
        return;
    }
    int64_t size = number_in(request, "per_page", 30), first = (number_in(request, "page", 1) - 1) * size;
    Json *page = json("{'total_count':%zu}", json_count(cutover->check_runs)),
         *runs = json_set_array(page, "check_runs");
    for (int64_t i = first; i < first + size && i < (int64_t)json_count(cutover->check_runs); i++)
        json_append(runs, json_at(cutover->check_runs, (size_t)i));
    answer(request, 200, page);
}

static void start_github(Cutover *cutover) {
    Arena *arena = test_arena();
    cutover->check_runs = json("[]");
    for (size_t i = 0; i < 150 || required_checks[i - 150]; i++)
        json_append(cutover->check_runs, json("{'id':%zu,'name':'%s','head_sha':'" TEST_COMMIT
                                              "','status':'completed','conclusion':%s,'app':null}",
                                              i + 1, i < 150 ? "other" : required_checks[i - 150],
                                              i < 150 ? "\"failure\"" : "\"success\""));
    Bytes root;
    Credential own = credential_of_new_authority("github authority", (PeerIdentity){PEER_GATEWAY, "github"},
                                                 TEXTS("127.0.0.1"), &root);
    write_file(cutover->folder, "github.pem", root.data);
    write_file(cutover->folder, "github.token", TOKEN "\n");
    HttpServer **server = NEW(arena, HttpServer *);
    HttpServerOptions options = {
        "127.0.0.1:0", {own.chain, own.key}, .handler = serve_github, .context = cutover};
    assert_ok(http_server_start(test_loop(), &options, server));
    cutover->github_url = format("https://127.0.0.1:%d", http_server_port(*server));
}

static void install_programs(const Cutover *cutover) {
    Texts names;
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, build_path("cmd"), &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *committed = build_path(format("tests/committed-%s", name));
        if (text_equal(name, "capgate") || text_equal(name, "capgate-supervisor"))
            assert_exit(run("cp", committed, cutover_file(cutover, name)), 0);
        else if (text_starts_with(name, "capgate-") && !mentions(name, "."))
            assert_exit(run("cp", build_path(format("cmd/%s", name)), cutover->folder), 0);
    }
}

Cutover *cutover_prepare(void) {
    Cutover *cutover = NEW(test_arena(), Cutover);
    cutover->folder = scratch_folder();
    cutover->capgate = cutover_file(cutover, "capgate");
    install_programs(cutover);
    start_github(cutover);
    assert_exit(run(cutover->capgate, "keygen", cutover_file(cutover, "attester.key")), 0);
    for (const char *name = "abc"; *name; name++) {
        const char *path = format("%s/%c.key", cutover->folder, *name);
        SigningKey key = signing_key_generate(test_arena());
        assert_ok(signing_key_save(&key, path));
        assert_exit(run(cutover->capgate, "cutover", "cosign", "--key", path, "--out",
                        format("%s/%c.signed", cutover->folder, *name)),
                    0);
    }
    return cutover;
}

Ran cutover_attest(const Cutover *cutover, Texts cosigners, Texts flags) {
    const char *const usual[][2] = {
        {"key", "attester.key"},          {"cosigner-key", "a.key.pub"},
        {"cosigner-key", "b.key.pub"},    {"cosigner-key", "c.key.pub"},
        {"smoke-test", "smoke.json"},     {"github-token-file", "github.token"},
        {"github-ca-file", "github.pem"}, {"out", "attestation.json"},
    };
    Texts argv = TEXTS(cutover->capgate, "cutover", "attest", "--json", "--repository", REPOSITORY,
                       "--github-url", cutover->github_url);
    argv = texts_copy(test_arena(), argv);
    for (size_t i = 0; i < COUNT(usual); i++)
        PUSH(test_arena(), &argv, format("--%s=%s", usual[i][0], cutover_file(cutover, usual[i][1])));
    for (size_t i = 0; i < cosigners.count; i++)
        PUSH(test_arena(), &argv, format("--cosignature=%s/%s.signed", cutover->folder, cosigners.items[i]));
    return run_program(texts_then(argv, flags), (Texts){0}, NULL);
}

Texts cutover_trust(const Cutover *cutover) {
    const char *folder = cutover->folder;
    Texts variables = {0};
    PUSH(test_arena(), &variables, format("CAPGATE_ATTESTATION=%s/attestation.json", folder));
    PUSH(test_arena(), &variables, format("CAPGATE_ATTESTATION_KEY=%s/attester.key.pub", folder));
    PUSH(test_arena(), &variables,
         format("CAPGATE_COSIGNER_KEY=%s/a.key.pub,%s/b.key.pub,%s/c.key.pub", folder, folder, folder));
    return variables;
}

Stack *cutover_start_production(const Cutover *cutover) {
    Stack *stack = NEW(test_arena(), Stack);
    *stack = (Stack){stack_directory(scratch_folder()), "demo", scratch_folder()};
    stack->dev = background_start(
        TEXTS(cutover->capgate, "dev", "--dir", stack->directory, "--environment", "production"),
        cutover_trust(cutover));
    assert_mentions(background_line(stack->dev), "ready");
    stack_read_context(stack);
    const char *root = scratch_folder();
    assert_exit(
        run("sh", "-c", "cp -L --parents /usr/bin/true $(ldd /usr/bin/true | grep -o '/[^ ]*') \"$0\"", root),
        0);
    Ran imported = capgate(stack, "image", "import", root, "--json");
    assert_exit(imported, 0);
    stack_apply(stack,
                format("{'environment':'production','image':'%s','allowedExecutables':['/usr/bin/true']}",
                       text_at(imported.lines, "/0/digest")),
                NULL);
    return stack;
}

Json *stack_readiness(const Stack *stack) {
    Answer answer = visit_get(visitor_person(stack, NULL), "/readyz");
    return answer_with(answer, json_truth(json_get(answer.json, "ready")) ? 200 : 503);
}
