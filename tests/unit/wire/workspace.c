#include "wire/workspace.h"

#include "tests/support/check.h"
#include "wire/parcel.h"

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
    for (int round = 0; round < 200; round++) {
        WorkspaceDelta delta = {0}, read;
        for (size_t i = random_below(&random, 8); i < PATHS; i += 1 + random_below(&random, 20)) {
            files[i] =
                (WorkspaceEntry){format("output/é/%zu", i), hash_of(bytes_of(format("%d", round))), round,
                                 random_below(&random, 2) ? 0644 : 0755, random_below(&random, 3) == 0};
            PUSH(test_arena(), &delta, files[i]);
        }
        assert_ok(workspace_delta_read(test_arena(), workspace_delta_write(test_arena(), delta), &read));
        Hash before = workspace_hash(workspace);
        assert_fails(workspace_apply(workspace, read, hash_of(BYTES("other"))), REASON_HASH_MISMATCH, "");
        cr_assert(hash_equal(workspace_hash(workspace), before));
        assert_ok(workspace_apply(workspace, read, hash_from_scratch(files)));
    }
    workspace_free(workspace);
}

Test(workspace, every_part_of_an_entry_counts) {
    WorkspaceEntry files[PATHS] = {{"input/a", hash_of(BYTES("a")), 1, 0644}};
    Hash first = hash_from_scratch(files);
    const WorkspaceEntry others[] = {{"input/b", hash_of(BYTES("a")), 1, 0644},
                                     {"input/a", hash_of(BYTES("b")), 1, 0644},
                                     {"input/a", hash_of(BYTES("a")), 2, 0644},
                                     {"input/a", hash_of(BYTES("a")), 1, 0755}};
    for (size_t i = 0; i < COUNT(others); i++) {
        files[0] = others[i];
        cr_assert_not(hash_equal(hash_from_scratch(files), first));
    }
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
    Hash empty = workspace_hash(workspace);
    assert_fails(workspace_apply(workspace, empty_files("input", WORKSPACE_FILES_MAX + 1), empty),
                 REASON_TOO_LARGE, "400000");
    cr_assert(workspace_count(workspace) == 0 && hash_equal(workspace_hash(workspace), empty));
    workspace_free(workspace);
}
