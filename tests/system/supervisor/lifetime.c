#include "tests/support/footprint.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(lifetime, .fini = supervised_finish);

/* A tree that ignores signals and leaves its session, with a mark in every command line. */
static Json *stubborn_tree(const char *mark) {
    return PYTHON(format("# %s\n"
                         "import os, signal, time\n"
                         "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
                         "open('output/half', 'w').close(); open('logs/why', 'w').close()\n"
                         "if os.fork() == 0:\n"
                         "    os.setsid()\n"
                         "    if os.fork() == 0: print('up', flush=True)\n"
                         "time.sleep(300)",
                         mark));
}

static Texts processes_with(const char *file, const char *mark) {
    Texts all = entries_of("/proc"), found = {0};
    for (size_t i = 0; i < all.count; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes text;
        if (succeeded(file_read(arena, text_format(arena, "/proc/%s/%s", all.items[i], file), MIB, &text)) &&
            bytes_contains(text, bytes_of(mark)))
            PUSH(test_arena(), &found, all.items[i]);
    }
    return found;
}

static Exchange *start_tree(Supervised *rig, const char *mark) {
    rig->grant.live = true;
    Exchange *exchange = exchange_prepare(rig, stubborn_tree(mark));
    exchange_send(exchange);
    exchange_await_output(exchange, "up");
    return exchange;
}

Test(lifetime, timeout_kills_the_whole_tree) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *mark = new_id(test_arena(), "mark");
    rig->grant.timeout_ms = 500;
    Served served;
    do { /* until the time is enough for Python to start on this machine */
        served = supervised_op(rig, stubborn_tree(mark));
        rig->grant.timeout_ms *= 2;
        assert_fails(served.outcome, REASON_TIMEOUT, "timeoutMs");
    } while (!mentions(text_at(served.result, "/stdout"), "up"));
    assert_json(served.result, "{'exitCode':137,'signal':9}");
    assert_json(served.evidence,
                "{'denialReason':'timeout','cleanup':{'cgroupKilled':true,'processTreeReaped':true}}");
    cr_assert_eq(processes_with("cmdline", mark).count, 0);
    cr_assert_str_eq(supervised_paths(rig), "logs/why");
}

Test(lifetime, cancelling_or_hanging_up_kills_the_whole_tree) {
    Supervised *rig = supervised_start((Texts){0}, true);
    const char *mark = new_id(test_arena(), "mark");
    Exchange *exchange = start_tree(rig, mark);
    cr_assert_eq(processes_with("cmdline", mark).count, 3);
    assert_ok(frame_send(test_loop(), exchange->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    assert_fails(exchange_finish(exchange).outcome, REASON_CANCELLED, "");
    cr_assert_eq(processes_with("cmdline", mark).count, 0);

    fd_close(&start_tree(rig, mark)->socket);
    assert_eventually(processes_with("cmdline", mark).count == 0);
}

Test(lifetime, a_child_left_behind_ends_with_the_program) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *mark = new_id(test_arena(), "mark");
    Served served = supervised_op(rig, PYTHON(format("# %s\nimport os, time\n"
                                                     "if os.fork() == 0: time.sleep(1000)\nprint('done')",
                                                     mark)));
    assert_ok(served.outcome);
    assert_json(served.result, "{'exitCode':0,'signal':null,'stdout':'done\\n'}");
    cr_assert_eq(processes_with("cmdline", mark).count, 0);
    assert_json(supervised_op(rig, PYTHON("import os; os.abort()")).result, "{'exitCode':134,'signal':6}");
}

Test(lifetime, live_output_comes_in_whole_characters) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.live = true;
    Exchange *exchange =
        exchange_prepare(rig, PYTHON("import os, time\n"
                                     "for b in '🐢'.encode(): os.write(1, bytes([b])); time.sleep(0.02)\n"
                                     "open('/dev/stderr', 'w').write('e')"));
    exchange_send(exchange);
    assert_json(exchange_finish(exchange).result, "{'stdout':'🐢','stderr':'e'}");
    cr_assert_str_eq(exchange->live[0].data, "🐢");
    cr_assert_str_eq(exchange->live[1].data, "e");
}

Test(lifetime, nothing_is_left_after_a_kill) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *mark = new_id(test_arena(), "mark"), *work = format("%s/state/work", rig->folder);
    supervised_put(rig, "input/a", BYTES("a"));
    supervised_put(rig, "output/a", BYTES("a"));
    supervised_output(rig, exec_op(TEXTS("/usr/bin/true")));
    start_tree(rig, mark);
    cr_assert(entries_of(work).count > 0 && (!rig->cgroup || supervised_cgroups(rig) > 0));
    cr_assert(!mentions(read_file("/proc/self/mountinfo"), "/slot-"), "the host sees no mount");
    cr_assert(processes_with("mountinfo", rig->folder).count > 0);

    supervised_restart(rig, SIGKILL);
    assert_eventually(processes_with("cmdline", mark).count == 0);
    assert_eventually(processes_with("mountinfo", rig->folder).count == 0);
    cr_assert_eq(entries_of(work).count, 0);
    assert_eventually(supervised_cgroups(rig) == 0);
}

/* 0 if it has none. */
static pid_t first_child(pid_t parent) {
    Bytes children;
    Result listed =
        file_read(test_arena(), format("/proc/%d/task/%d/children", parent, parent), KIB, &children);
    return failed(listed) ? 0 : (pid_t)strtol(children.data, NULL, 10);
}

Test(lifetime, a_sandbox_dies_with_its_supervisor_even_while_its_shell_is_stopped) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots", "0"), false);
    const char *mark = new_id(test_arena(), "mark");
    start_tree(rig, mark);
    pid_t shell = first_child(rig->child.pid);
    cr_assert_str_eq(read_file(format("/proc/%d/comm", shell)), "capgate-shell\n");
    cr_assert(kill(shell, SIGSTOP) == 0);
    child_stop(test_loop(), &rig->child, SIGKILL, FOREVER);
    assert_eventually(processes_with("cmdline", mark).count == 0);
    supervised_restart(rig, SIGKILL);
}

static bool process_shows(pid_t pid, const char *file, const char *text) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes shown;
    return succeeded(file_read(arena, text_format(arena, "/proc/%d/%s", pid, file), MIB, &shown)) &&
           bytes_contains(shown, bytes_of(text));
}

/* A spare shell asks to die with its parent only as it reads its order, which here is too late. */
Test(lifetime, a_shell_that_reads_its_order_after_the_supervisor_died_ends) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots", "1"), false);
    pid_t supervisor = rig->child.pid;
    const char *mark = new_id(test_arena(), "mark");
    assert_ok(supervised_op(rig, PYTHON("pass")).outcome);
    assert_eventually(process_shows(first_child(supervisor), "comm", "capgate-shell"));
    pid_t shell = first_child(supervisor);
    const char *slot = strstr(read_file(format("/proc/%d/mountinfo", supervisor)), "/slot-");
    cr_assert(slot && kill(shell, SIGSTOP) == 0);
    slot = format("%s ", text_before(test_arena(), slot, " "));

    exchange_send(exchange_prepare(rig, stubborn_tree(mark)));
    assert_eventually(!process_shows(supervisor, "mountinfo", slot)); /* unstaged, so released */
    child_stop(test_loop(), &rig->child, SIGKILL, FOREVER);
    kill(shell, SIGCONT);
    assert_eventually(!process_shows(shell, "cmdline", "capgate-shell"));
    cr_assert_eq(processes_with("cmdline", mark).count, 0);
    supervised_restart(rig, SIGKILL);
}

static const char *footprint(const Supervised *rig) {
    Footprint held = supervised_footprint(rig);
    return format("%ld descriptors, %ld mounts, %ld cgroups, %ld folders, %ld children", held.descriptors,
                  held.mounts, held.cgroups, held.folders, held.children);
}

/* Kills bwrap before its child, which leaves an orphan. The op succeeds if the moment is missed. */
static Result kill_while_starting(Supervised *rig, const Json *op) {
    Exchange *exchange = exchange_prepare(rig, op);
    exchange_send(exchange);
    while (!task_wait_fd(test_loop(), exchange->socket, READABLE, 2)) {
        pid_t bwrap = first_child(rig->child.pid), inner = first_child(bwrap);
        if (inner && kill(inner, SIGSTOP) == 0) {
            kill(bwrap, SIGKILL);
            kill(inner, SIGKILL);
        }
    }
    return exchange_finish(exchange).outcome;
}

Test(lifetime, a_start_that_is_cut_short_leaves_no_process) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots", "0"), false);
    const Json *op = exec_op(TEXTS("/usr/bin/true"));
    skip_unless(!text_equal(text_at(supervised_op(rig, op).evidence, "/limits/enforcedBy/cpu"), "none"),
                "a cpu cgroup");
    Limits usual = rig->grant.limits;
    assert_ok(shape_decode(test_arena(), &limits_shape, json("{'cpuMax':0.01}"), &rig->grant.limits));
    assert_eventually(failed(kill_while_starting(rig, op)));
    cr_assert_eq(first_child(rig->child.pid), 0);
    rig->grant.limits = usual;
    supervised_output(rig, op);
}

Test(lifetime, mixed_ops_leave_nothing_behind) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots", "0"), false);
    rig->grant.allowed_executables = TEXTS("/usr/bin/cat", "/usr/bin/tail");
    supervised_output(rig, exec_op(TEXTS("/usr/bin/cat")));
    supervised_drop_run(rig);
    const char *before = footprint(rig);
    for (int round = 0; round < 18; round++)
        supervised_mixed_op(rig, round);
    supervised_drop_run(rig);
    for (int64_t first = monotonic_ms(); !text_equal(footprint(rig), before) && pause_before_retry(first);)
        continue;
    cr_assert_str_eq(footprint(rig), before);
}

static void say_hello(Supervised *rig, const char *part, int *socket) {
    Frame frame = {FRAME_HELLO, {bytes_of(part)}};
    assert_ok(frame_connect(test_loop(), format("%s/socket", rig->folder), socket));
    assert_ok(frame_send(test_loop(), *socket, &frame, MINUTE_MS));
    assert_ok(frame_receive(test_loop(), test_arena(), *socket, MIB, MINUTE_MS, &frame));
}

Test(lifetime, a_new_worker_inherits_no_run_even_if_the_old_one_still_seems_to_be_there) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots=0"), false);
    AUTO_CLOSE int old = -1, health = -1, successor = -1;
    say_hello(rig, HELLO_FIRST, &old);
    supervised_put(rig, "input/a", BYTES("a"));
    assert_ok(supervised_op(rig, exec_op(TEXTS("/usr/bin/true"))).outcome);
    int64_t kept = supervised_footprint(rig).folders;
    say_hello(rig, "", &health);
    cr_assert_eq(supervised_footprint(rig).folders, kept);
    say_hello(rig, HELLO_FIRST, &successor);
    assert_eventually(supervised_footprint(rig).folders < kept);
}
