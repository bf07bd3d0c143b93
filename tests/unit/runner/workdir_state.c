/* Which saved state a server of a shared folder goes on from. */
#include "runner/workdir/state.h"
#include "tests/support/check.h"

#include <fcntl.h>

static SyncState *opened(Arena *arena, const char *store, bool fresh, const char *own, Tracker *tracker) {
    SyncState *state = NEW(arena, SyncState);
    tracker_init(arena, tracker);
    assert_ok(state_open(arena, &(History){.store = store}, TEXTS("org"), (Texts){0}, &(Filter){0}, fresh,
                         own, tracker, state));
    return state;
}

Test(workdir_state, a_new_build_takes_its_own_and_a_new_server_the_newest) {
    Arena *arena = test_arena();
    const char *store = scratch_folder(), *runs[] = {"run_first", "run_second"}, *paths[2];
    Tracker *trackers = NEW_ARRAY(arena, Tracker, 4);
    for (size_t i = 0; i < COUNT(runs); i++) {
        SyncState *state = opened(arena, store, true, NULL, &trackers[i]);
        state_move(state, runs[i], 0);
        assert_ok(state_save(state, &trackers[i]));
        paths[i] = state->path;
    }
    cr_assert_eq(utimensat(AT_FDCWD, paths[0], (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    cr_assert_str_eq(opened(arena, store, false, NULL, &trackers[2])->run, "run_second");
    cr_assert_str_eq(opened(arena, store, false, paths[0], &trackers[3])->run, "run_first");
}
