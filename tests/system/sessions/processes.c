/* Sessions of processes, as a real supervisor serves them. */
#include "sandbox/supervisor/process_table.h"
#include "tests/support/agent.h"
#include "tests/support/seat.h"
#include "tests/support/sleeper.h"

#include <signal.h>
#include <string.h>

TestSuite(processes, .fini = supervised_finish);

#define CLEANED_UP \
    "{'cleanup':{'processTreeReaped':true,'cgroupRemoved':true,'workspaceTornDown':true,'quotaReleased':" \
    "true}}"
#define CAT exec_op(TEXTS("/usr/bin/cat"))
#define NOTHING exec_op(TEXTS("/usr/bin/true"))

static Seat *seat_new(Texts flags) {
    return seat_at(supervised_start(flags, false), "work");
}

static Json *result_of(Seat *seat, Json *op) {
    Served served = seat_step(seat, op);
    assert_ok(served.outcome);
    return served.result;
}

static Json *in_background(Json *op) {
    json_set_bool(json_get(op, "args"), "background", true);
    return op;
}

/* `more` is further arguments, each after a comma. */
static Json *action(const char *name, const char *process, const char *more) {
    Json *op = json("{'op':'session_step','args':{'action':'%s'%s}}", name, more);
    json_set_text(json_get(op, "args"), "processId", process);
    return op;
}

#define WAITING ",'timeoutMs':180000"

static Json *writing(const char *process, const char *text) {
    Json *op = action("write", process, "");
    json_set_text(json_get(op, "args"), "text", text);
    return op;
}

Test(processes, a_server_and_temporary_files_last_until_the_session_closes) {
    Seat *seat = seat_new((Texts){0});
    const char *code = format("import os, socket # %s\n"
                              "server = socket.create_server(('127.0.0.1', 8000)); os.write(1, b'up')\n"
                              "while True: server.accept()[0].send(open('/tmp/note', 'rb').read())",
                              new_id(test_arena(), "server"));
    Exchange *starting = seat_send(seat, in_background(PYTHON(code)));
    Served started = exchange_finish(starting);
    const char *server = starting->grant.op_id;
    assert_json(started.result, "{'processId':'%s','running':true,'violations':[]}", server);
    assert_json(started.evidence, "{'sessionOpen':true}");
    assert_json(result_of(seat, action("read", server, WAITING)), "{'stdout':'up','running':true}");
    assert_json(result_of(seat, action("read", server, "")), "{'stdout':'','stderr':''}");
    assert_json(result_of(seat, PYTHON("open('/tmp/note', 'w').write('kept'); exit(3)")), "{'exitCode':3}");
    seat_run(seat, PYTHON("import os; assert os.path.samefile('/dev/stdin', '/dev/null')"));
    const char *ask = "import socket; print(socket.create_connection(('127.0.0.1', 8000)).recv(9).decode())";
    assert_json(result_of(seat, PYTHON(ask)), "{'exitCode':0,'stdout':'kept\\n'}");
    assert_mentions(text_at(result_of(seat_at(seat->rig, "other"), PYTHON(ask)), "/stderr"), "refused");
    assert_json(result_of(seat, action("list", NULL, "")),
                "{'processes':[{'processId':'%s','running':true}]}", server);

    /* A step that fails takes nothing with it. */
    assert_fails(seat_step(seat, exec_op(TEXTS("/usr/bin/env"))).outcome, REASON_EXECUTABLE_NOT_ALLOWED,
                 "env");
    assert_fails(seat_step(seat, in_background(exec_op(TEXTS("/usr/bin/env")))).outcome,
                 REASON_EXECUTABLE_NOT_ALLOWED, "env");
    assert_fails(seat_step(seat, action("read", "op_none", "")).outcome, REASON_NOT_FOUND,
                 "no process op_none");
    const char *sleeper = sleeper_code();
    Exchange *running = seat_send(seat, PYTHON(sleeper));
    exchange_await_output(running, "up");
    assert_ok(frame_send(test_loop(), running->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    Served cancelled = exchange_finish(running);
    assert_fails(cancelled.outcome, REASON_CANCELLED, "");
    assert_json(cancelled.result, "{'signal':%d,'stdout':'up\\n'}", SIGKILL);
    cr_assert(!sleeper_is_running(sleeper));
    seat->rig->grant.timeout_ms = 50;
    assert_fails(seat_step(seat, PYTHON(sleeper)).outcome, REASON_TIMEOUT, "after 50 ms");
    assert_json(result_of(seat, action("wait", server, "")), "{'running':true}");
    cr_assert(sleeper_is_running(code) && !sleeper_is_running(sleeper));

    assert_json(seat_step(seat, action("close", NULL, "")).evidence, CLEANED_UP);
    cr_assert(!sleeper_is_running(code));
    assert_fails(seat_step(seat, NOTHING).outcome, REASON_SESSION_CLOSED, "work is not open");
}

Test(processes, are_written_to_signalled_and_waited_for) {
    Seat *seat = seat_new((Texts){0});
    Json *with_input = CAT;
    json_set_text(json_get(with_input, "args"), "stdin", "one");
    const char *cat = seat_start(seat, with_input);
    assert_json(result_of(seat, action("read", cat, WAITING)), "{'stdout':'one'}");
    assert_json(result_of(seat, action("write", cat, ",'text':'żółw'" WAITING)),
                "{'stdout':'żółw','running':true}");
    result_of(seat, action("write", cat, ",'closeStdin':true"));
    assert_json(result_of(seat, action("wait", cat, "")), "{'running':false,'exitCode':0,'signal':null}");
    assert_fails(seat_step(seat, writing(cat, "late")).outcome, REASON_CONFLICT, "has ended");
    assert_json(result_of(seat, action("signal", cat, "")), "{'exitCode':0}");

    /* It reads nothing until it is signalled, so the pipe fills. */
    const char *slow = seat_start(
        seat, PYTHON("import os, signal, sys\n"
                     "signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1}); os.write(1, b'up')\n"
                     "signal.sigwait({signal.SIGUSR1}); print(len(sys.stdin.read()))"));
    assert_json(result_of(seat, action("read", slow, WAITING)), "{'stdout':'up'}");
    const char *much = format("%0700000d", 0);
    result_of(seat, writing(slow, much));
    assert_fails(seat_step(seat, writing(slow, much)).outcome, REASON_QUOTA_EXCEEDED, "nothing was written");
    result_of(seat, action("write", slow, ",'text':'!','closeStdin':true"));
    assert_fails(seat_step(seat, writing(slow, "late")).outcome, REASON_CONFLICT, "is closed");
    const char *early = text_at(result_of(seat, action("signal", slow, ",'signal':'SIGUSR1'")), "/stdout");
    cr_assert_str_eq(format("%s%s", early, text_at(result_of(seat, action("wait", slow, "")), "/stdout")),
                     "700001\n");

    /* A signal reaches its children too. */
    const char *family =
        format("import os, time # %s\nif os.fork() == 0: os.write(1, b'up')\ntime.sleep(300)",
               new_id(test_arena(), "family"));
    const char *parent = seat_start(seat, PYTHON(family));
    assert_json(result_of(seat, action("read", parent, WAITING)), "{'stdout':'up'}");
    result_of(seat, action("signal", parent, ""));
    assert_json(result_of(seat, action("wait", parent, "")), "{'exitCode':%d,'signal':%d}", 128 + SIGTERM,
                SIGTERM);
    assert_eventually(!sleeper_is_running(family));
}

Test(processes, unread_output_is_bounded_and_comes_in_whole_lines) {
    Seat *seat = seat_new((Texts){0});
    seat->rig->grant.max_output_bytes = 100000;
    enum { LINES = 30000, LINE_SIZE = 107 };
    const char *counter =
        seat_start(seat, PYTHON(format("for n in range(%d): print(f'{n:06}' + 'ż' * 50)", LINES)));
    int64_t accounted = 0, dropped = 0;
    for (bool more = true; more;) {
        Json *piece = result_of(seat, action("wait", counter, ""));
        const char *text = text_at(piece, "/stdout");
        int64_t size = (int64_t)strlen(text), lost = json_int_or(json_get(piece, "stdoutDroppedBytes"), 0);
        cr_assert(size > 0 && size <= 100000 && size % LINE_SIZE == 0);
        cr_assert(text_starts_with(text, format("%06ld", (accounted + lost) / LINE_SIZE)));
        dropped += lost;
        accounted += lost + size;
        more = json_get(piece, "stdoutUnreadBytes");
        cr_assert_eq(json_int_or(json_get(piece, "stdoutUnreadBytes"), 0),
                     (int64_t)LINES * LINE_SIZE - accounted);
    }
    cr_assert_leq(accounted - dropped, (int64_t)UNREAD_MAX);
}

Test(processes, a_step_ends_with_its_program_whatever_that_leaves_running) {
    Seat *seat = seat_new((Texts){0});
    Exchange *left =
        seat_send(seat, PYTHON("import os\nos.mkfifo('/tmp/go'); os.write(1, b'parent')\n"
                               "if os.fork() == 0:\n"
                               "    os.setsid(); open('/tmp/go').read(); os.write(1, b'daemon')\n"
                               "    while True: os.write(2, b'flood' * 9999)"));
    assert_json(exchange_finish(left).result, "{'exitCode':0,'stdout':'parent'}");
    assert_json(result_of(seat, PYTHON("open('/tmp/go', 'w')")), "{'exitCode':0,'stdout':'','stderr':''}");
    const char *parent = left->grant.op_id;
    assert_json(result_of(seat, action("read", parent, WAITING)), "{'stdout':'daemon','running':false}");
    assert_eventually(json_get(result_of(seat, action("read", parent, "")), "stderrDroppedBytes"));
    assert_json(result_of(seat, NOTHING), "{'exitCode':0,'stderr':''}");
}

/* Its grandchild has a session of its own, has lost its parent and holds no pipe. `then` is the program's. */
static const char *daemon_code(const char *then) {
    return format("import os, signal, time # %s\n"
                  "ready, up = os.pipe()\n"
                  "if os.fork() == 0:\n"
                  "    os.setsid()\n"
                  "    if os.fork(): os._exit(0)\n"
                  "    signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), os._exit(0)))\n"
                  "    os.close(1); os.close(2); os.write(up, b'!'); time.sleep(300)\n"
                  "os.wait(); os.read(ready, 1); os.write(1, b'up'); %s",
                  new_id(test_arena(), "daemon"), then);
}

Test(processes, a_signal_or_a_cancel_reaches_the_daemons_of_one_step) {
    Seat *seat = seat_new((Texts){0});
    const char *left = daemon_code(""), *behind = daemon_code("time.sleep(300)"),
               *cancelled = daemon_code("time.sleep(300)");
    Exchange *leaving = seat_send(seat, PYTHON(left));
    assert_json(exchange_finish(leaving).result, "{'exitCode':0}");
    const char *server = seat_start(seat, PYTHON(behind));
    assert_json(result_of(seat, action("read", server, WAITING)), "{'stdout':'up'}");

    Exchange *running = seat_send(seat, PYTHON(cancelled));
    exchange_await_output(running, "up");
    assert_ok(frame_send(test_loop(), running->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    assert_fails(exchange_finish(running).outcome, REASON_CANCELLED, "");
    assert_eventually(!sleeper_is_running(cancelled));
    cr_assert(sleeper_is_running(left) && sleeper_is_running(behind));

    assert_json(result_of(seat, action("signal", server, WAITING)), "{'signal':%d}", SIGTERM);
    cr_assert(sleeper_is_running(left) && !sleeper_is_running(behind));
    assert_json(result_of(seat, action("signal", leaving->grant.op_id, WAITING)), "{'exitCode':0}");
    cr_assert(!sleeper_is_running(left));
}

Test(processes, unread_output_is_bounded_for_the_session_too) {
    Seat *seat = seat_new((Texts){0});
    enum { WRITERS = SESSION_UNREAD_MAX / UNREAD_MAX / 2 + 2, SIZE = 1000000 };
    const char *quiet = seat_start(seat, PYTHON("print('little')")), *loud[WRITERS];
    const char *code = format("import sys # %s\nfor to in sys.stdout, sys.stderr: to.write('x' * %d)",
                              new_id(test_arena(), "loud"), SIZE);
    for (size_t i = 0; i < WRITERS; i++)
        loud[i] = seat_start(seat, PYTHON(code));
    assert_eventually(
        !find_match(json_get(result_of(seat, action("list", NULL, "")), "processes"), "{'running':true}"));
    int64_t kept = 0;
    for (size_t i = 0; i < WRITERS; i++) {
        Json *result = result_of(seat, action("wait", loud[i], ""));
        int64_t size = (int64_t)(strlen(text_at(result, "/stdout")) + strlen(text_at(result, "/stderr")));
        cr_assert_eq(size + json_int_or(json_get(result, "stdoutDroppedBytes"), 0) +
                         json_int_or(json_get(result, "stderrDroppedBytes"), 0),
                     2 * SIZE);
        kept += size;
    }
    cr_assert(kept <= (int64_t)SESSION_UNREAD_MAX && kept > (int64_t)SESSION_UNREAD_MAX / 2);
    assert_json(result_of(seat, action("wait", quiet, "")), "{'stdout':'little\\n'}");
}

Test(processes, output_is_not_cut_inside_what_is_redacted) {
    Agent *agent = agent_start(
        stack_org("{'allowedOps':['exec_argv','session_step'],'redactPatterns':['email','card'],"
                  "'allowedExecutables':['/usr/bin/cat']}",
                  "{'rules':[{'id':'all','effect':'allow','when':{'op':['exec_argv','session_step']}}]}"));
    agent_send(agent, "cat", "{'op':'exec_argv','args':{'argv':['/usr/bin/cat'],'background':true}}");
    assert_json(agent_await(agent, "cat"), "{'status':'ok','result':{'running':true}}");
    const TextPair echoes[] = {{"to ana.lima@exam", "to "},
                               {"ple.com, 4111 1111 ", "[redacted:email], "},
                               {"1111 1111\\n>>> ", "[redacted:card]\n>>> "}};
    for (size_t i = 0; i < COUNT(echoes); i++) {
        Json *line = agent_op(agent, format("{'op':'session_step','args':{'action':'write','processId':'cat',"
                                            "'text':'%s'" WAITING "}}",
                                            echoes[i].key));
        cr_assert_str_eq(text_at(line, "/result/stdout"), echoes[i].value);
    }
    const char *many = "";
    for (int i = 0; i < 20; i++)
        many = format("%sana.lima@example.com ", many);
    Json *cut = agent_op(
        agent, format("{'op':'exec_argv','args':{'argv':['/usr/bin/cat'],'stdin':'%s','maxOutputBytes':160}}",
                      many));
    const char *text = text_at(cut, "/result/stdout");
    cr_assert(mentions(text, "left out") && !mentions(text, "ana") && !mentions(text, "com"), "%s", text);
}

/* It is long, so that hashing it takes longer than starting it. */
Test(processes, a_built_program_is_hashed_before_it_can_rewrite_itself) {
    Seat *seat = seat_new((Texts){0});
    seat->rig->grant.helper_executables = texts_copy(test_arena(), TEXTS("/workspace/tmp", "/bin/sh"));
    enum { SIZE = 32 << 20 };
    const char *script = "#!/bin/sh\n: > $0; exit 7\n";
    seat_run(seat, PYTHON(format("import os; open('tmp/once', 'w').write(%s.ljust(%d))\n"
                                 "os.chmod('tmp/once', 0o755)",
                                 shown(json_new_text(test_arena(), script)), SIZE)));
    Served served = seat_step(seat, exec_op(TEXTS("/workspace/tmp/once")));
    assert_ok(served.outcome);
    assert_json(served.evidence, "{'exitCode':7,'executableHash':'%s'}",
                hash_text(hash_of(bytes_of(format("%-*s", SIZE, script)))).text);
}

Test(processes, are_capped_in_number_and_the_oldest_that_ended_are_forgotten) {
    Seat *seat = seat_new((Texts){0});
    const char *first = seat_start(seat, CAT), *last = NULL;
    for (int i = 1; i < BACKGROUND_PROCESSES_MAX; i++)
        last = seat_start(seat, CAT);
    assert_fails(seat_step(seat, in_background(CAT)).outcome, REASON_QUOTA_EXCEEDED,
                 "32 background processes");
    assert_json(result_of(seat, NOTHING), "{'exitCode':0}");
    result_of(seat, action("signal", last, ",'signal':'SIGKILL'" WAITING));
    for (int i = BACKGROUND_PROCESSES_MAX; i <= PROCESSES_KEPT_MAX; i++)
        assert_json(result_of(seat, action("wait", seat_start(seat, NOTHING), "")), "{'exitCode':0}");
    seat_run(seat, NOTHING); /* which takes no place */
    Json *listed = json_get(result_of(seat, action("list", NULL, "")), "processes");
    cr_assert_eq(json_count(listed), PROCESSES_KEPT_MAX);
    assert_json(json_at(listed, 0), "{'processId':'%s','argv':['/usr/bin/cat'],'running':true}", first);
    assert_fails(seat_step(seat, action("read", last, "")).outcome, REASON_NOT_FOUND, "no process");
}

static void meet_the_limits(bool unprivileged) {
    Seat *seat = seat_at(supervised_start((Texts){0}, unprivileged), "work");
    Limits *limits = &seat->rig->grant.limits;
    limits->pids_max = 6;
    limits->workspace_tmp_max_bytes = MIB;
    limits->memory_max_bytes = 256 * MIB;
    assert_json(result_of(seat, PYTHON("open('/tmp/one', 'wb').write(bytes(600000))")), "{'exitCode':0}");
    assert_fails(seat_step(seat, PYTHON("open('/tmp/two', 'wb').write(bytes(600000))")).outcome,
                 REASON_QUOTA_EXCEEDED, "filled /tmp");
    Served served;
    const char *cats[8];
    size_t count = 0;
    while (count < COUNT(cats) && succeeded((served = seat_step(seat, in_background(CAT))).outcome))
        cats[count++] = text_at(served.result, "/processId");
    assert_fails(served.outcome, REASON_QUOTA_EXCEEDED, "pidsMax");
    cr_assert_gt(count, 1);
    while (count > 0)
        assert_json(result_of(seat, action("signal", cats[--count], WAITING)), "{'running':false}");

    if (text_equal(text_at(served.evidence, "/limits/enforcedBy/memory"), "rlimit"))
        return; /* which bounds each process by itself */
    const char *hold = "import os; held = b'x' * (150 << 20); os.write(1, b'up'); os.read(0, 1)";
    assert_json(result_of(seat, action("read", seat_start(seat, PYTHON(hold)), WAITING)), "{'stdout':'up'}");
    served = seat_step(seat, PYTHON(hold));
    assert_fails(served.outcome, REASON_MEMORY_LIMIT, "was closed");
    assert_json(served.evidence, CLEANED_UP);
}

Test(processes, limits_bound_the_session_as_a_whole) {
    meet_the_limits(false);
}

Test(processes, limits_bound_it_without_root_too) {
    meet_the_limits(true);
}

Test(processes, a_violation_between_steps_comes_with_the_next) {
    Seat *seat = seat_new((Texts){0});
    const char *code = gate_code("import os", "for n in 1, 2:\n"
                                              "    try: os.execv('/usr/bin/env', ['env'])\n"
                                              "    except PermissionError: pass");
    for (int round = 0; round < 2; round++) {
        seat_start(seat, PYTHON(code));
        gate_open(code, 1);
        assert_eventually(!sleeper_is_running(code));
        if (round == 1)
            break;
        assert_json(result_of(seat, NOTHING), "{'violations':[{'kind':'executable','name':'/usr/bin/env'}]}");
        assert_json(result_of(seat, NOTHING), "{'violations':[]}");
    }
    supervised_drop_run(seat->rig);
    assert_json(exchange_await_closing(seat->opening).result,
                "{'cause':'run_ended','violations':[{'name':'/usr/bin/env'}]}");
}

Test(processes, one_cannot_reach_the_shell_or_another_steps_output) {
    Seat *seat = seat_new((Texts){0});
    Served served = seat_step(seat, in_background(CAT));
    skip_unless(json_truth(json_find(served.evidence, "/landlock/enforced")), "Landlock");
    const char *cat = text_at(served.result, "/processId");
    const char *code = "import os, signal\n"
                       "def opens(pid, name):\n"
                       "    try: os.close(os.open(f'/proc/{pid}/{name}', os.O_WRONLY)); return True\n"
                       "    except PermissionError: return False\n"
                       "for number in signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD: os.kill(1, number)\n"
                       "for pid in sorted(int(name) for name in os.listdir('/proc') if name.isdigit()):\n"
                       "    print(opens(pid, 'fd/1'), opens(pid, 'mem'), end=';')\n"
                       "print(sorted(os.listdir('/proc/self/fd')), end='')";
    cr_assert_str_eq(text_at(result_of(seat, PYTHON(code)), "/stdout"),
                     "False False;False False;True True;['0', '1', '2', '3']"); /* 3 is the listing's own */
    assert_json(result_of(seat, action("write", cat, ",'text':'mine'" WAITING)), "{'stdout':'mine'}");
}

static void assert_closes(Exchange *opening, const char *cause) {
    Served closing = exchange_await_closing(opening);
    assert_json(closing.result, "{'cause':'%s'}", cause);
    assert_json(closing.evidence, CLEANED_UP);
}

Test(processes, a_session_closes_when_its_time_is_up_or_it_is_replaced) {
    Seat *seat = seat_new(TEXTS("--sessions", "1"));
    result_of(seat, PYTHON("open('/tmp/old', 'w')"));
    assert_fails(seat_step(seat_at(seat->rig, "second"), NOTHING).outcome, REASON_WORKER_UNAVAILABLE,
                 "its 1 sessions open");
    Seat *again = seat_at(seat->rig, "work");
    assert_json(result_of(again, exec_op(TEXTS("/usr/bin/cat", "/tmp/old"))), "{'exitCode':1}");
    assert_closes(seat->opening, "replaced");

    again->terms.lifetime_ms = 100;
    assert_fails(seat_step(again, PYTHON(sleeper_code())).outcome, REASON_SESSION_CLOSED, "maxRuntimeMs");
    assert_closes(again->opening, "lifetime");
}

Test(processes, an_idle_session_closes) {
    Seat *seat = seat_new(TEXTS("--session-idle", "50ms"));
    seat_start(seat, CAT);
    assert_closes(seat->opening, "idle");
}
