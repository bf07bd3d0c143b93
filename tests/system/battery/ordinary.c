/* The ordinary battery: everyday programs give the same output inside a sandbox as outside. Each case is one
 * command, run in the same layout of folders and with the same environment on both sides. */
#include "tests/support/stack.h"

#include <limits.h>
#include <stdlib.h>

#define PYTHON "/usr/bin/python3"
#define PATIENCE_MS (5 * MINUTE_MS)

typedef struct {
    const char *argv[12];
    const char *input;
    const char *shows; /* part of the output, so that failing alike on both sides is no pass */
} Case;

static const char *files_write(void) {
    const char *workspace = scratch_folder();
    write_file(workspace, "input/sales.csv", "region,amount\nnorth,10.5\nsouth,4\nnorth,31.5\n");
    write_file(workspace, "input/main.c",
               "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 6 * 7); }\n");
    assert_ok(directory_make(format("%s/output", workspace), 0755));
    assert_ok(directory_make(format("%s/state", workspace), 0755));
    assert_ok(directory_make(format("%s/tmp", workspace), 0755));
    return workspace;
}

static const char *outside(const char *workspace, const Case *each) {
    ChildPlan plan = {texts_of(each->argv),
                      TEXTS("PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8",
                            format("HOME=%s", scratch_folder()), format("TMPDIR=%s/tmp", workspace)),
                      .directory = workspace};
    ChildOutput output;
    assert_ok(child_run(test_loop(), test_arena(), &plan, bytes_of(each->input), PATIENCE_MS, &output));
    cr_assert_eq(output.exit_code, 0, "%s fails outside too: %s", each->argv[0], output.err.data);
    assert_mentions(output.out.data, each->shows);
    return output.out.data;
}

static const char *op_of(const Case *each) {
    Json *op = json("{'op':'exec_argv','args':{'timeoutMs':%ld}}", PATIENCE_MS);
    json_set(json_get(op, "args"), "argv", json_new_texts(test_arena(), texts_of(each->argv)));
    json_set_text(json_get(op, "args"), "stdin", each->input);
    return shown(op);
}

/* `manifest` has further fields, each with a comma before it. */
static void compare(const Case *cases, size_t count, const char *manifest) {
    Texts programs = {0}, ops = {0};
    for (size_t i = 0; i < count; i++) {
        skip_unless(file_exists(cases[i].argv[0]), cases[i].argv[0]);
        if (!texts_contain(programs, cases[i].argv[0]))
            PUSH(test_arena(), &programs, cases[i].argv[0]);
        PUSH(test_arena(), &ops, op_of(&cases[i]));
    }
    Stack *stack = stack_org(
        format("{'allowedExecutables':['%s']%s}", texts_join(test_arena(), programs, "','"), manifest), NULL);
    const char *workspace = files_write();
    Ran ran = capgate_with_input(stack, texts_join(test_arena(), ops, "\n"), "run", "--in",
                                 format("%s/input/.", workspace));
    assert_exit(ran, 0);
    for (size_t i = 0; i < count; i++) {
        Json *result = json_at(ran.lines, i);
        json_remove(result, "evidence");
        const char *expected = outside(workspace, &cases[i]);
        cr_expect(json_matches(result, json("{'status':'ok','result':{'exitCode':0}}")) &&
                      text_equal(json_find_text(result, "/result/stdout"), expected),
                  "%.300s\noutside: %.300s\ninside: %.2000s", ops.items[i], expected, shown(result));
    }
}

#define PY(code, shows) \
    { {PYTHON, "-c", code}, NULL, shows }

Test(ordinary, python) {
    const Case cases[] = {
        PY("import threading; t = threading.Thread(target=print, args=('joined',)); t.start(); t.join()",
           "joined"),
        PY("import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1, -2]))", "[1, 2]"),
        PY("import concurrent.futures as f, multiprocessing as m\n"
           "with f.ProcessPoolExecutor(2, m.get_context('spawn')) as p: print(list(p.map(abs, [-3])))",
           "[3]"),
        PY("import asyncio, time; print(asyncio.run(asyncio.to_thread(lambda: time.sleep(0.01) or 'slept')))",
           "slept"),
        PY("import asyncio\n"
           "async def main():\n"
           "    server = await asyncio.start_server(lambda r, w: w.write(b'own loopback\\n'), '127.0.0.1')\n"
           "    reader, _ = await asyncio.open_connection('localhost', server.sockets[0].getsockname()[1])\n"
           "    print(await reader.readline())\n"
           "asyncio.run(main())",
           "own loopback"),
        PY("import sqlite3; c = sqlite3.connect('output/a.db'); c.execute('pragma journal_mode=wal')\n"
           "c.execute('create table t(x)'); c.execute('insert into t values (42)'); c.commit()",
           ""),
        PY("import sqlite3; print(sqlite3.connect('output/a.db').execute('select * from t').fetchall())",
           "42"),
        PY("import subprocess, venv; venv.create('tmp/env', symlinks=True)\n"
           "subprocess.run(['tmp/env/bin/python', '-c', 'import sys; print(sys.prefix != sys.base_prefix)'], "
           "check=True)",
           "True"),
        PY("import ssl; print('authorities', ssl.create_default_context().cert_store_stats()['x509_ca'])",
           "authorities"),
        PY("import datetime, getpass, mimetypes, os, pty, secrets, shutil, socket, tempfile, uuid, zoneinfo\n"
           "assert getpass.getuser() and socket.gethostname() and uuid.uuid4() and secrets.token_hex()\n"
           "assert os.cpu_count() and shutil.disk_usage('.') and pty.openpty()\n"
           "with tempfile.TemporaryDirectory() as d: shutil.copy2('input/sales.csv', d)\n"
           "open('/tmp/' + secrets.token_hex(), 'w').close() if os.getcwd() == '/workspace' else None\n"
           "print(datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Warsaw')).isoformat())",
           "+02:00"),
    };
    compare(cases, COUNT(cases), "");
}

Test(ordinary, pandas) {
    skip_unless(run(PYTHON, "-c", "import importlib.util as u; assert u.find_spec('pandas')").exit_code == 0,
                "python3-pandas");
    const Case cases[] = {
        PY("import numpy, pandas\n"
           "print(pandas.read_csv('input/sales.csv').groupby('region').sum().to_csv())\n"
           "print(numpy.linalg.inv(numpy.eye(200) * 2).trace())",
           "north,42.0"),
    };
    compare(cases, COUNT(cases), "");
}

static const char *real_program(const char *name) {
    char real[PATH_MAX];
    const char *found = path_search(test_arena(), name);
    skip_unless(found && realpath(found, real), name);
    return format("%s", real);
}

/* The manifest's field that shows a Node from outside /usr. */
static const char *runtime_of(const char *node) {
    const char *prefix = path_directory(test_arena(), path_directory(test_arena(), node));
    return text_starts_with(node, "/usr/") ? "" : format(",'runtimePaths':['%s']", prefix);
}

Test(ordinary, node) {
    const char *node = real_program("node");
    const Case cases[] = {
        {{node, "-p", "6*7"}, NULL, "42"},
        {{node, "-e",
          "const fs = require('fs/promises'), {Worker} = require('worker_threads');"
          "fs.readFile('input/sales.csv', 'utf8').then(text => fs.writeFile('output/copy.csv', "
          "text)).then(() => {"
          "  new Worker('require(\"worker_threads\").parentPort.postMessage(42)', {eval: true})"
          "    .on('message', got => console.log(got, require('child_process')"
          "      .execFileSync(process.execPath, ['-p', '\"child\"'], {encoding: 'utf8'})))})"},
         NULL,
         "42 child"},
    };
    compare(cases, COUNT(cases), runtime_of(node));
}

Test(ordinary, a_venv_in_the_next_op) {
    const Case cases[] = {
        {{PYTHON, "-m", "venv", "--without-pip", "state/env"}, NULL, ""},
        PY("import glob; open(glob.glob('state/env/lib/*/site-packages')[0] + '/mine.py', 'w').write('x = "
           "42')",
           ""),
        PY("import subprocess; subprocess.run(['state/env/bin/python', '-c', 'import mine; print(mine.x)'])",
           "42"),
    };
    compare(cases, COUNT(cases), "");
}

Test(ordinary, npm_installs_a_local_package_and_tests_with_it) {
    const char *node = real_program("node"), *npm = real_program("npm");
#define NPM node, npm, "--prefix", "output/app", "--offline", "--no-update-notifier", "--silent"
    const Case cases[] = {
        PY("import json, os\n"
           "os.chdir('output'); os.mkdir('app'); os.mkdir('greet')\n"
           "json.dump({'scripts': {'test': 'greet'}}, "
           "open('app/package.json', 'w'))\n"
           "json.dump({'name': 'greet', 'version': '1.0.0', 'bin': 'cli.js'}, open('greet/package.json', "
           "'w'))\n"
           "open('greet/cli.js', 'w').write('#!/usr/bin/env node\\nconsole.log(6 * 7)')",
           ""),
        {{NPM, "install", "--no-audit", "./output/greet"}, NULL, ""},
        {{NPM, "test"}, NULL, "42"},
    };
    compare(
        cases, COUNT(cases),
        format(",'helperExecutables':['/bin/sh','/usr/bin/env','/workspace/output']%s", runtime_of(node)));
}

Test(ordinary, a_venv_s_own_pip) {
    skip_unless(run(PYTHON, "-c", "import ensurepip").exit_code == 0, "python3-venv");
    const Case cases[] = {
        {{PYTHON, "-m", "venv", "state/env"}, NULL, ""},
        {{PYTHON, "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", "state/env/bin/pip", "freeze",
          "--all"},
         NULL,
         "pip=="},
    };
    compare(cases, COUNT(cases), ",'helperExecutables':['/workspace/state']");
}

Test(ordinary, make_rebuilds_what_is_stale_and_no_more) {
#define MAKE "/usr/bin/make", "--no-print-directory", "-C", "output"
    const Case cases[] = {
        PY("import os; open('output/Makefile', 'w').write('z: a\\n\\tcp a z'); open('output/a', "
           "'w').close()\n"
           "os.utime('output/a', (1000, 1000))",
           ""),
        {{MAKE}, NULL, "cp a z"},
        {{MAKE}, NULL, "up to date"},
        PY("import os; os.utime('output/z', (999, 999))", ""),
        {{MAKE}, NULL, "cp a z"},
    };
    compare(cases, COUNT(cases), ",'helperExecutables':['/usr/bin/cp']");
}

Test(ordinary, perl_awk_and_tar) {
    const Case cases[] = {
        {{"/usr/bin/perl", "-MPOSIX", "-F,", "-ane", "$sum += $F[1]; END { print floor($sum) }",
          "input/sales.csv"},
         NULL,
         "46"},
        {{"/usr/bin/perl", "-e", "if (fork) { wait; print $? >> 8 } else { exit 5 }"}, NULL, "5"},
        {{"/usr/bin/awk", "-F,", "NR > 1 { sum += $2 } END { print sum }", "input/sales.csv"}, NULL, "46"},
        {{"/usr/bin/wc", "-m"}, "żółw", "4"},
        {{"/usr/bin/sort", "-r", "input/sales.csv"}, NULL, "south"},
        {{"/usr/bin/tar", "-czf", "output/in.tgz", "-C", "input", "sales.csv"}, NULL, ""},
        {{"/usr/bin/tar", "-xvzf", "output/in.tgz", "-C", "output"}, NULL, "sales.csv"},
        {{"/usr/bin/sha256sum", "output/sales.csv"}, NULL, "sales.csv"},
    };
    compare(cases, COUNT(cases), ",'helperExecutables':['/usr/bin/gzip','/bin/sh']");
}

Test(ordinary, git) {
#define GIT "/usr/bin/git", "-C", "output", "-c", "user.name=A", "-c", "user.email=a@example.com"
    const Case cases[] = {
        {{GIT, "init", "-q", "--initial-branch=main"}, NULL, ""},
        PY("open('output/notes', 'w').write('one\\n')", ""),
        {{GIT, "add", "notes"}, NULL, ""},
        {{GIT, "commit", "-qm", "First"}, NULL, ""},
        PY("open('output/notes', 'a').write('two\\n')", ""),
        {{GIT, "diff"}, NULL, "+two"},
        {{GIT, "log", "--format=%T %s"}, NULL, "First"},
        PY("import os; os.makedirs('output/src/deep'); os.symlink('../../notes', 'output/src/deep/link')",
           ""),
        {{GIT, "add", "src"}, NULL, ""},
        {{GIT, "mv", "src", "lib"}, NULL, ""},
        {{GIT, "status", "--short"}, NULL, "A  lib/deep/link"},
    };
    compare(cases, COUNT(cases), ",'helperExecutables':['/usr/lib/git-core']");
}

/* The author starts with no helpers, and adds what each failure names. */
Test(ordinary, gcc_and_the_helpers_that_its_failures_name) {
    skip_unless(file_exists("/usr/bin/gcc"), "gcc");
    const Case build = {{"/usr/bin/gcc", "-O1", "-o", "output/main", "input/main.c"}, NULL, ""};
    const char *workspace = files_write();
    Stack *stack = stack_org("{'allowedExecutables':['/usr/bin/gcc']}", NULL);
    const char *out = scratch_folder();
    Json *helpers = json("[]");
    for (;;) {
        Ran ran = capgate_with_input(stack, op_of(&build), "run", "--in", format("%s/input/.", workspace),
                                     "--out", out);
        if (int_at(ran.lines, "/0/result/exitCode") == 0)
            break;
        Json *missing = find_match(json_find(ran.lines, "/0/result/violations"), "{'kind':'executable'}");
        cr_assert(missing && json_count(helpers) < 8, "%s", ran.out);
        assert_mentions(text_at(missing, "/message"), "helperExecutables");
        json_append(helpers, json_get(missing, "name"));
        stack_apply(stack,
                    format("{'allowedExecutables':['/usr/bin/gcc'],'helperExecutables':%s}", shown(helpers)),
                    NULL);
    }
    assert_mentions(shown(helpers), "cc1");
    outside(workspace, &build);
    assert_exit(run("cmp", format("%s/main", out), format("%s/output/main", workspace)), 0);
    cr_assert_str_eq(run(format("%s/main", out)).out, "42\n");
}
