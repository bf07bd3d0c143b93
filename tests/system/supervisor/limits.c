#include "tests/support/supervised.h"

#include <string.h>

TestSuite(limits, .fini = supervised_finish);

static void tasks_and_memory_are_bounded(Supervised *rig) {
    rig->grant.limits.pids_max = 10;
    rig->grant.limits.memory_max_bytes = 96 * MIB;
    cr_assert_str_eq(supervised_output(rig, PYTHON("import os, time\n"
                                                   "for started in range(40):\n"
                                                   "    try:\n"
                                                   "        if os.fork() == 0: time.sleep(100); os._exit(0)\n"
                                                   "    except BlockingIOError: break\n"
                                                   "print(started)")),
                     "9\n");
    supervised_output(rig, PYTHON("b'x' * (16 << 20)"));
    Served served = supervised_op(rig, PYTHON("b'x' * (200 << 20)"));
    if (text_equal(text_at(served.evidence, "/limits/enforcedBy/memory"), "rlimit"))
        assert_mentions(text_at(served.result, "/stderr"), "MemoryError");
    else
        assert_fails(served.outcome, REASON_MEMORY_LIMIT, "100663296 bytes");
}

Test(limits, tasks_and_memory_are_bounded) {
    tasks_and_memory_are_bounded(supervised_start((Texts){0}, false));
}

Test(limits, tasks_and_memory_are_bounded_without_root) {
    tasks_and_memory_are_bounded(supervised_start((Texts){0}, true));
}

Test(limits, cpu_is_shared_out) {
    Supervised *rig = supervised_start((Texts){0}, false);
    assert_ok(shape_decode(test_arena(), &limits_shape, json("{'cpuMax':0.25}"), &rig->grant.limits));
    Served served = supervised_op(rig, PYTHON("import time\n"
                                              "wall, cpu = time.monotonic(), time.process_time()\n"
                                              "while time.process_time() - cpu < 0.2: pass\n"
                                              "print(time.monotonic() - wall > 0.5)"));
    skip_unless(!text_equal(text_at(served.evidence, "/limits/enforcedBy/cpu"), "none"), "a cpu cgroup");
    assert_json(served.result, "{'stdout':'True\\n'}");
}

Test(limits, every_writable_place_is_bounded) {
    Supervised *rig = supervised_start((Texts){0}, false);
    Limits *limits = &rig->grant.limits;
    limits->workspace_output_max_bytes = limits->workspace_logs_max_bytes = limits->workspace_tmp_max_bytes =
        2 * MIB;
    limits->workspace_files_max = 50;
    supervised_put(rig, "output/earlier", BYTES("makes it an overlay"));
    supervised_output(
        rig, PYTHON("import errno, os\n"
                    "def refused(step):\n"
                    "    try:\n"
                    "        for n in range(200): step(n)\n"
                    "    except OSError as e: return e.errno in (errno.ENOSPC, errno.EDQUOT) and n\n"
                    "for place in ['output', 'logs', 'tmp', '/tmp', '/dev/shm', os.environ['HOME']]:\n"
                    "    with open(place + '/big', 'wb', 0) as big:\n"
                    "        assert 28 <= refused(lambda n: big.write(bytes(65536))) <= 33, place\n"
                    "    os.remove(place + '/big')\n"
                    "    made = refused(lambda n: open(f'{place}/{n}', 'w').close())\n"
                    "    assert 48 <= made <= 60, (place, made)\n"
                    "    for n in range(made): os.remove(f'{place}/{n}')"));
    assert_fails(supervised_op(rig, PYTHON("open('output/big', 'wb').write(bytes(3 << 20))")).outcome,
                 REASON_QUOTA_EXCEEDED, "output/");
    Served sparse = supervised_op(rig, PYTHON("open('output/a', 'w').write('fits'); open('state/a', 'w')\n"
                                              "open('output/sparse', 'wb').truncate(1 << 40)"));
    assert_fails(sparse.outcome, REASON_QUOTA_EXCEEDED, "2097152 bytes");
    cr_assert_eq(sparse.outputs.unfinished.count, 1);
    cr_assert_str_eq(sparse.outputs.unfinished.items[0].path, "output/a");
    assert_fails(supervised_op(rig, PYTHON("import os\n"
                                           "open('logs/0', 'wb').write(bytes(1 << 20))\n"
                                           "for n in '123': os.link('logs/0', 'logs/' + n)"))
                     .outcome,
                 REASON_QUOTA_EXCEEDED, "logs/");
    cr_assert_str_eq(supervised_paths(rig), "output/earlier");
    supervised_output(rig, PYTHON("open('output/fits', 'wb').write(bytes((2 << 20) - 65536))"));
}

Test(limits, long_output_keeps_its_head_its_tail_and_its_bytes) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.max_output_bytes = 1000;
    rig->grant.stdio_max_bytes = 2 * MIB;
    Served exact = supervised_op(rig, PYTHON("print('x' * 999)"));
    assert_json(exact.result, "{'stdoutTruncated':false}");
    cr_assert_null(exact.outputs.standard_output);

    Served cut = supervised_op(
        rig, PYTHON("import sys; print('head' + '🐢' * 100000 + 'tail'); sys.stderr.write('e')"));
    assert_json(cut.result, "{'exitCode':0,'stdoutTruncated':true,'stderr':'e','stderrTruncated':false}");
    const char *text = text_at(cut.result, "/stdout");
    cr_assert(strlen(text) <= 1000 && text_starts_with(text, "head🐢") && text_ends_with(text, "🐢tail\n"));
    cr_assert(mentions(text, "bytes left out") && !mentions(text, "\uFFFD"));
    cr_assert_eq(cut.streams[0].size, 400009);
    assert_json(cut.evidence, "{'stdoutBytes':400009,'stderrBytes':1}");

    Served flood = supervised_op(rig, PYTHON("import os\nfor _ in range(1000): os.write(2, bytes(65536))"));
    assert_fails(flood.outcome, REASON_QUOTA_EXCEEDED, "stderr");
    cr_assert_eq(flood.streams[1].size, 2 * MIB);
}
