/* A session's files, as a real supervisor exchanges them. Each story is played as root, where a cgroup
 * freezes the session, and as an ordinary user, where signals stop it. */
#include "tests/support/command.h"
#include "tests/support/sleeper.h"
#include "tests/support/supervised.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(files, .fini = supervised_finish);

#define BOTH_WAYS(story) \
    Test(files, story) { \
        story(desk_new(false)); \
    } \
    Test(files, story##_without_root) { \
        story(desk_new(true)); \
    }
#define CONFLICT ".capgate-conflict-"
#define NOTHING exec_op(TEXTS("/usr/bin/true"))
#define SH(script) exec_op(TEXTS("/usr/bin/bash", "-ec", (script)))

/* The test is the gateway of one session. */
typedef struct {
    Supervised *rig;
    SessionTerms terms;
    Exchange *opening;
    const char *puppet; /* its pid on this host */
} Desk;

static Desk *desk_new(bool unprivileged) {
    Desk *desk = NEW(test_arena(), Desk);
    *desk = (Desk){supervised_start((Texts){0}, unprivileged),
                   {.kind = SESSION_PROCESS, .id = "work", .opens = true}};
    desk->rig->grant.allowed_executables =
        texts_copy(test_arena(), TEXTS("/usr/bin/python3", "/usr/bin/true", "/usr/bin/bash"));
    desk->rig->grant.helper_executables = texts_copy(test_arena(), TEXTS("/usr/bin"));
    return desk;
}

static Exchange *send_step(Desk *desk, Json *op) {
    json_set_text(json_get(op, "args"), "sessionId", desk->terms.id);
    SessionTerms terms = desk->terms;
    terms.closes = text_equal(json_find_text(op, "/args/action"), "close");
    desk->rig->grant.session = memcpy(NEW(test_arena(), SessionTerms), &terms, sizeof terms);
    Exchange *exchange = exchange_prepare(desk->rig, op);
    desk->rig->grant.session = NULL;
    exchange_send(exchange);
    desk->opening = terms.opens ? exchange : desk->opening;
    desk->terms.opens = desk->terms.alone = false;
    desk->terms.merged_step = exchange->grant.op_id;
    return exchange;
}

static Served step(Desk *desk, Json *op) {
    return exchange_finish(send_step(desk, op));
}

static Served good_step(Desk *desk, Json *op) {
    Served served = step(desk, op);
    assert_ok(served.outcome);
    assert_json(served.result, "{'exitCode':0}");
    return served;
}

static const char *said(Desk *desk, Json *op) {
    return text_at(good_step(desk, op).result, "/stdout");
}

/* A step whose changes the gateway does not merge. */
static void refused_step(Desk *desk, Json *op) {
    Supervised *rig = desk->rig;
    const char *merged = desk->terms.merged_step;
    Exchange *exchange = send_step(desk, op);
    Supervised before = *rig;
    rig->files = map_new_in(test_arena());
    rig->unsent = map_new_in(test_arena());
    assert_json(exchange_finish(exchange).result, "{'exitCode':0}");
    *rig = before;
    desk->terms.merged_step = merged;
}

static void in_background(Desk *desk, Json *op) {
    json_set_bool(json_get(op, "args"), "background", true);
    assert_ok(step(desk, op).outcome);
}

/* A background Python that the test drives from outside, so that it acts between steps. */
static void start_puppet(Desk *desk, const char *prelude) {
    const char *mark = new_id(test_arena(), "puppet");
    in_background(desk, PYTHON(format("import os # %s\n%s\n"
                                      "def put(path, text): open(path, 'w').write(text)\n"
                                      "os.mkfifo('/tmp/reply'); os.mkfifo('/tmp/order')\n"
                                      "while True:\n"
                                      "    it = ''\n"
                                      "    try: exec(open('/tmp/order').read())\n"
                                      "    except Exception as error: it = '!' + repr(error)\n"
                                      "    put('/tmp/reply', str(it))",
                                      mark, prelude)));
    desk->puppet = sleeper_pid(mark);
    assert_eventually(file_exists(format("/proc/%s/root/tmp/order", desk->puppet)));
}

/* What the code leaves in `it`. */
static const char *puppet(const Desk *desk, const char *code) {
    assert_ok(file_write_at(AT_FDCWD, format("/proc/%s/root/tmp/order", desk->puppet), bytes_of(code)));
    const char *reply = read_file(format("/proc/%s/root/tmp/reply", desk->puppet));
    cr_assert(reply[0] != '!', "%s: %s", code, reply);
    return reply;
}

static void remove_entry(Desk *desk, const char *path) {
    supervised_change(desk->rig, (WorkspaceEntry){path, .deleted = true});
}

static void assert_file(const Desk *desk, const char *path, const char *content) {
    const char *found = supervised_file(desk->rig, path);
    cr_assert(text_equal(found, content), "%s has %s, not %s; there are: %s", path, found, content,
              supervised_paths(desk->rig));
}

/* The step must have said where the session's version of `stem` went. */
static void assert_beside(const Desk *desk, Served served, const char *stem, const char *content) {
    const Json *violations = json_get(served.result, "violations");
    for (size_t i = 0; json_at(violations, i); i++) {
        const char *path = text_at(json_at(violations, i), "/name");
        if (text_starts_with(path, format("%s" CONFLICT, stem))) {
            assert_json(json_at(violations, i), "{'kind':'path','reason':'workspace_conflict'}");
            assert_file(desk, path, content);
            return;
        }
    }
    cr_assert_fail("nothing about %s in %s", stem, shown(violations));
}

static void changes_go_both_ways(Desk *desk) {
    Supervised *rig = desk->rig;
    supervised_put(rig, "input/data", BYTES("first"));
    supervised_put(rig, "output/old/file", BYTES("old"));
    supervised_put(rig, "output/tail", BYTES("one"));
    start_puppet(desk, "import mmap, time");
    puppet(desk, "os.chdir('input'); tail = open('../output/tail')");

    supervised_put(rig, "input/data", BYTES("second"));
    supervised_put(rig, "output/tail", BYTES("one two"));
    supervised_put(rig, "state/sealed/secret", BYTES("secret"));
    supervised_change(rig,
                      (WorkspaceEntry){"state/sealed", .kind = ENTRY_FOLDER, .mode = 0, .modified_ns = 7});
    Served served =
        good_step(desk, SH("stat -c '%a %.9Y' state/sealed; ! echo > input/data; ! touch input/new"));
    assert_json(served.result, "{'stdout':'0 0.000000007\\n'}");
    assert_mentions(text_at(served.result, "/stderr"), "input/data: Read-only");
    assert_mentions(text_at(served.result, "/stderr"), "input/new': Read-only");
    cr_assert_eq(served.outputs.changes.count, 0);
    cr_assert_str_eq(puppet(desk, "it = open('data').read(), tail.read(); os.chdir('../output')"),
                     "('second', 'one two')");

    good_step(
        desk,
        SH("cd output; mv old new; echo -n made > made; ln -s made link; chmod 600 made; touch -d @9 made"));
    cr_assert_str_eq(supervised_paths(rig),
                     "input/data output/link output/made output/new/file output/tail state/sealed/secret");
    cr_assert(supervised_entry(rig, "output/made")->mode == 0600 &&
              supervised_entry(rig, "output/made")->modified_ns == 9 * SECOND_NS);
    cr_assert_eq(good_step(desk, NOTHING).outputs.changes.count, 0);
    cr_assert_str_eq(said(desk, SH("rm output/link; stat -c %a state/sealed")), "0\n");
    cr_assert_null(supervised_entry(rig, "output/link"));

    /* What the session made, a plain op may remove for good. */
    supervised_output(rig, SH("rm -r output/new"));
    supervised_output(rig, SH("echo plain > logs/plain"));
    cr_assert_str_eq(said(desk, SH("ls output; cat logs/plain")), "made\ntail\nplain\n");

    /* Writes that leave the size and the time as they were. Each follows a step that has cached the file. */
    const char *const hidden[][2] = {
        {"put('made', 'same'); os.utime('made', (9, 9))", "same"},
        {"f = open('made', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1; m.close(); f.close()", "tame"},
        {"f = open('made', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] -= 1", "same"},
        {"m[0] = ord('g'); m.close()", "game"},
    };
    for (size_t i = 0; i < COUNT(hidden); i++) {
        good_step(desk, SH("sleep 0.02")); /* past the clock's tick, or it would be read again anyway */
        puppet(desk, hidden[i][0]);
        good_step(desk, NOTHING);
        assert_file(desk, "output/made", hidden[i][1]);
    }

    puppet(desk, "os.mkfifo('pipe')");
    assert_json(good_step(desk, NOTHING).result, "{'violations':[{'name':'output/pipe'}]}");
    assert_json(good_step(desk, NOTHING).result, "{'violations':[]}");
    puppet(desk, "put('last', 'words')");
    supervised_drop_run(rig);
    assert_ok(exchange_await_closing(desk->opening).outcome);
    assert_file(desk, "output/last", "words");
}
BOTH_WAYS(changes_go_both_ways)

static void nothing_is_lost_or_written_through_a_link(Desk *desk) {
    Supervised *rig = desk->rig;
    const char *outside = scratch_folder(), *canary = write_file(outside, "canary", "of the host");
    cr_assert(chmod(outside, 0777) == 0 && chmod(canary, 0666) == 0);
    supervised_put(rig, "output/both", BYTES("base"));
    supervised_put(rig, "output/gone", BYTES("base"));
    supervised_put(rig, "output/place/file", BYTES("base"));
    start_puppet(desk, "os.chdir('output')");
    puppet(
        desk,
        format(
            "log = open('both', 'a', 1); log.write(' ours\\n'); put('gone', 'ours'); put('alike', 'same')\n"
            "put('place/new', 'ours'); os.symlink('%s', 'door'); os.symlink('%s', 'trap')",
            outside, canary));
    const char *const theirs[] = {"output/both", "output/place", "output/door/canary", "output/trap"};
    remove_entry(desk, "output/gone");
    remove_entry(desk, "output/place/file");
    supervised_put(rig, "output/alike", BYTES("same"));
    for (size_t i = 0; i < COUNT(theirs); i++)
        supervised_put(rig, theirs[i], BYTES("theirs"));
    Served served = good_step(desk, SH("cd output; cat both place door/canary trap; ! ls gone"));
    assert_json(served.result, "{'stdout':'theirstheirstheirstheirs'}");
    assert_beside(desk, served, "output/both", "base ours\n");
    assert_beside(desk, served, "output/gone", "ours");
    assert_beside(desk, served, "output/new", "ours");
    cr_assert_eq(count_matches(json_get(served.result, "violations"), "{}"), 5);
    cr_assert_str_eq(read_file(canary), "of the host");
    puppet(desk, "log.write('more\\n')");
    good_step(desk, NOTHING);
    assert_beside(desk, served, "output/both", "base ours\nmore\n");

    refused_step(desk, SH("cd output; echo -n refused > fresh; echo -n refused > both; rm alike"));
    supervised_put(rig, "output/both", BYTES("winner"));
    served = good_step(desk, NOTHING);
    assert_file(desk, "output/fresh", "refused");
    assert_file(desk, "output/alike", NULL);
    assert_file(desk, "output/both", "winner");
    assert_beside(desk, served, "output/both", "refused");

    puppet(desk, "put('fresh', 'at the close')");
    supervised_put(rig, "output/fresh", BYTES("unseen"));
    served = step(desk, json("{'op':'session_step','args':{'action':'close'}}"));
    assert_file(desk, "output/fresh", "unseen");
    assert_beside(desk, served, "output/fresh", "at the close");
}
BOTH_WAYS(nothing_is_lost_or_written_through_a_link)

static char state_of(const char *pid) {
    return strrchr(read_file(format("/proc/%s/stat", pid)), ')')[2];
}

static void an_approved_step_runs_alone_on_its_snapshot(Desk *desk) {
    Supervised *rig = desk->rig;
    supervised_put(rig, "output/script", BYTES("approved"));
    supervised_put(rig, "output/data", BYTES("data"));
    const char *stopped = sleeper_code();
    in_background(desk, PYTHON(stopped));
    stopped = sleeper_pid(stopped);
    kill(atoi(stopped), SIGSTOP);
    in_background(desk, SH("while :; do echo >> /tmp/beats; sleep 0.005; done"));
    start_puppet(desk, "os.chdir('output')");
    puppet(desk,
           "put('script', 'swapped'); os.remove('data'); put(b'\\xff.py', ''); put('result', 'theirs')\n"
           "os.mkdir('build'); os.chdir('build'); log = open('log', 'w', 1); log.write('before\\n')");

    const char *daemon = new_id(test_arena(), "daemon");
    desk->terms.alone = true;
    Served served = good_step(
        desk,
        SH(format(
            "cd output; ls -A; cat script data; echo -n approved > result\n"
            "setsid /usr/bin/python3 -c 'import time; print(flush=True); time.sleep(300) # %s' | read &\n"
            "beats=$(wc -c < /tmp/beats); sleep 0.2; [ $(wc -c < /tmp/beats) = $beats ]",
            daemon)));
    assert_json(served.result, "{'stdout':'data\\nscript\\napproveddata'}");
    cr_assert_eq(served.outputs.changes.count, 1);
    assert_eventually(!sleeper_is_running(daemon));

    puppet(desk, "log.write('after\\n'); put('more', 'here')");
    good_step(desk, SH("beats=$(wc -c < /tmp/beats); while [ $(wc -c < /tmp/beats) = $beats ]; do :; done; "
                       "ls output/?.py > /dev/null"));
    assert_file(desk, "output/script", "swapped");
    assert_file(desk, "output/data", NULL);
    assert_file(desk, "output/build/log", "before\nafter\n");
    assert_file(desk, "output/build/more", "here");
    assert_file(desk, "output/result", "approved");
    assert_beside(desk, served, "output/result", "theirs");
    assert_eventually(state_of(stopped) == 'T');

    /* A server that a person approved lives on, and so do an interpreter's variables. */
    desk->terms.alone = true;
    const char *server = sleeper_code();
    in_background(desk, PYTHON(server));
    for (int i = 0; i < 2; i++) {
        desk->terms.alone = true;
        served = step(desk, json("{'op':'exec_code','args':{'language':'python','code':'%s'}}",
                                 i ? "x + 1" : "x = 41"));
    }
    assert_mentions(text_at(served.result, "/answer"), "42");
    sleeper_pid(server);

    /* Frozen processes end with their session, and their changes are kept. */
    puppet(desk, "put('unsaved', 'work')");
    desk->terms.alone = true;
    assert_json(step(desk, json("{'op':'session_step','args':{'action':'close'}}")).evidence,
                "{'cleanup':{'cgroupRemoved':true}}");
    assert_file(desk, "output/build/unsaved", "work");
}
BOTH_WAYS(an_approved_step_runs_alone_on_its_snapshot)

static void each_step_has_the_quota_of_an_op(Desk *desk) {
    Supervised *rig = desk->rig;
    rig->grant.limits.workspace_output_max_bytes = MIB;
    rig->grant.limits.workspace_files_max = 50;
    supervised_put(rig, "output/first", BYTES("first"));
    for (int i = 0; i < 3; i++)
        good_step(desk,
                  SH(format("head -c 900k /dev/zero > output/%d; mkdir state/%d; touch state/%d/{1..45}", i,
                            i, i)));
    supervised_put(rig, "output/large", (Bytes){NEW_ARRAY(test_arena(), char, 3 * MIB), 3 * MIB});
    good_step(desk, SH("head -c 900k output/large > output/3"));
    assert_fails(step(desk, SH("head -c 1200k /dev/zero > output/over")).outcome, REASON_QUOTA_EXCEEDED,
                 "filled output/");
    assert_fails(step(desk, SH("touch state/over{1..70}")).outcome, REASON_QUOTA_EXCEEDED, "filled state/");
    assert_fails(step(desk, SH("truncate -s 1G output/holes")).outcome, REASON_QUOTA_EXCEEDED, "output/");
    good_step(desk, SH("rm output/holes"));
    refused_step(desk, SH("head -c 900k /dev/zero > output/4"));
    assert_fails(step(desk, SH("head -c 900k /dev/zero > output/5")).outcome, REASON_QUOTA_EXCEEDED,
                 "filled output/");

    rig->grant.mode = SANDBOX_READ_ONLY;
    desk->terms = (SessionTerms){.kind = SESSION_PROCESS, .id = "reader", .opens = true};
    good_step(desk, NOTHING);
    supervised_put(rig, "output/first", BYTES("changed"));
    cr_assert_str_eq(said(desk, SH("cat output/first; for a in output state; do touch $a/x || echo -n ' no'; "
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
    "    for _ in range(12):\n"
    "        try: dice.choice([write, write, write, os.remove, os.remove, shutil.rmtree, shutil.rmtree, "
    "os.makedirs, link,\n"
    "                          chmod, date, lambda p: os.rename(p, path())])(path())\n"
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
static const char *model(const Desk *desk) {
    Texts lines = {0};
    for (MapCursor at = {0}; map_next(desk->rig->files, &at);) {
        const WorkspaceEntry *entry = at.value;
        const char *text =
            entry->kind == ENTRY_FILE ? supervised_file(desk->rig, entry->path) : entry->target;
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

/* Between two steps that bring both sides together, plain ops, a background process, approved steps and
 * refused ones change files at random. */
static void random_changes_meet(Desk *desk) {
    enum { ROUNDS = 12 };
    Supervised *rig = desk->rig;
    const char *asked = getenv("CAPGATE_TEST_SEED");
    int first = asked ? atoi(asked) : rig->unprivileged ? 1000 : 0;
    supervised_output(rig, PYTHON(format("%splay(-1); play(-2)", game)));
    start_puppet(desk, game);
    for (int seed = first; seed < first + ROUNDS; seed++) {
        Random random = {(uint64_t)seed + 1};
        const char *agreed = model(desk);
        if (random_below(&random, 4) == 0)
            refused_step(desk, PYTHON(format("%splay('refused%d')", game, seed)));
        const char *ours = puppet(desk, format("play('puppet%d'); it = look()", seed));
        for (size_t ops = random_below(&random, 3); ops > 0; ops--)
            supervised_output(rig, PYTHON(format("%splay('plain%d-%zu')", game, seed, ops)));
        if (random_below(&random, 3) == 0) {
            const char *approved = model(desk);
            desk->terms.alone = true;
            assert_same(said(desk, PYTHON(format("%sprint(look(), end=''); play('alone%d')", game, seed))),
                        approved, seed);
        }
        const char *theirs = model(desk);
        good_step(desk, NOTHING);
        assert_same(puppet(desk, "it = look()"), model(desk), seed);
        assert_kept(agreed, ours, model(desk), false, seed);
        assert_kept(agreed, theirs, model(desk), true, seed);
        const char *left = said(desk, PYTHON(format("%splay('step%d'); print(look(), end='')", game, seed)));
        assert_same(left, model(desk), seed);
    }
}
BOTH_WAYS(random_changes_meet)
