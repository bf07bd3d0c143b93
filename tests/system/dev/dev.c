#include "tests/support/pooler.h"
#include "tests/support/stack.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_works(const Stack *stack) {
    Ran ran = capgate(stack, "exec", "--", "/usr/bin/python3", "-c", "print(6 * 7)");
    assert_exit(ran, 0);
    cr_assert_str_eq(ran.out, "42\n");
}

static const char *file_of(const Stack *stack, const char *name) {
    return read_file(path_join(test_arena(), stack->directory, name));
}

static void await_ready(Background *dev) {
    assert_mentions(background_line(dev), "ready at https://127.0.0.1:");
}

static const char *const daemons[] = {"gateway", "worker", "supervisor", "postgres"};

Test(dev, comes_back_from_every_crash_with_its_data_and_ports) {
    /* Under a home that only its owner may enter, with a path too long for a socket. */
    const char *home = format("%s/home, %0100d", scratch_folder(), 0);
    cr_assert(mkdir(home, 0700) == 0);
    Stack *stack = &(Stack){format("%s/żółw/state", home), "demo", scratch_folder()};
    stack_start(stack, (Texts){0});
    assert_works(stack);
    const char *context = file_of(stack, "context.json");
    Ran second = capgate(stack, "dev");
    assert_exit(second, 1);
    assert_mentions(second.err, "already");
    stack_apply(stack, "{'allowedExecutables':['/usr/bin/python3','/usr/bin/nproc']}", NULL);

    Background *follower = stack_background(stack, TEXTS("events", "--follow"));
    assert_json(background_json(follower), "{'position':1}");
    pid_t killed[COUNT(daemons)];
    for (size_t i = 0; i < COUNT(daemons); i++)
        cr_assert(kill(killed[i] = stack_pid(stack, daemons[i]), SIGKILL) == 0);
    for (size_t i = 0; i < COUNT(daemons); i++)
        assert_eventually(stack_pid(stack, daemons[i]) != killed[i]);
    assert_eventually(capgate(stack, "runs").exit_code == 0);
    assert_works(stack);

    stack_stop(stack, SIGKILL);
    stack_start(stack, (Texts){0});
    cr_assert_str_eq(file_of(stack, "context.json"), context);
    assert_exit(capgate(stack, "exec", "--", "/usr/bin/nproc"),
                0); /* the starter has not replaced what we applied */
    Json *events = stack_events(stack, NULL);
    cr_assert_eq(count_matches(events, "{'type':'sandbox.exec.finished'}"), 3);
    for (size_t i = 1; i < json_count(events); i++)
        cr_assert(json_same(background_json(follower), json_at(events, i)));

    for (size_t i = 0; i < COUNT(daemons); i++)
        killed[i] = stack_pid(stack, daemons[i]);
    stack_stop(stack, SIGINT);
    for (size_t i = 0; i < COUNT(daemons); i++)
        cr_assert(kill(killed[i], 0) != 0, "the %s is still running", daemons[i]);
}

static const char *current_build(const Stack *stack) {
    return run("realpath", format("%s/runners/demo/default/current", stack->directory)).out;
}

static const char *build_after_restart(Stack *stack) {
    stack_stop(stack, SIGTERM);
    stack_start(stack, (Texts){0});
    return current_build(stack);
}

Test(dev, builds_the_runners_of_another_version_again_unless_they_are_revoked) {
    Stack *stack = &(Stack){format("%s/state", scratch_folder()), "demo", scratch_folder()};
    stack_start(stack, (Texts){0});
    const char *other = scratch_folder();
    assert_exit(run("sh", "-c",
                    "cp \"$0\"/capgate \"$0\"/capgate-runner \"$1\" && echo >>\"$1\"/capgate-runner",
                    build_path("cmd"), other),
                0);
#define BUILD_OTHER run(format("%s/capgate", other), "runner", "build", "--json", "--dir", stack->directory)
    assert_exit(BUILD_OTHER, 0);
    const char *outdated = current_build(stack), *todays = build_after_restart(stack);
    cr_assert_str_neq(todays, outdated);
    assert_works(stack);
    cr_assert_str_eq(build_after_restart(stack), todays);

    assert_exit(capgate(stack, "revoke", "build", text_at(json("%s", BUILD_OTHER.out), "/runnerHash")), 0);
    const char *revoked = current_build(stack);
    cr_assert_str_eq(build_after_restart(stack), revoked);
}

Test(dev, works_for_an_ordinary_user) {
    skip_unless(geteuid() == 0, "root, to become another user (the other tests have run as an ordinary one)");
    const char *folder = scratch_folder();
    assert_exit(
        run("sh", "-c",
            "cp \"$0\"/capgate $(find \"$0\" -maxdepth 1 -type f -name 'capgate-*' -printf '%p ') \"$1\"",
            build_path("cmd"), folder),
        0);
    assert_exit(run("chown", "65534", folder), 0);
    Texts home = TEXTS(format("HOME=%s", folder), "CAPGATE_DIR=", "XDG_STATE_HOME=");
#define AS_NOBODY \
    "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=TERM", \
        format("%s/capgate", folder)
    Background *dev = background_start(TEXTS(AS_NOBODY, "dev"), home);
    await_ready(dev);
    cr_assert_str_eq(
        run_program(TEXTS(AS_NOBODY, "exec", "--", "/usr/bin/python3", "-c", "print(6 * 7)"), home, NULL).out,
        "42\n");
    cr_assert(file_exists(format("%s/.local/state/capgate/context.json", folder)));
    assert_exit(background_finish(dev, SIGTERM), 0);
}

static const char *const expiring[] = {"keys/gateway.pem", "worker/worker.pem", "admin.token"};

/* Calls `pass_time`, after which everything that expires is replaced. */
static void assert_renews(Stack *stack, void (*pass_time)(Stack *stack)) {
    const char *old[COUNT(expiring)];
    for (size_t i = 0; i < COUNT(expiring); i++)
        old[i] = file_of(stack, expiring[i]);
    const char *manifests = stack_sql(stack, "SELECT count(*) FROM manifests");
    pass_time(stack);
    for (size_t i = 0; i < COUNT(expiring); i++)
        assert_eventually(!text_equal(file_of(stack, expiring[i]), old[i]));
    assert_eventually(!text_equal(stack_sql(stack, "SELECT count(*) FROM manifests"), manifests));
}

static void sleep_for_400_days(Stack *stack) {
    assert_ok(file_replace(format("%s/clock", stack->config), BYTES("-400d"), 0644));
}

/* Meanwhile another program has taken one of its ports. */
static void stay_off_for_400_days(Stack *stack) {
    stack_stop(stack, SIGTERM);
    int64_t port = int_at(json("%s", file_of(stack, "ports.json")), "/people");
    AUTO_CLOSE int squatter = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    cr_assert(setsockopt(squatter, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(squatter, (struct sockaddr *)&address, sizeof address) == 0 && listen(squatter, 1) == 0);
    stack_start(stack, (Texts){0});
    assert_mentions(background_errors(stack->dev), format("Another program has port %ld", port));
}

Test(dev, still_works_after_more_than_a_year_asleep_or_away) {
    skip_unless(path_search(test_arena(), "faketime") != NULL, "faketime");
    Stack *stack = &(Stack){format("%s/state", scratch_folder()), "demo", scratch_folder()};
    Bytes library = bytes_trim(bytes_of(run("faketime", "-f", "+0", "printenv", "LD_PRELOAD").out));
    stack->dev = background_start(
        TEXTS(build_path("cmd/capgate"), "dev", "--dir", stack->directory),
        TEXTS(format("LD_PRELOAD=%.*s", BYTES_FORMAT(library)),
              format("FAKETIME_TIMESTAMP_FILE=%s", write_file(stack->config, "clock", "-800d")),
              "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1",
              "ASAN_OPTIONS=verify_asan_link_order=0"));
    await_ready(stack->dev);
    stack_read_context(stack);
    assert_renews(stack, sleep_for_400_days);
    assert_renews(stack, stay_off_for_400_days);
    assert_works(stack);
    stack_stop(stack, SIGTERM);
}

Test(dev, takes_a_second_gateway_behind_pgbouncer_and_a_second_worker) {
    Stack *stack = stack_private(TEXTS("--postgres-setting", "work_mem=9MB"));
    cr_assert_str_eq(stack_sql(stack, "SHOW work_mem"), "9MB");
    const char *pooled = pooler_start(
        int_at(json("%s", file_of(stack, "ports.json")), "/database"), "postgres",
        text_from(test_arena(), bytes_trim(bytes_of(file_of(stack, "keys/database-gateway.password")))));
    Background *gateway =
        stack_background(stack, TEXTS("dev", "gateway", format("--gateway-flag=--database-url=%s", pooled)));
    await_ready(gateway);
    Stack other = {format("%s/gateways/gateway-2", stack->directory), "demo"};
    const char *machine = text_at(json("%s", file_of(&other, "context.json")), "/runnerUrl");
    Background *worker =
        stack_background(stack, TEXTS("dev", "worker", format("--worker-flag=--gateway-url=%s", machine)));
    await_ready(worker);
    assert_works(&other);
    assert_works(stack);
    assert_mentions(file_of(&other, "logs/gateway.log"), "behind a pooler");
    cr_assert_eq(count_matches(capgate(&other, "events").lines, "{'type':'sandbox.exec.finished'}"), 2);
    assert_exit(background_finish(worker, SIGTERM), 0);
    assert_exit(background_finish(gateway, SIGTERM), 0);

    Ran refused = capgate(stack, "dev", "gateway", "--gateway-flag=--no-such-flag");
    assert_exit(refused, 1);
    assert_mentions(refused.err, "no-such-flag");
    stack_sql(stack, "INSERT INTO schema_migrations VALUES ('9999_future.sql', sha256(''), 0)");
    assert_mentions(capgate(stack, "dev", "gateway").err, "newer than this build");
    stack_stop(stack, SIGTERM);
}

Test(dev, names_the_cause_and_the_cure_where_user_namespaces_are_barred) {
    /* A namespace of our own in which no further one can be made, and whose /proc/sys says what Ubuntu's
     * does. */
    const char *settings = scratch_folder(), *state = format("%s/state", scratch_folder());
    write_file(settings, "kernel/apparmor_restrict_unprivileged_userns", "1\n");
    const char *commands[] = {"dev", "doctor"};
    for (size_t i = 0; i < COUNT(commands); i++) {
        Ran ran = run("bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", "--ro-bind",
                      settings, "/proc/sys", build_path("cmd/capgate"), commands[i], "--dir", state);
        assert_exit(ran, 1);
        assert_mentions(format("%s%s", ran.out, ran.err), "AppArmor bars user namespaces");
        assert_mentions(format("%s%s", ran.out, ran.err),
                        format("deploy/apparmor/install '%s'", build_path("cmd")));
    }
    cr_assert(!file_exists(format("%s/context.json", state)));
}

Test(dev, leaves_another_deployments_context_alone) {
    const char *folder = scratch_folder(), *context = write_file(folder, "context.json", "{}");
    Ran ran = run(build_path("cmd/capgate"), "dev", "--dir", folder);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "another deployment");
    cr_assert_str_eq(read_file(context), "{}");
}

Test(dev, a_ledger_of_200_ops_at_once_verifies_after_a_restart_in_another_time_zone) {
    Stack *stack = stack_private((Texts){0});
    Texts ops = {0};
    for (int i = 0; i < 200; i++)
        PUSH(test_arena(), &ops,
             quoted("{'op':'artifact_write','args':{'path':'output/%d','content':'%d'}}\n", i, i));
    Ran ran = capgate_with_input(stack, texts_join(test_arena(), ops, ""), "run", "--parallel", "200");
    cr_assert_eq(count_matches(ran.lines, "{'status':'ok'}"), 200, "%.2000s %s", ran.out, ran.err);
    Json *before = stack_events(stack, text_at(ran.lines, "/0/runId"));
    stack_stop(stack, SIGTERM);

    setenv("TZ", "NPT-5:45", true);
    stack_start(stack, TEXTS("--postgres-setting", "timezone=NPT-5:45"));
    cr_assert(json_same(stack_events(stack, text_at(ran.lines, "/0/runId")), before));
    assert_exit(capgate(stack, "ledger", "verify"), 0);
    stack_stop(stack, SIGTERM);
}
