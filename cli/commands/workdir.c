#include "base/clock.h"
#include "base/map.h"
#include "cli/context.h"
#include "cli/print.h"
#include "process/child.h"
#include "runner/streams.h"
#include "runner/workdir/history.h"

#include <unistd.h>

typedef struct {
    const char *history;
    bool last;
    bool all;
} Options;

static Result history_open(Cli *cli, const Options *options, History *history, Texts *steps) {
    const char *folder = cli->words.count > 0 ? cli->words.items[0] : ".";
    TRY(history_latest(cli->arena, options->history ? options->history : context_path(cli, "workdirs"),
                       folder, history));
    TRY(history_steps(history, steps));
    if (steps->count == 0)
        print_notice(cli, "No change by an agent is recorded for %s.", folder);
    return ok();
}

/* Joins a file's changes, unless the person edited it in between: their edits are not the agent's. */
static Changes changes_join(Arena *arena, Changes changes) {
    Change *joined = NEW_ARRAY(arena, Change, changes.count);
    Map *latest = map_new_in(arena);
    size_t count = 0;
    for (size_t i = 0; i < changes.count; i++) {
        const Change *change = &changes.items[i];
        Change *earlier = map_get(latest, bytes_of(change->path));
        if (earlier && hash_equal(earlier->after, change->before)) {
            earlier->after = change->after;
            earlier->mode_after = change->mode_after;
        } else {
            joined[count] = *change;
            map_put(latest, bytes_of(change->path), &joined[count++]);
        }
    }
    return (Changes){joined, count};
}

static const char *change_kind(const Change *change) {
    return !hash_present(change->before) ? "added" : hash_present(change->after) ? "changed" : "removed";
}

static Json *change_json(Arena *arena, const Change *change) {
    Json *shown = json_new_object(arena);
    json_set_text(shown, "path", change->path);
    json_set_text(shown, "change", change_kind(change));
    json_set_hash(shown, "before", change->before);
    json_set_hash(shown, "after", change->after);
    return shown;
}

static Result change_show(Cli *cli, const History *history, const Change *change) {
    AUTO_ARENA Arena *arena = arena_new();
    Hash contents[] = {change->before, change->after};
    const char *files[2];
    const char *labels[2];
    for (size_t i = 0; i < COUNT(contents); i++) {
        bool present = hash_present(contents[i]);
        files[i] = present ? history_content(history, arena, contents[i]) : "/dev/null";
        labels[i] = present
                        ? text_format(arena, "%c/%s", "ab"[i], text_printable(arena, bytes_of(change->path)))
                        : "/dev/null";
    }
    ChildPlan plan = {
        TEXTS("diff", "-u", "--label", labels[0], "--label", labels[1], "--", files[0], files[1])};
    ChildOutput output;
    TRY(child_run(cli->loop, arena, &plan, (Bytes){0}, 10 * MINUTE_MS, &output));
    if (output.exit_code > 1)
        return fail(REASON_INTERNAL, "%s", output.err.data);
    Json *shown = change_json(arena, change);
    json_set_bytes(shown, "diff", output.out);
    if (cli->json || output.out.size == 0)
        print_outcome(cli, shown, "%s was %s, with mode %04o", change->path, change_kind(change),
                      (unsigned)(hash_present(change->after) ? change->mode_after : change->mode_before));
    return cli->json ? ok() : stream_show(cli->loop, STDOUT_FILENO, output.out);
}

static Result diff(Cli *cli, void *given) {
    const Options *options = given;
    History history;
    Texts steps;
    TRY(history_open(cli, options, &history, &steps));
    Changes changes = {0};
    for (size_t i = options->last && steps.count > 0 ? steps.count - 1 : 0; i < steps.count; i++)
        TRY(history_read(&history, steps.items[i], &changes));
    changes = changes_join(cli->arena, changes);
    for (size_t i = 0; i < changes.count; i++) {
        const Change *change = &changes.items[i];
        if (!hash_equal(change->before, change->after) || change->mode_before != change->mode_after)
            TRY(change_show(cli, &history, change));
    }
    return ok();
}

static Result step_undo(Cli *cli, const History *history, const char *step) {
    Changes changes = {0};
    TRY(history_read(history, step, &changes));
    for (size_t i = changes.count; i-- > 0;) {
        const Change *change = &changes.items[i];
        Result reverted = history_revert(history, change);
        if (succeeded(reverted))
            print_outcome(cli, change_json(cli->arena, change), "%s %s",
                          hash_present(change->before) ? "restored" : "removed", change->path);
        else if (reverted.reason != REASON_CONFLICT)
            return reverted;
        else if (hash_present(change->before))
            print_failure(cli, fail(REASON_CONFLICT,
                                    "%s was edited since, and stays; what the agent replaced is %s",
                                    change->path, history_content(history, cli->arena, change->before)));
        else
            print_failure(cli, fail(REASON_CONFLICT, "%s was edited since, and stays", change->path));
    }
    return history_forget(history, step);
}

static Result undo(Cli *cli, void *given) {
    const Options *options = given;
    History history;
    Texts steps;
    TRY(history_open(cli, options, &history, &steps));
    for (size_t i = steps.count; i-- > 0 && (options->all || i + 1 == steps.count);)
        TRY(step_undo(cli, &history, steps.items[i]));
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
             .details = "A file that you have edited since is left as it is.",
             .examples = "capgate workdir undo ~/reports --all"},
            {0},
        },
};
