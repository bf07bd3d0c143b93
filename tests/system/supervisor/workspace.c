#include "tests/support/supervised.h"

#include <signal.h>

TestSuite(workspace, .fini = supervised_finish);

static void files_last_from_op_to_op(Supervised *rig) {
    supervised_put(rig, "input/a.csv", BYTES("1,2\n"));
    supervised_output(rig,
                      PYTHON("import os, shutil\n"
                             "for d in ['d/e', 'gone/deep', 'again', 'to-file']: os.makedirs('output/' + d)\n"
                             "for p in ['keep', 'edit', 'drop', 'to-folder', 'mode', 'd/e/f', 'd/e/g',\n"
                             "          'gone/deep/x', 'again/old', 'to-file/y']:\n"
                             "    shutil.copy('inputs/a.csv', 'outputs/' + p)\n"
                             "open('logs/run.log', 'w').write('one')\n"
                             "open('tmp/scratch', 'w').close(); open('/tmp/scratch', 'w').close()"));
    Served second = supervised_op(
        rig,
        PYTHON(
            "import os, shutil\n"
            "assert os.listdir('tmp') == os.listdir('/tmp') == []\n"
            "os.chdir('output')\n"
            "assert os.stat('keep').st_uid == os.getuid() and not os.path.samefile('keep', 'edit')\n"
            "open('edit', 'a').write('3,4'); open('keep', 'r+'); os.remove('drop'); os.chmod('mode', 0o700)\n"
            "os.rename('d/e/f', 'd/moved'); shutil.rmtree('gone')\n"
            "shutil.rmtree('again'); os.mkdir('again'); open('again/new', 'w').close()\n"
            "shutil.rmtree('to-file'); open('to-file', 'w').close()\n"
            "os.remove('to-folder'); os.mkdir('to-folder'); open('to-folder/z', 'w').close()\n"
            "open('../logs/run.log', 'a').write(' two')"));
    assert_json(second.result, "{'exitCode':0,'violations':[]}");
    const char *expected =
        "input/a.csv logs/run.log output/again/new output/d/e/g output/d/moved output/edit "
        "output/keep output/mode output/to-file output/to-folder/z";
    cr_assert_str_eq(supervised_paths(rig), expected);
    cr_assert_str_eq(supervised_file(rig, "output/edit"), "1,2\n3,4");
    cr_assert_str_eq(supervised_file(rig, "logs/run.log"), "one two");
    for (size_t i = 0; i < second.outputs.changes.count; i++)
        cr_assert_str_neq(second.outputs.changes.items[i].path, "output/keep");

    cr_assert_str_eq(
        supervised_output(rig, PYTHON("import os\n"
                                      "assert os.access('output/mode', os.X_OK)\n"
                                      "assert not os.path.exists('output/gone')\n"
                                      "print(*sorted(d[2:] + '/' + f for d, _, fs in os.walk('.')\n"
                                      "              for f in fs), end='')")),
        expected);
    cr_assert_eq(rig->blobs_asked, 1, "only the upload had to be fetched");
}

Test(workspace, files_last_from_op_to_op) {
    files_last_from_op_to_op(supervised_start((Texts){0}, false));
}

Test(workspace, files_last_from_op_to_op_without_root) {
    files_last_from_op_to_op(supervised_start((Texts){0}, true));
}

static void tricks_are_left_out(Supervised *rig) {
    supervised_put(rig, "output/was-a-file", BYTES("x"));
    supervised_put(rig, "output/locked/old", BYTES("x"));
    const char *secret = write_file(scratch_folder(), "secret", "of the host");
    Served served = supervised_op(
        rig, PYTHON(format(
                 "import os\n"
                 "os.chdir('output')\n"
                 "os.symlink('%s', 'link'); os.symlink('/', 'root'); os.mkfifo('fifo')\n"
                 "os.symlink(b'caf\\xe9', 'odd')\n"
                 "os.remove('was-a-file'); os.symlink('/etc/passwd', 'was-a-file')\n"
                 "open(b'caf\\xe9', 'w').close()\n"
                 "open('locked/new', 'w').write('kept'); os.chmod('locked/new', 0); os.chmod('locked', 0)\n"
                 "for area in ['output', 'tmp']:\n"
                 "    os.chdir('/workspace/' + area)\n"
                 "    for _ in range(700): os.mkdir('d'); os.chdir('d')\n"
                 "    open('deep', 'w').close(); os.chmod('.', 0); os.chmod('/workspace/' + area, 0)",
                 secret)));
    assert_json(served.result, "{'exitCode':0}");
    const Json *violations = json_get(served.result, "violations");
    cr_assert(find_match(violations, "{'name':'output/odd','reason':'path_not_writable'}"));
    cr_assert(find_match(violations, "{'name':'output/fifo','reason':'path_not_writable'}"));
    cr_assert_eq(json_count(violations), 4, "%s", shown(violations));
    cr_assert_str_eq(supervised_paths(rig),
                     "output/link output/locked/new output/locked/old output/root output/was-a-file");
    cr_assert_str_eq(supervised_entry(rig, "output/link")->target, secret);
    cr_assert_str_eq(supervised_file(rig, "output/locked/new"), "kept");
    cr_assert_str_eq(read_file(secret), "of the host");
    assert_fails(supervised_op(rig, json("{'op':'artifact_read','args':{'path':'output/link'}}")).outcome,
                 REASON_PATH_OUTSIDE_WORKSPACE, "output/link");
}

Test(workspace, tricks_are_left_out) {
    tricks_are_left_out(supervised_start((Texts){0}, false));
}

Test(workspace, tricks_are_left_out_without_root) {
    tricks_are_left_out(supervised_start((Texts){0}, true));
}

Test(workspace, empty_folders_last_too) {
    Supervised *rig = supervised_start((Texts){0}, false);
    supervised_output(
        rig, PYTHON("import os; os.makedirs('output/a/b'); os.mkdir('output/c'); open('output/c/f', 'w')"));
    supervised_output(rig,
                      PYTHON("import os; assert os.listdir('output/a/b') == []; os.remove('output/c/f')"));
    assert_json(supervised_op(rig, json("{'op':'artifact_list','args':{}}")).result, "{'entries':[]}");
    supervised_output(rig,
                      PYTHON("import os; os.removedirs('output/a/b'); assert os.listdir('output') == ['c']"));
    cr_assert(supervised_entry(rig, "output/c") && !supervised_entry(rig, "output/a"));
    supervised_output(rig, PYTHON("import os; assert os.listdir('output') == ['c']"));
}

Test(workspace, each_mode_writes_only_its_places) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const struct {
        SandboxMode mode;
        Reason write;
        const char *writable;
    } modes[] = {
        {SANDBOX_READ_ONLY, REASON_PATH_NOT_WRITABLE, "logs\n"},
        {SANDBOX_ARTIFACT_WRITE, REASON_OK, "logs tmp\n"},
        {SANDBOX_ARTIFACT_WRITE, REASON_OK, "logs tmp\n"}, /* now that output/ has a file */
        {SANDBOX_WORKSPACE_WRITE, REASON_OK, "output state logs tmp\n"},
        {SANDBOX_READ_ONLY, REASON_PATH_NOT_WRITABLE, "logs\n"},
    };
    for (size_t i = 0; i < COUNT(modes); i++) {
        rig->grant.mode = modes[i].mode;
        cr_assert_str_eq(
            supervised_output(
                rig, PYTHON("import errno, os, tempfile\n"
                            "def writable(place):\n"
                            "    try: os.mkdir(place + '/p'); os.rmdir(place + '/p'); return True\n"
                            "    except OSError as e: assert e.errno == errno.EROFS, e\n"
                            "tempfile.TemporaryFile()\n"
                            "print(*filter(writable, ['input', 'output', 'state', 'logs', 'tmp', '.', '/',\n"
                            "    '/usr', '/etc', '/dev', '/runtime', '/runtime/bin']))")),
            modes[i].writable);
        Served wrote =
            supervised_op(rig, json("{'op':'artifact_write','args':{'path':'output/a','content':'%zu'}}", i));
        assert_fails(wrote.outcome, modes[i].write, "");
        wrote =
            supervised_op(rig, json("{'op':'artifact_write','args':{'path':'state/a','content':'%zu'}}", i));
        assert_fails(wrote.outcome, modes[i].write, "");
        supervised_put(rig, "input/a", BYTES("a"));
    }
    cr_assert_str_eq(supervised_file(rig, "output/a"), "3");
    cr_assert_str_eq(supervised_file(rig, "state/a"), "3");
}

Test(workspace, ops_at_once_each_see_their_own_snapshot) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.live = true;
    supervised_put(rig, "input/same", BYTES("same "));
    supervised_put(rig, "input/version", BYTES("one"));
    Exchange *slow =
        exchange_prepare(rig, PYTHON("import time\n"
                                     "print('up', flush=True)\n"
                                     "while open('input/version').read() == 'one': time.sleep(0.01)"));
    exchange_send(slow);
    exchange_await_output(slow, "up");
    supervised_put(rig, "input/version", BYTES("two"));
    cr_assert_str_eq(supervised_output(rig, exec_op(TEXTS("/usr/bin/cat", "input/same", "input/version"))),
                     "same two");
    cr_assert_eq(rig->blobs_asked, 3);
    task_sleep(test_loop(), 100);
    assert_ok(frame_send(test_loop(), slow->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    assert_fails(exchange_finish(slow).outcome, REASON_CANCELLED, "");
}

Test(workspace, a_files_name_cannot_pass_for_a_full_disk) {
    Supervised *rig = supervised_start((Texts){0}, false);
    supervised_put(rig, "input/No space left on device", BYTES("true"));
    Hash hash = hash_of(BYTES("true"));
    *(Bytes *)map_get(rig->blobs, hash_bytes(&hash)) = BYTES("fake");
    assert_fails(supervised_op(rig, exec_op(TEXTS("/usr/bin/true"))).outcome, REASON_HASH_MISMATCH,
                 "do not match");
}

Test(workspace, a_lost_tree_is_asked_for_and_false_bytes_are_refused) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const Json *cat = exec_op(TEXTS("/usr/bin/cat", "input/a"));
    supervised_put(rig, "input/a", BYTES("true"));
    supervised_output(rig, cat);
    supervised_restart(rig, SIGTERM);
    cr_assert_eq(supervised_op(rig, cat).end, FRAME_NEED_WORKSPACE);

    Hash hash = hash_of(BYTES("true"));
    Bytes *blob = map_get(rig->blobs, hash_bytes(&hash));
    *blob = BYTES("fake");
    rig->sent = workspace_empty_hash();
    assert_fails(supervised_op(rig, cat).outcome, REASON_HASH_MISMATCH, "input/a");
    *blob = BYTES("true");
    rig->sent = workspace_empty_hash();
    cr_assert_str_eq(supervised_output(rig, cat), "true");

    const Json *copy = json("{'op':'artifact_write','args':{'path':'output/b','contentRef':'art_1'}}");
    rig->grant.content_hash = hash;
    rig->grant.content_size = 4;
    *blob = BYTES("fake");
    assert_fails(supervised_op(rig, copy).outcome, REASON_HASH_MISMATCH, "contentRef");
    cr_assert_null(supervised_file(rig, "output/b"));
    *blob = BYTES("true");
    assert_ok(supervised_op(rig, copy).outcome);
    cr_assert_str_eq(supervised_file(rig, "output/b"), "true");
}

Test(workspace, listing_and_reading_go_by_pages) {
    Supervised *rig = supervised_start((Texts){0}, false);
    for (int i = 0; i < 1005; i++)
        supervised_put(rig, format("input/%d/%04d", i / 500, i), BYTES("żółw"));
    Json *page = supervised_op(rig, json("{'op':'artifact_list','args':{}}")).result;
    cr_assert_eq(json_count(json_get(page, "entries")), 1000);
    page = supervised_op(rig,
                         json("{'op':'artifact_list','args':{'cursor':'%s'}}", text_at(page, "/nextCursor")))
               .result;
    cr_assert_eq(json_count(json_get(page, "entries")), 5);
    assert_json(json_find(page, "/entries/0"), "{'path':'input/2/1000','size':7,'contentHash':'%s'}",
                hash_text(hash_of(BYTES("żółw"))).text);
    assert_json(page, "{'nextCursor':null}");
    rig->grant.max_output_bytes = 5;
    assert_json(supervised_op(rig, json("{'op':'artifact_read','args':{'path':'input/0/0000'}}")).result,
                "{'content':'żó','truncated':true,'nextOffset':4,'size':7}");
}
