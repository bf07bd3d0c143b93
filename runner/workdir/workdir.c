#include "runner/workdir/workdir.h"

#include "runner/outputs.h"
#include "runner/streams.h"
#include "runner/workdir/landing.h"
#include "runner/workdir/sync.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { NOTES_MAX = 20, NOTE_SIZE = 4096, WITHHELD_NAMED_MAX = 10, PULL_TRIES = 8 };

static void notes_free(void *workdir) {
    arena_free(((Workdir *)workdir)->notes_arena);
}

/* A full disk must not stop the agent's work: the line then lags, which is safe. */
static void line_record(Workdir *workdir) {
    Result saved = line_save(&workdir->line, &workdir->tracker);
    if (failed(saved))
        notice("--workdir: %s", saved.message);
}

/* No sync is under way: a session moves to its next run only while nobody is in the last. */
static void run_begun(void *context, const Run *run) {
    Workdir *workdir = context;
    if (!run->from_run || !text_equal(run->from_run, workdir->line.run)) {
        line_forget(&workdir->line, &workdir->tracker);
        workdir->unproven_run = NULL;
    }
    workdir->listed = -1;
    line_move(&workdir->line, run->id, 0);
    line_record(workdir);
}

Result workdir_open(Arena *arena, const Seal *seal, const RunnerOptions *options, RunOrder *order,
                    Workdir **workdir) {
    Workdir *opened = NEW(arena, Workdir);
    *opened = (Workdir){arena, .filter.includes = options->includes, .announced = map_new_in(arena),
                        .notes_arena = arena_new()};
    arena_defer(arena, notes_free, opened);
    History *history = &opened->history;
    TRY(history_open(arena, options->history, options->workdir, history));
    TRY(history_prune(history));
    tracker_init(arena, &opened->tracker);
    Texts whose = TEXTS(seal->org, seal->specialist, options->on_behalf_of);
    TRY(line_open(arena, history, whose, options->includes, options->fresh, &opened->tracker, &opened->line));
    scan_init(arena, history, &opened->filter, &opened->tracker, &opened->scan);
    sensitive_init(arena, history, &opened->sensitive);
    opened->link_rule = (LinkRule){history->root, filter_allows, &opened->filter};
    for (size_t i = 0; i < options->excludes.count; i++)
        PUSH(arena, &opened->filter.excludes, options->excludes.items[i]);
    const char *ours[] = {history->base, options->listen_token_file, options->bootstrap_token_file};
    for (size_t i = 0; i < COUNT(ours); i++) {
        const char *pattern = ours[i] ? filter_pattern_for(arena, options->workdir, ours[i]) : NULL;
        if (pattern)
            PUSH(arena, &opened->filter.excludes, pattern);
    }
    opened->unproven_run = opened->line.run;
    opened->unproven_version = opened->line.version;
    if (!options->from_run) {
        order->from_run = opened->line.run;
        order->or_afresh = true;
    }
    order->begun = run_begun;
    order->context = *workdir = opened;
    return ok();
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

/* Each is named once, and again whenever an op fails with its name. */
static const char *withheld_note(Workdir *workdir, const Json *line, Arena *arena) {
    const char *complaint = json_int_or(json_find(line, "/result/exitCode"), 0) != 0
                                ? json_find_text(line, "/result/stderr")
                                : json_get_text(line, "message");
    Texts named = {0};
    size_t more = 0;
    for (MapCursor at = {0}; map_next(workdir->scan.withheld, &at);) {
        const char *path = text_from(arena, at.key);
        if (map_put(workdir->announced, at.key, workdir) &&
            !(complaint && strstr(complaint, path_base(path))))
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

/* If the gateway's database was restored from a backup, what its run lacks was not removed by the agent. */
static Result line_prove(Workdir *workdir, Run *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    RemoteCall call = {
        "GET", text_format(arena, "/v1/runs/%s", percent_encode(arena, bytes_of(workdir->unproven_run))),
        .cancel = &run->abort};
    Result shown = runner_call(run->runner, arena, &call, &state);
    if (shown.reason != REASON_NOT_FOUND)
        TRY(shown);
    if (json_int_or(json_find(state, "/workspace/version"), -1) < workdir->unproven_version)
        line_forget(&workdir->line, &workdir->tracker);
    workdir->unproven_run = NULL;
    return ok();
}

static Result remote_read(Workdir *workdir, Run *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Tracker *tracker = &workdir->tracker;
    int64_t version = 0;
    Outputs outputs = {0};
    Result listed = workdir->listed < 0 ? outputs_version(run, &version)
                                        : outputs_changed(run, arena, workdir->listed, &version, &outputs);
    if (listed.reason != REASON_TOO_LARGE)
        TRY(listed);
    bool went_back = version < workdir->line.version;
    bool whole = workdir->listed < 0 || failed(listed) || went_back;
    if (whole)
        TRY(outputs_list(run, arena, version, &outputs));
    if (went_back)
        line_forget(&workdir->line, tracker);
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
            tracked_set_remote(tracker, at.value, (Version){0});
    workdir->listed = version;
    line_move(&workdir->line, run->id, version);
    return ok();
}

static Result sync_locked(Workdir *workdir, Run *run) {
    TRY(landing_recover(&workdir->history, &workdir->link_rule));
    TRY(sensitive_refresh(&workdir->sensitive));
    if (workdir->unproven_run)
        TRY(line_prove(workdir, run));
    workdir->scan.files_max = run->runner->limits.workspace_files_max;
    Result pulled = fail_plainly(REASON_HASH_MISMATCH);
    for (int tries = 0; tries < PULL_TRIES && pulled.reason == REASON_HASH_MISMATCH; tries++) {
        TRY(remote_read(workdir, run));
        TRY(scan_folder(&workdir->scan, false));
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
    line_move(&workdir->line, run->id, version);
    return ok();
}

static Result sync_alone(Workdir *workdir, Run *run) {
    AUTO_CLOSE int lock = -1;
    TRY(history_check_folder(&workdir->history));
    TRY(history_lock(&workdir->history, run->runner->loop, &run->abort.cancelled, &lock));
    Result synced = sync_locked(workdir, run);
    line_record(workdir);
    return synced;
}

Result workdir_sync(Workdir *workdir, Run *run) {
    semaphore_enter(run->runner->loop, &workdir->syncing, 1);
    Result result = sync_alone(workdir, run);
    semaphore_leave(&workdir->syncing);
    return result;
}
