/* linux-bwrap-supervisor's own parts: cgroup v2, project quotas and distinct uids. */
#include "lib/wire/agent.h"
#include "tests/support/command.h"
#include "tests/support/footprint.h"
#include "tests/support/seat.h"

#include <signal.h>
#include <sys/stat.h>

TestSuite(backend, .fini = supervised_finish);

static Supervised *start(bool unprivileged) {
    Supervised *rig = supervised_start(TEXTS("--spare-slots", "1"), unprivileged);
    static const char *busybox = "/bin/busybox";
    rig->grant.allowed_executables = (Texts){&busybox, 1};
    rig->grant.limits.memory_max_bytes = 32 * MIB;
    rig->grant.limits.pids_max = 8;
    rig->grant.limits.workspace_output_max_bytes = rig->grant.limits.workspace_tmp_max_bytes = MIB;
    rig->grant.limits.workspace_files_max = 20;
    return rig;
}

/* One static program, because starting any other is slow under emulation. */
#define SCRIPT(text) exec_op(TEXTS("/bin/busybox", "sh", "-c", (text)))

static const char *setting(const Supervised *rig, const char *name) {
    const char *supervisors = format("/sys/fs/cgroup/%s", path_directory(test_arena(), rig->cgroup));
    Texts entries = entries_of(supervisors);
    for (size_t i = 0; i < entries.count; i++)
        if (text_starts_with(entries.items[i], "slot-"))
            return read_file(format("%s/%s/%s", supervisors, entries.items[i], name));
    return "no sandbox";
}

Test(backend, holds_every_limit_and_leaves_nothing) {
    Supervised *rig = start(false);
    supervised_put(rig, "output/old/file", BYTES("old"));
    Served served =
        supervised_op(rig, SCRIPT("set -e; chmod 700 output/old/file; rm -r output/old; mkdir output/old; "
                                  "echo new > output/old/new; mkdir -p tmp/a/b; chmod 0 tmp/a tmp"));
    assert_json(served.result, "{'exitCode':0}");
    assert_json(served.evidence,
                "{'sandboxBackend':'linux-bwrap-supervisor','observed':{'uidDistinct':true},"
                "'landlock':{'enforced':true},'limits':{'enforcedBy':{'pids':'cgroup-v2',"
                "'memory':'cgroup-v2','cpu':'cgroup-v2','io':'cgroup-v2','workspace':'project-quota'}}}");
    cr_assert_str_eq(supervised_paths(rig), "output/old/new");

    assert_fails(supervised_op(rig, SCRIPT("dd if=/dev/zero of=output/big bs=64k count=40")).outcome,
                 REASON_QUOTA_EXCEEDED, "filled output/");
    assert_fails(supervised_op(rig, SCRIPT("set -e; for n in $(seq 40); do : > tmp/$n; done")).outcome,
                 REASON_QUOTA_EXCEEDED, "filled tmp/");
    supervised_output(rig, SCRIPT("dd if=/dev/zero of=output/fits bs=64k count=15"));
    assert_fails(supervised_op(rig, SCRIPT("dd if=/dev/zero of=/dev/null bs=64M count=1")).outcome,
                 REASON_MEMORY_LIMIT, "");
    assert_mentions(
        text_at(supervised_op(rig, SCRIPT("for n in $(seq 20); do sleep 100 & done")).result, "/stderr"),
        "can't fork");

    rig->grant.live = true;
    Exchange *running = exchange_prepare(rig, SCRIPT("echo x > tmp/x; echo up; sleep 300"));
    exchange_send(running);
    exchange_await_output(running, "up");
    cr_assert_str_eq(setting(rig, "cpu.max"), "100000 100000\n");
    cr_assert_str_eq(setting(rig, "memory.swap.max"), "0\n");
    assert_mentions(setting(rig, "io.max"),
                    format("rbps=%ld wbps=%ld", rig->grant.limits.io_max, rig->grant.limits.io_max));
    supervised_restart(rig, SIGKILL);
    cr_assert_eq(supervised_cgroups(rig), 0);
    cr_assert_eq(entries_of(format("%s/state/work", rig->folder)).count, 0);
}

Test(backend, takes_a_delegated_group_as_systemd_gives_one) {
    const char *check =
        format("echo $$ > /sys/fs/cgroup/service/cgroup.procs && exec %s --check --state-dir %s",
               build_path("cmd/capgate-supervisor"), scratch_folder());
    cr_assert(mkdir("/sys/fs/cgroup/service", 0755) == 0);
    assert_mentions(run("/bin/busybox", "sh", "-c", check).out, "linux-bwrap-supervisor");
}

/* The guest's kernel may be one whose tmpfs cannot hold an unprivileged overlay. */
Test(backend, an_ordinary_user_can_replace_a_folder) {
    Supervised *rig = start(true);
    supervised_put(rig, "output/old/file", BYTES("old"));
    supervised_put(rig, "output/kept", BYTES("kept"));
    supervised_output(rig,
                      SCRIPT("set -e; rm -r output/old; mkdir output/old; cp output/kept output/old/new"));
    cr_assert_str_eq(supervised_paths(rig), "output/kept output/old/new");
}

/* Had mv fallen back to copying, the line written after it would be lost. */
static void entries_last_and_folders_move(Supervised *rig) {
    supervised_output(rig, SCRIPT("set -e; cd state; mkdir -p a/sealed; echo one > a/f; ln -s f a/link; "
                                  "echo in > a/sealed/f; chmod 0 a/sealed/f a/sealed; chmod 600 a/f; "
                                  "touch -d @7 a/sealed"));
    supervised_output(rig, SCRIPT("set -e; cd state; exec 3>> a/f; mv a b; echo two >&3"));
    cr_assert_str_eq(supervised_paths(rig), "state/b/f state/b/link state/b/sealed/f");
    cr_assert_str_eq(
        supervised_output(rig, SCRIPT("cd state/b; cat link; stat -c %a f; stat -c '%a %Y' sealed; "
                                      "chmod 700 sealed; chmod 400 sealed/f; cat sealed/f")),
        "one\ntwo\n600\n0 7\nin\n");
    Served stopped =
        supervised_op(rig, SCRIPT("echo half > output/a; dd if=/dev/zero of=output/b bs=64k count=40"));
    assert_fails(stopped.outcome, REASON_QUOTA_EXCEEDED, "filled output/");
    cr_assert(stopped.outputs.changes.count == 0 && stopped.outputs.unfinished.count > 0);
}

Test(backend, entries_last_and_folders_move) {
    entries_last_and_folders_move(start(false));
}

Test(backend, entries_last_and_folders_move_without_root) {
    entries_last_and_folders_move(start(true));
}

/* As root this takes the v2 freezer and project quotas. Without, this kernel has no overlay to offer. */
static void a_session_exchanges_its_files(Supervised *rig) {
    Seat *seat = seat_at(rig, "work");
    rig->grant.limits.pids_max = 16;
    supervised_put(rig, "input/in", BYTES("one"));
    supervised_put(rig, "output/old/file", BYTES("old"));
    seat_start(seat, SCRIPT("exec 3> output/log; while :; do echo >&3; sleep 0.1; done"));
    supervised_put(rig, "input/in", BYTES("two"));
    Served served = seat_run(seat, SCRIPT("set -e; cat input/in; mv output/old output/new; "
                                          "dd if=/dev/zero of=state/a bs=64k count=15; ! touch input/in"));
    assert_json(served.result, "{'stdout':'two'}");
    seat_run(seat, SCRIPT("dd if=/dev/zero of=state/b bs=64k count=15"));
    assert_fails(seat_step(seat, SCRIPT("dd if=/dev/zero of=state/c bs=64k count=20")).outcome,
                 REASON_QUOTA_EXCEEDED, "filled state/");
    cr_assert_str_eq(supervised_paths(rig), "input/in output/log output/new/file state/a state/b state/c");

    const char *approved = supervised_file(rig, "output/log");
    seat->terms.alone = true;
    served = seat_run(seat, SCRIPT("sleep 0.5; cat output/log; sleep 300 > /dev/null &"));
    cr_assert_str_eq(text_at(served.result, "/stdout"), approved);
    seat_run(seat, SCRIPT("n=$(wc -c < output/log); while [ $(wc -c < output/log) = $n ]; do :; done; "
                          "while ps | grep -q 'sleep 30[0]'; do :; done"));
    assert_json(seat_step(seat, json("{'op':'session_step','args':{'action':'close'}}")).evidence,
                "{'cleanup':{'cgroupRemoved':true,'workspaceTornDown':true,'quotaReleased':true}}");
}

Test(backend, a_session_exchanges_its_files) {
    a_session_exchanges_its_files(start(false));
}

Test(backend, a_session_exchanges_its_files_without_root) {
    a_session_exchanges_its_files(start(true));
}

/* Under a uid of its own and Landlock, with its home on a project quota. */
Test(backend, an_agent_has_a_terminal_and_a_home_and_starts_only_itself) {
    Supervised *rig = start(false);
    rig->grant.helper_executables = TEXTS("/usr/bin/true");
    Seat *seat = seat_at(rig, AGENT_SESSION_ID);
    seat->terms.agent = true;
    Json *op = SCRIPT("read line < /dev/tty; echo $line > $HOME/typed; /usr/bin/true || echo refused; "
                      "/bin/busybox stty size > /dev/tty");
    set_members(json_get(op, "args"),
                json("{'background':true,'agent':{'terminal':{'rows':24,'columns':80}}}"));
    assert_ok(seat_step(seat, op).outcome);
    int terminal = seat->opening->terminal;
    assert_ok(frame_send(test_loop(), terminal, &(Frame){AGENT_INPUT, {BYTES("keys\r")}}, MINUTE_MS));
    const char *screen = "";
    for (Frame frame = {0}; frame.type != AGENT_EXITED; screen = format("%s%s", screen, frame.parts[0].data))
        assert_ok(frame_receive(test_loop(), test_arena(), terminal, AGENT_DATA_MAX, 5 * MINUTE_MS, &frame));
    assert_mentions(screen, "refused\r\n24 80\r\n");
    Served closed = seat_step(seat, json("{'op':'session_step','args':{'action':'close'}}"));
    assert_json(closed.evidence, "{'observed':{'uidDistinct':true},'landlock':{'enforced':true}}");
    cr_assert(bytes_contains(closed.outputs.started, BYTES("\"stty\",\"size\"")));
    cr_assert_str_eq(supervised_file(rig, AGENT_HOME "/typed"), "keys\n");
}

Test(backend, a_local_server_writes_only_its_folder_and_starts_only_itself) {
    Supervised *rig = start(false);
    supervised_put(rig, "output/own/old", BYTES("old"));
    ServerReach reach = {"a", TEXTS("output"), TEXTS("output/own")};
    rig->grant.session =
        &(SessionTerms){.kind = SESSION_PROCESS, .id = "mcp~a", .opens = true, .server = &reach};
    Json *op =
        SCRIPT("cd output; { echo > other || echo closed; /usr/bin/true || echo refused; } > own/new; "
               "while read -r line; do id=${line#*'\"id\":'}; case $line in "
               "*'\"initialize\"'*) "
               "says='\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}}}';; "
               "*tools/list*) says='\"result\":{\"tools\":[]}';; "
               "*'\"id\":'*) says='\"error\":{\"code\":-32601,\"message\":\"no\"}';; *) continue;; esac; "
               "echo '{\"jsonrpc\":\"2.0\",\"id\":'${id%%,*},$says}; done");
    json_set_text(json_get(op, "args"), "stdin", "{}");
    Served served = supervised_op(rig, op);
    assert_ok(served.outcome);
    assert_mentions(text_at(served.result, "/answer"), "{\"tools\":[]}");
    assert_json(served.evidence, "{'observed':{'uidDistinct':true},'landlock':{'enforced':true},"
                                 "'limits':{'enforcedBy':{'workspace':'project-quota'}}}");
    cr_assert_str_eq(supervised_paths(rig), "output/own/new output/own/old");
    cr_assert_str_eq(supervised_file(rig, "output/own/new"), "closed\nrefused\n");
}
