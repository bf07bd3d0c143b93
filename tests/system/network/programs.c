/* Programs as they come: they find the proxy, the host's loopback and their share of processors by
 * themselves.
 */
#include "tests/support/world.h"

#include "tests/support/site.h"

#include <signal.h>

/* The world's loopback is its own, so any port is free. */
#define REGISTRY_PORT "4873"

static void serve_registry(const char *folder) {
    write_file(folder, "left-pad",
               quoted("{'name':'left-pad','dist-tags':{'latest':'1.3.0'},"
                      "'versions':{'1.3.0':{'name':'left-pad','version':'1.3.0'}}}"));
    const char *log = format("%s/log", folder);
    site_serve((ChildPlan){TEXTS("/usr/bin/python3", "-um", "http.server", "-b", "127.0.0.1", "-d", folder,
                                 REGISTRY_PORT)},
               log, SIGKILL);
    assert_eventually(mentions(read_file(log), "Serving"));
}

static Stack *org_with_registry(const char *programs, const char *policy) {
    world_enter();
    site_once("registry", serve_registry);
    Stack *stack = stack_empty_org();
    world_apply(stack,
                format("{'allowedExecutables':[%s],'allowedDomains':['allowed.test','127.0.0.1:" REGISTRY_PORT
                       "'],'allowedAddressRanges':['10.77.0.0/24','127.0.0.1/32']}",
                       programs),
                policy);
    return stack;
}

Test(programs, an_allowed_port_of_the_hosts_loopback_is_reached_beside_the_sandboxs_own) {
    Stack *stack = org_with_registry("'/usr/bin/python3'", NULL);
    const char *op =
        world_op("allowlist", "found['listed'] = fetch('http://127.0.0.1:" REGISTRY_PORT "/left-pad')\n"
                              "found['unlisted'] = fetch('http://localhost:" REGISTRY_PORT "/left-pad')\n"
                              "own = socket.create_server(('127.0.0.1', 3000))\n"
                              "found['ports'] = [tcp('127.0.0.1', 3000), tcp('127.0.0.1', 3001)]\n");
    Json *line = run_op(stack, op);
    assert_json(world_found(line), "{'listed':[200,{'name':'left-pad'}],'ports':['reached','ECONNREFUSED'],"
                                   "'unlisted':[403,{'reason':'network_not_allowed'}]}");
    assert_json(line, "{'result':{'violations':[{'name':'localhost:" REGISTRY_PORT "'}]}}");
    cr_assert(find_match(stack_events(stack, text_at(line, "/runId")),
                         "{'type':'network.allowed','host':'127.0.0.1','port':" REGISTRY_PORT "}"));

    stack =
        org_with_registry("'/usr/bin/python3'", "{'rules':[{'id':'all','effect':'allow','when':{}},"
                                                "{'id':'no','effect':'deny','when':{'host':'127.0.0.1'}}]}");
    assert_json(world_found(run_op(stack, op)), "{'listed':[403,{'reason':'policy_denied'}]}");
}

Test(programs, npm_reaches_a_registry_on_the_hosts_loopback) {
    skip_unless(file_exists("/usr/bin/npm"), "npm");
    Stack *stack = org_with_registry("'/usr/bin/node'", NULL);
    Ran ran = capgate(stack, "exec", "--network", "allowlist", "--", "/usr/bin/node", "/usr/bin/npm", "view",
                      format("--registry=http://127.0.0.1:%s", REGISTRY_PORT), "left-pad", "version");
    cr_assert_str_eq(ran.out, "1.3.0\n", "%s", ran.err);
}

Test(programs, java_needs_no_settings) {
    skip_unless(file_exists("/usr/bin/keytool"), "Java");
    Stack *stack = org_with_registry("'/usr/bin/keytool'", NULL);
    Ran ran = capgate(stack, "exec", "--network", "allowlist", "--timeout", "3m", "--", "/usr/bin/keytool",
                      "-printcert", "-sslserver", "allowed.test");
    cr_assert(mentions(ran.out, "Owner: CN=hosts"), "%s%s", ran.out, ran.err);
}

Test(programs, count_only_the_processors_that_cpu_max_can_use) {
    world_enter();
    int64_t host = 0;
    cr_assert(text_to_int(text_before(test_arena(), run("nproc").out, "\n"), &host));
    const struct {
        const char *cpu_max;
        int64_t count;
    } cases[] = {{"1", 1}, {"1.5", host < 2 ? host : 2}, {"1024", host}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Stack *stack = stack_org(format("{'limits':{'cpuMax':%s}}", cases[i].cpu_max), NULL);
        Json *line =
            run_op(stack, python_op("import os; print(len(os.sched_getaffinity(0)), os.cpu_count())"));
        cr_assert_str_eq(text_at(line, "/result/stdout"),
                         format("%ld %ld\n", cases[i].count, cases[i].count));
    }
}
