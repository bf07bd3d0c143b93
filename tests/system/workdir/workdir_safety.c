/* A shared folder loses nothing: files in use, changes that cannot land, crashes, and servers that overlap.
 */
#include "lib/wire/hash.h"
#include "tests/system/workdir/folder.h"

#include <signal.h>
#include <stdio.h>

Test(workdir_safety, faults_at_any_point_of_a_sync_lose_nothing) {
    Stack *stack = stack_org(NULL, NULL);
    const char *rounds = getenv("CAPGATE_CRASH_ROUNDS"), *seed = getenv("CAPGATE_CRASH_SEED");
    Ran ran = run_program(
        TEXTS("unshare", "--user", "--map-root-user", "--mount", "/usr/bin/python3",
              source_path("tests/system/workdir/crash.py"), build_path("cmd/capgate"), scratch_folder(),
              seed ? seed : "0", rounds ? rounds : "27"),
        TEXTS(format("CAPGATE_DIR=%s", stack->directory), format("CAPGATE_ORG=%s", stack->org)), NULL);
    size_t size = strlen(ran.err);
    cr_assert_eq(ran.exit_code, 0, "%s", ran.err + (size > 5000 ? size - 5000 : 0));
    cr_log_info("%s", ran.out);
    cr_assert_gt(int_at(ran.lines, "/0/kill in a journal"), 0);
    cr_assert_gt(int_at(ran.lines, "/0/conflict copies"), 0);
    assert_mentions(ran.err, "No space left on device");
}

Test(workdir_safety, a_database_in_use_keeps_its_later_commits) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *database = in(folder, "app.db");
    const char *code =
        "import os, sqlite3, sys\ndb = sqlite3.connect(sys.argv[1], isolation_level=None)\n"
        "db.executescript('pragma journal_mode=wal; create table t(n); insert into t values (0)')\n"
        "print('open'); input()\n"
        "for n in range(100): db.execute('insert into t values (1)')\nos._exit(0)";
    Background *app = background_start(TEXTS("/usr/bin/python3", "-uc", code, database), (Texts){0});
    cr_assert_str_eq(background_line(app), "open");
    Json *result =
        python(serve(stack, folder), "import sqlite3\ndb = sqlite3.connect('app.db')\n"
                                     "assert db.execute('select * from t').fetchall(); db.close()");
    assert_mentions(notes_of(result), "another program has app.db open");
    background_send(app, "go");
    assert_exit(background_finish(app, 0), 0);
    assert_exit(capgate(stack, "workdir", "undo", folder), 0);
    const char *count =
        "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('select count(*) from t'))";
    cr_assert_str_eq(run("/usr/bin/python3", "-c", count, database).out, "(101,)\n");
}

Test(workdir_safety, a_file_in_use_is_neither_replaced_nor_removed_nor_undone) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *path = write_file(folder, "log", "start\n");
    int log = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    Background *server = serve(stack, folder);
    assert_mentions(notes_of(python(server, "open('log', 'a').write('agent\\n')")),
                    "another program has log open");
    assert_ok(fd_write_all(log, BYTES("app\n")));
    cr_assert_str_eq(conflict_copy(folder, "log"), "start\nagent\n");
    assert_mentions(notes_of(python(server, "os.remove('log')")), "It was not removed");
    python(server, "open('log-journal', 'w').write('stale')");
    cr_assert_not(file_exists(in(folder, "log-journal")));
    cr_assert_str_eq(read_file(path), "start\napp\n");

    close(log);
    cr_assert_str_eq(notes_of(python(server, "open('log', 'a').write('again\\n')")), "");
    log = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    assert_mentions(capgate(stack, "workdir", "undo", folder).err, "another program has log open");
    cr_assert_str_eq(read_file(path), "start\napp\nagain\n");
    close(log);
    assert_exit(capgate(stack, "workdir", "undo", folder), 0);
    cr_assert_str_eq(read_file(path), "start\napp\n");
}

Test(workdir_safety, an_original_stays_when_its_successor_cannot_land) {
    const char *folder = scratch_folder();
    write_file(folder, "Talk.pptx", "slides");
    write_file(folder, "notes", "first");
    write_file(folder, "lib/code.js", "code");
    Background *server = serve(stack_org(NULL, NULL), folder);
    assert_mentions(notes_of(python(server, "os.rename('Talk.pptx', 'Talk.key')")), "nothing was removed");
    python(server, "os.rename('notes', 'notes.pem'); open('notes', 'w').write('second')");
    python(server, "os.rename('lib', 'node_modules')");
    python(server, "os.remove('lib/code.js'); os.rmdir('lib'); os.symlink('/etc', 'lib')");
    cr_assert_str_eq(read_file(in(folder, "Talk.pptx")), "slides");
    cr_assert_str_eq(read_file(in(folder, "notes")), "first");
    cr_assert_str_eq(conflict_copy(folder, "notes"), "second");
    cr_assert_str_eq(read_file(in(folder, "lib/code.js")), "code");
    /* Packages are expected to stay behind, and hold nothing up. */
    python(server, "open('node_modules/more.js', 'w').write('more'); os.remove('Talk.pptx')");
    cr_assert_not(file_exists(in(folder, "Talk.pptx")));
}

Test(workdir_safety, undo_takes_back_the_last_change_of_any_server) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    Background *first = serve(stack, folder);
    python(first, "open('a1', 'w')");
    Background *second = serve(stack, folder);
    python(second, "open('b', 'w')");
    python(first, "open('a2', 'w')");
    assert_exit(capgate(stack, "workdir", "undo", folder), 0);
    cr_assert_str_eq(names_in(folder), "a1 b");
    assert_exit(capgate(stack, "workdir", "undo", folder), 0);
    cr_assert_str_eq(listing(second), "['a1']");
    cr_assert_str_eq(listing(first), "['a1']");
}

Test(workdir_safety, a_history_of_the_first_release_can_be_undone) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *base = scratch_folder();
    Hash before = hash_of(BYTES("before")), after = hash_of(BYTES("after"));
    const char *session = format("%s/%.24s/session_01", base, hash_hex(hash_of(bytes_of(folder))).text);
    write_file(session, hash_hex(before).text, "before");
    write_file(session, hash_hex(after).text, "after");
    write_file(session, "00000002.jsonl",
               quoted("{'path':'a','before':'%s','after':'%s','modeBefore':384,'modeAfter':420}\n",
                      hash_text(before).text, hash_text(after).text));
    const char *path = write_file(folder, "a", "after");
    assert_mentions(capgate(stack, "workdir", "diff", folder, "--history-dir", base).out, "-before");
    assert_exit(capgate(stack, "workdir", "undo", folder, "--history-dir", base), 0);
    cr_assert_str_eq(read_file(path), "before");
    cr_assert_eq(status_of(path).st_mode & 0777, 0600);
}

Test(workdir_safety, a_large_files_history_costs_about_what_changed) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *base = scratch_folder(), *original = in(scratch_folder(), "big");
    const char *make = "import random, sys\nfor p in sys.argv[1:]: open(p, "
                       "'wb').write(random.Random(1).randbytes(12 << 20))";
    assert_exit(run("/usr/bin/python3", "-c", make, in(folder, "big"), original), 0);
    Background *server = serve(stack, folder, "--history-dir", base);
    python(server, "open('big', 'a').write('one')");
    python(server, "os.rename('big', 'moved')");
    python(server, "open('moved', 'a').write('two')");
    cr_assert_lt(strtol(run("du", "-sk", base).out, NULL, 10), 3 * 1024);
    assert_exit(capgate(stack, "workdir", "undo", folder, "--all", "--history-dir", base), 0);
    cr_assert_str_eq(names_in(folder), "big");
    assert_exit(run("cmp", in(folder, "big"), original), 0);
}

Test(workdir_safety, a_folder_that_was_replaced_stops_the_work) {
    const char *top = scratch_folder(), *folder = in(top, "w");
    write_file(folder, "a", "x");
    Background *server = serve(stack_org(NULL, NULL), folder);
    cr_assert_str_eq(listing(server), "['a']");
    cr_assert(rename(folder, in(top, "w.old")) == 0 && mkdir(folder, 0755) == 0);
    Json *result = call(server, "artifact_write", "{'path':'output/b','content':'x'}");
    assert_json(result, "{'isError':true}");
    assert_mentions(text_at(result, "/structuredContent/message"), "moved, removed or replaced");
    cr_assert_str_eq(names_in(in(top, "w.old")), "a");
    cr_assert_str_eq(names_in(folder), "");
}

Test(workdir_safety, finished_work_is_saved_when_the_client_leaves_during_a_call) {
    Stack *stack = stack_org(NULL, NULL);
    int signals[] = {0, SIGTERM};
    for (size_t i = 0; i < COUNT(signals); i++) {
        const char *out = scratch_folder(), *code = sleeper_code();
        Background *server = stack_background(stack, TEXTS("mcp", "--out", out, "--answer-within", "300ms"));
        await_call(server, "artifact_write", "{'path':'output/done','content':'kept'}");
        call(server, "exec_argv", python_arguments(code));
        assert_eventually(sleeper_is_running(code));
        assert_exit(background_finish(server, signals[i]), 0);
        cr_assert_str_eq(read_file(in(out, "done")), "kept");
    }
}
