/* An agent's terminal, pipes and programs, as a real supervisor serves them. */
#include "lib/base/file.h"
#include "lib/wire/agent.h"
#include "lib/wire/started.h"
#include "tests/support/agent.h"
#include "tests/support/seat.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

TestSuite(procs, .fini = supervised_finish);

#define TERMINAL "{'terminal':{'rows':24,'columns':80,'term':'xterm-256color','trueColor':true}}"
#define OWN_TOOLS "{'ownTools':true}"
#define PATIENCE_MS (3 * MINUTE_MS)

typedef struct {
    Seat *seat;
    Served start;
    int socket;
    Buffer streams[2]; /* output and errors so far */
    Bytes kept[2];     /* the whole of them, once it has finished */
} Confined;

static Confined *launch(Supervised *rig, Json *op, const char *agent) {
    Confined *confined = NEW(test_arena(), Confined);
    confined->streams[0] = confined->streams[1] = buffer_new(BUFFER_ROOMY);
    set_members(json_get(op, "args"), json("{'background':true,'agent':%s}", agent));
    rig->sent = workspace_empty_hash(); /* a host keeps each view of the workspace apart */
    confined->seat = seat_at(rig, AGENT_SESSION_ID);
    confined->seat->terms.agent = true;
    confined->seat->terms.own_tools = json_truth(json_find(op, "/args/agent/ownTools"));
    confined->start = seat_step(confined->seat, op);
    confined->socket = confined->seat->opening->terminal;
    return confined;
}

static void send_frame(const Confined *agent, AgentMessage type, const char *first, const char *second) {
    assert_ok(frame_send(test_loop(), agent->socket, &(Frame){type, {bytes_of(first), bytes_of(second)}},
                         PATIENCE_MS));
}

static const char *output_of(const Confined *agent) {
    return buffer_bytes(&agent->streams[0]).data;
}

/* False at AGENT_EXITED. */
static bool take_frame(Confined *agent) {
    AUTO_ARENA Arena *arena = arena_new();
    Frame frame;
    Result received = frame_receive(test_loop(), arena, agent->socket, AGENT_DATA_MAX, PATIENCE_MS, &frame);
    cr_assert(succeeded(received), "%s, after: %.2000s", received.message, output_of(agent));
    buffer_append(&agent->streams[frame.type == AGENT_ERRORS], frame.parts[0]);
    return frame.type != AGENT_EXITED;
}

static void await_output(Confined *agent, const char *text) {
    assert_ok(agent->start.outcome);
    while (!mentions(output_of(agent), text))
        cr_assert(take_frame(agent), "no \"%s\" in: %s%s", text, output_of(agent),
                  buffer_bytes(&agent->streams[1]).data);
}

static Served step(const Confined *agent, const char *action) {
    return seat_step(agent->seat,
                     json("{'op':'session_step','args':{'action':'%s','processId':'%s','timeoutMs':180000}}",
                          action, agent->seat->opening->grant.op_id));
}

/* Takes the rest of its output, asks how it ended, and closes its session. */
static Served finish(Confined *agent) {
    assert_ok(agent->start.outcome);
    while (take_frame(agent))
        continue;
    for (size_t i = 0; i < COUNT(agent->streams); i++)
        agent->kept[i] = buffer_take(&agent->streams[i], test_arena());
    Served waited = step(agent, "wait");
    assert_json(waited.result, "{'running':false,'stdout':'','stderr':''}");
    assert_ok(step(agent, "close").outcome);
    return waited;
}

Test(procs, an_agent_has_a_real_terminal_and_cannot_inject_into_it) {
    Supervised *rig = supervised_start((Texts){0}, true);
    rig->grant.env = (TextPairs){(TextPair[]){{"HOME", "/tmp"}, {"TERM", "dumb"}}, 2};
    Confined *agent = launch(
        rig,
        PYTHON("import os, signal, fcntl, termios, tty, struct, sys\n"
               "print(*map(os.getenv, ['TERM', 'COLORTERM', 'HOME']), os.getcwd(), os.tcgetpgrp(0) == "
               "os.getpid())\n"
               "for request, argument in (termios.TIOCSTI, b'x'), (termios.TIOCSETD, struct.pack('i', 0)):\n"
               "    try: fcntl.ioctl(0, request, argument)\n"
               "    except PermissionError: print('refused', end=' ', flush=True)\n"
               "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH, signal.SIGINT])\n"
               "open('/dev/tty', 'w').write('size %d %d\\n' % os.get_terminal_size())\n"
               "signal.sigwait([signal.SIGWINCH]); print('size %d %d' % os.get_terminal_size())\n"
               "print('line', input())\n"
               "signal.sigwait([signal.SIGINT]); print('interrupted')\n"
               "tty.setraw(0); print('raw'); print('key', os.read(0, 1))\n"
               "sys.stdout.write('x' * 300000 + 'end'); exit(7)"),
        TERMINAL);
    await_output(agent, "xterm-256color truecolor /workspace/state/.agent /workspace/state/.agent True\r\n"
                        "refused refused size 80 24\r\n");
    send_frame(agent, AGENT_RESIZE, "50", "132");
    await_output(agent, "size 132 50");
    send_frame(agent, AGENT_INPUT,
               "caf\xc3\xa9\x7f"
               "e\r",
               NULL);
    await_output(agent, "line cafe\r\n");
    send_frame(agent, AGENT_INPUT, "\x03", NULL);
    await_output(agent, "interrupted\r\nraw\n");
    send_frame(agent, AGENT_INPUT, "\x03", NULL);
    assert_json(finish(agent).result, "{'exitCode':7,'violations':[{'kind':'syscall','name':'ioctl'}]}");
    const char *last = strstr(agent->kept[0].data, "key b'\\x03'\n");
    cr_assert(last && strlen(strchr(last, '\n')) == 300004 && text_ends_with(last, "xend"));

    /* One that has stopped itself wakes at a key, and the end of input reaches it. */
    agent =
        launch(rig,
               PYTHON("import os, sys, signal; input()\n"
                      "if not os.fork():\n"
                      "    while 'T (' not in open(f'/proc/{os.getppid()}/status').read(): os.sched_yield()\n"
                      "    print('stopped'); signal.pause()\n"
                      "os.kill(os.getpid(), signal.SIGSTOP); print(repr(sys.stdin.read()))"),
               TERMINAL);
    send_frame(agent, AGENT_INPUT, "\r", NULL);
    await_output(agent, "stopped");
    send_frame(agent, AGENT_INPUT, "half", NULL);
    send_frame(agent, AGENT_INPUT_END, NULL, NULL);
    await_output(agent, "'half'");
    assert_json(finish(agent).result, "{'exitCode':0}");
}

typedef struct {
    int socket;
    Bytes bytes;
    size_t sent;
} Feeding;

static void feed(void *context) {
    Feeding *feeding = context;
    Random random = {21};
    while (feeding->sent < feeding->bytes.size) {
        Bytes piece = bytes_slice(feeding->bytes, feeding->sent, 1 + random_below(&random, AGENT_DATA_MAX));
        assert_ok(frame_send(test_loop(), feeding->socket, &(Frame){AGENT_INPUT, {piece}}, PATIENCE_MS));
        feeding->sent += piece.size;
    }
    assert_ok(frame_send(test_loop(), feeding->socket, &(Frame){.type = AGENT_INPUT_END}, PATIENCE_MS));
}

Test(procs, pipes_hold_back_a_fast_sender_and_lose_nothing) {
    Supervised *rig = supervised_start((Texts){0}, false);
    Confined *agent = launch(rig, exec_op(TEXTS("/usr/bin/cat", "-", "/missing")), "{}");
    assert_ok(agent->start.outcome);
    char *bytes = arena_alloc(test_arena(), 8 * MIB, 1);
    random_fill(bytes, 8 * MIB);
    Feeding feeding = {agent->socket, {bytes, 8 * MIB}};
    TaskGroup feeder = {0};
    task_group_spawn(test_loop(), &feeder, feed, &feeding);
    for (int i = 0; i < 3; i++) /* steps are served while nobody takes its output */
        assert_json(step(agent, "list").result, "{'processes':[{'running':true}]}");
    cr_assert_lt(feeding.sent, 2 * MIB);
    assert_json(finish(agent).result, "{'exitCode':1}");
    task_group_wait(test_loop(), &feeder);
    cr_assert(bytes_equal(agent->kept[0], feeding.bytes));
    assert_mentions(agent->kept[1].data, "/missing");

    agent = launch(rig, exec_op(TEXTS("/usr/bin/cat")), "{}");
    send_frame(agent, AGENT_SIGNAL, format("%d", SIGSTOP), NULL); /* not passed on */
    send_frame(agent, AGENT_INPUT, "awake", NULL);
    await_output(agent, "awake");
    send_frame(agent, AGENT_SIGNAL, format("%d", SIGTERM), NULL);
    assert_json(finish(agent).result, "{'signal':%d}", SIGTERM);

    /* What is no terminal frame hangs it up, and no op can start another program beside it. */
    agent = launch(rig, exec_op(TEXTS("/usr/bin/cat")), "{}");
    send_frame(agent, AGENT_REPLY_END, "1", NULL);
    assert_json(step(agent, "wait").result, "{'exitCode':0}");
    assert_fails(seat_step(agent->seat, exec_op(TEXTS("/usr/bin/true"))).outcome, REASON_GRANT_INVALID,
                 "that one agent alone");
}

/* Python that says of each program whether it could start it. */
#define TRYING(programs) \
    "import subprocess, sys\n" \
    "for argv in " programs ":\n" \
    "    try: subprocess.run(argv); print('ran', end=' ')\n" \
    "    except PermissionError: print('refused', end=' ')\n"

static const char *write_script(const char *folder, const char *name, const char *content) {
    const char *path = write_file(folder, name, content);
    cr_assert(chmod(path, 0755) == 0);
    return path;
}

Test(procs, by_default_an_agent_starts_only_itself_its_parts_and_its_interpreter) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *folder = scratch_folder();
    cr_assert(chmod(folder, 0755) == 0);
    const char *code = TRYING("[] if sys.argv[2:] else [[sys.argv[0], 'a', 'b'], [sys.argv[0] + '-part'], "
                              "[sys.argv[0] + '-unlisted'], "
                              "['/usr/bin/true'], ['/usr/bin/false']]") "print(sys.argv[1], end=' ')";
    const char *program = write_script(folder, "bot", format("#!/usr/bin/env -S python3 -u\n%s", code));
    const char *part = write_script(folder, "bot-part", "#!/usr/bin/python3\n");
    write_script(folder, "bot-unlisted", "#!/usr/bin/python3\n");
    rig->grant.runtime_paths = TEXTS(folder);
    rig->grant.network = NETWORK_PROXY_ONLY;
    rig->grant.allowed_executables = TEXTS(program, "/usr/bin/true");
    rig->grant.helper_executables = TEXTS("/usr/bin/env", "/usr/bin/false", part);
    Confined *agent = launch(rig, exec_op(TEXTS(program)), "{}");
    assert_fails(agent->start.outcome, REASON_EXECUTABLE_NOT_ALLOWED, "needs /usr/bin/python3");
    cr_assert_not(take_frame(agent));

    rig->grant.helper_executables = TEXTS("/usr/bin/env", "/usr/bin/false", part, "/usr/bin/python3");
    agent = launch(rig, exec_op(TEXTS(program, "a=${CAPGATE_URL}/x,b=${CAPGATE_URL}")), "{}");
    Json *violations = json_get(finish(agent).result, "violations");
    assert_mentions(agent->kept[0].data, "a ran ran refused refused refused a=http://");
    assert_mentions(agent->kept[0].data, "/x,b=http://");
    assert_json(violations, "[{'name':'%s-unlisted'},{'name':'/usr/bin/true'},{'name':'/usr/bin/false'}]",
                program);
    assert_mentions(text_at(violations, "/1/message"), "--own-tools");

    agent = launch(rig, exec_op(TEXTS(program, "done")), OWN_TOOLS);
    violations = json_get(finish(agent).result, "violations");
    cr_assert_str_eq(agent->kept[0].data, "a ran ran refused ran ran done ");
    assert_mentions(text_at(violations, "/0/message"), "helperExecutables");
}

Test(procs, a_session_is_not_idle_while_its_agent_lives) {
    Supervised *rig = supervised_start(TEXTS("--session-idle", "20ms"), false);
    Confined *agent = launch(rig, exec_op(TEXTS("/usr/bin/cat")), "{}");
    for (int i = 0; i < 4; i++) { /* each outlasts a lease that began later than the agent's */
        Seat *other = seat_at(rig, format("other%d", i));
        seat_start(other, exec_op(TEXTS("/usr/bin/cat")));
        assert_json(exchange_await_closing(other->opening).result, "{'cause':'idle'}");
    }
    send_frame(agent, AGENT_INPUT, "here", NULL);
    await_output(agent, "here");
    send_frame(agent, AGENT_INPUT_END, NULL, NULL);
    assert_json(exchange_await_closing(agent->seat->opening).result, "{'cause':'idle'}");
    buffer_free(&agent->streams[0]);
}

static Json *lines_of(Bytes lines) {
    Json *all = json_new_array(test_arena()), *value = NULL;
    for (Bytes line; bytes_split(&lines, '\n', &line) && line.size > 0;) {
        assert_ok(json_parse(test_arena(), line, &value));
        json_append(all, value);
    }
    return all;
}

static void confirm(const Confined *agent, Outputs outputs) {
    agent->seat->terms.recorded = outputs.started_from + (int64_t)outputs.started.size;
}

static void run_line(Confined *agent, const char *code, const char *answer) {
    buffer_clear(&agent->streams[0]);
    send_frame(agent, AGENT_INPUT, format("%s\n", code), NULL);
    await_output(agent, "\n");
    cr_assert_str_eq(output_of(agent), format("%s\n", answer));
}

Test(procs, each_start_is_reported_until_it_is_confirmed_and_none_goes_unrecorded) {
    Supervised *rig = supervised_start((Texts){0}, false);
    Confined *agent = launch(rig,
                             PYTHON("import ctypes, errno, os, subprocess, sys\n"
                                    "def run(*argv, **how):\n"
                                    "    try: return subprocess.run(['true', *argv], **how).returncode\n"
                                    "    except OSError as error: return errno.errorcode[error.errno]\n"
                                    "for line in sys.stdin: print(eval(line), flush=True)"),
                             OWN_TOOLS);
    run_line(agent, "run('a b', '', b'\\xff\\n')", "0");
    const char *first = "{'path':'/usr/bin/true','argv':['true','a b','','\\ufffd\\n']}";
    assert_json(lines_of(step(agent, "list").outputs.started), "[%s]", first);
    run_line(agent, "run('x' * 100000, 'y')", "0");
    Outputs outputs = step(agent, "list").outputs;
    Json *both = lines_of(outputs.started);
    assert_json(both, "[%s,{'truncated':true}]", first);
    cr_assert_eq(strlen(text_at(both, "/1/argv/1")), STARTED_ARGUMENTS_MAX - sizeof "true");
    confirm(agent, outputs);
    cr_assert_eq(step(agent, "list").outputs.started.size, 0);

    /* JSON spells each of these bytes with six. */
    run_line(agent, "[run('\\1' * 20000) for _ in range(90)].index('EAGAIN')", "85");
    Served full = step(agent, "list");
    assert_json(full.result, "{'violations':[{'name':'/usr/bin/true','reason':'quota_exceeded'}]}");
    cr_assert_eq(json_count(lines_of(full.outputs.started)), 85);
    confirm(agent, full.outputs);
    assert_ok(step(agent, "list").outcome);

    /* Through /proc/self, the shell would see one program where the agent starts another. */
    run_line(
        agent,
        "os.symlink('/usr/bin/true', 'p') or os.symlink('/usr/bin/cat', '/tmp/p') or "
        "os.symlink('/proc/self/cwd/p', '/tmp/link') or run('/dev/null', executable='/tmp/link', cwd='/tmp')",
        "EACCES");
    assert_mentions(text_at(step(agent, "list").result, "/violations/0/message"), "by its own path");

    run_line(agent, "run('\\1' * 20000)", "0");
    run_line(agent, "ctypes.CDLL(None).prctl(4, 0) or run('hidden')", "EACCES"); /* PR_SET_DUMPABLE */
    supervised_drop_run(rig);
    Served closing = exchange_await_closing(agent->seat->opening);
    assert_json(lines_of(closing.outputs.started), "[{'truncated':true}]");
    assert_mentions(text_at(closing.result, "/violations/0/message"), "undumpable");
    buffer_free(&agent->streams[0]);
}

/* The step `wait` lists programs that the closing lists again, since no grant has confirmed them. */
static Json *events_after_starting(const Stack *stack, int count) {
    Agent *runner = agent_start(stack);
    agent_send(runner, "start",
               format("{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c','import subprocess, sys\\n"
                      "for i in range(%d): subprocess.run(sys.argv[1:])','/usr/bin/true','private words'],"
                      "'sessionId':'agent','background':true,'agent':" OWN_TOOLS "}}",
                      count));
    assert_json(agent_await(runner, "start"), "{'status':'ok'}");
    assert_json(
        agent_op(runner,
                 "{'op':'session_step','args':{'sessionId':'agent','action':'wait','processId':'start'}}"),
        "{'result':{'exitCode':0}}");
    assert_exit(capgate(stack, "sessions", "close", runner->run, "agent"), 0);
    stack_await_event(stack, "{'type':'session.closed','runId':'%s'}", runner->run);
    return stack_events(stack, runner->run);
}

Test(started_programs, the_ledger_has_each_once_and_none_of_their_arguments) {
    Stack *stack =
        stack_org("{'allowedOps':['exec_argv','session_step']}",
                  "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','session_step']}}]}");
    Json *events = events_after_starting(stack, 2);
    cr_assert_eq(count_matches(events, "{'type':'agent.program_started','program':'/usr/bin/true'}"), 2);
    cr_assert_not(mentions(shown(events), "private words"));
    const char *list = text_at(find_match(events, "{'type':'agent.program_started'}"), "/listId");
    assert_mentions(capgate(stack, "artifacts", "get", list).out, "private words");

    events = events_after_starting(stack, 150);
    int64_t total = (int64_t)count_matches(events, "{'type':'agent.program_started'}");
    for (size_t i = 0; i < json_count(events); i++)
        if (json_matches(json_at(events, i), json("{'type':'agent.programs_started'}")))
            total += int_at(json_at(events, i), "/count");
    cr_assert_eq(total, 150);
}
