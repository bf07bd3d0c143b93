#include "lib/store/runs.h"
#include "tests/support/database.h"

#include "lib/base/file.h"
#include "lib/store/blobs.h"
#include "tests/support/command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { VERSIONS = 60 };

static const char *const paths[] = {"output/a",     "output/a/b",     "output/a/b/c",   "output/a.b",
                                    "output/a0",    "output/é",       "logs/a",         "output/a/d",
                                    "state/.agent", "state/.agent/a", "state/.agent.a", "state/.agent0"};

static void make_run(const TestDatabase *database) {
    test_sql(
        database,
        "DO $$ BEGIN SET LOCAL session_replication_role = replica;"
        " INSERT INTO runs (org, id, specialist, manifest_hash, policy_hash, sandbox_mode, claimed_at,"
        " max_runtime_ms, manifest_expires_at, grace_ms, detached, seen_at, check_at, labels,"
        " workspace_version, workspace_hash, workspace_files, sensitive_files)"
        " VALUES ('acme', 'r', 's', '', '', 'read-only', 1, 1, 1, 1, false, 1, 1, '{}', 0, sha256(''), 0, 0);"
        " END $$");
}

static WorkspaceDelta random_changes(Tx *tx, Random *random) {
    WorkspaceDelta changes = {0};
    for (size_t i = 0; i < COUNT(paths); i++) {
        size_t choice = random_below(random, 12);
        if (choice == 0) {
            Blob blob = blob_put(tx, bytes_of(format("%zu", random_below(random, 3))));
            PUSH(test_arena(), &changes,
                 (WorkspaceEntry){paths[i], blob.hash, blob.size, WORKSPACE_MODE_FILE});
        } else if (choice == 3) {
            PUSH(test_arena(), &changes,
                 (WorkspaceEntry){paths[i], .mode = 0700, .kind = ENTRY_FOLDER,
                                  .modified_ns = (int64_t)random_below(random, 3)});
        } else if (choice == 4 && random_below(random, 3) == 0) {
            PUSH(test_arena(), &changes,
                 (WorkspaceEntry){paths[i], .mode = 0777, .kind = ENTRY_LINK, .target = "a"});
        } else if (choice < 3) {
            PUSH(test_arena(), &changes, (WorkspaceEntry){.path = paths[i], .deleted = true});
        }
    }
    return changes;
}

static Reason merge(Db *db, WorkspaceHead *head, int64_t base, const char *path, bool deleted) {
    AUTO_TX Tx *tx = tx_begin(db, test_arena(), "acme");
    Blob blob = blob_put(tx, bytes_of(new_id(test_arena(), "content")));
    WorkspaceEntry entry = {path, blob.hash, blob.size, WORKSPACE_MODE_FILE, deleted};
    Result verdict;
    assert_ok(workspace_merge(tx, "r", &(WorkspaceMerge){{&entry, 1}, .base = base, .files_max = 3}, head,
                              &verdict));
    assert_ok(tx_commit(tx));
    return verdict.reason;
}

Test(workspaces, a_change_conflicts_with_what_touched_its_path_since_and_with_nothing_else) {
    TestDatabase *database = test_database();
    make_run(database);
    Db *db = database->db;
    WorkspaceHead head = {0};
    cr_assert_eq(merge(db, &head, 0, "output/a/b", false), REASON_OK);
    cr_assert_eq(merge(db, &head, 0, "output/a/b", false), REASON_WORKSPACE_CONFLICT);
    cr_assert_eq(merge(db, &head, 0, "output/a", false), REASON_WORKSPACE_CONFLICT);
    cr_assert_eq(merge(db, &head, 0, "output/a/b/c", false), REASON_WORKSPACE_CONFLICT);
    cr_assert_eq(merge(db, &head, 0, "output/a/c", false), REASON_OK);
    cr_assert_eq(merge(db, &head, 1, "output/a/b", true), REASON_OK);
    cr_assert_eq(merge(db, &head, 2, "output/a/b", false), REASON_WORKSPACE_CONFLICT);
    cr_assert_eq(merge(db, &head, 3, "output/a/b", false), REASON_OK);
    cr_assert_eq(merge(db, &head, 0, "output/a.b", false), REASON_OK);
    cr_assert_eq(merge(db, &head, 0, "output/fourth", false), REASON_TOO_LARGE);
    cr_assert_eq(merge(db, &head, 0, "../x", false), REASON_PATH_OUTSIDE_WORKSPACE);
    cr_assert(head.version == 5 && head.files == 3);
    cr_assert_eq(merge(db, &head, 5, "output/a.b", true), REASON_OK);
}

/* Entries are written "name=content", "name>target", "name/" or "-name", then perhaps "@time". */
static WorkspaceDelta changes_of(Tx *tx, const char *text) {
    WorkspaceDelta changes = {0};
    for (Bytes rest = bytes_of(text), part; bytes_split(&rest, ' ', &part);) {
        const char *whole = text_from(test_arena(), part), *at = strchr(whole, '@');
        const char *word = text_before(test_arena(), whole, "@"), *value = strpbrk(word, "=>");
        WorkspaceEntry entry = {format("output/%s", text_before(test_arena(), word + (*word == '-'), "=>")),
                                .deleted = *word == '-'};
        cr_assert(!at || text_to_int(at + 1, &entry.modified_ns));
        if (value && *value == '=') {
            Blob blob = blob_put(tx, bytes_of(value + 1));
            entry =
                (WorkspaceEntry){entry.path, blob.hash, blob.size, 0644, .modified_ns = entry.modified_ns};
        } else if (value) {
            entry = (WorkspaceEntry){entry.path, .mode = 0777, .kind = ENTRY_LINK, .target = value + 1};
        } else if (!entry.deleted) {
            entry = (WorkspaceEntry){text_from(test_arena(), (Bytes){entry.path, strlen(entry.path) - 1}),
                                     .mode = 0755, .kind = ENTRY_FOLDER, .modified_ns = entry.modified_ns};
        }
        PUSH(test_arena(), &changes, entry);
    }
    return changes;
}

/* A leading "!" makes the op sensitive, and "^" makes it a sensitive upload. */
static Reason merge_text(Db *db, WorkspaceHead *head, int64_t base, const char *text) {
    AUTO_TX Tx *tx = tx_begin(db, test_arena(), "acme");
    bool sensitive = *text == '!' || *text == '^';
    Result verdict;
    assert_ok(workspace_merge(
        tx, "r", &(WorkspaceMerge){changes_of(tx, text + sensitive), sensitive, base, *text == '^', 100},
        head, &verdict));
    assert_ok(tx_commit(tx));
    return verdict.reason;
}

Test(workspaces, two_ops_on_one_snapshot_conflict_only_where_they_disagree) {
    static const struct {
        const char *base, *first, *second;
        const char *outcome; /* NULL for a conflict */
        int64_t sensitive;
    } cases[] = {
        {"a=1", "a=2@9", "a=2@5", "a=2@9"},
        {"a=1", "a=2", "a=3", NULL},
        {"a=1", "-a", "-a", ""},
        {"a=1", "-a", "a=2", NULL},
        {"a=1", "a=1@5", "a=2@3", "a=2@3"},
        {"a=1", "a=2@3", "a=1@5", "a=2@3"},
        {"a=1", "-a", "a=1@5", ""},
        {"a=1", "l>a", "l>a", "a=1 l>a"},
        {"a=1", "l>a", "l>b", NULL},
        {"a=1", "l>a", "l/x=1", NULL},
        {"a=1", "l/x=1", "l>a", NULL},
        {"d/", "d/@5 d/a=1", "d/@6 d/b=1", "d/@6 d/a=1 d/b=1"},
        {"d/ d/a=1", "-d -d/a", "d/@6 d/b=1", "d/@6 d/b=1"},
        {"d/ d/a=1", "d/@6 d/b=1", "-d -d/a", "d/@6 d/b=1"},
        {"d/ d/a=1", "d/@6 d/b=1", "d=1 -d/a", NULL},
        {"a=1", "__pycache__/a.pyc=1", "__pycache__/a.pyc=2", "__pycache__/a.pyc=2 a=1"},
        {"a=1", "x__pycache__/a.pyc=1", "x__pycache__/a.pyc=2", NULL},
        {"a=1", "^a=1", "a=2", NULL, 1},
        {"a=1", "!b=2", "b=2", "a=1 b=2", 1},
        {"a=1", "b=2", "!b=2", "a=1 b=2", 1},
        {"!a=1", "b=1", "a=1@5", "a=1@5 b=1", 1},
        {"a=1 d/x=1", "b=1", "!a=1@5 d/ e/", "a=1@5 b=1 d/ d/x=1 e/", 1},
    };
    TestDatabase *database = test_database();
    make_run(database);
    for (size_t i = 0; i < COUNT(cases); i++) {
        test_sql(database, "WITH gone AS (DELETE FROM workspace_files) UPDATE runs SET workspace_sum = NULL");
        WorkspaceHead head = {0};
        cr_assert_eq(merge_text(database->db, &head, 0, cases[i].base), REASON_OK);
        cr_assert_eq(merge_text(database->db, &head, 1, cases[i].first), REASON_OK);
        cr_assert_eq(merge_text(database->db, &head, 1, cases[i].second),
                     cases[i].outcome ? REASON_OK : REASON_WORKSPACE_CONFLICT, "case %zu", i);
        cr_assert_eq(head.sensitive_files, cases[i].sensitive, "case %zu", i);
        if (!cases[i].outcome)
            continue;
        AUTO_TX Tx *tx = tx_begin(database->db, test_arena(), "acme");
        WorkspaceSum sum = {0};
        WorkspaceDelta expected = changes_of(tx, cases[i].outcome);
        for (size_t j = 0; j < expected.count; j++)
            workspace_sum_add(&sum, &expected.items[j]);
        cr_assert(hash_equal(head.hash, workspace_sum_hash(&sum)), "case %zu", i);
    }
}

Test(workspaces, the_delta_between_any_two_versions_leads_to_the_hash_that_was_recorded_for_each_view) {
    TestDatabase *database = test_database();
    make_run(database);
    Random random = {3};
    WorkspaceHead heads[VERSIONS + 1] = {{.hash = workspace_empty_hash()}}, head = heads[0];
    while (head.version < VERSIONS) {
        AUTO_TX Tx *tx = tx_begin(database->db, test_arena(), "acme");
        WorkspaceMerge change = {random_changes(tx, &random), random_below(&random, 2),
                                 head.version - (int64_t)random_below(&random, head.version > 2 ? 3 : 1),
                                 .files_max = 100};
        Result verdict;
        assert_ok(workspace_merge(tx, "r", &change, &head, &verdict));
        assert_ok(tx_commit(tx));
        heads[head.version] = head;
    }
    Workspace *trees[VIEW_COUNT] = {workspace_new(), workspace_new(), workspace_new()},
              *tree = trees[VIEW_WHOLE];
    for (int64_t step = 0, at = 0; step < 200; step++) {
        int64_t to = (int64_t)random_below(&random, VERSIONS + 1);
        for (WorkspaceView view = VIEW_SHARED; view < VIEW_COUNT; view++) {
            WorkspaceDelta delta;
            assert_ok(workspace_delta(database->db, test_arena(), "acme", "r", at, to, view, &delta));
            assert_ok(workspace_apply(trees[view], delta, workspace_seen(heads[to], view).hash));
            for (size_t i = 0; i < delta.count; i++)
                cr_assert(view_shows(view, delta.items[i].path), "%s", delta.items[i].path);
        }
        cr_assert_eq((int64_t)workspace_count(tree), heads[to].files);
        for (size_t i = 0; i < COUNT(paths) * COUNT(paths); i++) {
            const char *outer = paths[i / COUNT(paths)], *inner = paths[i % COUNT(paths)];
            cr_assert_not(workspace_find(tree, outer) && workspace_find(tree, outer)->kind != ENTRY_FOLDER &&
                          workspace_find(tree, inner) && text_starts_with(inner, format("%s/", outer)));
        }
        at = to;
    }
    for (size_t i = 0; i < COUNT(trees); i++)
        workspace_free(trees[i]);
    cr_assert_str_eq(
        test_sql(database, "SELECT count(*) FROM workspace_files WHERE sensitive AND to_version IS NULL"),
        format("%ld", workspace_seen(head, VIEW_WHOLE).sensitive_files));
}

static const char *random_walk(Random *random, bool climbs) {
    static const char *const names[] = {"l0", "l1", "l2", "d", "d", ".", "..", "..", "output"};
    const char *path = names[random_below(random, climbs ? COUNT(names) : 5)];
    for (size_t more = random_below(random, 3); more > 0; more--)
        path = format("%s/%s", path, names[random_below(random, climbs ? COUNT(names) : 5)]);
    return path;
}

Test(workspaces, a_path_resolves_to_where_the_kernel_takes_it) {
    TestDatabase *database = test_database();
    make_run(database);
    Random random = {4};
    WorkspaceHead head = {0};
    size_t followed = 0, stuck = 0;
    for (int round = 0; round < 60; round++) {
        const char *root = scratch_folder();
        assert_exit(run("mkdir", "-p", format("%s/workspace/output/d/d", root)), 0);
        AUTO_CLOSE int top = open(root, O_PATH | O_CLOEXEC);
        Texts words = {0};
        for (int i = 0; i < 6; i++) {
            const char *link = format("%sl%d", i < 3 ? "" : "d/", i % 3);
            const char *target = format("%s%s", random_below(&random, 4) ? "" : "/workspace/output/",
                                        random_walk(&random, true));
            cr_assert_eq(symlinkat(target, top, format("workspace/output/%s", link)), 0);
            PUSH(test_arena(), &words, format("%s>%s", link, target));
        }
        cr_assert_eq(merge_text(database->db, &head, head.version, texts_join(test_arena(), words, " ")),
                     REASON_OK);
        AUTO_TX Tx *tx = tx_begin(database->db, test_arena(), "acme");
        for (int i = 0; i < 20; i++) {
            const char *path = format("output/%s", random_walk(&random, false));
            WorkspaceResolution resolution;
            assert_ok(workspace_resolve(tx, "r", head.version, path, &resolution));
            struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
            AUTO_CLOSE int fd =
                (int)syscall(SYS_openat2, top, format("workspace/%s", path), &how, sizeof how);
            if (fd < 0 && errno != ELOOP)
                continue;
            char reached[PATH_MAX] = "";
            cr_assert(fd < 0 || readlink(format("/proc/self/fd/%d", fd), reached, sizeof reached - 1) > 0);
            const char *inside = strstr(reached, "/workspace"), *expected = NULL;
            if (inside && !text_equal(inside, format("/workspace/%s", path)))
                expected = inside + strlen("/workspace") + (inside[strlen("/workspace")] == '/');
            cr_assert(expected ? text_equal(resolution.elsewhere, expected) : !resolution.elsewhere,
                      "%s with %s", path, texts_join(test_arena(), words, " "));
            followed += expected != NULL;
            stuck += !inside;
        }
    }
    cr_assert(followed > 100 && stuck > 100, "%zu %zu", followed, stuck);
}
