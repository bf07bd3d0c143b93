#include "cli/context.h"
#include "cli/print.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "lib/process/child.h"
#include "runner/draft.h"
#include "runner/streams.h"
#include "runner/workdir/changeset.h"
#include "runner/workdir/filter.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *history;
    bool last;
    bool all;
} Options;

typedef struct {
    Cli *cli;
    History history;
    Texts steps; /* of the server that made the last change, oldest first */
} Review;

/* The folder stays locked until the command ends. */
static Result review_open(Cli *cli, const Options *options, Review *review) {
    const char *folder = cli->words.count > 0 ? cli->words.items[0] : ".";
    History *history = &review->history;
    *review = (Review){.cli = cli};
    TRY(history_open(cli->arena, options->history ? options->history : context_path(cli, "workdirs"), folder,
                     history));
    Texts all = {0};
    if (file_exists(history->store)) {
        int lock = -1;
        Result locked = history_lock(history, cli->loop, &(bool){false}, &lock);
        fd_tie(cli->arena, lock);
        TRY(locked);
        const Filter defaults = {0};
        TRY(changeset_recover(history, &(LinkRule){history->root, filter_allows, &defaults}));
        TRY(history_steps(history, &all));
    }
    if (all.count == 0) {
        print_notice(cli, "No change by an agent is recorded for %s.", folder);
        return ok();
    }
    history->session = path_directory(cli->arena, all.items[all.count - 1]);
    for (size_t i = 0; i < all.count; i++)
        if (text_equal(path_directory(cli->arena, all.items[i]), history->session))
            PUSH(cli->arena, &review->steps, all.items[i]);
    return ok();
}

/* Joins a file's changes, unless the person edited it in between: their edits are not the agent's. */
static FileChanges changes_join(Arena *arena, FileChanges changes) {
    FileChange *joined = NEW_ARRAY(arena, FileChange, changes.count);
    Map *latest = map_new_in(arena);
    size_t count = 0;
    for (size_t i = 0; i < changes.count; i++) {
        const FileChange *change = &changes.items[i];
        FileChange *earlier = map_get(latest, bytes_of(change->path));
        if (earlier && version_alike(&earlier->after, &change->before)) {
            earlier->after = change->after;
        } else {
            joined[count] = *change;
            map_put(latest, bytes_of(change->path), &joined[count++]);
        }
    }
    return (FileChanges){joined, count};
}

/* Folders come and go with their files, and are not shown. */
static FileChange without_folders(FileChange change) {
    if (change.before.kind == ENTRY_FOLDER)
        change.before = (FileVersion){0};
    if (change.after.kind == ENTRY_FOLDER)
        change.after = (FileVersion){0};
    return change;
}

static const char *change_kind(const FileChange *change) {
    return !change->before.present ? "added" : change->after.present ? "changed" : "removed";
}

static Json *change_json(Arena *arena, const FileChange *change) {
    Json *shown = JSON_OF(arena, {"path", change->path}, {"change", change_kind(change)});
    json_set_hash(shown, "before", change->before.hash);
    json_set_hash(shown, "after", change->after.hash);
    json_set_text(shown, "targetBefore", change->before.target);
    json_set_text(shown, "targetAfter", change->after.target);
    return shown;
}

/* Writes a file's content, or a line that describes a link, to a file outside the folder. */
static Result version_export(ContentFinder *finder, const FileVersion *version, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("%s", path);
    if (version_is(version, ENTRY_LINK))
        return fd_write_all(fd, bytes_of(text_format(arena, "a link to %s\n", version->target)));
    return version->present ? content_restore(finder, version->hash, fd) : ok();
}

static Result change_show(const Review *review, ContentFinder *finder, const FileChange *change) {
    Cli *cli = review->cli;
    AUTO_ARENA Arena *arena = arena_new();
    const FileVersion *versions[] = {&change->before, &change->after};
    const char *files[2];
    const char *labels[2];
    Result compared = ok();
    for (size_t i = 0; i < COUNT(versions); i++) {
        files[i] = text_format(arena, "%s/shown-%c", review->history.store, "ab"[i]);
        labels[i] = versions[i]->present
                        ? text_format(arena, "%c/%s", "ab"[i], text_printable(arena, bytes_of(change->path)))
                        : "/dev/null";
        if (succeeded(compared))
            compared = version_export(
                finder, version_alike(versions[0], versions[1]) ? &(FileVersion){0} : versions[i], files[i]);
    }
    ChildPlan plan = {
        TEXTS("diff", "-u", "--label", labels[0], "--label", labels[1], "--", files[0], files[1])};
    ChildOutput output = {.out = BYTES("")};
    if (succeeded(compared))
        compared = child_run(cli->loop, arena, &plan, (Bytes){0}, 10 * MINUTE_MS, &output);
    unlink(files[0]);
    unlink(files[1]);
    if (compared.reason == REASON_NOT_FOUND)
        print_failure(cli, in_context(compared, "%s cannot be shown", change->path));
    else
        TRY(compared);
    if (output.exit_code > 1)
        return fail(REASON_INTERNAL, "%s", output.err.data);
    Json *shown = change_json(arena, change);
    json_set_bytes(shown, "diff", output.out);
    if (cli->json || output.out.size == 0)
        print_outcome(cli, shown, "%s was %s, with mode %04o", change->path, change_kind(change),
                      (unsigned)(change->after.present ? change->after.mode : change->before.mode));
    return cli->json ? ok() : stream_show(cli->loop, STDOUT_FILENO, output.out);
}

static Result diff(Cli *cli) {
    const Options *options = cli->options;
    Review review;
    TRY(review_open(cli, options, &review));
    FileChanges changes = {0};
    for (size_t i = options->last && review.steps.count > 0 ? review.steps.count - 1 : 0;
         i < review.steps.count; i++)
        TRY(history_read(cli->arena, review.steps.items[i], &changes));
    changes = changes_join(cli->arena, changes);
    ContentFinder finder;
    TRY(history_finder(&review.history, cli->arena, &finder));
    for (size_t i = 0; i < changes.count; i++) {
        FileChange change = without_folders(changes.items[i]);
        if (!version_alike(&change.before, &change.after) || change.before.mode != change.after.mode)
            TRY(change_show(&review, &finder, &change));
    }
    return ok();
}

static void edited_report(const Review *review, ContentFinder *finder, const FileChange *change) {
    Arena *arena = review->cli->arena;
    const char *kept =
        text_format(arena, "%s/%s.whole", review->history.session, hash_hex(change->before.hash).text);
    if (version_is(&change->before, ENTRY_FILE) && succeeded(version_export(finder, &change->before, kept))) {
        print_failure(review->cli,
                      fail(REASON_CONFLICT, "%s was edited since, and stays; what the agent replaced is %s",
                           change->path, kept));
        return;
    }
    unlink(kept);
    print_failure(review->cli, fail(REASON_CONFLICT, "%s was edited since, and stays", change->path));
}

/* A file that gets its old content back gets a new time, so that what was built from it is built again. */
static void reversal_plan(const Review *review, ContentFinder *finder, ChangeSet *set,
                          const FileChange *change) {
    FileVersion present = {0}, restored = change->before;
    AUTO_CLOSE int parent = -1;
    Result found = parent_open(review->history.root, change->path, false, &parent);
    if (succeeded(found))
        found = version_read(set->arena, parent, path_base(change->path), &present);
    else if (found.reason != REASON_INTERNAL)
        found = ok();
    bool same_content = version_alike(&change->before, &change->after);
    if (succeeded(found) && (same_content ? version_equal : version_alike)(&present, &restored))
        return;
    if (failed(found) || !version_alike(&present, &change->after)) {
        edited_report(review, finder, change);
        return;
    }
    if (restored.present && (restored.modified_ns == 0 || (present.present && !same_content)))
        restored.modified_ns = wall_ns();
    ChangeItem *item = changeset_add(set, change->path, present, restored, NULL);
    item->owner = (void *)change;
    if (!changeset_needs_content(item))
        return;
    AUTO_CLOSE int fd = -1;
    Result staged = changeset_stage(set, item, &fd);
    if (succeeded(staged))
        staged = content_restore(finder, restored.hash, fd);
    if (succeeded(staged))
        staged = changeset_staged(set, item, fd);
    if (failed(staged)) {
        changeset_refuse(set, item, staged);
        changeset_discard(set, item);
    }
}

/* A step stays in the history while something that may pass, such as a file in use, keeps part of it. */
static Result step_undo(const Review *review, const char *step) {
    AUTO_ARENA Arena *arena = arena_new();
    FileChanges changes = {0};
    TRY(history_read(arena, step, &changes));
    changes = changes_join(arena, changes);
    ChangeSet set = changeset_new(arena, &review->history, NULL, false);
    Arena *search = arena_new();
    ContentFinder finder;
    Result searched = history_finder(&review->history, search, &finder);
    for (size_t i = 0; i < changes.count && succeeded(searched); i++)
        reversal_plan(review, &finder, &set, &changes.items[i]);
    arena_free(search); /* or the files that it read would count as in use */
    TRY(searched);
    TRY(changeset_commit(&set));
    bool stays = false;
    for (size_t i = 0; i < set.items.count; i++) {
        const ChangeItem *item = set.items.items[i];
        FileChange shown = without_folders(item->owner ? *(const FileChange *)item->owner : (FileChange){0});
        if (!shown.before.present && !shown.after.present)
            continue;
        if (item->applied)
            print_outcome(review->cli, change_json(arena, &shown), "%s %s",
                          shown.before.present ? "restored" : "removed", shown.path);
        else
            print_failure(review->cli, in_context(*item->refusal, "%s stays", shown.path));
        stays |= !item->applied && !item->held && item->refusal->reason != REASON_NOT_FOUND;
    }
    if (stays)
        return fail(REASON_CONFLICT,
                    "part of the op's changes is not undone; run undo again once that is mended");
    return unlink(step) < 0 ? fail_errno("%s", step) : ok();
}

static Result undo(Cli *cli) {
    const Options *options = cli->options;
    Review review;
    TRY(review_open(cli, options, &review));
    for (size_t i = review.steps.count; i-- > 0 && (options->all || i + 1 == review.steps.count);)
        TRY(step_undo(&review, review.steps.items[i]));
    return ok();
}

#define HISTORY_FLAG \
    { \
        "history-dir", FLAG_TEXT, offsetof(Options, history), "FOLDER", \
            "The server's --history-dir, if it was given one." \
    }

static const Flag diff_flags[] = {
    {"last", FLAG_SWITCH, offsetof(Options, last), NULL, "Only what the last op changed."},
    HISTORY_FLAG,
    {0},
};

static const Flag undo_flags[] = {
    {"all", FLAG_SWITCH, offsetof(Options, all), NULL,
     "Everything that diff shows, not just the last op's changes."},
    HISTORY_FLAG,
    {0},
};

const Command workdir_command = {
    "workdir",
    "Show or undo what an agent changed through `capgate mcp --workdir`.",
    .subcommands =
        (const Command[]){
            {"diff", "Show the changes of the last server that made any.", diff, "[FOLDER]",
             FLAGS(diff_flags, Options), .examples = "capgate workdir diff ~/reports"},
            {"undo", "Take back the last op's changes.", undo, "[FOLDER]", FLAGS(undo_flags, Options),
             .details = "A file that you have edited since, or that a program has open, is left as it is.",
             .examples = "capgate workdir undo ~/reports --all"},
            {0},
        },
};
