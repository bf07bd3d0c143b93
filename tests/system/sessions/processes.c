/* Sessions of processes, as a real supervisor serves them. */
#include "sandbox/supervisor/process_table.h"
#include "tests/support/sleeper.h"
#include "tests/support/supervised.h"

#include <signal.h>
#include <string.h>

TestSuite(processes, .fini = supervised_finish);

#define CLEANED_UP \
    "{'cleanup':{'processTreeReaped':true,'cgroupRemoved':true,'workspaceTornDown':true,'quotaReleased':" \
    "true}}"
#define CAT exec_op(TEXTS("/usr/bin/cat"))
#define NOTHING exec_op(TEXTS("/usr/bin/true"))

/* The test is the gateway of one session. */
typedef struct {
    Supervised *rig;
    SessionTerms terms;
    Exchange *opening;
} Seat;

static Seat *seat_at(Supervised *rig, const char *id) {
    Seat *seat = NEW(test_arena(), Seat);
    *seat = (Seat){rig, {.kind = SESSION_PROCESS, .id = id, .opens = true}};
    return seat;
}

static Seat *seat_new(Texts flags) {
    return seat_at(supervised_start(flags, false), "work");
}

static Exchange *send_step(Seat *seat, Json *op) {
    json_set_text(json_get(op, "args"), "sessionId", seat->terms.id);
    SessionTerms *terms = seat->rig->grant.session = NEW(test_arena(), SessionTerms);
    *terms = seat->terms;
    terms->closes = text_equal(json_find_text(op, "/args/action"), "close");
    Exchange *exchange = exchange_prepare(seat->rig, op);
    exchange_send(exchange);
    if (terms->opens)
        seat->opening = exchange;
    seat->terms.opens = false;
    seat->terms.merged_step = exchange->grant.op_id;
    return exchange;
}

static Served step(Seat *seat, Json *op) {
    return exchange_finish(send_step(seat, op));
}

static Json *result_of(Seat *seat, Json *op) {
    Served served = step(seat, op);
    assert_ok(served.outcome);
    return served.result;
}

static Json *in_background(Json *op) {
    json_set_bool(json_get(op, "args"), "background", true);
    return op;
}

static const char *start(Seat *seat, Json *op) {
    return text_at(result_of(seat, in_background(op)), "/processId");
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
    Exchange *starting = send_step(seat, in_background(PYTHON(code)));
    Served started = exchange_finish(starting);
    const char *server = starting->grant.op_id;
    assert_json(started.result, "{'processId':'%s','running':true,'violations':[]}", server);
    assert_json(started.evidence, "{'sessionOpen':true}");
    assert_json(result_of(seat, action("read", server, WAITING)), "{'stdout':'up','running':true}");
    assert_json(result_of(seat, action("read", server, "")), "{'stdout':'','stderr':''}");
    assert_json(result_of(seat, PYTHON("open('/tmp/note', 'w').write('kept'); exit(3)")), "{'exitCode':3}");
    const char *ask = "import socket; print(socket.create_connection(('127.0.0.1', 8000)).recv(9).decode())";
    assert_json(result_of(seat, PYTHON(ask)), "{'exitCode':0,'stdout':'kept\\n'}");
    assert_mentions(text_at(result_of(seat_at(seat->rig, "other"), PYTHON(ask)), "/stderr"), "refused");
    assert_json(result_of(seat, action("list", NULL, "")),
                "{'processes':[{'processId':'%s','running':true}]}", server);

    /* A step that fails takes nothing with it. */
    assert_fails(step(seat, exec_op(TEXTS("/usr/bin/env"))).outcome, REASON_EXECUTABLE_NOT_ALLOWED, "env");
    assert_fails(step(seat, in_background(exec_op(TEXTS("/usr/bin/env")))).outcome,
                 REASON_EXECUTABLE_NOT_ALLOWED, "env");
    assert_fails(step(seat, action("read", "op_none", "")).outcome, REASON_NOT_FOUND, "no process op_none");
    const char *sleeper = sleeper_code();
    Exchange *running = send_step(seat, PYTHON(sleeper));
    exchange_await_output(running, "up");
    assert_ok(frame_send(test_loop(), running->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    Served cancelled = exchange_finish(running);
    assert_fails(cancelled.outcome, REASON_CANCELLED, "");
    assert_json(cancelled.result, "{'signal':%d,'stdout':'up\\n'}", SIGKILL);
    cr_assert(!sleeper_is_running(sleeper));
    seat->rig->grant.timeout_ms = 50;
    assert_fails(step(seat, PYTHON(sleeper)).outcome, REASON_TIMEOUT, "after 50 ms");
    assert_json(result_of(seat, action("wait", server, "")), "{'running':true}");
    cr_assert(sleeper_is_running(code) && !sleeper_is_running(sleeper));

    assert_json(step(seat, action("close", NULL, "")).evidence, CLEANED_UP);
    cr_assert(!sleeper_is_running(code));
    assert_fails(step(seat, NOTHING).outcome, REASON_SESSION_CLOSED, "work is not open");
}

Test(processes, are_written_to_signalled_and_waited_for) {
    Seat *seat = seat_new((Texts){0});
    Json *with_input = CAT;
    json_set_text(json_get(with_input, "args"), "stdin", "one");
    const char *cat = start(seat, with_input);
    assert_json(result_of(seat, action("read", cat, WAITING)), "{'stdout':'one'}");
    assert_json(result_of(seat, action("write", cat, ",'text':'żółw'" WAITING)),
                "{'stdout':'żółw','running':true}");
    result_of(seat, action("write", cat, ",'closeStdin':true"));
    assert_json(result_of(seat, action("wait", cat, "")), "{'running':false,'exitCode':0,'signal':null}");
    assert_fails(step(seat, writing(cat, "late")).outcome, REASON_CONFLICT, "has ended");
    assert_json(result_of(seat, action("signal", cat, "")), "{'exitCode':0}");

    /* It reads nothing until it is signalled, so the pipe fills. */
    const char *slow =
        start(seat, PYTHON("import os, signal, sys\n"
                           "signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1}); os.write(1, b'up')\n"
                           "signal.sigwait({signal.SIGUSR1}); print(len(sys.stdin.read()))"));
    assert_json(result_of(seat, action("read", slow, WAITING)), "{'stdout':'up'}");
    const char *much = format("%0700000d", 0);
    result_of(seat, writing(slow, much));
    assert_fails(step(seat, writing(slow, much)).outcome, REASON_QUOTA_EXCEEDED, "nothing was written");
    result_of(seat, action("write", slow, ",'text':'!','closeStdin':true"));
    assert_fails(step(seat, writing(slow, "late")).outcome, REASON_CONFLICT, "is closed");
    const char *early = text_at(result_of(seat, action("signal", slow, ",'signal':'SIGUSR1'")), "/stdout");
    cr_assert_str_eq(format("%s%s", early, text_at(result_of(seat, action("wait", slow, "")), "/stdout")),
                     "700001\n");

    /* A signal reaches its children too. */
    const char *family =
        format("import os, time # %s\nif os.fork() == 0: os.write(1, b'up')\ntime.sleep(300)",
               new_id(test_arena(), "family"));
    const char *parent = start(seat, PYTHON(family));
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
        start(seat, PYTHON(format("for n in range(%d): print(f'{n:06}' + 'ż' * 50)", LINES)));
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
        send_step(seat, PYTHON("import os\nos.mkfifo('/tmp/go'); os.write(1, b'parent')\n"
                               "if os.fork() == 0:\n"
                               "    os.setsid(); open('/tmp/go').read(); os.write(1, b'daemon')\n"
                               "    while True: os.write(2, b'flood' * 9999)"));
    assert_json(exchange_finish(left).result, "{'exitCode':0,'stdout':'parent'}");
    assert_json(result_of(seat, PYTHON("open('/tmp/go', 'w')")), "{'exitCode':0,'stdout':'','stderr':''}");
    const char *parent = left->grant.op_id;
    assert_eventually(text_equal(text_at(result_of(seat, action("read", parent, "")), "/stdout"), "daemon"));
    assert_eventually(json_get(result_of(seat, action("read", parent, "")), "stderrDroppedBytes"));
    assert_json(result_of(seat, NOTHING), "{'exitCode':0,'stderr':''}");
}

Test(processes, are_capped_in_number_and_the_oldest_that_ended_are_forgotten) {
    Seat *seat = seat_new((Texts){0});
    const char *first = start(seat, CAT), *last = NULL;
    for (int i = 1; i < BACKGROUND_PROCESSES_MAX; i++)
        last = start(seat, CAT);
    assert_fails(step(seat, in_background(CAT)).outcome, REASON_QUOTA_EXCEEDED, "32 background processes");
    assert_json(result_of(seat, NOTHING), "{'exitCode':0}");
    result_of(seat, action("signal", last, ",'signal':'SIGKILL'" WAITING));
    for (int i = BACKGROUND_PROCESSES_MAX; i <= PROCESSES_KEPT_MAX; i++)
        assert_json(result_of(seat, action("wait", start(seat, NOTHING), "")), "{'exitCode':0}");
    Json *listed = json_get(result_of(seat, action("list", NULL, "")), "processes");
    cr_assert_eq(json_count(listed), PROCESSES_KEPT_MAX);
    assert_json(json_at(listed, 0), "{'processId':'%s','argv':['/usr/bin/cat'],'running':true}", first);
    assert_fails(step(seat, action("read", last, "")).outcome, REASON_NOT_FOUND, "no process");
}

static void meet_the_limits(bool unprivileged) {
    Seat *seat = seat_at(supervised_start((Texts){0}, unprivileged), "work");
    Limits *limits = &seat->rig->grant.limits;
    limits->pids_max = 6;
    limits->workspace_tmp_max_bytes = MIB;
    limits->memory_max_bytes = 256 * MIB;
    assert_json(result_of(seat, PYTHON("open('/tmp/one', 'wb').write(bytes(600000))")), "{'exitCode':0}");
    assert_fails(step(seat, PYTHON("open('/tmp/two', 'wb').write(bytes(600000))")).outcome,
                 REASON_QUOTA_EXCEEDED, "filled /tmp");
    Served served;
    const char *cats[8];
    size_t count = 0;
    while (count < COUNT(cats) && succeeded((served = step(seat, in_background(CAT))).outcome))
        cats[count++] = text_at(served.result, "/processId");
    assert_fails(served.outcome, REASON_QUOTA_EXCEEDED, "pidsMax");
    cr_assert_gt(count, 1);
    while (count > 0)
        assert_json(result_of(seat, action("signal", cats[--count], WAITING)), "{'running':false}");

    if (text_equal(text_at(served.evidence, "/limits/enforcedBy/memory"), "rlimit"))
        return; /* which bounds each process by itself */
    const char *hold = "import os; held = b'x' * (150 << 20); os.write(1, b'up'); os.read(0, 1)";
    assert_json(result_of(seat, action("read", start(seat, PYTHON(hold)), WAITING)), "{'stdout':'up'}");
    served = step(seat, PYTHON(hold));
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
        start(seat, PYTHON(code));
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
    Served served = step(seat, in_background(CAT));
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
    assert_fails(step(seat_at(seat->rig, "second"), NOTHING).outcome, REASON_WORKER_UNAVAILABLE,
                 "its 1 sessions open");
    Seat *again = seat_at(seat->rig, "work");
    assert_json(result_of(again, exec_op(TEXTS("/usr/bin/cat", "/tmp/old"))), "{'exitCode':1}");
    assert_closes(seat->opening, "replaced");

    again->terms.lifetime_ms = 100;
    assert_fails(step(again, PYTHON(sleeper_code())).outcome, REASON_SESSION_CLOSED, "maxRuntimeMs");
    assert_closes(again->opening, "lifetime");
}

Test(processes, an_idle_session_closes) {
    Seat *seat = seat_new(TEXTS("--session-idle", "50ms"));
    start(seat, CAT);
    assert_closes(seat->opening, "idle");
}
