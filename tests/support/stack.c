#include "tests/support/stack.h"

#include "cli/dev/credentials.h"
#include "cli/dev/ports.h"
#include "cli/dev/postgres.h"
#include "lib/store/migrate.h"
#include "tests/support/site.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) const bool stack_flushes_commits = false;

static Texts dev_arguments(Texts flags) {
    return texts_then(stack_flushes_commits ? TEXTS("dev") : TEXTS("dev", "--postgres-setting=fsync=off"),
                      flags);
}

static Texts command_line(Texts arguments) {
    return texts_then(TEXTS(build_path("cmd/capgate")), arguments);
}

static Texts aim_at(const Stack *stack) {
    return texts_then(TEXTS(format("CAPGATE_DIR=%s", stack->directory)),
                      TEXTS(format("CAPGATE_ORG=%s", stack->org)));
}

Ran stack_command(const Stack *stack, const char *input, Texts arguments) {
    return run_program(command_line(arguments), aim_at(stack), input);
}

Background *stack_background(const Stack *stack, Texts arguments) {
    return background_start(command_line(arguments), aim_at(stack));
}

void stack_read_context(Stack *stack) {
    const char *text = read_file(format("%s/context.json", stack->directory));
    assert_ok(json_parse(test_arena(), bytes_of(text), &stack->context));
}

/* Migrated once, and then copied for each deployment. */
static void make_cluster(const char *folder) {
    const char *state = format("%s/state", folder), *word = random_hex(test_arena(), 32);
    AUTO_SECRET Secret *password = secret_new(bytes_of(word));
    PostgresPlan plan = {
        .folder = format("%s/postgres", state), .password = password, .settings = TEXTS("fsync=off")};
    Daemon server = {.log_path = format("%s/postgres.log", folder)};
    assert_ok(directory_make(format("%s/keys", state), 0700));
    assert_ok(file_replace(format("%s/" SUPERUSER_PASSWORD_FILE, state), bytes_of(word), 0600));
    assert_ok(port_choose(&plan.port));
    assert_ok(postgres_prepare(test_loop(), test_arena(), &plan, &server));
    assert_ok(daemon_start(&server));
    assert_ok(postgres_await(test_loop(), &plan, &server));
    Db *db;
    DbOptions options = {.url = postgres_url(test_arena(), plan.port, "postgres", password, "postgres")};
    assert_ok(db_open(test_loop(), &options, &db));
    assert_ok(migrate_apply(db, test_arena(), &(Texts){0}));
    db_close(db);
    daemon_stop(test_loop(), &server);
}

const char *stack_directory(const char *folder) {
    const char *directory = format("%s/state", folder), *seeds = getenv("CAPGATE_TEST_SEEDS");
    Texts names = seeds ? entries_of(seeds) : (Texts){0};
    for (size_t i = 0; i < names.count; i++)
        if (rename(path_join(test_arena(), seeds, names.items[i]), directory) == 0)
            return directory;
    assert_exit(run("cp", "-a", format("%s/state", site_once("cluster", make_cluster)), directory), 0);
    return directory;
}

static void start_shared(const char *folder) {
    const char *log = format("%s/dev.log", folder);
    Texts flags = TEXTS("--dir", stack_directory(folder));
#ifdef PROGRAMS_OPTIMISED
    /* It stops only after the last test, when nobody waits for the ops that still run. A sanitizer would take
     * what they hold for leaks. */
    flags = texts_then(flags, TEXTS("--gateway-flag=--drain-timeout=1s", "--worker-flag=--drain-timeout=1s"));
#endif
    ChildPlan plan = {command_line(dev_arguments(flags)), .inherit_environment = true};
    Child dev = site_serve(plan, log, SIGTERM);
    assert_eventually(mentions(format("\n%s", read_file(log)), "\nready") ||
                      child_wait(test_loop(), &dev, 0));
    cr_assert(dev.pid != 0, "capgate dev ended: %s", read_file(log));
}

Stack *stack_empty_org(void) {
    cr_assert_null(getenv("CAPGATE_TEST_CLOCK"), "the shared stack cannot have one test's clock");
    Stack *stack = NEW(test_arena(), Stack);
    const char *id = new_id(test_arena(), "org");
    *stack = (Stack){format("%s/state", site_once("stack", start_shared)),
                     format("org-%s", id + strlen(id) - 10), scratch_folder()};
    stack_read_context(stack);
    assert_exit(capgate(stack, "org", "create", stack->org), 0);
    return stack;
}

Stack *stack_org(const char *manifest, const char *policy) {
    Stack *stack = stack_empty_org();
    stack_apply(stack, manifest, policy);
    return stack;
}

Stack *stack_add_org(const Stack *stack, const char *org) {
    Stack *added = NEW(test_arena(), Stack);
    *added = (Stack){stack->directory, org, scratch_folder(), stack->context};
    assert_exit(capgate(stack, "org", "create", org), 0);
    stack_apply(added, NULL, NULL);
    return added;
}

Stack *stack_private(Texts flags) {
    Stack *stack = NEW(test_arena(), Stack);
    *stack = (Stack){stack_directory(scratch_folder()), "demo", scratch_folder()};
    stack_start(stack, flags);
    return stack;
}

Stack *stack_clocked(Texts flags) {
    clock_share();
    return stack_private(
        texts_then(TEXTS("--gateway-flag=--lease=1h", "--gateway-flag=--abandon-after=1h"), flags));
}

void dev_await_ready(Background *dev) {
    while (!text_starts_with(background_line(dev), "ready"))
        continue;
}

void stack_start(Stack *stack, Texts flags) {
    stack->dev = stack_background(stack, dev_arguments(flags));
    dev_await_ready(stack->dev);
    stack_read_context(stack);
}

/* So that no other test's deployment takes them while this one is down. */
static void hold_ports(const Stack *stack) {
    const Json *ports = json("%s", read_file(format("%s/ports.json", stack->directory)));
    for (size_t i = 0; i < json_count(ports); i++)
        assert_ok(port_choose(&(int64_t){json_int_or(ports->items[i].value, 0)}));
}

void stack_stop(Stack *stack, int signal) {
    Ran ran = background_finish(stack->dev, signal);
    stack->dev = NULL;
    hold_ports(stack);
    if (signal != SIGKILL)
        assert_exit(ran, 0);
}

Stack *stack_second_gateway(const Stack *stack, Texts flags) {
    Texts arguments = TEXTS("dev", "gateway");
    for (size_t i = 0; i < flags.count; i++)
        arguments = texts_then(arguments, TEXTS(format("--gateway-flag=%s", flags.items[i])));
    Stack *second = NEW(test_arena(), Stack);
    *second = *stack;
    second->dev = stack_background(stack, arguments);
    const char *line = background_line(second->dev), *before = "with its files in ";
    assert_mentions(line, before);
    second->directory = strstr(line, before) + strlen(before);
    stack_read_context(second);
    return second;
}

const char *stack_drain_worker(const Stack *stack) {
    const char *name = text_at(capgate(stack, "worker").lines, "/0/name");
    assert_exit(capgate(stack, "worker", "drain", name), 0);
    return name;
}

pid_t stack_pid(const Stack *stack, const char *daemon) {
    pid_t pid = (pid_t)strtol(read_file(format("%s/pids/%s", stack->directory, daemon)), NULL, 10);
    cr_assert(pid > 1, "no pid of the %s", daemon);
    return pid;
}

void stack_signal(const Stack *stack, const char *daemon, int signal) {
    cr_assert(kill(stack_pid(stack, daemon), signal) == 0, "the %s is not running", daemon);
}

void stack_lapse_leases(const Stack *stack) {
    stack_sql(stack, "update ops set lease_expires_at = 1 where status = 'running'");
}

void stack_apply(Stack *stack, const char *manifest, const char *policy) {
    Json *whole = json("{'runnerVersion':'1.0.0','environment':'development','eventSchemaVersion':'v1',"
                       "'allowedOps':['artifact_read','artifact_write','artifact_list','exec_argv'],"
                       "'allowedExecutables':['/usr/bin/python3','/usr/bin/true','/usr/bin/cat'],"
                       "'sandboxModes':['workspace-write'],'networkPolicy':'off',"
                       "'maxRuntimeMs':3600000,'maxOutputBytes':1048576}");
    set_members(whole, json("%s", manifest ? manifest : "{}"));
    write_file(stack->config, "manifest.json", json_pretty(test_arena(), whole).data);
    const char *everything =
        "{'rules':[{'id':'all','effect':'allow','when':{'op':['artifact_read','artifact_write',"
        "'artifact_list','exec_argv','tool_call','http_request','browser_step']}}]}";
    write_file(stack->config, "policy.json", quoted("%s", policy ? policy : everything));
    assert_exit(capgate(stack, "apply", stack->config), 0);
}

Json *stack_run(const Stack *stack, Texts ops) {
    Ran ran = capgate_with_input(stack, quoted("%s\n", texts_join(test_arena(), ops, "\n")), "run");
    assert_exit(ran, 0);
    cr_assert_eq(json_count(ran.lines), ops.count, "stdout: %.3000s\nstderr: %.3000s", ran.out, ran.err);
    return ran.lines;
}

const char *python_op(const char *code) {
    AUTO_BUFFER Buffer op = buffer_new(GIB);
    buffer_append_text(&op, "{\"op\":\"exec_argv\",\"args\":{\"argv\":[\"/usr/bin/python3\",\"-c\",");
    for (const char *at = shown(json_new_text(test_arena(), code)); *at; at++)
        buffer_append(&op, *at == '\'' ? BYTES("\\u0027") : (Bytes){at, 1});
    buffer_append_text(&op, "]}}");
    return text_from(test_arena(), buffer_bytes(&op));
}

/* Events get their positions just after they commit. */
static void await_sequencer(const Stack *stack) {
    const char *pending = format("select count(*) from pending_events where org = '%s'", stack->org);
    assert_eventually(text_equal(stack_sql(stack, pending), "0"));
}

Json *stack_events(const Stack *stack, const char *run_id) {
    await_sequencer(stack);
    Ran ran =
        run_id ? capgate(stack, "events", "--json", "--run", run_id) : capgate(stack, "events", "--json");
    assert_exit(ran, 0);
    return ran.lines;
}

Json *stack_await_event(const Stack *stack, const char *pattern, ...) {
    char wanted[4 * KIB];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(wanted, sizeof wanted, pattern, arguments);
    va_end(arguments);
    for (int64_t first_try = monotonic_ms();;) {
        Json *events = capgate(stack, "events", "--json").lines, *found = find_match(events, "%s", wanted);
        if (found)
            return found;
        cr_assert(pause_before_retry(first_try), "no event like %s in %.6000s", wanted, shown(events));
    }
}

/* Debian's psql on PATH is a Perl wrapper that takes longer than the query. */
static const char *psql_path(void) {
    glob_t found = {0};
    const char *path = "psql";
    if (glob("/usr/lib/postgresql/*/bin/psql", 0, NULL, &found) == 0)
        path = text_copy(test_arena(), found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return path;
}

const char *stack_sql(const Stack *stack, const char *sql) {
    Ran ran = run(psql_path(), "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql,
                  text_at(stack->context, "/databaseUrl"));
    assert_exit(ran, 0);
    return text_from(test_arena(), (Bytes){ran.out, strlen(ran.out) - text_ends_with(ran.out, "\n")});
}

const char *stack_file(const Stack *stack, const char *pointer) {
    const char *name = text_at(stack->context, pointer);
    return read_file(name[0] == '/' ? name : format("%s/%s", stack->directory, name));
}
