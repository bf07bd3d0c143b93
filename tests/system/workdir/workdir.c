/* `capgate mcp --workdir`, and `capgate workdir`. */
#include "tests/system/workdir/folder.h"

Test(workdir, edits_go_both_ways_and_can_be_shown_and_undone) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    cr_assert_eq(chmod(write_file(folder, "q3 報告.csv", "a\nb\n"), 0640), 0);
    write_file(folder, "old/notes", "stale\n");
    const char *gone = write_file(folder, "gone", "x");
    Background *server = stack_background(stack, TEXTS("mcp", "--workdir", folder));
    cr_assert_str_eq(listing(server), "['gone', 'old/notes', 'q3 報告.csv']");

    write_file(folder, "q3 報告.csv", "a\nc\n");
    cr_assert_eq(unlink(gone), 0);
    python(server, "import os, shutil\nassert not os.path.exists('gone')\n"
                   "open('q3 報告.csv', 'a').write('agent\\n')\n"
                   "shutil.rmtree('old'); open('old', 'w').write('a file now\\n')");
    call(server, "artifact_write", "{'path':'output/new/summary','content':'done\\n'}");
    cr_assert_str_eq(read_file(in(folder, "q3 報告.csv")), "a\nc\nagent\n");
    cr_assert_str_eq(read_file(in(folder, "old")), "a file now\n");
    cr_assert_str_eq(read_file(in(folder, "new/summary")), "done\n");
    struct stat status;
    cr_assert(stat(in(folder, "q3 報告.csv"), &status) == 0 && (status.st_mode & 0777) == 0640);

    const char *diff = capgate(stack, "workdir", "diff", folder).out;
    assert_mentions(diff, "--- a/q3 報告.csv\n+++ b/q3 報告.csv\n@@ -1,2 +1,3 @@\n a\n c\n+agent\n");
    assert_mentions(diff, "--- a/old/notes\n+++ /dev/null\n");
    assert_json(capgate(stack, "workdir", "diff", folder, "--last", "--json").lines,
                "[{'path':'new/summary','change':'added'}]");

    assert_exit(capgate(stack, "workdir", "undo", folder), 0);
    cr_assert(!file_exists(in(folder, "new")));
    cr_assert_str_eq(listing(server), "['old', 'q3 報告.csv']");
    assert_exit(capgate(stack, "workdir", "undo", folder, "--all"), 0);
    cr_assert_str_eq(read_file(in(folder, "q3 報告.csv")), "a\nc\n");
    cr_assert_str_eq(read_file(in(folder, "old/notes")), "stale\n");
    cr_assert_str_eq(listing(server), "['old/notes', 'q3 報告.csv']");

    call(server, "artifact_write", "{'path':'output/old/notes','content':'agent'}");
    write_file(folder, "old/notes", "mine");
    Ran ran = capgate(stack, "workdir", "undo", folder);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "old/notes was edited since");
    cr_assert_str_eq(read_file(in(folder, "old/notes")), "mine");
}

Test(workdir, a_conflict_overwrites_neither_side) {
    Stack *stack = stack_org(NULL, writes_need_approval);
    const char *folder = scratch_folder();
    write_file(folder, "a", "start");
    Background *server = stack_background(stack, TEXTS("mcp", "--workdir", folder));
    background_send(server, call_message(1, "artifact_write", "{'path':'output/a','content':'agent'}"));
    const char *approval = stack_await_approval(stack);
    write_file(folder, "a", "human");
    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    assert_mentions(text_at(background_json(server), "/result/structuredContent/notes/0"), "Conflict");

    Texts names = {0};
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, folder, &names));
    cr_assert_eq(names.count, 2);
    cr_assert_str_eq(read_file(in(folder, "a")), "human");
    cr_assert_str_eq(read_file(in(folder, names.items[1])), "agent");
    assert_json(call(server, "artifact_read", "{'path':'output/a'}"),
                "{'structuredContent':{'result':{'content':'human'}}}");
    cr_assert_str_eq(listing(server), "['a']");
}

Test(workdir, secrets_stay_out_and_nothing_is_written_outside) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *elsewhere = scratch_folder();
    Texts hidden =
        TEXTS(".env", "app/.ENV.local", ".git/config", "tls/server.key", "private/plan", "bad\xff");
    for (size_t i = 0; i < hidden.count; i++)
        write_file(folder, hidden.items[i], "secret");
    write_file(folder, "renamed.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    write_file(folder, "shared", "x");
    write_file(folder, ".env.example", "x");
    cr_assert_eq(symlink(elsewhere, in(folder, "folder-link")), 0);
    cr_assert_eq(symlink(write_file(elsewhere, "target", "outside"), in(folder, "file-link")), 0);
    cr_assert_eq(mkfifo(in(folder, "fifo"), 0600), 0);
    Background *server = stack_background(
        stack, TEXTS("mcp", "--workdir", folder, "--exclude", "private/", "--include", ".env.example"));
    cr_assert_str_eq(listing(server), "['.env.example', 'file-link', 'folder-link', 'shared']");

    Json *result = python(
        server, "import os\n"
                "os.remove('folder-link')\n"
                "for name in '.env .git/hooks/pre-commit folder-link/planted renamed.txt ok'.split():\n"
                "    os.makedirs(os.path.dirname('./' + name), exist_ok=True)\n"
                "    open(name, 'w').write('agent')");
    assert_mentions(notes_of(result), "output/.env was not copied");
    assert_mentions(notes_of(result), "output/.git was not copied");
    assert_mentions(notes_of(result), "output/renamed.txt stands");
    cr_assert(S_ISLNK(status_of(in(folder, "folder-link")).st_mode));
    cr_assert_str_eq(read_file(in(folder, "ok")), "agent");
    cr_assert_str_eq(read_file(in(folder, ".env")), "secret");
    assert_mentions(read_file(in(folder, "renamed.txt")), "PRIVATE KEY");
    cr_assert_str_eq(read_file(in(elsewhere, "target")), "outside");
    cr_assert(!file_exists(in(folder, ".git/hooks")) && !file_exists(in(elsewhere, "planted")));
    cr_assert_null(json_get(python(server, "pass"), "notes"));
}

Test(workdir, a_file_that_is_held_back_holds_up_nothing_else) {
    Stack *stack = stack_org(NULL, "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv']}},"
                                   "{'id':'closed','effect':'deny',"
                                   "'when':{'op':['artifact_read'],'path':['output/closed']}}]}");
    const char *folder = scratch_folder();
    Background *server = stack_background(stack, TEXTS("mcp", "--workdir", folder));
    Json *result = python(server, "for name in 'closed', 'ok': open(name, 'w').write('agent')");
    assert_mentions(text_at(result, "/notes/0"), "output/closed was not copied");
    result = python(server, "open('made', 'w').write('-----BEGIN PRIVATE KEY-----')");
    cr_assert_eq(json_count(json_get(result, "notes")), 1, "%s", shown(result));
    assert_mentions(text_at(result, "/notes/0"), "output/made was not copied");
    cr_assert_str_eq(listing(server), "['closed', 'made', 'ok']");
    cr_assert_str_eq(read_file(in(folder, "ok")), "agent");
    cr_assert(!file_exists(in(folder, "closed")) && !file_exists(in(folder, "made")));
}

Test(workdir, the_deployments_own_folder_is_never_shared) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    Stack inside = {in(folder, "state [1]"), stack->org};
    Json *elsewhere = json_clone(test_arena(), stack->context);
    json_remove(elsewhere, "databaseUrl");
    write_file(inside.directory, "context.json", shown(elsewhere));
    assert_exit(capgate(&inside, "runner", "build"), 0);
    write_file(folder, "shared", "x");
    cr_assert_str_eq(listing(stack_background(&inside, TEXTS("mcp", "--workdir", folder, "--include", "*"))),
                     "['shared']");
    assert_exit(capgate(&inside, "mcp", "--workdir", inside.directory), 2);
}

static const char *tree_code = "import os, sys\n"
                               "top = sys.argv[1] if sys.argv[1:] else '.'\n"
                               "print(sorted((os.path.relpath(d, top), n, open(d + '/' + n).read()) for d, "
                               "_, f in os.walk(top) for n in f),\n"
                               "      sorted(os.path.relpath(d, top) for d, _, _ in os.walk(top)))";

/* Few names, so that files and folders keep taking each other's places. */
static const char *edit_code(uint64_t seed, const char *top) {
    return format("import os, random, shutil\n"
                  "r = random.Random(%lu); os.chdir('%s')\n"
                  "for _ in range(4):\n"
                  "    parts = r.choices('ab', k=r.randint(1, 3))\n"
                  "    for depth in range(1, len(parts) + 1):\n"
                  "        path = '/'.join(parts[:depth])\n"
                  "        if os.path.isfile(path): os.remove(path)\n"
                  "    shutil.rmtree(path, ignore_errors=True)\n"
                  "    kind = r.choice(['file', 'file', 'folder', 'nothing'])\n"
                  "    if kind != 'nothing': os.makedirs(path if kind == 'folder' else os.path.dirname(path) "
                  "or '.', exist_ok=True)\n"
                  "    if kind == 'file': open(path, 'w').write(str(r.random()))\n",
                  seed, top);
}

Test(workdir, after_edits_by_turns_both_sides_hold_the_same_tree) {
    const char *folder = scratch_folder();
    Background *server = stack_background(stack_org(NULL, NULL), TEXTS("mcp", "--workdir", folder));
    for (uint64_t seed = 0; seed < 20; seed++) {
        if (seed % 2)
            assert_exit(run("/usr/bin/python3", "-c", edit_code(seed, folder)), 0);
        const char *before = run("/usr/bin/python3", "-c", tree_code, folder).out;
        Json *result = python(server, seed % 2 ? tree_code : format("%s%s", edit_code(seed, "."), tree_code));
        const char *after = run("/usr/bin/python3", "-c", tree_code, folder).out;
        cr_assert_null(json_get(result, "notes"), "seed %lu: %s", seed, shown(result));
        cr_assert_str_eq(text_at(result, "/result/stdout"), after, "seed %lu: %s and %s", seed,
                         text_at(result, "/result/stdout"), after);
        cr_assert(seed % 2 == 0 || text_equal(before, after), "seed %lu changed the person's edits", seed);
    }
}
