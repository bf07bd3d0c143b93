#include "tests/support/supervised.h"

TestSuite(renames, .fini = supervised_finish);

static void earlier_folders_are_renamed(Supervised *rig) {
    const char *files[] = {"a/f", "a/deep/er/g", "b/f", "c/c", "d/d", "e/f", "full/f"};
    for (size_t i = 0; i < COUNT(files); i++)
        supervised_put(rig, format("output/%s", files[i]), bytes_of(files[i]));
    Served served = supervised_op(
        rig,
        PYTHON("import ctypes, errno, os\n"
               "def refusal(*paths):\n"
               "    try: os.rename(*paths)\n"
               "    except OSError as e: return errno.errorcode[e.errno]\n"
               "os.chdir('output')\n"
               "held = open('a/f', 'a'); os.chmod('a/deep', 0o500); os.utime('a/deep', (5, 5))\n"
               "os.rename('a/', '/workspace/outputs/moved')\n"
               "held.write('+'); held.close()\n"
               "deep = os.stat('moved/deep'); assert (deep.st_mode & 0o777, deep.st_mtime) == (0o500, 5)\n"
               "os.rename('b', 'b', src_dir_fd=os.open('.', 0), dst_dir_fd=os.open('moved', 0))\n"
               "assert ctypes.CDLL(None).renameat2(-100, b'c', -100, b'd', 2) == 0\n"
               "print(refusal('e', 'full'), refusal('e', 'e/in'), refusal('e', '../tmp/e'),\n"
               "      refusal('none', 'x'), *sorted(os.listdir()))"));
    assert_json(served.result,
                "{'stderr':'','stdout':'ENOTEMPTY EINVAL EXDEV ENOENT c d e full moved\\n','violations':[]}");
    cr_assert_str_eq(
        supervised_output(rig, PYTHON("import glob\n"
                                      "for p in sorted(glob.glob('output/**/[c-g]', recursive=True)):\n"
                                      "    if p.count('/') > 1: print(p[7:], open(p).read())")),
        "c/d d/d\nd/c c/c\ne/f e/f\nfull/f full/f\nmoved/b/f b/f\nmoved/deep/er/g a/deep/er/g\n"
        "moved/f a/f+\n");
}

Test(renames, earlier_folders_are_renamed) {
    earlier_folders_are_renamed(supervised_start((Texts){0}, false));
}

Test(renames, earlier_folders_are_renamed_without_root) {
    earlier_folders_are_renamed(supervised_start((Texts){0}, true));
}

Test(renames, earlier_folders_are_renamed_when_seccomp_only_logs) {
    earlier_folders_are_renamed(supervised_start(TEXTS("--seccomp-log"), false));
}

/* The watcher tells the writer when the shell has begun to empty the folder. */
static const char *renamed_while_writing(const char *name) {
    Supervised *rig = supervised_start((Texts){0}, false);
    for (int i = 0; i < 1000; i++)
        supervised_put(rig, format("output/a/%d", i), BYTES("old"));
    return supervised_output(
        rig,
        PYTHON(format("import ctypes, glob, os, struct, threading\n"
                      "libc = ctypes.CDLL(None); os.chdir('output'); MOVED_FROM = 0x40\n"
                      "watcher = libc.inotify_init(); libc.inotify_add_watch(watcher, b'a', MOVED_FROM)\n"
                      "def write():\n"
                      "    moved = os.read(watcher, 32)[16:].rstrip(b'\\0').decode()\n"
                      "    try: open('a/' + %s, 'a').write('new')\n"
                      "    except FileNotFoundError: open('b/' + %s, 'a').write('new')\n"
                      "writer = threading.Thread(target=write); writer.start()\n"
                      "os.rename('a', 'b'); writer.join()\n"
                      "text = ''.join(open(path).read() for path in glob.glob('b/*'))\n"
                      "print(os.listdir(), text.count('old'), text.count('new'))",
                      name, name)));
}

Test(renames, a_file_that_is_made_meanwhile_goes_along) {
    cr_assert_str_eq(renamed_while_writing("'late'"), "['b'] 1000 1\n");
}

Test(renames, a_file_that_is_appended_to_meanwhile_is_whole) {
    cr_assert_str_eq(renamed_while_writing("moved"), "['b'] 1000 1\n");
}

Test(renames, a_stopped_process_stays_so_and_the_others_go_on) {
    Supervised *rig = supervised_start((Texts){0}, true);
    supervised_put(rig, "output/a/f", BYTES("f"));
    cr_assert_str_eq(
        supervised_output(
            rig,
            PYTHON("import os, signal\n"
                   "from subprocess import PIPE, Popen\n"
                   "held, free = (Popen('cat', stdin=PIPE, stdout=PIPE) for _ in 'ab')\n"
                   "held.send_signal(signal.SIGSTOP); os.waitpid(held.pid, os.WUNTRACED)\n"
                   "os.rename('output/a', 'output/b')\n"
                   "print(free.communicate(b'on')[0], os.waitpid(held.pid, os.WCONTINUED | os.WNOHANG))")),
        "b'on' (0, 0)\n");
}

Test(renames, one_that_finds_no_room_moves_nothing) {
    Supervised *rig = supervised_start((Texts){0}, false);
    for (int i = 0; i < 40; i++)
        supervised_put(rig, format("output/a/%d/%d", i / 8, i), bytes_of(format("%65536d", i)));
    const Json *rename =
        PYTHON("import errno, os\n"
               "def tree(): return sorted((d, sorted(fs)) for d, _, fs in os.walk('output'))\n"
               "before = tree()\n"
               "try: os.rename('output/a', 'output/b'); print('renamed')\n"
               "except OSError as e: print(e.errno in (errno.ENOSPC, errno.EDQUOT), tree() == before)");
    Limits roomy = rig->grant.limits;
    rig->grant.limits.workspace_output_max_bytes = MIB;
    cr_assert_str_eq(supervised_output(rig, rename), "True True\n");
    for (int files = 10; files < 16; files++) {
        rig->grant.limits = roomy;
        rig->grant.limits.workspace_files_max = files;
        cr_assert_str_eq(supervised_output(rig, rename), "True True\n", "with room for %d files", files);
    }
    rig->grant.limits = roomy;
    cr_assert_str_eq(supervised_output(rig, rename), "renamed\n");
    cr_assert_str_eq(supervised_file(rig, "output/b/4/39"), format("%65536d", 39));
}
