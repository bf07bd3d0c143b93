/* Mixed ops through the whole path, with timeouts, cancels, links and sessions, and what each daemon holds
 * before and after. It fails if descriptors, mounts, cgroups, folders or children are not back where they
 * began. */
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"
#include "tests/support/footprint.h"

#include <stdlib.h>
#include <unistd.h>

enum { AT_ONCE = 4, OPS_PER_RUN = 200, SESSION_EVERY = 47, SETTLE_MS = 8000, DAEMONS = 3 };
static const char *const daemons[DAEMONS] = {"supervisor", "worker", "gateway"};

typedef struct {
    const Agent *agent;
    size_t next;
    const char *cgroup;
} Soak;

static const char *exec_of(const char *argv, const char *more) {
    return format("{'op':'exec_argv','args':{'argv':[%s]%s}}", argv, more);
}

static void cancel_one(const Agent *agent, const char *id, bool once_started) {
    const char *op = quoted("%s", exec_of("'/usr/bin/tail','-f','/etc/hostname'", ""));
    agent_call(agent, "POST", format("/ops?live=true&waitMs=0&id=%s", id), op);
    if (once_started)
        agent_call(agent, "GET", format("/ops/%s/output?waitMs=60000", id), NULL);
    agent_call(agent, "POST", format("/ops/%s/cancel", id), NULL);
    assert_json(agent_await(agent, id), "{'status':'cancelled'}");
}

static Json *step_of(const Agent *agent, size_t session, const char *name, const char *arguments) {
    return agent_op(agent, format("{'op':'%s','args':{'sessionId':'s%zu',%s}}", name, session, arguments));
}

/* A call, and a connection that is refused. */
static const char asks_its_link[] =
    "import http.client, os\\n"
    "def status(target):\\n"
    "    link = http.client.HTTPConnection(os.environ[\\\"CAPGATE_URL\\\"][7:])\\n"
    "    link.request(\\\"GET\\\", target)\\n"
    "    return link.getresponse().status\\n"
    "[status(\\\"/tools\\\"), status(\\\"http://localhost/\\\")]";

/* A session with a process that stays, a step that times out, and an interpreter that counts its steps. The
 * run's last is left for the run's end to close. */
static void use_session(const Agent *agent, size_t number) {
    const char *stays = "'argv':['/usr/bin/tail','-f','/etc/hostname']";
    bool linked = number / SESSION_EVERY % 2;
    const char *network = linked ? "proxy-only" : "off";
    assert_json(
        step_of(agent, number, "exec_argv", format("%s,'background':true,'network':'%s'", stays, network)),
        "{'result':{'running':true}}");
    assert_json(step_of(agent, number, "exec_code",
                        format("'code':'n = open(%s, %s).write(str(%zu)); steps = 1'",
                               format("\\\"output/s%zu\\\"", number), "\\\"a\\\"", number)),
                "{'status':'ok'}");
    assert_json(step_of(agent, number, "exec_argv", format("%s,'timeoutMs':5", stays)),
                "{'status':'timeout'}");
    assert_json(step_of(agent, number, "exec_code", "'code':'steps += 1; steps'"),
                "{'result':{'value':'2'}}");
    if (linked)
        assert_json(step_of(agent, number, "exec_code", format("'code':'%s'", asks_its_link)),
                    "{'result':{'value':'[200, 403]'}}");
    if (number + SESSION_EVERY < OPS_PER_RUN)
        assert_json(step_of(agent, number, "session_step", "'action':'close'"), "{'status':'ok'}");
    assert_json(agent_op(agent, format("{'op':'artifact_read','args':{'path':'output/s%zu'}}", number)),
                "{'result':{'content':'%zu'}}", number);
}

static void mixed_op(Soak *soak, size_t number) {
    const Agent *agent = soak->agent;
    const struct {
        const char *op, *status;
    } kinds[] = {
        {exec_of("'/usr/bin/true'", ""), "ok"},
        {format("{'op':'artifact_write','args':{'path':'output/%zu','content':'%zu'}}", number, number),
         "ok"},
        {exec_of("'/usr/bin/cat','input/a'", ""), "ok"},
        {"{'op':'artifact_list','args':{}}", "ok"},
        {exec_of("'/usr/bin/tail','-f','/etc/hostname'", ",'timeoutMs':5"), "timeout"},
        {exec_of("'/usr/bin/cat','/usr/bin/cat'", ",'maxOutputBytes':100"), "ok"},
        {exec_of("'/usr/bin/true'", ",'network':'proxy-only'"), "ok"},
        {exec_of("'/usr/bin/wc'", ""), "denied"},
    };
    if (number % SESSION_EVERY == SESSION_EVERY - 1) {
        use_session(agent, number);
        return;
    }
    size_t kind = number % (COUNT(kinds) + 2);
    if (kind >= COUNT(kinds)) {
        cancel_one(agent, format("cancelled-%zu", number), kind == COUNT(kinds));
        return;
    }
    Json *line = agent_op(agent, kinds[kind].op);
    assert_json(line, "{'status':'%s'}", kinds[kind].status);
    if (kind == 0)
        soak->cgroup = json_find_text(line, "/evidence/observed/cgroup");
}

static void work_through(void *context) {
    Soak *soak = context;
    while (soak->next < OPS_PER_RUN)
        mixed_op(soak, soak->next++);
}

static void soak_for(Agent *agent, size_t ops, Footprint *footprints) {
    Soak soak = {agent};
    for (size_t done = 0; done < ops; done += OPS_PER_RUN) {
        assert_json(agent_claim(agent, NULL), "{'state':'active'}");
        agent_upload(agent, "input/a", "", format("%zu", done));
        TaskGroup group = {0};
        soak.next = 0;
        for (int i = 0; i < AT_ONCE; i++)
            task_group_spawn(test_loop(), &group, work_through, &soak);
        task_group_wait(test_loop(), &group);
        agent_call(agent, "POST", "/finish", NULL);
    }
    task_sleep(test_loop(), SETTLE_MS);
    cr_expect_str_eq(stack_sql(agent->stack, "select count(*) from browser_sessions"), "0");
    const char *directory = agent->stack->directory;
    for (size_t i = 0; i < DAEMONS; i++)
        footprints[i] = process_footprint(stack_pid(agent->stack, daemons[i]));
    footprints[0].cgroups = cgroups_beside(soak.cgroup);
    footprints[0].folders = (int64_t)entries_of(format("%s/supervisor/work", directory)).count;
}

static void compare(const char *daemon, const char *what, int64_t before, int64_t after, int64_t leeway) {
    if (before > 0)
        report_figure(&(Figure){format("the %s's %s afterwards", daemon, what), UNIT_COUNT, (double)after,
                                "before", (double)before});
    cr_expect(after <= before + leeway, "the %s's %s grew from %lld to %lld", daemon, what, (long long)before,
              (long long)after);
}

Test(soak, leaves_nothing_behind) {
    skip_unless(geteuid() == 0, "root, to read the daemons' descriptors");
    const char *asked = getenv("CAPGATE_SOAK_OPS");
    size_t ops = asked ? strtoul(asked, NULL, 10) : bench_rounds(10000);
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack,
                "{'allowedOps':['artifact_read','artifact_write','artifact_list','exec_argv','exec_code','"
                "session_step'],"
                "'allowedExecutables':['/usr/bin/true','/usr/bin/cat','/usr/bin/tail','/usr/bin/python3'],"
                "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'proxy-only'}",
                NULL);
    Agent *agent = agent_enrol(stack, NULL);
    Footprint before[DAEMONS], after[DAEMONS];
    soak_for(agent, 3 * (size_t)OPS_PER_RUN, before);
    soak_for(agent, ops, after);
    report_figure(&(Figure){"mixed ops through the whole path", UNIT_COUNT, (double)ops});
    for (size_t i = 0; i < DAEMONS; i++) {
        /* Pools of connections keep as many as their busiest moment needed. */
        compare(daemons[i], "descriptors", before[i].descriptors, after[i].descriptors, i ? 4 * AT_ONCE : 0);
        report_figure(&(Figure){format("the %s's memory afterwards", daemons[i]), UNIT_BYTES,
                                (double)after[i].memory_bytes, "before", (double)before[i].memory_bytes,
                                .at_most = 1.25});
    }
    compare(daemons[0], "mounts", before[0].mounts, after[0].mounts, 0);
    compare(daemons[0], "cgroups", before[0].cgroups, after[0].cgroups, 0);
    compare(daemons[0], "folders", before[0].folders, after[0].folders, 0);
    compare(daemons[0], "children", before[0].children, after[0].children, 0);
}
