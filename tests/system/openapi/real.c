/* Descriptions that others wrote: GitHub's, and that of a Gitea which runs on loopback. */
#include "cli/dev/daemon.h"
#include "cli/dev/ports.h"
#include "tests/support/approvals.h"
#include "tests/support/coding.h"
#include "tests/support/vendors.h"

#include <signal.h>
#include <string.h>

/* Imports into a new folder with the starter's policy, and applies that. */
static void import_and_apply(Stack *stack, Texts flags, size_t at_least) {
    stack->config = format("%s/config", scratch_folder());
    assert_exit(capgate(stack, "init", stack->config), 0);
    Ran ran = stack_command(stack, NULL, texts_then(TEXTS("tool", "import", stack->config, "--json"), flags));
    assert_exit(ran, 0);
    const Json *added = json_find(ran.lines, "/0/added"), *skipped = json_find(ran.lines, "/0/skipped");
    cr_assert(json_count(added) >= at_least && json_count(skipped) * 49 <= json_count(added),
              "%zu added; skipped: %.4000s", json_count(added), shown(skipped));
    assert_exit(capgate(stack, "apply", stack->config), 0);
}

Test(real, githubs_description_imports_and_applies) {
    skip_unless(file_exists(cache_path("github-api/fetched")), "scripts/setup github-api");
    Stack *stack = stack_empty_org();
    import_and_apply(
        stack, TEXTS("--openapi", cache_path("github-api/api.github.com.json"), "--auth", "bearer"), 1000);
    Ran shown_only = capgate(stack, "tool", "test", format("%s/tools/issues_create.json", stack->config),
                             "--dry-run", "--json", "--input",
                             quoted("{'owner':'a','repo':'b','body':{'title':'Hello','milestone':null}}"));
    assert_exit(shown_only, 0);
    assert_json(json_at(shown_only.lines, 0),
                "{'effect':'write','url':'https://api.github.com/repos/a/b/issues','auth':'bearer'}");
}

typedef struct {
    const char *folder, *url, *token;
    Daemon daemon;
} Gitea;

static const char settings[] = "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = %d\nROOT_URL = %s/\n"
                               "OFFLINE_MODE = true\nDISABLE_SSH = true\n"
                               "[database]\nDB_TYPE = sqlite3\nSQLITE_TIMEOUT = 120000\n"
                               "[security]\nINSTALL_LOCK = true\n"
                               "[cron.update_checker]\nENABLED = false\n"
                               "[picture]\nDISABLE_GRAVATAR = true\nENABLE_FEDERATED_AVATAR = false\n"
                               "[actions]\nENABLED = false\n[log]\nLEVEL = warn\n";

static Ran gitea_request(const Gitea *gitea, const char *path, Texts more) {
    return run_program(
        texts_then(TEXTS("curl", "--silent", "--fail", "--noproxy", "*", format("%s%s", gitea->url, path)),
                   more),
        (Texts){0}, NULL);
}

static void gitea_post(const Gitea *gitea, const char *path, const char *body) {
    assert_exit(gitea_request(gitea, format("/api/v1%s", path),
                              TEXTS("--header", format("Authorization: %s", gitea->token), "--json",
                                    quoted("%s", body))),
                0);
}

static bool gitea_is_up(Gitea *gitea) {
    assert_ok(daemon_check(test_loop(), &gitea->daemon));
    return gitea_request(gitea, "/api/healthz", (Texts){0}).exit_code == 0;
}

/* Gitea is not for root to run, and nobody else may be able to reach the cache, so it runs from a copy. */
static void gitea_start(Gitea *gitea) {
    const char *installed = cache_path("tools/gitea-1.25/bin/gitea");
    skip_unless(file_exists(cache_path("tools/gitea-1.25/installed")), "scripts/conda-tool gitea=1.25");
    int64_t port = 0;
    assert_ok(port_choose(&port));
    *gitea = (Gitea){scratch_folder(), format("http://127.0.0.1:%d", (int)port)};
    const char *program = format("%s/gitea", gitea->folder);
    const char *config = write_file(gitea->folder, "app.ini", format(settings, (int)port, gitea->url));
    const Account *account = account_unprivileged(test_arena(), "nobody");
    assert_exit(run("cp", installed, program), 0);
    assert_ok(account_give(account, gitea->folder));
    assert_ok(account_give(account, config));
    gitea->daemon =
        (Daemon){"gitea",
                 texts_copy(test_arena(), TEXTS(program, "web", "--config", config)),
                 texts_copy(test_arena(), TEXTS(format("HOME=%s", gitea->folder), "PATH=/usr/bin:/bin")),
                 gitea->folder,
                 .account = account,
                 .log_path = format("%s/log", gitea->folder),
                 .stop_signal = SIGKILL};
    assert_ok(daemon_start(&gitea->daemon));
    assert_eventually(gitea_is_up(gitea));

    ChildPlan plan = {TEXTS(program, "admin", "user", "create", "--config", config, "--username", "owner",
                            "--email", "owner@example.com", "--random-password",
                            "--must-change-password=false", "--access-token"),
                      gitea->daemon.environment,
                      .directory = gitea->folder,
                      .change_user = account,
                      .uid = account ? account->uid : 0,
                      .gid = account ? account->gid : 0};
    ChildOutput output = {0};
    assert_ok(child_run(test_loop(), test_arena(), &plan, (Bytes){0}, FOREVER, &output));
    const char *lead = "successfully created... ", *token = strstr(output.out.data, lead);
    cr_assert(token, "%s%s", output.out.data, output.err.data);
    gitea->token = format("token %s", text_before(test_arena(), token + strlen(lead), "\n"));
}

static Json *approved(const Agent *agent, const char *id, const char *tool, const char *input) {
    assert_exit(capgate(agent->stack, "approvals", "approve", ask_approval(agent, id, tool_op(tool, input))),
                0);
    return agent_await(agent, id);
}

#define REPO "'owner':'owner','repo':'notes'"

Test(real, a_gitea_is_read_written_and_given_files_through_its_own_description) {
    Gitea gitea;
    gitea_start(&gitea);
    gitea_post(&gitea, "/user/repos", "{'name':'notes','private':true,'auto_init':true}");
    for (int i = 1; i <= 4; i++)
        gitea_post(&gitea, "/repos/owner/notes/issues", format("{'title':'Issue %d'}", i));
    const char *description = format("%s/swagger.json", scratch_folder());
    assert_exit(gitea_request(&gitea, "/swagger.v1.json", TEXTS("--output", description)), 0);
    Stack *stack = stack_empty_org();
    import_and_apply(stack,
                     TEXTS("--openapi", description, "--base-url", format("%s/api/v1", gitea.url),
                           "--allow-private-address"),
                     400);
    stack_set_secret(stack, "gitea_api", gitea.token);
    Agent *agent = agent_start(stack);

    assert_json(approved(agent, "write", "issueCreateIssue", "{" REPO ",'body':{'title':'Approved'}}"),
                "{'status':'ok','result':{'status':201,'body':{'number':5,'user':{'login':'owner'}}}}");

    Json *input = json("{" REPO ",'limit':2}"), *issues = json("[]");
    const Json *next = json("{}");
    for (int pages = 0; next; pages++) {
        cr_assert_lt(pages, 4);
        Json *line = agent_op(agent, tool_op("issueListIssues", shown(set_members(input, next))));
        assert_json(line, "{'status':'ok','result':{'status':200}}");
        for (size_t i = 0; i < json_count(json_find(line, "/result/body")); i++)
            json_append(issues, json_at(json_find(line, "/result/body"), i));
        next = json_find(line, "/result/nextPage");
    }
    cr_assert_eq(json_count(issues), 5);
    for (int number = 1; number <= 5; number++)
        cr_assert(find_match(issues, "{'number':%d}", number));

    const char *content = "line one\r\n--boundary\r\n\xff\xfe not text";
    agent_upload(agent, "input/report.txt", "", content);
    Json *uploaded = approved(agent, "upload", "issueCreateIssueAttachment",
                              "{" REPO ",'index':5,'attachment':'input/report.txt'}");
    assert_json(uploaded, "{'status':'ok','result':{'status':201,'body':{'name':'report.txt'}}}");
    Ran stored = gitea_request(&gitea, format("/attachments/%s", text_at(uploaded, "/result/body/uuid")),
                               TEXTS("--header", format("Authorization: %s", gitea.token)));
    cr_assert_str_eq(stored.out, content);

    assert_json(approved(agent, "commit", "repoCreateFile",
                         format("{" REPO ",'filepath':'docs/a b.bin','body':{'content':'%s'}}",
                                base64_encode(test_arena(), bytes_of(content)))),
                "{'result':{'status':201}}");
    Json *downloaded = agent_op(
        agent, tool_op("repoGetRawFile", "{" REPO ",'filepath':'docs/a b.bin','saveAs':'output/copy.bin'}"));
    assert_json(downloaded, "{'status':'ok','result':{'status':200}}");
    Json *copy = agent_op(agent, "{'op':'artifact_read','args':{'path':'output/copy.bin'}}");
    assert_mentions(shown(copy), base64_encode(test_arena(), bytes_of(content)));
    daemon_stop(test_loop(), &gitea.daemon);
}
