#include "lib/wire/workspace.h"

#include "lib/wire/parcel.h"
#include "tests/support/check.h"

enum { PATHS = 40 };

static Hash hash_from_scratch(const WorkspaceEntry *files) {
    WorkspaceSum sum = {0};
    for (size_t i = 0; i < PATHS; i++)
        if (files[i].path && !files[i].deleted)
            workspace_sum_add(&sum, &files[i]);
    return workspace_sum_hash(&sum);
}

Test(workspace, its_hash_follows_its_files_whatever_their_history) {
    Random random = {7};
    WorkspaceEntry files[PATHS] = {0};
    Workspace *workspace = workspace_new();
    Hash before = workspace_empty_hash();
    for (int round = 0; round < 200; round++) {
        WorkspaceDelta delta = {0}, read;
        for (size_t i = random_below(&random, 8); i < PATHS; i += 1 + random_below(&random, 20)) {
            files[i] =
                (WorkspaceEntry){format("output/é/%zu", i), hash_of(bytes_of(format("%d", round))), round,
                                 random_below(&random, 2) ? 0644 : 0755, random_below(&random, 3) == 0};
            files[i].modified_ns = round % 3 ? (round - 100) * SECOND_NS + 1 : WORKSPACE_UNDATED;
            if (round % 5 == 1)
                files[i] = (WorkspaceEntry){files[i].path, .mode = round, .kind = ENTRY_FOLDER};
            if (round % 5 == 2)
                files[i] = (WorkspaceEntry){files[i].path, .mode = 0777, .kind = ENTRY_LINK,
                                            .target = format("/../%d", round)};
            PUSH(test_arena(), &delta, files[i]);
        }
        assert_ok(workspace_delta_read(test_arena(), workspace_delta_write(test_arena(), delta), &read));
        assert_fails(workspace_apply(workspace, read, hash_of(BYTES("other"))), REASON_HASH_MISMATCH, "");
        assert_ok(workspace_apply(workspace, (WorkspaceDelta){0}, before));
        before = hash_from_scratch(files);
        assert_ok(workspace_apply(workspace, read, before));
    }
    workspace_free(workspace);
}

static Hash hash_of_one(WorkspaceEntry entry) {
    WorkspaceEntry files[PATHS] = {entry};
    return hash_from_scratch(files);
}

Test(workspace, every_part_of_an_entry_counts) {
    Hash a = hash_of(BYTES("a"));
    WorkspaceEntry all[] = {{"input/a/b", a, 1, 0644},
                            {"input/a/c", a, 1, 0644},
                            {"input/a/b", hash_of(BYTES("b")), 1, 0644},
                            {"input/a/b", a, 2, 0644},
                            {"input/a/b", a, 1, 0755},
                            {"input/a/b", a, 1, 0},
                            {"input/a/b", .mode = 0777, .kind = ENTRY_LINK, .target = "cd"},
                            {"input/a/bc", .mode = 0777, .kind = ENTRY_LINK, .target = "d"},
                            {"input/a/b", .mode = 0777, .kind = ENTRY_LINK, .target = "d"},
                            {"input/a/b", .mode = 0777, .kind = ENTRY_FOLDER},
                            {"input/a/b", .mode = 0755, .kind = ENTRY_FOLDER},
                            {"input/a/b", hash_of(BYTES("")), 0, 0644},
                            {"input/a/b/.capgate-folder", hash_of(BYTES("")), 0, 0644}};
    const int64_t times[] = {0, 1, -1, WORKSPACE_UNDATED};
    Map *seen = map_new_in(test_arena());
    for (size_t i = 0; i < COUNT(all) * COUNT(times); i++) {
        WorkspaceEntry entry = all[i / COUNT(times)];
        entry.modified_ns = times[i % COUNT(times)];
        Hash hash = hash_of_one(entry);
        cr_assert_null(map_put(seen, hash_bytes(&hash), seen), "%zu", i);
    }
}

/* The inputs and the hash of a receipt that 1.0.0 wrote. */
Test(workspace, what_version_1_stored_keeps_its_hash) {
    static const char *const stored[][2] = {{"output/e/f/.capgate-folder", ""},
                                            {"output/g/.capgate-folder", ""},
                                            {"output/g/y", "y"},
                                            {"output/x", "x"}};
    WorkspaceEntry files[PATHS] = {0};
    for (size_t i = 0; i < COUNT(stored); i++) {
        Bytes content = bytes_of(stored[i][1]);
        files[i] = workspace_entry_from_version_1(
            test_arena(), (WorkspaceEntry){stored[i][0], hash_of(content), (int64_t)content.size, 0644,
                                           .modified_ns = WORKSPACE_UNDATED});
    }
    cr_assert(files[1].kind == ENTRY_FOLDER && text_equal(files[1].path, "output/g"));
    cr_assert_str_eq(hash_text(hash_from_scratch(files)).text,
                     "sha256:2920e0b847fef38ce280b0a4697b0a9bc0017472c384cb6a5016af15d4525e07");
}

Test(workspace, times_keep_every_nanosecond_in_json_and_in_a_timespec) {
    const int64_t times[] = {0,
                             1,
                             -1,
                             -SECOND_NS,
                             WORKSPACE_UNDATED,
                             INT64_C(1798672573123456789),
                             workspace_time_of((struct timespec){INT64_MAX, 5}),
                             workspace_time_of((struct timespec){INT64_MIN, 5})};
    for (size_t i = 0; i < COUNT(times); i++) {
        WorkspaceEntry read, entry = {"state/a", .kind = ENTRY_FOLDER, .modified_ns = times[i]};
        assert_ok(shape_parse(test_arena(), &workspace_entry_shape,
                              shape_write(test_arena(), &workspace_entry_shape, &entry), &read));
        cr_assert(workspace_entries_equal(&entry, &read), "%s", time_ns_text(times[i]).text);
        cr_assert_eq(workspace_time_of(time_ns_split(times[i])), times[i]);
    }
    int64_t ns;
    cr_assert_str_eq(time_ns_text(-1).text, "1969-12-31T23:59:59.999999999Z");
    assert_ok(time_ns_parse("1970-01-01T01:00:00.0012345678+01:00", &ns));
    cr_assert_eq(ns, 1234567);
    assert_fails(time_ns_parse("2300-01-01T00:00:00Z", &ns), REASON_INVALID_REQUEST, "2254");
}

Test(workspace, a_delta_names_only_plain_paths_and_is_whole) {
    const char *const paths[] = {"input/../x", "/etc/passwd", "tmp/a", "output//a", "output/", "output/./a"};
    WorkspaceDelta read;
    for (size_t i = 0; i < COUNT(paths); i++) {
        Bytes written = workspace_delta_write(
            test_arena(), (WorkspaceDelta){&(WorkspaceEntry){paths[i], .deleted = true}, 1});
        assert_fails(workspace_delta_read(test_arena(), written, &read), REASON_PATH_OUTSIDE_WORKSPACE, "");
        written.size--;
        assert_fails(workspace_delta_read(test_arena(), written, &read), REASON_INVALID_REQUEST, "cut short");
    }
}

typedef struct {
    Bytes rest;
    Random random;
} Trickle;

static Result trickle(void *source, Bytes *piece) {
    Trickle *from = source;
    *piece = bytes_slice(from->rest, 0, 1 + random_below(&from->random, 30));
    from->rest = bytes_slice(from->rest, piece->size, SIZE_MAX);
    return ok();
}

Test(parcel, reads_the_same_however_the_body_is_cut) {
    Parcel sent = {9, {BYTES("a\0b"), {0}, bytes_of(format("%100s", "c")), BYTES("d")}}, read;
    Bytes body = parcel_bytes(test_arena(), &sent);
    for (size_t size = 0; size <= body.size; size++) {
        ParcelReader reader = {trickle, &(Trickle){bytes_slice(body, 0, size), {size + 1}}};
        assert_fails(parcel_read(&reader, test_arena(), 104, &read),
                     size < body.size ? REASON_CONNECTION_RESET : REASON_OK, "");
    }
    cr_assert(read.type == 9 && read.parts[1].size == 0 && bytes_equal(read.parts[0], sent.parts[0]) &&
              bytes_equal(read.parts[2], sent.parts[2]) && bytes_is(read.parts[3], "d"));
    ParcelReader reader = {trickle, &(Trickle){body, {1}}};
    assert_fails(parcel_read(&reader, test_arena(), 103, &read), REASON_TOO_LARGE, "103");
}

static WorkspaceDelta empty_files(const char *folder, int count) {
    WorkspaceDelta delta = {0};
    Hash empty = hash_of(BYTES(""));
    for (int i = 0; i < count; i++)
        PUSH(test_arena(), &delta, ((WorkspaceEntry){format("%s/%d", folder, i), empty, .mode = 0644}));
    return delta;
}

Test(workspace, holds_no_more_files_than_a_gateway_can_allow) {
    Workspace *workspace = workspace_new();
    Hash empty = workspace_empty_hash();
    assert_fails(workspace_apply(workspace, empty_files("input", WORKSPACE_FILES_MAX + 1), empty),
                 REASON_TOO_LARGE, "400000");
    cr_assert_eq(workspace_count(workspace), 0);
    assert_ok(workspace_apply(workspace, (WorkspaceDelta){0}, empty));
    workspace_free(workspace);
}
