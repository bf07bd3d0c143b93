#include "tests/support/command.h"
#include "tests/support/supervised.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(confinement, .fini = supervised_finish);

static void nothing_is_inherited(Supervised *rig) {
    rig->grant.env = (TextPairs){&(TextPair){"COLOUR", "teal"}, 1};
    Served served = supervised_op(
        rig,
        PYTHON("import glob, os, signal, socket\n"
               "print(*sorted(os.environ), os.environ['RUN_ID'], os.environ['COLOUR'])\n"
               "print(sorted(os.listdir('/proc/self/fd')), [p for p in os.listdir('/proc') if p.isdigit()])\n"
               "assert os.path.samefile('/dev/stdin', '/dev/null')\n"
               "print(os.getuid(), socket.gethostname(), socket.if_nameindex(), oct(os.umask(0)))\n"
               "print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGTERM))\n"
               "print(*[f'{at}/{file}' for at, _, files in os.walk('/sys') for file in files],\n"
               "      len(glob.glob('/sys/devices/system/cpu/cpu*')) > max(os.sched_getaffinity(0)))\n"
               "for hidden in ['/proc/1/environ', '/proc/1/fd/3', '/proc/1/mem', '/etc/shadow', '/root', "
               "'/sys/fs']:\n"
               "    try: open(hidden)\n"
               "    except OSError as e: print(e.errno, end=' ')"));
    cr_assert_str_eq(text_at(served.result, "/stdout"), "COLOUR HOME LANG PATH RUN_ID TMPDIR run_1 teal\n"
                                                        "['0', '1', '2', '3'] ['1', '2']\n"
                                                        "1000 sandbox [(1, 'lo')] 0o22\n"
                                                        "set() 0\n"
                                                        "/sys/devices/system/cpu/online True\n"
                                                        "13 13 13 2 2 2 ");
    Bytes python;
    assert_ok(file_read(test_arena(), "/usr/bin/python3", GIB, &python));
    assert_json(
        served.evidence,
        "{'executableHash':'%s','image':null,'exitCode':0,'denialReason':null,"
        "'observed':{'namespaces':['user','mount','pid','ipc','uts','net','cgroup'],"
        "'capabilities':'0000000000000000','noNewPrivs':true,'seccomp':'enforce','rootReadOnly':true},"
        "'cleanup':{'cgroupKilled':false}}",
        hash_text(hash_of(python)).text);
}

Test(confinement, nothing_is_inherited) {
    nothing_is_inherited(supervised_start((Texts){0}, false));
}

Test(confinement, nothing_is_inherited_without_root) {
    nothing_is_inherited(supervised_start((Texts){0}, true));
}

/* bwrap sets none of these flags: it takes the tree as the supervisor made it. */
static void each_mount_is_as_planned(Supervised *rig) {
    supervised_put(rig, "input/a", BYTES("a"));
    supervised_put(rig, "output/b", BYTES("b"));
    cr_assert_str_eq(
        supervised_output(
            rig,
            PYTHON("import os\n"
                   "mounts = {l.split()[4]: l.split()[5].split(',') for l in open('/proc/self/mountinfo')}\n"
                   "for flag in ['ro', 'nodev', 'nosuid']:\n"
                   "    print(flag, *sorted(place for place in mounts if flag not in mounts[place]))\n"
                   "print(os.getsid(0), open('/proc/1/stat').read().split()[6])")),
        "ro /proc /runtime/private /runtime/private/pts /tmp /workspace/logs /workspace/output "
        "/workspace/state /workspace/tmp\n"
        "nodev /dev/full /dev/null /dev/random /dev/tty /dev/urandom /dev/zero /runtime/private/pts\n"
        "nosuid\n"
        "2 0\n");
}

Test(confinement, each_mount_is_as_planned) {
    each_mount_is_as_planned(supervised_start((Texts){0}, false));
}

Test(confinement, each_mount_is_as_planned_without_root) {
    each_mount_is_as_planned(supervised_start((Texts){0}, true));
}

Test(confinement, sandboxes_at_once_cannot_see_or_signal_each_other) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.live = true;
    Exchange *first =
        exchange_prepare(rig, PYTHON("import socket, time\n"
                                     "s = socket.socket(socket.AF_UNIX); s.bind('\\0meet'); s.listen()\n"
                                     "open('/dev/shm/mine', 'w'); print('up', flush=True); time.sleep(300)"));
    exchange_send(first);
    exchange_await_output(first, "up");
    Served second = supervised_op(
        rig, PYTHON("import errno, os, socket\n"
                    "assert socket.socket(socket.AF_UNIX).connect_ex('\\0meet') == errno.ECONNREFUSED\n"
                    "assert os.listdir('/dev/shm') == []\n"
                    "os.kill(1, 9)\n"
                    "try: os.kill(-1, 9)\n"
                    "except ProcessLookupError: print('alone')"));
    assert_json(second.result, "{'exitCode':0,'stdout':'alone\\n'}");
    assert_ok(frame_send(test_loop(), first->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    Served survivor = exchange_finish(first);
    assert_fails(survivor.outcome, REASON_CANCELLED, "");
    cr_assert_eq(int_at(survivor.evidence, "/observed/hostUid") !=
                     int_at(second.evidence, "/observed/hostUid"),
                 json_truth(json_find(second.evidence, "/observed/uidDistinct")));
}

#define UNSHARE \
    "import ctypes; libc = ctypes.CDLL(None, use_errno=True); print(libc.unshare(0), ctypes.get_errno())"

Test(confinement, a_denied_call_is_an_errno_and_a_violation) {
    assert_json(supervised_op(supervised_start((Texts){0}, false), PYTHON(UNSHARE)).result,
                "{'stdout':'-1 1\\n','violations':[{'kind':'syscall','name':'unshare'}]}");
}

Test(confinement, log_only_seccomp_allows_it_and_says_so) {
    Served served = supervised_op(supervised_start(TEXTS("--seccomp-log"), false), PYTHON(UNSHARE));
    assert_json(served.result, "{'stdout':'0 0\\n','violations':[]}");
    assert_json(served.evidence, "{'sandboxBackend':'linux-bwrap-dev','observed':{'seccomp':'log'}}");
}

Test(confinement, a_missing_helper_is_named) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const Json *op = PYTHON("import subprocess; subprocess.run(['wc', '-c'], input=b'abc')");
    Json *result = supervised_op(rig, op).result;
    assert_json(result, "{'exitCode':1,'violations':[{'kind':'executable','name':'/usr/bin/wc',"
                        "'reason':'executable_not_allowed'}]}");
    assert_mentions(text_at(result, "/violations/0/message"), "helperExecutables");
    rig->grant.helper_executables = TEXTS("/usr/bin/wc");
    cr_assert_str_eq(supervised_output(rig, op), "3\n");

    rig->grant.helper_executables = rig->grant.allowed_executables = (Texts){0};
    rig->grant.mode = SANDBOX_DANGER_FULL_ACCESS;
    cr_assert_str_eq(supervised_output(rig, op), "3\n");
    rig->grant.environment = ENVIRONMENT_STAGING;
    assert_fails(supervised_op(rig, op).outcome, REASON_GRANT_INVALID, "development only");
}

static void helpers_may_lie_in_the_workspace(Supervised *rig) {
    const Json *make =
        PYTHON("import os, shutil\n"
               "for folder in 'state/bin', 'state/binary', 'output/bin':\n"
               "    os.makedirs(folder); shutil.copy('/usr/bin/wc', folder)\n"
               "open('state/bin/script', 'w').write('#!/bin/sh\\n')\n"
               "os.chmod('state/bin/script', 0o755)\n"
               "os.symlink('/usr/bin/wc', 'state/bin/link'); os.symlink('/usr/bin', 'state/usr')");
    const Json *start =
        PYTHON("import os, shutil, subprocess\n"
               "os.mkdir('state/fresh'); shutil.copy('/usr/bin/wc', 'state'); os.rename('state/wc', "
               "'state/fresh/wc')\n"
               "for program in ['state/bin/wc', 'state/fresh/wc', 'state/binary/wc', 'output/bin/wc',\n"
               "                'state/bin/script', 'state/bin/link', 'state/usr/wc', '/usr/bin/wc']:\n"
               "    try: print(subprocess.check_output([program, '-c'], input=b'abc').decode()[0], end='')\n"
               "    except PermissionError: print('-', end='')\n"
               "shutil.rmtree('state/fresh')");
    supervised_output(rig, make);
    Json *refused = supervised_op(rig, start).result;
    assert_json(refused, "{'stdout':'--------'}");
    assert_mentions(text_at(refused, "/violations/0/message"), "\"/workspace/state\"");
    rig->grant.helper_executables =
        TEXTS("/workspace/state/bin", "/workspace/state/fresh", "/workspace/state/usr");
    cr_assert_str_eq(supervised_output(rig, start), "33------");
}

Test(confinement, helpers_may_lie_in_the_workspace) {
    helpers_may_lie_in_the_workspace(supervised_start((Texts){0}, false));
}

Test(confinement, helpers_may_lie_in_the_workspace_without_root) {
    helpers_may_lie_in_the_workspace(supervised_start((Texts){0}, true));
}

Test(confinement, an_unlisted_program_has_no_side_door) {
    Supervised *rig = supervised_start((Texts){0}, false);
    cr_assert_str_eq(
        supervised_output(
            rig,
            PYTHON("import ctypes, os, shutil\n"
                   "loader = next(l.split()[-1] for l in open('/proc/self/maps') if '/ld-' in l)\n"
                   "shutil.copy('/usr/bin/wc', 'tmp/wc')\n"
                   "memory = os.memfd_create('wc', 0); os.write(memory, open('/usr/bin/wc', 'rb').read())\n"
                   "for dumpable in [1, 0]:\n"
                   "    ctypes.CDLL(None).prctl(4, dumpable, 0, 0, 0)\n"
                   "    for program in ['tmp/wc', loader, memory, f'/proc/self/fd/{memory}',\n"
                   "                    f'/proc/thread-self/fd/{memory}', f'/proc/./self/fd/{memory}']:\n"
                   "        try: os.execve(program, ['wc', '/usr/bin/wc'], {})\n"
                   "        except OSError as e: print(e.errno, end=' ', flush=True)")),
        "13 13 13 13 13 13 13 13 13 13 13 13 ");

    /* The shell's own working folder has a listed program under that name. */
    Json *op =
        PYTHON("import os, subprocess\n"
               "loader = next(l.split()[-1] for l in open('/proc/self/maps') if '/ld-' in l)\n"
               "os.symlink('/usr/bin/true', 'p'); os.chdir('/tmp'); os.symlink(loader, 'p')\n"
               "os.symlink('/proc/self/cwd/p', 'link'); fd = os.open('/usr/bin/true', os.O_PATH)\n"
               "for program in ['/proc/./self/cwd/p', './link', '/proc/self/root/tmp/link',\n"
               "                '/proc/self/root/usr/bin/true', f'/proc/{os.getpid()}/fd/{fd}']:\n"
               "    try: print(subprocess.run([program, '/usr/bin/wc', '/dev/null']).returncode, end=' ')\n"
               "    except PermissionError: print('refused', end=' ')");
    json_set_text(json_get(op, "args"), "cwd", "output");
    cr_assert_str_eq(supervised_output(rig, op), "refused refused refused 0 0 ");
}

Test(confinement, runtime_paths_are_shown_read_only) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *folder = scratch_folder(), *venv = format("%s/venv", folder),
               *python = format("%s/bin/python3", venv);
    assert_exit(run("/usr/bin/python3", "-m", "venv", "--without-pip", venv), 0);
    write_file(folder, "beside", "");
    rig->grant.allowed_executables = TEXTS(python);
    const Json *op = exec_op(TEXTS(python, "-c",
                                   ("import os, sys; open('/tmp/x', 'w')\n"
                                    "print(sys.prefix, os.statvfs(sys.prefix).f_flag & os.ST_RDONLY,\n"
                                    "      os.listdir(sys.prefix + '/..'))")));
    assert_fails(supervised_op(rig, op).outcome, REASON_EXECUTABLE_NOT_FOUND, "runtimePaths");
    rig->grant.runtime_paths = TEXTS(venv);
    cr_assert_str_eq(supervised_output(rig, op), format("%s 1 ['venv']\n", venv));

    rig->grant.runtime_paths = TEXTS(format("%s/absent", folder));
    assert_fails(supervised_op(rig, op).outcome, REASON_SANDBOX_UNAVAILABLE, "absent cannot be opened");
    rig->grant.runtime_paths = TEXTS(rig->folder);
    assert_fails(supervised_op(rig, op).outcome, REASON_SANDBOX_UNAVAILABLE, "the supervisor's own files");
}

Test(confinement, a_program_installed_later_is_found) {
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *folder = scratch_folder(), *tool = format("%s/tool", folder);
    rig->grant.runtime_paths = TEXTS(folder);
    rig->grant.allowed_executables = TEXTS(tool);
    assert_fails(supervised_op(rig, exec_op(TEXTS(tool))).outcome, REASON_EXECUTABLE_NOT_FOUND, tool);
    assert_exit(run("cp", "/usr/bin/true", tool), 0);
    supervised_output(rig, exec_op(TEXTS(tool)));
}

static void use_image(Supervised *rig, const char *tar) {
    Bytes bytes;
    assert_ok(file_read(test_arena(), tar, GIB, &bytes));
    rig->image = tar;
    rig->grant.image = hash_of(bytes);
}

static void an_image_is_the_whole_root(Supervised *rig) {
    const char *root = scratch_folder(), *tar = format("%s/image.tar", scratch_folder());
    write_file(root, "etc/passwd", "root:x:0:0::/root:/bin/sh\n");
    cr_assert(chmod(write_file(root, "opt/żółw", "private to root\n"), 0600) == 0);
    assert_exit(run("sh", "-c",
                    format("cd %s && cp --parents /usr/bin/cat $(ldd /usr/bin/cat | grep -o '/[^ ]*') . && "
                           "ln usr/bin/cat usr/bin/feline && ln -s /etc tmp && mkfifo fifo && tar cf %s .",
                           root, tar)),
                0);
    const Json *op = exec_op(TEXTS("/usr/bin/cat", "/opt/żółw", "/etc/passwd", "input/a"));
    supervised_put(rig, "input/a", BYTES("a"));
    use_image(rig, tar);
    rig->image = write_file(scratch_folder(), "other.tar", "not the image");
    assert_fails(supervised_op(rig, op).outcome, REASON_IMAGE_INVALID, "do not match its digest");
    rig->image = tar;
    Served served = supervised_op(rig, op);
    assert_ok(served.outcome);
    cr_assert(text_starts_with(text_at(served.result, "/stdout"), "private to root\nsandbox:x:1000"));
    assert_json(served.evidence, "{'exitCode':0,'image':'%s'}", hash_text(rig->grant.image).text);
    assert_fails(supervised_op(rig, PYTHON("")).outcome, REASON_EXECUTABLE_NOT_FOUND, "image");

    const char *outside = scratch_folder();
    cr_assert(chmod(outside, 0777) == 0);
    assert_exit(
        run("/usr/bin/python3", "-c",
            ("import sys, tarfile\n"
             "link = tarfile.TarInfo('out'); link.type = tarfile.SYMTYPE; link.linkname = sys.argv[2]\n"
             "with tarfile.open(sys.argv[1], 'w') as t: t.addfile(link); "
             "t.addfile(tarfile.TarInfo('out/planted'))"),
            tar, outside),
        0);
    use_image(rig, tar);
    assert_fails(supervised_op(rig, op).outcome, REASON_IMAGE_INVALID, "out/planted");
    cr_assert(!file_exists(format("%s/planted", outside)));
}

Test(confinement, a_disk_that_fills_is_not_blamed_on_the_image) {
    skip_unless(unshare(CLONE_NEWNS) == 0, "root, to make namespaces");
    cr_assert(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    Supervised *rig = supervised_start((Texts){0}, false);
    const char *state = format("%s/state", rig->folder), *tar = format("%s/image.tar", scratch_folder());
    cr_assert(mount("tmpfs", state, "tmpfs", 0, "size=8m,mode=711") == 0);
    supervised_restart(rig, SIGTERM);
    const char *make =
        "import io, sys, tarfile\n"
        "file = tarfile.TarInfo(sys.argv[2]); file.size = int(sys.argv[3]) << 20\n"
        "with tarfile.open(sys.argv[1], 'w') as t: t.addfile(file, io.BytesIO(b'x' * file.size))";

    /* The tar's copy fits, and its file then does not. */
    assert_exit(run("/usr/bin/python3", "-c", make, tar, "large", "5"), 0);
    use_image(rig, tar);
    assert_fails(supervised_op(rig, PYTHON("")).outcome, REASON_WORKER_UNAVAILABLE, "disk is full");

    assert_exit(run("/usr/bin/python3", "-c", make, tar, "../No space left on device", "0"), 0);
    use_image(rig, tar);
    assert_fails(supervised_op(rig, PYTHON("")).outcome, REASON_IMAGE_INVALID, "No space left on device");
    cr_assert_eq(umount2(state, MNT_DETACH), 0);
}

Test(confinement, an_image_is_the_whole_root) {
    an_image_is_the_whole_root(supervised_start((Texts){0}, false));
}

Test(confinement, an_image_is_the_whole_root_without_root) {
    an_image_is_the_whole_root(supervised_start((Texts){0}, true));
}

Test(confinement, another_bwrap_than_the_pinned_one_is_refused) {
    Ran ran = run(build_path("cmd/capgate-supervisor"), "--check", "--state-dir", scratch_folder(),
                  "--bwrap-hash", hash_text(hash_of(BYTES("other"))).text);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "not the one in --bwrap-hash");
}
