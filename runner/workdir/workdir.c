#include "runner/workdir/workdir.h"

#include "runner/outputs.h"
#include "runner/streams.h"
#include "runner/workdir/changeset.h"
#include "runner/workdir/sync.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { NOTES_MAX = 20, NOTE_SIZE = 4096, WITHHELD_NAMED_MAX = 10, PULL_TRIES = 8 };

static void notes_free(void *workdir) {
    arena_free(((Workdir *)workdir)->notes_arena);
}

/* A full disk must not stop the agent's work: the saved state then lags, which is safe. */
static void state_record(Workdir *workdir) {
    Result saved = state_save(&workdir->state, &workdir->tracker);
    if (failed(saved))
        notice("--workdir: %s", saved.message);
}

/* No sync is under way: a chain moves to its next run only while nobody is in the last. */
static void run_begun(void *context, const HeldRun *run) {
    Workdir *workdir = context;
    if (!run->from_run || !text_equal(run->from_run, workdir->state.run)) {
        state_forget(&workdir->state, &workdir->tracker);
        workdir->previous.run = NULL;
    } else if (workdir->previous.run) {
        workdir->previous.listed = -1;
    } else {
        workdir->previous.run = workdir->state.run;
        workdir->previous.reached = workdir->state.version;
        workdir->previous.listed = workdir->listed;
    }
    workdir->listed = workdir->state.settled = -1;
    state_move(&workdir->state, run->id, 0);
    state_record(workdir);
}

static void sessions_closed(void *context, HeldRun *run) {
    Result synced = workdir_sync(context, run);
    if (failed(synced))
        notice("--workdir: %s", synced.message);
}

/* Whose last run to continue is known only now, since the certificate may name a person. */
static Result continue_last_run(const Runner *runner, RunOrder *order) {
    Workdir *workdir = order->context;
    const Seal *seal = &runner->build->seal;
    Texts said = TEXTS(seal->org, seal->specialist, order->on_behalf_of);
    Texts whose = runner->person ? TEXTS(seal->org, seal->specialist, "", runner->person) : said;
    /* Earlier releases bound nobody, and the gateway lets a person go on from their runs. */
    Texts formerly = runner->person && order->on_behalf_of ? said : (Texts){0};
    TRY(in_context(state_open(workdir->arena, &workdir->history, whose, formerly, &workdir->filter,
                              workdir->fresh, workdir->inherited_state, &workdir->tracker, &workdir->state),
                   "--workdir"));
    workdir->listed = workdir->state.settled;
    workdir->partly_listed = true;
    if (!order->from_run) {
        order->from_run = workdir->state.run;
        order->or_afresh = true;
    }
    return ok();
}

Result workdir_open(Arena *arena, const RunnerOptions *options, const Json *inherited, RunOrder *order,
                    Workdir **workdir) {
    Workdir *opened = NEW(arena, Workdir);
    *opened = (Workdir){arena, .filter = {.includes = options->includes, .excludes = options->excludes},
                        .announced = map_new_in(arena), .notes_arena = arena_new()};
    arena_defer(arena, notes_free, opened);
    History *history = &opened->history;
    TRY(history_open(arena, options->history, options->workdir, history));
    TRY(directory_make(history->store, 0700));
    TRY(history_prune(history));
    if (json_get_text(inherited, "history"))
        history->session = path_join(arena, history->store, path_base(json_get_text(inherited, "history")));
    tracker_init(arena, &opened->tracker);
    scan_init(arena, history, &opened->filter, &opened->tracker, &opened->scan);
    sensitive_init(arena, history, &opened->sensitive);
    opened->link_rule = (LinkRule){history->root, filter_allows, &opened->filter};
    const char *ours[] = {history->base, options->listen_token_file, options->bootstrap_token_file};
    for (size_t i = 0; i < COUNT(ours); i++) {
        const char *pattern = ours[i] ? filter_pattern_for(arena, options->workdir, ours[i]) : NULL;
        if (pattern)
            PUSH(arena, &opened->filter.excludes, pattern);
    }
    opened->fresh = options->fresh;
    opened->inherited_state = json_get_text(inherited, "state");
    order->enrolled = continue_last_run;
    order->begun = run_begun;
    order->sessions_closed = sessions_closed;
    order->context = *workdir = opened;
    return ok();
}

bool workdir_was_vacated(const Workdir *workdir) {
    return workdir->state.run && workdir->state.vacated;
}

void workdir_save(const Workdir *workdir, Json *handover) {
    json_set_text(handover, "history", workdir->history.session);
    json_set_text(handover, "state", workdir->state.path);
}

void workdir_note(Workdir *workdir, const char *format, ...) {
    char sentence[NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (workdir->notes.count < NOTES_MAX) {
        notice("%s", sentence);
        PUSH(workdir->notes_arena, &workdir->notes, text_copy(workdir->notes_arena, sentence));
    } else if (workdir->notes.count == NOTES_MAX) {
        PUSH(workdir->notes_arena, &workdir->notes, "There is more of the same kind.");
    }
}

void workdir_note_failure(Workdir *workdir, const char *path, const char *direction, Result why) {
    workdir_note(workdir, "output/%s was not copied %s the person's folder: %s%s", path, direction,
                 why.message, text_ends_with(why.message, ".") ? "" : ".");
}

/* Git does not always name the folder that it misses. */
static bool complains_of(const char *complaint, const char *name) {
    return complaint && (strstr(complaint, name) ||
                         (text_equal(name, ".git") && strcasestr(complaint, "not a git repository")));
}

/* Each is named once, and again whenever an op fails with its name. */
static const char *withheld_note(Workdir *workdir, const Json *line, Arena *arena) {
    const char *complaint = json_int_or(json_find(line, "/result/exitCode"), 0) != 0
                                ? json_find_text(line, "/result/stderr")
                                : json_get_text(line, "message");
    Texts named = {0};
    size_t more = 0;
    for (MapCursor at = {0}; map_next(workdir->scan.withheld, &at);) {
        const char *path = text_from(arena, at.key);
        if (map_put(workdir->announced, at.key, workdir) && !complains_of(complaint, path_base(path)))
            continue;
        /* Those at the top matter most. */
        if (named.count < WITHHELD_NAMED_MAX || !strchr(path, '/'))
            PUSH(arena, &named, path);
        else
            more++;
    }
    if (named.count == 0)
        return NULL;
    return text_format(
        arena,
        "Withheld, so in the person's folder but not under output/: %s%s. The person can let one in by "
        "starting this server with --include, as in: --include %s",
        texts_join(arena, named, ", "), more ? text_format(arena, " and %zu more", more) : "",
        texts_contain(named, ".git") ? ".git" : named.items[0]);
}

void workdir_take_notes(Workdir *workdir, const Json *line, Arena *arena, Texts *notes) {
    for (size_t i = 0; i < workdir->notes.count; i++)
        PUSH(arena, notes, text_copy(arena, workdir->notes.items[i]));
    workdir->notes = (Texts){0};
    arena_free(workdir->notes_arena);
    workdir->notes_arena = arena_new();
    const char *withheld = withheld_note(workdir, line, arena);
    if (withheld)
        PUSH(arena, notes, withheld);
}

/* If the last run ended as we know it, so does this one begin. If the gateway's database was restored from a
 * backup, what the run lacks was not removed by the agent. */
static Result previous_check(Workdir *workdir, HeldRun *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    RemoteCall call = {
        "GET", text_format(arena, "/v1/runs/%s", percent_encode(arena, bytes_of(workdir->previous.run))),
        .cancel = &run->abort};
    Result shown = runner_call(run->runner, arena, &call, &state);
    if (shown.reason != REASON_NOT_FOUND)
        TRY(shown);
    int64_t version = json_int_or(json_find(state, "/workspace/version"), -1);
    if (version < workdir->previous.reached)
        state_forget(&workdir->state, &workdir->tracker);
    else if (version == workdir->previous.listed)
        workdir->listed = run->first_version;
    workdir->previous.run = NULL;
    return ok();
}

static Result remote_read(Workdir *workdir, HeldRun *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Tracker *tracker = &workdir->tracker;
    int64_t version = 0;
    Outputs outputs = {0};
    Result listed = workdir->listed < 0 ? outputs_version(run, &version)
                                        : outputs_changed(run, arena, workdir->listed, &version, &outputs);
    if (listed.reason != REASON_TOO_LARGE)
        TRY(listed);
    bool went_back = version < workdir->state.version;
    bool whole = workdir->listed < 0 || failed(listed) || went_back;
    if (whole)
        TRY(outputs_list(run, arena, version, &outputs));
    if (went_back)
        state_forget(&workdir->state, tracker);
    for (MapCursor at = {0}; whole && map_next(tracker->all, &at);)
        ((Tracked *)at.value)->seen = false;
    for (size_t i = 0; i < outputs.count; i++) {
        Tracked *tracked = tracker_get(tracker, outputs.items[i].path);
        tracked_set_remote(tracker, tracked, outputs.items[i].version);
        tracked->sensitive = outputs.items[i].sensitive;
        tracked->seen = true;
    }
    for (MapCursor at = {0}; whole && map_next(tracker->all, &at);)
        if (!((Tracked *)at.value)->seen)
            tracked_set_remote(tracker, at.value, (FileVersion){0});
    workdir->listed = version;
    workdir->partly_listed &= !whole;
    state_move(&workdir->state, run->id, version);
    return ok();
}

static bool person_removed_a_folder(const Tracker *tracker) {
    for (MapCursor at = {0}; map_next(tracker->due, &at);) {
        const Tracked *tracked = at.value;
        if (version_is(&tracked->remote, ENTRY_FOLDER) && !version_is(&tracked->local, ENTRY_FOLDER) &&
            tracked_changed_by_person(tracked))
            return true;
    }
    return false;
}

static Result look_at_both(Workdir *workdir, HeldRun *run) {
    TRY(remote_read(workdir, run));
    TRY(scan_folder(&workdir->scan, false));
    if (!workdir->partly_listed || !person_removed_a_folder(&workdir->tracker))
        return ok();
    workdir->listed = -1; /* what only the workspace has in it must go too */
    return remote_read(workdir, run);
}

/* Whether the agreed versions describe every shared name of the workspace. */
static bool is_settled(const Workdir *workdir) {
    for (MapCursor at = {0}; map_next(workdir->tracker.all, &at);) {
        const Tracked *tracked = at.value;
        if (tracked_changed_by_agent(tracked) && (tracked->shared || tracked->told))
            return false;
    }
    return true;
}

static Result sync_locked(Workdir *workdir, HeldRun *run) {
    TRY(changeset_recover(&workdir->history, &workdir->link_rule));
    TRY(sensitive_refresh(&workdir->sensitive));
    if (workdir->previous.run)
        TRY(previous_check(workdir, run));
    workdir->scan.files_max = run->runner->limits.workspace_files_max;
    Result pulled = fail_plainly(REASON_HASH_MISMATCH);
    for (int tries = 0; tries < PULL_TRIES && pulled.reason == REASON_HASH_MISMATCH; tries++) {
        TRY(look_at_both(workdir, run));
        pulled = workdir_pull(workdir, run);
    }
    TRY(pulled);
    if (run->left)
        return ok();
    bool sent = false;
    TRY(workdir_push(workdir, run, &sent));
    int64_t version = workdir->listed;
    if (sent)
        TRY(outputs_version(run, &version));
    state_move(&workdir->state, run->id, version);
    return ok();
}

static Result sync_alone(Workdir *workdir, HeldRun *run) {
    AUTO_CLOSE int lock = -1;
    TRY(history_check_folder(&workdir->history));
    TRY(history_lock(&workdir->history, run->runner->loop, &run->abort.cancelled, &lock));
    bool first = workdir->previous.run || workdir->listed < 0;
    Result synced = sync_locked(workdir, run);
    SyncState *state = &workdir->state;
    if (failed(synced) || state->version != workdir->listed)
        state->settled = -1;
    else if (state->head_unsaved || map_count(workdir->tracker.unsaved) > 0 || first)
        state->settled = is_settled(workdir) ? state->version : -1;
    state_record(workdir);
    return synced;
}

Result workdir_sync(Workdir *workdir, HeldRun *run) {
    semaphore_enter(run->runner->loop, &workdir->syncing, 1);
    Result result = sync_alone(workdir, run);
    semaphore_leave(&workdir->syncing);
    return result;
}
