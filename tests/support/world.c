#include "tests/support/world.h"

#include "tests/support/agent.h"

#include "tests/support/site.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *world_folder;

static const char *ip_program(void) {
    return file_exists("/usr/sbin/ip") ? "/usr/sbin/ip" : path_search(test_arena(), "ip");
}

static int leave_network(void *context) {
    (void)context;
    return unshare(CLONE_NEWNET);
}

static void join(const char *pid, const char *kind, int type) {
    AUTO_CLOSE int namespace = open(format("/proc/%s/ns/%s", pid, kind), O_RDONLY | O_CLOEXEC);
    cr_assert(namespace >= 0 && setns(namespace, type) == 0, "cannot join the %s namespace", kind);
}

static void configure(const char *commands) {
    assert_exit(run_program(TEXTS(ip_program(), "-batch", "-"), (Texts){0}, commands), 0);
}

static void cover(const char *folder, const char *name, const char *content) {
    cr_assert(mount(write_file(folder, name, content), format("/etc/%s", name), NULL, MS_BIND, NULL) == 0,
              "%s", name);
}

static void make_world(const char *folder) {
    cr_assert(unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
              mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    cover(folder, "hosts",
          "127.0.0.1 localhost\n10.77.0.2 allowed.test\n10.77.0.3 neighbour.test\n10.78.0.2 private.test\n");
    if (file_exists("/etc/resolv.conf"))
        cover(folder, "resolv.conf", "nameserver 10.77.0.2\n");
    const char *key = format("%s/key.pem", folder), *certificate = format("%s/certificate.pem", folder);
    assert_exit(run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=hosts", "-addext",
                    "subjectAltName=DNS:allowed.test,DNS:neighbour.test", "-keyout", key, "-out",
                    certificate),
                0);
    const char *both = write_file(folder, "both.pem", format("%s%s", read_file(key), read_file(certificate)));

    const char *log = format("%s/hosts.log", folder);
    ChildPlan plan = {TEXTS("/usr/bin/python3", source_path("tests/mocks/hosts.py"), both),
                      .prepare = leave_network};
    const char *hosts = format("%d", site_serve(plan, log, SIGKILL).pid);
    const char *holder = format(
        "%d", site_serve((ChildPlan){TEXTS("sleep", "7200")}, format("%s/holder.log", folder), SIGKILL).pid);
    configure(
        format("link set lo up\nlink add world index 20 type veth peer name hosts index 21 netns %s\n"
               "address add 10.77.0.1/24 dev world\naddress add 10.78.0.1/24 dev world\nlink set world up\n",
               hosts));
    join(hosts, "net", CLONE_NEWNET);
    configure("link set lo up\naddress add 10.77.0.2/24 dev hosts\naddress add 10.77.0.3/24 dev hosts\n"
              "address add 10.78.0.2/24 dev hosts\nlink set hosts up\n");
    assert_eventually(mentions(read_file(log), "ready"));
    write_file(folder, "holder", holder);
}

void world_enter(void) {
    skip_unless(geteuid() == 0, "root, to make network namespaces");
    skip_unless(ip_program() && path_search(test_arena(), "openssl") && path_search(test_arena(), "curl"),
                "ip, openssl and curl");
    cr_assert(unshare(CLONE_FS) == 0);
    world_folder = site_once("world", make_world);
    const char *holder = read_file(format("%s/holder", world_folder));
    join(holder, "net", CLONE_NEWNET);
    join(holder, "mnt", CLONE_NEWNS);
    const char *const variables[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT(variables); i++)
        unsetenv(variables[i]);
}

static void write_tools(const Stack *stack) {
    const char *common =
        "'description':'For tests.','allowPrivateAddress':true,'auth':{'type':'bearer','secret':'world'}";
    write_file(stack->config, "tools/customer.json",
               quoted("{'name':'customer','effect':'read',%s,'request':{'method':'GET',"
                      "'url':'http://allowed.test/customers/{id}'},"
                      "'input':{'type':'object','properties':{'id':{'type':'string'}},'required':['id']}}",
                      common));
    write_file(stack->config, "tools/pay.json",
               quoted("{'name':'pay','effect':'write',%s,'input':{'type':'object'},"
                      "'request':{'method':'POST','url':'http://allowed.test/pay/%s'}}",
                      common, stack->org));
    write_file(stack->config, "tools/api.json",
               quoted("{'name':'api','effect':'write',%s,'timeoutMs':120000,"
                      "'profile':{'baseUrl':'http://allowed.test','methods':['GET','POST']}}",
                      common));
}

void world_apply(Stack *stack, const char *manifest, const char *policy) {
    write_tools(stack);
    const char *authority =
        shown(json_new_text(test_arena(), read_file(format("%s/certificate.pem", world_folder))));
    Json *whole = json("{'allowedOps':['exec_argv','artifact_read','tool_call','http_request'],"
                       "'allowedTools':['customer','pay','api'],"
                       "'allowedExecutables':['/usr/bin/python3','/usr/bin/true','/usr/bin/curl'],"
                       "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist',"
                       "'allowedDomains':['allowed.test','private.test','10.77.0.2','10.78.0.2'],"
                       "'allowedAddressRanges':['10.77.0.0/24'],"
                       "'env':{'TEST_AUTHORITY':%s,'SDK_BASE_URL':'${CAPGATE_URL}/profiles/api'}}",
                       authority);
    set_members(whole, json("%s", manifest ? manifest : "{}"));
    stack_apply(stack, shown(whole), policy);
    assert_exit(capgate_with_input(stack, WORLD_SECRET, "secret", "set", "world"), 0);
}

Stack *world_org(const char *policy) {
    world_enter();
    Stack *stack = stack_empty_org();
    world_apply(stack, NULL, policy);
    return stack;
}

const char *world_op(const char *network, const char *code) {
    const char *op =
        python_op(format("%s\n%s\nfinish()", read_file(source_path("tests/mocks/inside.py")), code));
    return format("%.*s,'network':'%s','timeoutMs':180000}}", (int)strlen(op) - 2, op, network);
}

Json *world_found(const Json *line) {
    assert_json(line, "{'status':'ok','result':{'exitCode':0}}");
    Json *found = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(text_at(line, "/result/stdout")), &found));
    return found;
}

Json *world_get(const char *path) {
    Ran ran = run("curl", "-sS", "--noproxy", "*", format("http://allowed.test%s", path));
    assert_exit(ran, 0);
    return json_at(ran.lines, 0);
}

void world_assert_contained(const Stack *stack) {
    const char *port = strrchr(text_at(stack->context, "/runnerUrl"), ':') + 1;
    Json *line = run_op(
        stack,
        world_op(
            "allowlist",
            format("found['plain'] = fetch('http://allowed.test/contained')[0]\n"
                   "found['secure'] = fetch('https://allowed.test/contained')[0]\n"
                   "found['neighbour'] = fetch('http://neighbour.test/contained')\n"
                   "found['tunnels'] = [connect(to)[1] for to in ('neighbour.test:443', 'allowed.test:53',"
                   " 'localhost:%s', '10.77.0.1:%s', 'leak.allowed.test:443')]\n"
                   "found['direct'] = [tcp('10.77.0.2', 80), tcp('10.77.0.1', %s), tcp('127.0.0.1', %s)]\n"
                   "found['far'] = [tcp(FAR[0], %s), udp(*FAR), udp(FAR[0], 53)]\n"
                   "found['udp'] = udp('10.77.0.2', 53)\n"
                   "found['dns'] = outcome(lambda: socket.getaddrinfo('allowed.test', 80))\n"
                   "def six():\n"
                   "    link = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)\n"
                   "    link.settimeout(0.3)\n"
                   "    link.sendto(b'x', ('ff02::1', FAR[1], 0, socket.if_nametoindex('eth0')))\n"
                   "    link.recv(1)\n"
                   "found['six'] = outcome(six)\n",
                   port, port, port, port, port)));
    Json *found = world_found(line);
    const char *refused = "'403 network_not_allowed'";
    assert_json(found,
                "{'plain':200,'secure':200,'neighbour':[403,{'reason':'network_not_allowed'}],"
                "'tunnels':[%s,%s,%s,%s,%s],'direct':['ENETUNREACH','ENETUNREACH','ECONNREFUSED'],"
                "'udp':'ENETUNREACH','dns':'no name'}",
                refused, refused, refused, refused, refused);
    /* Without the ruleset, the far end's kernel would answer each of these with a refusal. */
    assert_json(found, "{'far':['silence','silence','silence']}");
    cr_assert_str_neq(text_at(found, "/six"), "reached");

    const Json *violations = json_find(line, "/result/violations");
    cr_assert_eq(count_matches(violations, "{'kind':'network','reason':'network_not_allowed'}"), 6, "%s",
                 shown(violations));
    cr_assert(find_match(violations, "{'name':'neighbour.test:443'}"));
    Json *events = stack_events(stack, text_at(line, "/runId"));
    cr_assert_eq(count_matches(events, "{'type':'network.allowed','host':'allowed.test'}"), 2);
    cr_assert_eq(count_matches(events, "{'type':'network.denied','reason':'network_not_allowed'}"), 6);
    cr_assert(find_match(events, "{'type':'network.denied','host':'neighbour.test','port':80}"));

    Json *seen = world_get("/seen");
    cr_assert(find_match(seen, "{'at':'10.77.0.2','target':'/contained'}"));
    cr_assert_not(find_match(seen, "{'at':'10.77.0.3'}"));
    cr_assert_not(mentions(shown(seen), "leak") || mentions(shown(seen), "from the sandbox"));
}

void world_assert_egress_bounded(Stack *stack) {
    Agent *agent = agent_start(stack);
    agent_send(agent, "held",
               world_op("proxy-only", "fetch(BASE + '/profiles/api/open/bounded')\n"
                                      "fetch(BASE + '/profiles/api/await/looked')\n"));
    world_get("/await/bounded");
    const char *members =
        run("find", "/sys/fs/cgroup", "-path", "*-egress/cgroup.procs", "-exec", "grep", "-H", ".", "{}", "+")
            .out;
    world_get("/open/looked");
    Json *line = agent_await(agent, "held");
    const char *cgroup = json_find_text(line, "/evidence/observed/cgroup");
    skip_unless(cgroup != NULL, "cgroups");
    assert_mentions(members, format("/%s-egress/cgroup.procs:", cgroup));
    cr_assert_str_empty(run("find", "/sys/fs/cgroup", "-path", format("*/%s-egress", cgroup)).out);
}
