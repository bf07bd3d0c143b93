/* Links, folders, modes and times, from op to op. */
#include "tests/support/command.h"
#include "tests/support/supervised.h"

#include <sys/stat.h>

TestSuite(entries, .fini = supervised_finish);

static void modes_and_times_hold(Supervised *rig) {
    supervised_output(rig,
                      PYTHON("import os\n"
                             "os.chdir('output'); os.mkdir('sealed')\n"
                             "for name, mode in [('private', 0o600), ('fixed', 0o444), ('sealed/none', 0)]:\n"
                             "    open(name, 'w').write('old'); os.chmod(name, mode | 0o4000)\n"
                             "os.link('sealed/none', 'twin'); os.symlink('private', 'link')\n"
                             "os.utime('private', ns=(0, -1500000001)); os.utime('sealed', (7, 7))\n"
                             "os.utime('link', (9, 9), follow_symlinks=False); os.chmod('sealed', 0o500)"));
    cr_assert_str_eq(
        supervised_output(
            rig,
            PYTHON("import os\n"
                   "os.chdir('output'); os.rename('private', 'renamed')\n"
                   "for name in ['fixed', 'sealed/new']:\n"
                   "    try: open(name, 'w')\n"
                   "    except PermissionError: print('EACCES', end=' ')\n"
                   "print(*(os.lstat(name).st_mtime_ns for name in ['renamed', 'sealed', 'link']),\n"
                   "      *(oct(os.stat(name).st_mode) for name in ['renamed', 'sealed/none', 'twin']))")),
        "EACCES EACCES -1500000001 7000000000 9000000000 0o100600 0o100000 0o100000\n");
    cr_assert_eq(supervised_entry(rig, "output/renamed")->mode, 0600);
    const char *write = "{'op':'artifact_write','args':{'path':'output/%s','content':'new'}}";
    assert_fails(supervised_op(rig, json(write, "fixed")).outcome, REASON_PATH_NOT_WRITABLE, "permissions");
    assert_fails(supervised_op(rig, json(write, "sealed/a/b")).outcome, REASON_PATH_NOT_WRITABLE,
                 "permissions");
    assert_ok(supervised_op(rig, json(write, "renamed")).outcome);
    cr_assert_eq(supervised_entry(rig, "output/renamed")->mode, 0600);
    cr_assert_str_eq(supervised_file(rig, "output/fixed"), "old");
}

Test(entries, modes_and_times_hold) {
    modes_and_times_hold(supervised_start((Texts){0}, false));
}

Test(entries, modes_and_times_hold_without_root) {
    modes_and_times_hold(supervised_start((Texts){0}, true));
}

/* No gateway sends these, so this is the supervisor's own defence. */
Test(entries, nothing_is_written_through_a_link_in_a_delta) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *outside = scratch_folder();
    const char *canary = write_file(outside, "canary", "of the host");
    cr_assert(chmod(outside, 0777) == 0);
    const Json *op = exec_op(TEXTS("/usr/bin/true"));
    supervised_change(rig, (WorkspaceEntry){"output/door", .kind = ENTRY_LINK, .mode = WORKSPACE_MODE_LINK,
                                            .target = outside});
    const WorkspaceEntry beneath[] = {
        {"output/door/canary", hash_of(BYTES("")), .mode = 0},
        {"output/door/folder", .kind = ENTRY_FOLDER},
        {"output/door/deep/link", .kind = ENTRY_LINK, .mode = WORKSPACE_MODE_LINK, .target = "x"},
    };
    for (size_t i = 0; i < COUNT(beneath); i++) {
        supervised_drop_run(rig);
        supervised_output(rig, op);
        supervised_change(rig, beneath[i]);
        assert_fails(supervised_op(rig, op).outcome, REASON_SANDBOX_UNAVAILABLE, "output/door/");
        supervised_change(rig, (WorkspaceEntry){beneath[i].path, .deleted = true});
    }
    cr_assert_str_eq(run("ls", "-A", outside).out, "canary\n");
    cr_assert_str_eq(read_file(canary), "of the host");
}

Test(entries, a_locked_folder_reaches_an_op_that_runs_beside_another) {
    Supervised *rig = supervised_start((Texts){0}, false);
    for (int i = 0; i < 20; i++)
        supervised_put(rig, format("output/locked/%d", i), BYTES("inside"));
    supervised_change(rig, (WorkspaceEntry){"output/locked", .kind = ENTRY_FOLDER, .mode = 0});
    rig->grant.live = true;
    Exchange *slow = exchange_prepare(rig, PYTHON("import time; print('up', flush=True); time.sleep(300)"));
    exchange_send(slow);
    exchange_await_output(slow, "up");
    supervised_put(rig, "input/new", BYTES("new"));
    cr_assert_str_eq(supervised_output(rig, PYTHON("import os; os.chmod('output/locked', 0o700)\n"
                                                   "print(open('output/locked/19').read())")),
                     "inside\n");
    assert_ok(frame_send(test_loop(), slow->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    assert_fails(exchange_finish(slow).outcome, REASON_CANCELLED, "");
}

/* play() makes one round of random changes and returns their errnos; look() describes a tree. */
static const char *const game =
    "import os, random, shutil, stat\n"
    "def play(root, seed):\n"
    "    dice, errors = random.Random(seed), []\n"
    "    def path(): return '/'.join([root, *dice.choices('abc', k=dice.choice([1, 1, 2, 2, 3]))])\n"
    "    def write(p):\n"
    "        os.makedirs(os.path.dirname(p), exist_ok=True)\n"
    "        with open(p, 'a') as f: f.write(str(dice.random()))\n"
    "    def rename(p): os.rename(p, path())\n"
    "    def link(p): os.symlink(dice.choice(['a', 'b/c', '/none']), p)\n"
    "    def chmod(p): os.chmod(p, dice.choice([0, 0o300, 0o444, 0o555, 0o700, 0o700, 0o755, 0o777]))\n"
    "    def date(p): os.utime(p, ns=(0, dice.randrange(-10**18, 10**18)), follow_symlinks=False)\n"
    "    def erase(p): look(p, unlock=True); shutil.rmtree(p)\n"
    "    for _ in range(25):\n"
    "        try: dice.choice([write, write, os.remove, erase, os.makedirs, rename, rename, link, chmod, "
    "date,\n"
    "                          lambda p: os.truncate(p, 3)])(path())\n"
    "        except OSError as e: errors.append(e.errno)\n"
    "    return errors\n"
    "def look(p, times=True, unlock=False):\n"
    "    try:\n"
    "        s = os.lstat(p); seen = [stat.filemode(s.st_mode), times and s.st_mtime_ns]\n"
    "        if stat.S_ISLNK(s.st_mode): return seen + [os.readlink(p)]\n"
    "        if unlock: os.chmod(p, 0o700)\n"
    "        if stat.S_ISREG(s.st_mode): return seen + [s.st_size, os.access(p, os.R_OK) and "
    "open(p).read()]\n"
    "        return seen + [os.access(p, os.R_OK) and inside(p, times, unlock)]\n"
    "    except PermissionError: return None\n"
    "def inside(p, *how): return {name: look(p + '/' + name, *how) for name in sorted(os.listdir(p))}\n";

/* Each op finds the tree, times and all, as the one before left it. The last plays every round again in a
 * plain folder, which must give the same errors and the same tree. */
static void random_changes_last_exactly(Supervised *rig, int first_seed) {
    enum { ROUNDS = 25 };
    const char *left = "{}";
    for (int seed = first_seed; seed < first_seed + ROUNDS; seed++) {
        if (seed % 8 == 7)
            supervised_drop_run(rig);
        const char *code = format("%sfound = inside('output'); assert found == %s, found\n"
                                  "print(play('output', %d), file=open('logs/errors', 'a'))\n"
                                  "print(inside('output'), end='')",
                                  game, left, seed);
        left = supervised_output(rig, PYTHON(code));
    }
    supervised_output(
        rig, PYTHON(format("%sos.mkdir('/tmp/plain')\n"
                           "for seed, errors in enumerate(open('logs/errors'), %d):\n"
                           "    plain = play('/tmp/plain', seed)\n"
                           "    assert plain == eval(errors), (seed, plain, errors)\n"
                           "assert inside('/tmp/plain', False, True) == inside('output', False, True) != {}",
                           game, first_seed)));
}

Test(entries, random_changes_last_exactly) {
    random_changes_last_exactly(supervised_start((Texts){0}, false), 0);
}

Test(entries, random_changes_last_exactly_without_root) {
    random_changes_last_exactly(supervised_start((Texts){0}, true), 1000);
}
