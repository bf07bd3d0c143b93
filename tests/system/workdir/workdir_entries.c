/* Links, modes, times and withheld names: in a shared folder, and with --in and --out. */
#include "tests/system/workdir/folder.h"

static mode_t mode_of(const char *folder, const char *name) {
    return status_of(in(folder, name)).st_mode & 07777;
}

static void date(const char *path, time_t seconds) {
    cr_assert_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 5}, {seconds, 5}}, 0), 0);
}

Test(workdir_entries, modes_and_times_go_both_ways_and_never_widen) {
    umask(022);
    const char *folder = scratch_folder();
    cr_assert(chmod(write_file(folder, "private", "a"), 0600) == 0 &&
              chmod(write_file(folder, "own", "b"), 0600) == 0 &&
              chmod(write_file(folder, "fixed", "c"), 0444) == 0 &&
              chmod(write_file(folder, "team", "d"), 0664) == 0);
    date(in(folder, "private"), 1000000000);
    Background *server = serve(stack_org(NULL, NULL), folder);
    Json *result = python(
        server,
        "assert os.stat('private').st_mtime_ns == 1000000000_000000005 and not os.access('fixed', os.W_OK)\n"
        "os.rename('private', 'renamed'); os.chmod('renamed', 0o644); os.chmod('own', 0o777)\n"
        "os.rename('team', 'ours'); os.mkdir('closed', 0o700)\n"
        "for name, mode in ('new', 0o600), ('wide', 0o777): open(name, 'w').write(name); os.chmod(name, "
        "mode)\n"
        "os.utime('new', (5, 5))");
    assert_mentions(notes_of(result), "output/own has mode 0700 there");
    Texts names = TEXTS("renamed", "own", "ours", "closed", "new", "wide");
    mode_t modes[] = {0600, 0700, 0664, 0700, 0600, 0755};
    for (size_t i = 0; i < names.count; i++)
        cr_assert_eq(mode_of(folder, names.items[i]), modes[i], "%s: %o", names.items[i],
                     mode_of(folder, names.items[i]));
    cr_assert_eq(status_of(in(folder, "renamed")).st_mtime, 1000000000);
    cr_assert_eq(status_of(in(folder, "new")).st_mtime, 5);
    date(in(folder, "fixed"), 7);
    cr_assert_str_eq(notes_of(python(server, "assert os.stat('fixed').st_mtime_ns == 7_000000005")), "");
}

/* Only the first four may be made, in a folder whose `out` is the person's own link to somewhere else. */
static const char *const links_code =
    "os.makedirs('sub', exist_ok=True); open('a', 'w')\n"
    "for name, target in dict(near='a', later='missing', here='.', **{'sub/up': '../a'}, absolute='/etc', "
    "parent='..',\n"
    "    around='../output/a', secret='.env', hook='.git/hooks/x', through='out/x', detour='here/out', "
    "loop='loop',\n"
    "    bent='here/../x', stale='dangling').items(): os.symlink(target, name)";

static const char *folder_with_links(void) {
    const char *folder = scratch_folder();
    cr_assert(symlink(scratch_folder(), in(folder, "out")) == 0 &&
              symlink(".env", in(folder, "dangling")) == 0);
    return folder;
}

Test(workdir_entries, a_link_is_made_only_if_it_stays_among_shared_names) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = folder_with_links();
    Background *server = serve(stack, folder);
    assert_mentions(notes_of(python(server, links_code)), "it is a link that is not relative");
    cr_assert_str_eq(names_in(folder), "a dangling here later near out sub");
    cr_assert(S_ISLNK(status_of(in(folder, "sub/up")).st_mode));
    assert_mentions(capgate(stack, "workdir", "diff", folder).out, "+a link to ../a");

    /* Each is harmless until the next comes. */
    python(server, "os.symlink('next/out', 'waiting')");
    assert_mentions(notes_of(python(server, "os.symlink('.', 'next')")), "output/next was not copied");
    python(server, "os.makedirs('deep/er'); os.symlink('../../a', 'deep/er/up')");
    assert_mentions(notes_of(python(server, "os.rename('deep/er', 'er')")), "output/er/up was not copied");
    cr_assert_str_eq(names_in(in(folder, "deep/er")), "up");
    cr_assert_str_eq(names_in(in(folder, "er")), "");
    cr_assert_not(file_exists(in(folder, "next")));
}

Test(workdir_entries, out_keeps_the_same_rules) {
    umask(022);
    const char *out = folder_with_links();
    cr_assert_eq(chmod(write_file(out, "own", "old"), 0600), 0);
    const char *code = format(
        "import os; os.chdir('output')\n%s\n"
        "open('own', 'w'); os.mkdir('node_modules', 0o700); open('node_modules/cli', 'w')\n"
        "os.chmod('node_modules/cli', 0o777); os.utime('a', (5, 5)); os.symlink('node_modules/cli', 'cli')",
        links_code);
    Ran ran = capgate(stack_org(NULL, NULL), "exec", "--out", out, "--", "/usr/bin/python3", "-c", code);
    assert_exit(ran, 0);
    assert_mentions(ran.err, "leaving out output/absolute");
    cr_assert_str_eq(names_in(out), "a cli dangling here later near node_modules out own sub");
    cr_assert(mode_of(out, "own") == 0600 && mode_of(out, "node_modules") == 0700 &&
              mode_of(out, "node_modules/cli") == 0755);
    cr_assert_eq(status_of(in(out, "a")).st_mtime, 5);
}

Test(workdir_entries, out_makes_no_link_to_a_secret_by_way_of_a_link_that_it_left_out) {
    const char *out = scratch_folder();
    write_file(out, ".env", "x");
    const char *code = "import os; os.chdir('output'); os.symlink('/x', '.env')\n"
                       "os.symlink('.env', '+before'); os.symlink('.env', 'later')";
    assert_exit(capgate(stack_org(NULL, NULL), "exec", "--out", out, "--", "/usr/bin/python3", "-c", code),
                0);
    cr_assert_str_eq(names_in(out), ".env");
    cr_assert_str_eq(read_file(in(out, ".env")), "x");
}

Test(workdir_entries, in_keeps_entries_and_leaves_out_secrets_unless_they_are_named) {
    const char *folder = scratch_folder(), *named = write_file(folder, "id_rsa", "key");
    write_file(folder, ".env", "x");
    write_file(folder, "bundle.crt", format("%02000d\n-----BEGIN PRIVATE KEY-----\nabc\n", 0));
    date(write_file(folder, "data", "x"), 7);
    cr_assert(chmod(in(folder, "data"), 0600) == 0 && symlink("/no/where", in(folder, "link")) == 0 &&
              mkdir(in(folder, "empty"), 0755) == 0);
    const char *code = "import os; os.chdir('input'); s = os.stat('data')\n"
                       "print(*sorted(os.listdir()), os.readlink('link'), oct(s.st_mode), s.st_mtime_ns)";
    Ran ran = capgate(stack_org(NULL, NULL), "exec", "--in", in(folder, "."), "--in", named, "--",
                      "/usr/bin/python3", "-c", code);
    cr_assert_str_eq(ran.out, "data empty id_rsa link /no/where 0o100600 7000000005\n", "%s%s", ran.out,
                     ran.err);
    assert_mentions(ran.err, ".env, which is named like a secret");
    assert_mentions(ran.err, "bundle.crt, which holds a private key");
}

Test(workdir_entries, the_agent_hears_what_was_withheld) {
    const char *folder = scratch_folder();
    write_file(folder, ".git/HEAD", "x");
    write_file(folder, "private/plan", "x");
    Background *server = serve(stack_org(NULL, NULL), folder, "--exclude", "private");
    const char *notes = notes_of(python(server, "pass"));
    assert_mentions(notes, "--include .git");
    cr_assert_not(mentions(notes, "private"));
    cr_assert_str_eq(notes_of(python(server, "pass")), "");
    Json *failed = call(
        server, "exec_argv",
        python_arguments("exit('fatal: not a git repository (or any parent up to mount point /workspace)')"));
    assert_mentions(notes_of(json_get(failed, "structuredContent")), "--include .git");
}
