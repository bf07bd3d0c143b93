/* The runner's side of a confined agent: its terminal, its pipes, its files and its end. */
#include "tests/support/many_tools.h"
#include "tests/support/person.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define MANIFEST \
    "{'allowedOps':['artifact_read','artifact_write','exec_argv','session_step'],'networkPolicy':'" \
    "proxy-only','sandboxModes':['workspace-write','network-proxy-only']}"
#define POLICY \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','exec_argv','" \
    "session_step']}}]}"
#define PYTHON "/usr/bin/python3", "-uc"
/* For a shell: the agent whose code is in $1, and then how that ended. */
#define AGENT "\"$0\" agent -- /usr/bin/python3 -uc \"$1\""
#define THEN_REPORT "; echo \"exit $?.\"; read -r line; echo \"read [$line]\""

#define MCP_CODE \
    "import json, os, sys, urllib.request\n" \
    "def call(name, **arguments):\n" \
    "    body = dict(jsonrpc='2.0', id=1, method='tools/call', params=dict(name=name, " \
    "arguments=arguments))\n" \
    "    request = urllib.request.Request(os.environ['CAPGATE_URL'] + '/mcp', json.dumps(body).encode(),\n" \
    "        {'Content-Type': 'application/json'})\n" \
    "    return json.dumps(json.load(urllib.request.urlopen(request)))\n"

/* A pseudo-terminal with a shell's script on it, which has job control. */
typedef struct {
    int master;
    struct termios found;
    const char *screen; /* all that it has been sent */
    size_t seen;        /* up to the end of what was last awaited */
} Window;

static void window_resize(const Window *window, unsigned short rows, unsigned short columns) {
    cr_assert_eq(ioctl(window->master, TIOCSWINSZ, &(struct winsize){rows, columns}), 0);
}

static Window *window_open(const Stack *stack, const char *script, const char *code) {
    Window *window = NEW(test_arena(), Window);
    *window = (Window){posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC), .screen = ""};
    skip_unless(window->master >= 0 && unlockpt(window->master) == 0, "a pseudo-terminal");
    cr_assert_eq(tcgetattr(window->master, &window->found), 0);
    window_resize(window, 30, 100);
    background_start(TEXTS("sh", "-c", "exec setsid -cw \"$@\" <>\"$0\" >&0 2>&0", ptsname(window->master),
                           "dash", "-mc", script, build_path("cmd/capgate"), code),
                     TEXTS(format("CAPGATE_DIR=%s", stack->directory), format("CAPGATE_ORG=%s", stack->org),
                           "TERM=xterm"));
    return window;
}

static void await_text(Window *window, const char *text) {
    for (int64_t first_try = monotonic_ms(); !strstr(window->screen + window->seen, text);) {
        char bytes[4096];
        ssize_t got = read(window->master, bytes, sizeof bytes);
        if (got > 0)
            window->screen = format("%s%.*s", window->screen, (int)got, bytes);
        else
            cr_assert(pause_before_retry(first_try), "no %s in: %s",
                      text_printable(test_arena(), bytes_of(text)),
                      text_printable(test_arena(), bytes_of(window->screen)));
    }
    window->seen = (size_t)(strstr(window->screen + window->seen, text) - window->screen) + strlen(text);
}

static void type(const Window *window, const char *keys) {
    assert_ok(task_write(test_loop(), window->master, bytes_of(keys), MINUTE_MS));
}

static void assert_as_found(const Window *window) {
    struct termios now;
    cr_assert_eq(tcgetattr(window->master, &now), 0);
    cr_assert(now.c_lflag == window->found.c_lflag && now.c_iflag == window->found.c_iflag &&
              now.c_oflag == window->found.c_oflag);
}

Test(live, a_terminal_is_passed_on_suspended_and_given_back) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    Window *window = window_open(stack, AGENT "; echo stopped; read -r line; fg >/dev/null" THEN_REPORT,
                                 "import os, signal, time\n"
                                 "signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b'size %d %d.' % "
                                 "tuple(os.get_terminal_size())))\n"
                                 "print('\\033[?1049h\\033[?25l\\033[?1000h\\033]52;c;aGk=\\a\\033[31m' + "
                                 "os.environ['TERM'], *os.get_terminal_size())\n"
                                 "try:\n"
                                 "    print('got', input())\n"
                                 "    time.sleep(600)\n"
                                 "except KeyboardInterrupt:\n"
                                 "    os.write(1, b'\\033[6n')\n"
                                 "    os._exit(7)\n");
    await_text(window, "\033[?1049h\033[?25l\033[?1000h\033[31mxterm 100 30\r\n");
    window_resize(window, 40, 120);
    await_text(window, "size 120 40.");

    type(window, "\032");
    await_text(window, "\033[?1049l\033[?25h\033[?1000l\033[m\033(B\033[5n");
    type(window, "\033[0n");
    await_text(window, "stopped\r\n");
    assert_as_found(window);
    stack_await_event(stack, "{'type':'run.detached'}");
    type(window, "\n");
    await_text(window, "\033[?1049h\033[?25l\033[?1000h");
    await_text(window, "size 120 40.");

    type(window, "żółw\r");
    await_text(window, "got żółw\r\n");
    type(window, "\003");
    await_text(window, "\033[6n\033[?1049l\033[?25h\033[?1000l\033[m\033(B\033[5n");
    type(window, "\033[3;1R\033[0n");
    await_text(window, "exit 7.");
    assert_as_found(window);
    type(window, "mine\n");
    await_text(window, "read [mine]");
    stack_await_event(stack, "{'type':'run.finished'}");
}

Test(live, a_hung_agent_is_left_by_a_key_though_it_takes_no_input) {
    Window *window = window_open(stack_org(MANIFEST, POLICY), AGENT THEN_REPORT,
                                 "import time, tty\ntty.setraw(0)\nprint('hung')\ntime.sleep(600)");
    await_text(window, "hung");
    type(window, format("%0*d\034\034\034", (int)(4 * MIB), 0));
    await_text(window, "the agent did not end by itself, and is killed\r\nexit 131.");
    assert_as_found(window);
}

Test(live, a_window_that_closes_ends_the_agent_and_keeps_its_files) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    const char *folder = scratch_folder();
    Window *window = window_open(
        stack, format("\"$0\" agent --own-tools --workdir %s -- /usr/bin/python3 -uc \"$1\"; exit", folder),
        "import os, signal, time\n"
        "signal.signal(signal.SIGHUP, lambda *_: (os.close(os.open('hung-up', os.O_CREAT, 0o644)), "
        "os._exit(0)))\n"
        "print('ready')\n"
        "time.sleep(600)\n");
    await_text(window, "ready");
    close(window->master);
    stack_await_event(stack, "{'type':'run.finished'}");
    cr_assert(file_exists(format("%s/hung-up", folder)));
}

Test(live, a_start_that_waits_for_a_person_says_so_and_is_withdrawn_by_a_signal) {
    Stack *stack =
        stack_org(MANIFEST, "{'rules':[{'id':'ask','effect':'require_approval','when':{'op':'exec_argv'}}]}");
    Background *agent = stack_background(stack, TEXTS("agent", "--", "/usr/bin/cat"));
    assert_eventually(mentions(background_errors(agent), "capgate approvals approve "));
    Ran stopped = background_finish(agent, SIGTERM);
    assert_exit(stopped, 128 + SIGTERM);
    assert_mentions(stopped.err, "the agent did not start: The op was cancelled.");
}

Test(live, a_notice_waits_in_the_title_and_a_closed_session_is_explained) {
    Stack *stack = stack_org(
        MANIFEST, "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','session_step']}},"
                  "{'id':'ask','effect':'require_approval','when':{'op':'artifact_write'}}]}");
    Window *window = window_open(stack, AGENT THEN_REPORT,
                                 MCP_CODE "call('artifact_write', path='output/a', content='a')");
    await_text(window, "\033]2;capgate: op ");
    await_text(window, "\a");
    const char *run_id = text_at(stack_await_event(stack, "{'type':'run.started'}"), "/runId");
    assert_exit(person_runs(person_new(stack, "olga", TEXTS("ops")), "sessions", "close", run_id, "agent"),
                0);
    await_text(window, "\033[23;2t");
    await_text(window, "is awaiting approval; to give it: capgate approvals approve ");
    await_text(window, "the agent ended with its session");
    await_text(window, "exit 125.");
    assert_as_found(window);
}

Test(live, pipes_are_exact_and_a_terminal_beside_them_is_only_drawn_on) {
    Window *window = window_open(stack_org(MANIFEST, POLICY),
                                 "cat \"$0\" | " AGENT
                                 " | cmp - \"$0\" && echo same; printf 'a\\033[6nb' | " AGENT THEN_REPORT,
                                 "import os, shutil, sys\n"
                                 "os.write(2, b'\\033[1m\\033[?1000h\\033]0;title\\a%r' % os.isatty(1))\n"
                                 "shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)\n"
                                 "os.kill(os.getpid(), 9)\n");
    await_text(window, "\033[1mFalse\033[m\033(Bsame\r\n");
    await_text(window, "ab");
    await_text(window, "exit 137.");
}

Test(live, many_tools_are_searched_over_the_link) {
    Stack *stack = stack_empty_org();
    stack_apply_many_tools(
        stack, 200, "http://127.0.0.1:1/",
        "{'allowedOps':['exec_argv','session_step','tool_call'],'networkPolicy':'proxy-only',"
        "'sandboxModes':['workspace-write','network-proxy-only']}");
    Ran ran = capgate(stack, "agent", "--workdir", scratch_folder(), "--", PYTHON,
                      MCP_CODE "print(call('tool_search', query='remove an order'))");
    assert_exit(ran, 0);
    assert_mentions(ran.out, "\"tools\": [{\"name\": \"orders_delete\"");
}

Test(live, own_tools_mcp_and_the_folder_see_the_same_files) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    const char *folder = scratch_folder();
    write_file(folder, "person", "first");
    Background *agent = stack_background(
        stack, TEXTS("agent", "--own-tools", "--workdir", folder, "--", PYTHON,
                     MCP_CODE "import signal, time\n"
                              "def end(*_):\n"
                              "    open('last', 'w').write('words')\n"
                              "    os._exit(3)\n"
                              "signal.signal(signal.SIGTERM, end)\n"
                              "print(open('person').read())\n"
                              "input()\n"
                              "print(open('person').read())\n"
                              "open('own', 'w').write('by its own hand')\n"
                              "print(call('artifact_read', path='output/own'))\n"
                              "call('artifact_write', path='output/op', content='by an op')\n"
                              "print(open('op').read())\n"
                              "print(call('session_step', sessionId='agent', action='close'))\n"
                              "open('quiet', 'w').write('now')\n"
                              "print('idle')\n"
                              "time.sleep(600)\n"));
    cr_assert_str_eq(background_line(agent), "first");
    write_file(folder, "person", "second");
    background_send(agent, "go");
    cr_assert_str_eq(background_line(agent), "second");
    assert_mentions(background_line(agent), "by its own hand");
    cr_assert_str_eq(background_line(agent), "by an op");
    assert_mentions(background_line(agent), "yourself; name another");
    assert_eventually(file_exists(format("%s/quiet", folder)));
    assert_exit(background_finish(agent, SIGTERM), 3);
    cr_assert_str_eq(read_file(format("%s/last", folder)), "words");
}

Test(live, the_work_of_a_killed_runners_agent_reaches_the_next) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    const char *folder = scratch_folder();
    const char *code = "import os, time\n"
                       "open('work', 'w').write('done ')\n"
                       "open(os.environ['HOME'] + '/talk', 'w').write('said')\n"
                       "while True: print('busy'); time.sleep(0.1)\n";
    Background *agent =
        stack_background(stack, TEXTS("agent", "--own-tools", "--workdir", folder, "--", PYTHON, code));
    cr_assert_str_eq(background_line(agent), "busy");
    background_finish(agent, SIGKILL);
    stack_sql(stack, format("update runs set seen_at = seen_at - 60000 where org = '%s'", stack->org));
    Ran next = capgate(stack, "agent", "--own-tools", "--workdir", folder, "--", "/usr/bin/cat", "work",
                       "../state/.agent/talk");
    assert_exit(next, 0);
    cr_assert_str_eq(next.out, "done said");
    cr_assert_str_eq(read_file(format("%s/work", folder)), "done ");
}

Test(live, a_file_keeps_its_one_link_when_others_change) {
    const char *folder = scratch_folder();
    write_file(folder, "old", "text");
    Ran ran = capgate(stack_org(MANIFEST, POLICY), "agent", "--own-tools", "--workdir", folder, "--", PYTHON,
                      MCP_CODE "call('artifact_write', path='output/new', content='a')\n"
                               "seen = os.stat('old')\n"
                               "file = open('old', 'r+')\n"
                               "print(seen.st_nlink, os.fstat(file.fileno()).st_nlink, file.read())\n");
    assert_exit(ran, 0);
    cr_assert_str_eq(ran.out, "1 1 text\n");
}

/* The lock keeps the two versions apart also if the files were exchanged before the person wrote. */
Test(live, the_agents_version_of_a_file_that_both_changed_reaches_the_folder) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    const char *folder = scratch_folder();
    write_file(folder, "both", "first");
    const char *code = "import fcntl\n"
                       "file = open('both', 'w')\n"
                       "fcntl.lockf(file, fcntl.LOCK_EX)\n"
                       "print('open')\n"
                       "input()\n"
                       "file.write('agent')\n"
                       "file.close()\n"
                       "open('.env.capgate-conflict-1a', 'w').write('withheld')\n";
    Background *agent =
        stack_background(stack, TEXTS("agent", "--own-tools", "--workdir", folder, "--", PYTHON, code));
    cr_assert_str_eq(background_line(agent), "open");
    write_file(folder, "both", "person");
    background_send(agent, "go");
    assert_exit(background_finish(agent, 0), 0);
    assert_exit(capgate(stack, "agent", "--own-tools", "--workdir", folder, "--", PYTHON, "pass"), 0);
    cr_assert_str_eq(run("sh", "-c", "cd \"$0\" && find . -type f | sort | xargs cat", folder).out,
                     "personagent");
}

Test(live, a_closed_stdin_is_an_empty_one) {
    Window *window = window_open(stack_org(MANIFEST, POLICY), AGENT " <&-" THEN_REPORT,
                                 "import sys\nprint('read', repr(sys.stdin.read()))");
    await_text(window, "read ''");
    await_text(window, "exit 0.");
}

Test(live, a_refused_start_and_an_ended_run_have_codes_of_their_own) {
    Stack *stack = stack_org(MANIFEST, POLICY);
    Background *agent = stack_background(stack, TEXTS("agent", "--", "/usr/bin/cat"));
    background_send(agent, "before");
    cr_assert_str_eq(background_line(agent), "before");
    const char *run_id = text_at(stack_await_event(stack, "{'type':'run.started'}"), "/runId");
    stack_apply(stack, MANIFEST, "{'rules':[{'id':'read','effect':'allow','when':{'op':'artifact_read'}}]}");
    Ran refused = capgate(stack, "agent", "--specialist", "default", "--", "/usr/bin/cat");
    assert_exit(refused, 126);
    assert_mentions(refused.err, "the agent did not start: ");

    background_send(agent, "after");
    cr_assert_str_eq(background_line(agent), "after");
    assert_exit(person_runs(person_new(stack, "olga", TEXTS("ops")), "runs", "cancel", run_id), 0);
    assert_eventually(mentions(background_errors(agent), "was cancelled by someone else"));
    assert_exit(background_finish(agent, 0), 124);
}
