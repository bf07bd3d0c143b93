/* A session's files, as a real supervisor exchanges them. Each story is played as root, where a cgroup
 * freezes the session, and as an ordinary user, where signals stop it. */
#include "tests/support/command.h"
#include "tests/support/seat.h"
#include "tests/support/sleeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(files, .fini = supervised_finish);

#define BOTH_WAYS(story) \
    Test(files, story) { \
        story(seat_new(false)); \
    } \
    Test(files, story##_without_root) { \
        story(seat_new(true)); \
    }
#define CONFLICT ".capgate-conflict-"
#define NOTHING exec_op(TEXTS("/usr/bin/true"))
#define CLOSE json("{'op':'session_step','args':{'action':'close'}}")
#define SH(script) exec_op(TEXTS("/usr/bin/bash", "-ec", (script)))

static Seat *seat_new(bool unprivileged) {
    Supervised *rig = supervised_start((Texts){0}, unprivileged);
    rig->grant.allowed_executables =
        texts_copy(test_arena(), TEXTS("/usr/bin/python3", "/usr/bin/true", "/usr/bin/bash"));
    rig->grant.helper_executables = texts_copy(test_arena(), TEXTS("/usr/bin"));
    return seat_at(rig, "work");
}

static const char *said(Seat *seat, Json *op) {
    return text_at(seat_run(seat, op).result, "/stdout");
}

/* A step whose changes the gateway does not merge. */
static void refused_step(Seat *seat, Json *op) {
    Supervised *rig = seat->rig;
    const char *merged = seat->terms.merged_step;
    Exchange *exchange = seat_send(seat, op);
    Supervised before = *rig;
    rig->files = map_new_in(test_arena());
    rig->unsent = map_new_in(test_arena());
    assert_json(exchange_finish(exchange).result, "{'exitCode':0}");
    *rig = before;
    seat->terms.merged_step = merged;
}

/* A background Python that the test drives from outside, so that it acts between steps. */
static const char *puppet_pid;

static void start_puppet(Seat *seat, const char *prelude) {
    const char *mark = new_id(test_arena(), "puppet");
    seat_start(seat, PYTHON(format("import os # %s\n"
                                   "def put(path, text): open(path, 'w').write(text)\n%s\n"
                                   "os.mkfifo('/tmp/reply'); os.mkfifo('/tmp/order')\n"
                                   "while True:\n"
                                   "    it = ''\n"
                                   "    try: exec(open('/tmp/order').read())\n"
                                   "    except Exception as error: it = '!' + repr(error)\n"
                                   "    put('/tmp/reply', str(it))",
                                   mark, prelude)));
    puppet_pid = sleeper_pid(mark);
    assert_eventually(file_exists(format("/proc/%s/root/tmp/order", puppet_pid)));
}

/* What the code leaves in `it`. */
static const char *puppet(const char *code) {
    assert_ok(file_write_at(AT_FDCWD, format("/proc/%s/root/tmp/order", puppet_pid), bytes_of(code)));
    const char *reply = read_file(format("/proc/%s/root/tmp/reply", puppet_pid));
    cr_assert(reply[0] != '!', "%s: %s", code, reply);
    return reply;
}

static void remove_entry(Seat *seat, const char *path) {
    supervised_change(seat->rig, (WorkspaceEntry){path, .deleted = true});
}

static void assert_file(const Seat *seat, const char *path, const char *content) {
    const char *found = supervised_file(seat->rig, path);
    cr_assert(text_equal(found, content), "%s has %s, not %s; there are: %s", path, found, content,
              supervised_paths(seat->rig));
}

/* The step must have said where the session's version of `stem` went. */
static void assert_beside(const Seat *seat, Served served, const char *stem, const char *content) {
    const Json *violations = json_get(served.result, "violations");
    for (size_t i = 0; json_at(violations, i); i++) {
        const char *path = text_at(json_at(violations, i), "/name");
        if (text_starts_with(path, format("%s" CONFLICT, stem))) {
            assert_json(json_at(violations, i), "{'kind':'path','reason':'workspace_conflict'}");
            assert_file(seat, path, content);
            return;
        }
    }
    cr_assert_fail("nothing about %s in %s", stem, shown(violations));
}

/* A file that was used in the clock's present tick is read again anyway, and that is a use too. */
static void let_files_be_cached(Seat *seat) {
    for (int i = 0; i < 2; i++)
        seat_run(seat, SH("sleep 0.02"));
}

static void changes_go_both_ways(Seat *seat) {
    Supervised *rig = seat->rig;
    supervised_put(rig, "input/data", BYTES("first"));
    supervised_put(rig, "output/old/file", BYTES("old"));
    supervised_put(rig, "output/tail", BYTES("one"));
    start_puppet(seat, "import mmap, time");
    puppet("os.chdir('input'); tail = open('../output/tail')");

    supervised_put(rig, "input/data", BYTES("second"));
    supervised_put(rig, "output/tail", BYTES("one two"));
    supervised_put(rig, "state/sealed/secret", BYTES("secret"));
    supervised_change(rig,
                      (WorkspaceEntry){"state/sealed", .kind = ENTRY_FOLDER, .mode = 0, .modified_ns = 7});
    Served served =
        seat_run(seat, SH("stat -c '%a %.9Y' state/sealed; ! echo > input/data; ! touch input/new"));
    assert_json(served.result, "{'stdout':'0 0.000000007\\n'}");
    assert_mentions(text_at(served.result, "/stderr"), "input/data: Read-only");
    assert_mentions(text_at(served.result, "/stderr"), "input/new': Read-only");
    cr_assert_eq(served.outputs.changes.count, 0);
    cr_assert_str_eq(puppet("it = open('data').read(), tail.read(); os.chdir('../output')"),
                     "('second', 'one two')");

    seat_run(
        seat,
        SH("cd output; mv old new; echo -n made > made; ln -s made link; chmod 600 made; touch -d @9 made"));
    cr_assert_str_eq(supervised_paths(rig),
                     "input/data output/link output/made output/new/file output/tail state/sealed/secret");
    cr_assert(supervised_entry(rig, "output/made")->mode == 0600 &&
              supervised_entry(rig, "output/made")->modified_ns == 9 * SECOND_NS);
    cr_assert_eq(seat_run(seat, NOTHING).outputs.changes.count, 0);
    cr_assert_str_eq(said(seat, SH("rm output/link; stat -c %a state/sealed")), "0\n");
    cr_assert_null(supervised_entry(rig, "output/link"));

    /* What the session made, a plain op may remove for good. */
    supervised_output(rig, SH("rm -r output/new"));
    supervised_output(rig, SH("echo plain > logs/plain"));
    cr_assert_str_eq(said(seat, SH("ls output; cat logs/plain")), "made\ntail\nplain\n");

    /* Writes that leave the size and the time as they were. Each follows a step that has cached the file. */
    const char *const hidden[][2] = {
        {"put('made', 'same'); os.utime('made', (9, 9))", "same"},
        {"f = open('made', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1; m.close(); f.close()", "tame"},
        {"f = open('made', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] -= 1", "same"},
        {"m[0] = ord('g'); m.close()", "game"},
        {"m = mmap.mmap(f.fileno(), 0); m[0] -= 1; m.close()", "fame"},
        {"m = mmap.mmap(f.fileno(), 0); m[0] += 6; m.close()", "lame"},
    };
    for (size_t i = 0; i < COUNT(hidden); i++) {
        let_files_be_cached(seat);
        puppet(hidden[i][0]);
        seat_run(seat, NOTHING);
        assert_file(seat, "output/made", hidden[i][1]);
    }

    puppet("os.mkfifo('pipe')");
    assert_json(seat_run(seat, NOTHING).result, "{'violations':[{'name':'output/pipe'}]}");
    assert_json(seat_run(seat, NOTHING).result, "{'violations':[]}");
    puppet("put('last', 'words')");
    supervised_drop_run(rig);
    assert_ok(exchange_await_closing(seat->opening).outcome);
    assert_file(seat, "output/last", "words");
}
BOTH_WAYS(changes_go_both_ways)

static void an_area_outlasts_its_last_file(Seat *seat) {
    supervised_put(seat->rig, "input/only", BYTES("first"));
    supervised_put(seat->rig, "state/only", BYTES("first"));
    start_puppet(seat, "");
    remove_entry(seat, "input/only");
    remove_entry(seat, "state/only");
    puppet("os.mkdir('output/unseen'); put('logs/unseen', '')");
    seat->terms.alone = true;
    cr_assert_str_eq(
        said(seat, SH("find input output state logs -mindepth 1; touch {output,state,logs}/new")), "");
    supervised_put(seat->rig, "input/new", BYTES("second"));
    cr_assert_str_eq(said(seat, SH("cat input/new")), "second");
    cr_assert_str_eq(supervised_paths(seat->rig), "input/new logs/new logs/unseen output/new state/new");
}
BOTH_WAYS(an_area_outlasts_its_last_file)

static void nothing_is_lost_or_written_through_a_link(Seat *seat) {
    Supervised *rig = seat->rig;
    const char *outside = scratch_folder(), *canary = write_file(outside, "canary", "of the host");
    cr_assert(chmod(outside, 0777) == 0 && chmod(canary, 0666) == 0);
    supervised_put(rig, "output/both", BYTES("base"));
    supervised_put(rig, "output/gone", BYTES("base"));
    supervised_put(rig, "output/place/file", BYTES("base"));
    start_puppet(seat, "os.chdir('output')");
    puppet(format(
        "log = open('both', 'a', 1); log.write(' ours\\n'); put('gone', 'ours'); put('alike', 'same')\n"
        "put('place/new', 'ours'); os.symlink('%s', 'door'); os.symlink('%s', 'trap')",
        outside, canary));
    const char *const theirs[] = {"output/both", "output/place", "output/door/canary", "output/trap"};
    remove_entry(seat, "output/gone");
    remove_entry(seat, "output/place/file");
    supervised_put(rig, "output/alike", BYTES("same"));
    for (size_t i = 0; i < COUNT(theirs); i++)
        supervised_put(rig, theirs[i], BYTES("theirs"));
    Served served = seat_run(seat, SH("cd output; cat both place door/canary trap; ! ls gone"));
    assert_json(served.result, "{'stdout':'theirstheirstheirstheirs'}");
    assert_beside(seat, served, "output/both", "base ours\n");
    assert_beside(seat, served, "output/gone", "ours");
    assert_beside(seat, served, "output/new", "ours");
    cr_assert_eq(count_matches(json_get(served.result, "violations"), "{}"), 5);
    cr_assert_str_eq(read_file(canary), "of the host");
    puppet("log.write('more\\n')");
    seat_run(seat, NOTHING);
    assert_beside(seat, served, "output/both", "base ours\nmore\n");

    refused_step(seat, SH("cd output; echo -n refused > fresh; echo -n refused > both; rm alike"));
    supervised_put(rig, "output/both", BYTES("winner"));
    served = seat_run(seat, NOTHING);
    assert_file(seat, "output/fresh", "refused");
    assert_file(seat, "output/alike", NULL);
    assert_file(seat, "output/both", "winner");
    assert_beside(seat, served, "output/both", "refused");

    puppet("put('fresh', 'at the close')");
    supervised_put(rig, "output/fresh", BYTES("unseen"));
    served = seat_step(seat, CLOSE);
    assert_file(seat, "output/fresh", "unseen");
    assert_beside(seat, served, "output/fresh", "at the close");
}
BOTH_WAYS(nothing_is_lost_or_written_through_a_link)

/* Between its writes the descriptor waits in a socket, so that no process has it and it is never closed. */
static void a_hidden_write_is_neither_approved_nor_lost(Seat *seat) {
    start_puppet(seat, "import mmap, socket; os.chdir('output'); sockets = {}\n"
                       "def hide(name, fd): socket.send_fds(sockets[name][0], [b'.'], [fd]); os.close(fd)\n"
                       "def change(name):\n"
                       "    fd = socket.recv_fds(sockets[name][1], 1, 1)[1][0]\n"
                       "    with mmap.mmap(fd, 0) as m: m[:] = m[:].upper()\n"
                       "    hide(name, fd)\n"
                       "for name in 'script', 'both', 'last':\n"
                       "    put(name, name); sockets[name] = socket.socketpair()\n"
                       "    hide(name, os.open(name, os.O_RDWR))");
    let_files_be_cached(seat);
    puppet("change('script')");
    seat->terms.alone = true;
    cr_assert_str_eq(said(seat, SH("cat output/script")), "script");
    let_files_be_cached(seat);
    assert_file(seat, "output/script", "SCRIPT");

    puppet("change('both')");
    supervised_put(seat->rig, "output/both", BYTES("theirs"));
    assert_beside(seat, seat_run(seat, NOTHING), "output/both", "BOTH");

    puppet("change('last')");
    assert_ok(seat_step(seat, CLOSE).outcome);
    assert_file(seat, "output/last", "LAST");
}
BOTH_WAYS(a_hidden_write_is_neither_approved_nor_lost)

/* A plain op has its own copy of a database, and so takes itself for the last user and removes the log. */
static void a_file_that_is_being_written_is_not_taken_away(Seat *seat) {
    Supervised *rig = seat->rig;
    start_puppet(seat,
                 "import sqlite3; os.chdir('output'); log = open('log', 'w', 1)\n"
                 "os.mkdir('__pycache__')\n"
                 "db = sqlite3.connect('db', isolation_level=None)\n"
                 "db.executescript('pragma journal_mode=wal; create table t(x)')\n"
                 "idle = sqlite3.connect('idle', isolation_level=None); idle.execute('create table t(x)')");
    seat_run(seat, NOTHING);
    puppet("put('__pycache__/x', 'ours')");
    supervised_output(rig, PYTHON("import os, sqlite3; os.chdir('output'); os.remove('log')\n"
                                  "open('__pycache__/x', 'w').write('theirs')\n"
                                  "for name in 'db', 'idle':\n"
                                  "    db = sqlite3.connect(name); db.execute('insert into t values (1)')\n"
                                  "    db.commit(); db.close()"));
    Served served = seat_run(seat, NOTHING);
    cr_assert_eq(count_matches(json_get(served.result, "violations"), "{}"), 4, "%s", shown(served.result));
    assert_file(seat, "output/__pycache__/x", "theirs");
    cr_assert_str_eq(puppet("log.write('later'); log.flush(); db.execute('insert into t values (2)')\n"
                            "it = idle.execute('select * from t').fetchall()"),
                     "[(1,)]");
    assert_ok(seat_step(seat, CLOSE).outcome);
    assert_beside(seat, served, "output/log", "later");
    cr_assert_str_eq(
        supervised_output(rig, PYTHON("import glob, os, sqlite3; os.chdir('output')\n"
                                      "for end in '', '-wal':\n"
                                      "    os.rename(*glob.glob(f'db{end}" CONFLICT "*'), 'ours' + end)\n"
                                      "for name in 'db', 'ours':\n"
                                      "    print(*sqlite3.connect(name).execute('select * from t'))")),
        "(1,)\n(2,)\n");
}
BOTH_WAYS(a_file_that_is_being_written_is_not_taken_away)

/* The step fails on its request, as one does that is cancelled while its connections are being decided. */
static void a_closing_minds_what_its_last_step_missed(Seat *seat) {
    Supervised *rig = seat->rig;
    start_puppet(seat, "");
    puppet("put('output/both', 'ours')");
    supervised_put(rig, "output/both", BYTES("theirs"));
    seat->terms.alone = true;
    rig->grant.session = &seat->terms;
    Exchange *step = exchange_prepare(rig, NOTHING);
    step->frame.parts[1] = BYTES("{}");
    step->grant.request_hash = hash_of(step->frame.parts[1]);
    step->frame.parts[0] = grant_seal(test_arena(), &rig->key, &step->grant);
    exchange_send(step);
    assert_json(exchange_finish(step).evidence, "{'sessionOpen':true}");

    supervised_drop_run(rig);
    Served closing = exchange_await_closing(seat->opening);
    assert_file(seat, "output/both", "theirs");
    assert_beside(seat, closing, "output/both", "ours");
}
BOTH_WAYS(a_closing_minds_what_its_last_step_missed)

static char state_of(const char *pid) {
    return strrchr(read_file(format("/proc/%s/stat", pid)), ')')[2];
}

static void an_approved_step_runs_alone_on_its_snapshot(Seat *seat) {
    Supervised *rig = seat->rig;
    supervised_put(rig, "output/script", BYTES("approved"));
    supervised_put(rig, "output/data", BYTES("data"));
    const char *stopped = sleeper_code();
    seat_start(seat, PYTHON(stopped));
    stopped = sleeper_pid(stopped);
    kill((pid_t)strtol(stopped, NULL, 10), SIGSTOP);
    seat_start(seat, SH("while :; do echo >> /tmp/beats; sleep 0.005; done"));
    start_puppet(seat, "os.chdir('output'); open('/tmp/beats', 'a')");
    puppet("put('script', 'swapped'); os.remove('data'); put(b'\\xff.py', ''); put('result', 'theirs')\n"
           "os.mkdir('build'); os.chdir('build'); log = open('log', 'w', 1); log.write('before\\n')");

    const char *daemon = new_id(test_arena(), "daemon");
    seat->terms.alone = true;
    Served served = seat_run(
        seat,
        SH(format(
            "cd output; ls -A; cat script data; echo -n approved > result\n"
            "setsid /usr/bin/python3 -c 'import time; print(flush=True); time.sleep(300) # %s' | read &\n"
            "beats=$(wc -c < /tmp/beats); sleep 0.2; [ $(wc -c < /tmp/beats) = $beats ]",
            daemon)));
    assert_json(served.result, "{'stdout':'data\\nscript\\napproveddata'}");
    cr_assert_eq(served.outputs.changes.count, 1);
    assert_eventually(!sleeper_is_running(daemon));

    puppet("log.write('after\\n'); put('more', 'here')");
    seat_run(seat, SH("beats=$(wc -c < /tmp/beats); while [ $(wc -c < /tmp/beats) = $beats ]; do :; done; "
                      "ls output/?.py > /dev/null"));
    assert_file(seat, "output/script", "swapped");
    assert_file(seat, "output/data", NULL);
    assert_file(seat, "output/build/log", "before\nafter\n");
    assert_file(seat, "output/build/more", "here");
    assert_file(seat, "output/result", "approved");
    assert_beside(seat, served, "output/result", "theirs");
    assert_eventually(state_of(stopped) == 'T');

    /* A server that a person approved lives on, and so do an interpreter's variables. */
    seat->terms.alone = true;
    const char *server = sleeper_code();
    seat_start(seat, PYTHON(server));
    for (int i = 0; i < 2; i++) {
        seat->terms.alone = true;
        served = seat_step(seat, json("{'op':'exec_code','args':{'language':'python','code':'%s'}}",
                                      i ? "x + 1" : "x = 41"));
    }
    assert_mentions(text_at(served.result, "/answer"), "42");
    sleeper_pid(server);

    /* Frozen processes end with their session, and their changes are kept. */
    puppet("put('unsaved', 'work')");
    seat->terms.alone = true;
    assert_json(seat_step(seat, CLOSE).evidence, "{'cleanup':{'cgroupRemoved':true}}");
    assert_file(seat, "output/build/unsaved", "work");
}
BOTH_WAYS(an_approved_step_runs_alone_on_its_snapshot)

/* Each start and each rename waits for the shell, and cannot be frozen meanwhile. A collection that ran
 * beside the renames would find the file twice, or not at all. */
static void busy_processes_are_held_still(Seat *seat) {
    supervised_put(seat->rig, "output/a/file", BYTES("one"));
    supervised_put(seat->rig, "output/z/stays", BYTES("other"));
    seat_start(seat, SH("while :; do /usr/bin/true; done"));
    seat_start(seat, PYTHON("import os\nos.chdir('output')\n"
                            "while True: os.rename('a/file', 'z/file'); os.rename('z/file', 'a/file')"));
    for (int i = 0; i < 60; i++) {
        seat_run(seat, NOTHING);
        cr_assert(!supervised_entry(seat->rig, "output/a/file") !=
                      !supervised_entry(seat->rig, "output/z/file"),
                  "%s", supervised_paths(seat->rig));
    }
}
BOTH_WAYS(busy_processes_are_held_still)

static void each_step_has_the_quota_of_an_op(Seat *seat) {
    Supervised *rig = seat->rig;
    rig->grant.limits.workspace_output_max_bytes = MIB;
    rig->grant.limits.workspace_files_max = 50;
    supervised_put(rig, "output/first", BYTES("first"));
    for (int i = 0; i < 3; i++)
        seat_run(seat, SH(format("head -c 900k /dev/zero > output/%d; mkdir state/%d; touch state/%d/{1..45}",
                                 i, i, i)));
    supervised_put(rig, "output/large", (Bytes){NEW_ARRAY(test_arena(), char, 3 * MIB), 3 * MIB});
    seat_run(seat, SH("head -c 900k output/large > output/3"));
    assert_fails(seat_step(seat, SH("head -c 1200k /dev/zero > output/over")).outcome, REASON_QUOTA_EXCEEDED,
                 "filled output/");
    assert_fails(seat_step(seat, SH("touch state/over{1..70}")).outcome, REASON_QUOTA_EXCEEDED,
                 "filled state/");
    assert_fails(seat_step(seat, SH("truncate -s 1G output/holes")).outcome, REASON_QUOTA_EXCEEDED,
                 "output/holes");
    seat_run(seat, SH("rm output/holes"));
    refused_step(seat, SH("head -c 900k /dev/zero > output/4"));
    assert_fails(seat_step(seat, SH("head -c 900k /dev/zero > output/5")).outcome, REASON_QUOTA_EXCEEDED,
                 "filled output/");

    /* A file that no step could bring out does not take the others with it. */
    assert_fails(
        seat_step(seat, SH("rm output/5; truncate -s 1G output/holes; echo -n kept > output/later")).outcome,
        REASON_QUOTA_EXCEEDED, "output/holes");
    assert_json(seat_step(seat, CLOSE).result, "{'violations':[{'name':'output/holes'}]}");
    assert_file(seat, "output/later", "kept");

    rig->grant.mode = SANDBOX_READ_ONLY;
    seat->terms = (SessionTerms){.kind = SESSION_PROCESS, .id = "reader", .opens = true};
    seat_run(seat, NOTHING);
    supervised_put(rig, "output/first", BYTES("changed"));
    cr_assert_str_eq(said(seat, SH("cat output/first; for a in output state; do touch $a/x || echo -n ' no'; "
                                   "done; touch logs/x")),
                     "changed no no");
}
BOTH_WAYS(each_step_has_the_quota_of_an_op)

/* play() makes random changes, and each write is unique. look() gives a line for each entry. */
static const char *const game =
    "import os, random, shutil, stat\n"
    "def look(p='output'):\n"
    "    lines = ''\n"
    "    for name in sorted(os.listdir(p)):\n"
    "        q = p + '/' + name; s = os.lstat(q); mode = s.st_mode & 0o777; text = inner = ''\n"
    "        if stat.S_ISSOCK(s.st_mode): continue\n"
    "        if mode & 0o500 != 0o500 and not stat.S_ISREG(s.st_mode) or not mode & 0o400: os.chmod(q, "
    "0o700)\n"
    "        if stat.S_ISDIR(s.st_mode): inner = look(q)\n"
    "        else: text = os.readlink(q) if stat.S_ISLNK(s.st_mode) else open(q).read()\n"
    "        if os.lstat(q).st_mode != s.st_mode: os.chmod(q, mode)\n"
    "        lines += f'{q} {mode:o} {s.st_mtime_ns} ={text};\\n' + inner\n"
    "    return lines\n"
    "def play(seed):\n"
    "    dice = random.Random(seed)\n"
    "    def path(): return '/'.join(['output', *dice.choices('abc', k=dice.choice([1, 2, 2, 3]))])\n"
    "    def write(p):\n"
    "        os.makedirs(os.path.dirname(p), exist_ok=True)\n"
    "        with open(p, 'w') as f: f.write(str(dice.random()))\n"
    "    def link(p): os.symlink('/none/' + str(dice.random()), p)\n"
    "    def chmod(p): os.chmod(p, dice.choice([0, 0o555, 0o700, 0o700, 0o755, 0o777]))\n"
    "    def date(p): os.utime(p, ns=(0, dice.randrange(10**18)), follow_symlinks=False)\n"
    "    def socket(p): os.mknod(p, stat.S_IFSOCK | 0o600)\n"
    "    for _ in range(12):\n"
    "        try: dice.choice([write, write, write, os.remove, os.remove, shutil.rmtree, shutil.rmtree, "
    "os.makedirs, link,\n"
    "                          chmod, date, socket, lambda p: os.rename(p, path())])(path())\n"
    "        except OSError: pass\n";

static Texts lines_of(const char *text) {
    Texts lines = {0};
    for (Bytes rest = bytes_of(text), line; rest.size > 0 && bytes_split(&rest, '\n', &line);)
        PUSH(test_arena(), &lines, text_from(test_arena(), line));
    return lines;
}

static const char *sorted(Texts lines) {
    texts_sort(lines);
    return texts_join(test_arena(), lines, "\n");
}

/* The workspace, as look() would show it. */
static const char *model(const Seat *seat) {
    Texts lines = {0};
    for (MapCursor at = {0}; map_next(seat->rig->files, &at);) {
        const WorkspaceEntry *entry = at.value;
        const char *text =
            entry->kind == ENTRY_FILE ? supervised_file(seat->rig, entry->path) : entry->target;
        PUSH(test_arena(), &lines,
             format("%s %o %lld =%s;", entry->path, (unsigned)entry->mode, (long long)entry->modified_ns,
                    text ? text : ""));
    }
    return sorted(lines);
}

static void assert_same(const char *seen, const char *expected, int seed) {
    seen = sorted(lines_of(seen));
    cr_assert(text_equal(seen, expected), "seed %d: the session has\n%s\nand not\n%s", seed, seen, expected);
}

/* Whatever `later` has written since `earlier` is in `merged`, and with `in_place` at its own path. */
static void assert_kept(const char *earlier, const char *later, const char *merged, bool in_place, int seed) {
    Texts lines = lines_of(later), results = lines_of(merged);
    for (size_t i = 0; i < lines.count; i++) {
        const char *content = strchr(lines.items[i], '='),
                   *path = format("%s ", text_before(test_arena(), lines.items[i], " "));
        bool kept = text_equal(content, "=;") || mentions(earlier, content);
        for (size_t j = 0; j < results.count; j++)
            kept |= text_ends_with(results.items[j], content) &&
                    (!in_place || text_starts_with(results.items[j], path));
        cr_assert(kept, "seed %d lost %s from\n%s", seed, lines.items[i], merged);
    }
}

/* What one side has removed or written over, and the other has left as it was, is gone. */
static void assert_gone(const char *agreed, const char *one, const char *other, const char *merged,
                        int seed) {
    Texts lines = lines_of(agreed), others = lines_of(other);
    for (size_t i = 0; i < lines.count; i++) {
        const char *content = strchr(lines.items[i], '=');
        cr_assert(text_equal(content, "=;") || mentions(one, content) ||
                      !texts_contain(others, lines.items[i]) || !mentions(merged, content),
                  "seed %d brought back %s in\n%s", seed, lines.items[i], merged);
    }
}

/* Between two steps that bring both sides together, plain ops, a background process, approved steps and
 * refused ones change files at random. */
static void random_changes_meet(Seat *seat) {
    Supervised *rig = seat->rig;
    const char *asked = getenv("CAPGATE_SESSION_ROUNDS");
    int first = rig->unprivileged ? 1000000 : 0, rounds = asked ? (int)strtol(asked, NULL, 10) : 12;
    supervised_output(rig, PYTHON(format("%splay(-1); play(-2)", game)));
    start_puppet(seat, game);
    for (int seed = first; seed < first + rounds; seed++) {
        Random random = {(uint64_t)seed + 1};
        if (random_below(&random, 8) == 0) { /* what it wrote is then in the lower layer */
            assert_ok(seat_step(seat, CLOSE).outcome);
            seat = seat_at(rig, "work");
            start_puppet(seat, game);
        }
        const char *agreed = model(seat);
        if (random_below(&random, 4) == 0)
            refused_step(seat, PYTHON(format("%splay('refused%d')", game, seed)));
        const char *ours = puppet(format("play('puppet%d'); it = look()", seed));
        for (size_t ops = random_below(&random, 3); ops > 0; ops--)
            supervised_output(rig, PYTHON(format("%splay('plain%d-%zu')", game, seed, ops)));
        if (random_below(&random, 3) == 0) {
            const char *approved = model(seat);
            seat->terms.alone = true;
            assert_same(said(seat, PYTHON(format("%sprint(look(), end=''); play('alone%d')", game, seed))),
                        approved, seed);
        }
        const char *theirs = model(seat);
        seat_run(seat, NOTHING);
        assert_same(puppet("it = look()"), model(seat), seed);
        assert_kept(agreed, ours, model(seat), false, seed);
        assert_kept(agreed, theirs, model(seat), true, seed);
        assert_gone(agreed, ours, theirs, model(seat), seed);
        assert_gone(agreed, theirs, ours, model(seat), seed);
        const char *left = said(seat, PYTHON(format("%splay('step%d'); print(look(), end='')", game, seed)));
        assert_same(left, model(seat), seed);
    }
}
BOTH_WAYS(random_changes_meet)
