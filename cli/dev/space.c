#include "cli/dev/deployment.h"

#include "cli/api.h"
#include "cli/context.h"
#include "cli/local.h"
#include "cli/print.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/store/space.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum { USE_FILES, USE_RECORDS, USE_LOG, USE_UNDO, USE_SANDBOXES, USE_LOGS, USE_OTHER, USES } Use;

static const struct {
    const char *name;
    const char *folder;
    const char *freed;
} uses[USES] = {
    [USE_FILES] = {"runs' files", NULL, "by `capgate dev prune`, once their run has ended"},
    [USE_RECORDS] = {"the database", "postgres/", "never: ops, their results and the ledger"},
    [USE_LOG] = {"its write-ahead log", "postgres/data/pg_wal/", "by `capgate dev prune`"},
    [USE_UNDO] = {"undo history", "workdirs/", "as newer changes to a shared folder push it out"},
    [USE_SANDBOXES] = {"sandboxes' copies", "supervisor/",
                       "within ten minutes of their run's end; images stay"},
    [USE_LOGS] = {"logs", "logs/", "by `capgate dev prune`"},
    [USE_OTHER] = {"everything else", "", "never: keys, runner builds, and further gateways and workers"},
};

/* The use whose folder is the longest that holds the path. */
static Use use_of(const char *path) {
    Use found = USE_OTHER;
    for (Use use = 0; use < USES; use++)
        if (uses[use].folder && text_starts_with(path, uses[use].folder) &&
            strlen(uses[use].folder) > strlen(uses[found].folder))
            found = use;
    return found;
}

/* A file with several names counts once in all. What vanishes meanwhile, or is closed to us, is left out. */
static Result measure_directory(const Cli *cli, int64_t bytes[USES], int64_t *total) {
    char *roots[] = {path_join(cli->arena, cli->directory, "."), NULL};
    if (!file_exists(context_path(cli, "dev.lock")))
        return fail(REASON_NOT_FOUND, "`capgate dev` has never run in %s", cli->directory);
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk)
        return fail_errno("%s", cli->directory);
    *total = 0;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_level == 0 || (entry->fts_info != FTS_F && entry->fts_info != FTS_D))
            continue;
        const struct stat *status = entry->fts_statp;
        int64_t names = entry->fts_info == FTS_F && status->st_nlink > 1 ? (int64_t)status->st_nlink : 1;
        bytes[use_of(entry->fts_path + strlen(roots[0]) + 1)] += status->st_blocks * 512 / names;
        *total += status->st_blocks * 512 / names;
    }
    fts_close(walk);
    return ok();
}

static const char *size_text(const Cli *cli, int64_t bytes) {
    return bytes >= 1000000000 ? text_format(cli->arena, "%.1f GB", (double)bytes / 1e9)
                               : text_format(cli->arena, "%.1f MB", (double)bytes / 1e6);
}

static void close_database(Db **db) {
    db_close(*db);
}
#define AUTO_DB __attribute__((cleanup(close_database)))

static Result open_database(Cli *cli, Db **db) {
    const CliContext *context = NULL;
    TRY(context_load(cli, &context));
    if (!context->database_url)
        return fail(REASON_USAGE, "%s describes a deployment elsewhere", cli->directory);
    return db_open(cli->loop, &(DbOptions){.url = context->database_url, .timeout_ms = HOUR_MS}, db);
}

Result dev_show_space(Cli *cli) {
    int64_t bytes[USES] = {0}, total = 0;
    TRY(measure_directory(cli, bytes, &total));
    bool running = local_is_served(cli);
    if (running) {
        AUTO_DB Db *db = NULL;
        TRY(open_database(cli, &db));
        TRY(space_of_files(db, &bytes[USE_FILES]));
        bytes[USE_RECORDS] -= bytes[USE_FILES];
    }
    static const TableColumn columns[] = {{"SIZE", "/size"}, {"WHAT", "/what"}, {"FREED", "/freed"}, {0}};
    Table *table = table_new(cli, columns);
    for (Use use = running ? USE_FILES : USE_RECORDS; use < USES; use++) {
        Json *row = JSON_OF(cli->arena, {"what", uses[use].name});
        json_set_int(row, "bytes", bytes[use]);
        json_set_text(row, "size", size_text(cli, bytes[use]));
        json_set_text(row, "freed",
                      use == USE_RECORDS && !running ? "in part: it holds runs' files too, which "
                                                       "`capgate dev prune` frees"
                                                     : uses[use].freed);
        table_add(table, row);
    }
    table_finish(table, "");
    if (print_is_for_person(cli))
        print_notice(cli, "%s in all, in %s.", size_text(cli, total), cli->directory);
    return ok();
}

/* Through the gateway, so that each erasure is in the ledger and whatever bars one holds. */
static Result erase_ended_runs(Cli *cli, Db *db, int64_t keep_ms, int64_t *erased) {
    RunNames runs;
    TRY(space_ended_runs(db, cli->arena, keep_ms, &runs));
    for (size_t i = 0; i < runs.count; i++) {
        Json *body = JSON_OF(cli->arena, {"runId", runs.items[i].id});
        json_set_bool(body, "contents", false);
        json_set_bool(body, "files", true);
        cli->org = runs.items[i].org;
        Result result = api_post(cli, "/v1/erasures", body, NULL);
        if (result.reason == REASON_LEGAL_HOLD || result.reason == REASON_CONFLICT)
            print_notice(cli, "Kept: %s", result.message);
        else
            TRY(result);
        *erased += succeeded(result);
    }
    return ok();
}

static Result check_quiet(Db *db) {
    int64_t running = 0;
    TRY(space_running_ops(db, &running));
    return running ? fail(REASON_CONFLICT, "ops are running (%ld); prune when they have ended", running)
                   : ok();
}

/* A daemon appends to its log, so an emptied one goes on from its start. */
static Result empty_logs(const Cli *cli) {
    const char *folder = context_path(cli, "logs");
    Texts names;
    TRY(directory_list_at(cli->arena, AT_FDCWD, folder, &names));
    for (size_t i = 0; i < names.count; i++)
        if (truncate(path_join(cli->arena, folder, names.items[i]), 0) < 0)
            return fail_errno("%s/%s", folder, names.items[i]);
    return ok();
}

Result dev_prune(Cli *cli) {
    const DevOptions *options = cli->options;
    int64_t bytes[USES] = {0}, before = 0, after = 0, erased = 0;
    TRY(measure_directory(cli, bytes, &before));
    TRY(empty_logs(cli));
    TRY(local_share(cli));
    AUTO_DB Db *db = NULL;
    TRY(open_database(cli, &db));
    TRY(check_quiet(db));
    TRY(erase_ended_runs(cli, db, options->keep_ms, &erased));
    TRY(check_quiet(db));
    TRY(space_collect(db));
    TRY(space_compact(db));
    TRY(measure_directory(cli, bytes, &after));
    int64_t freed = before > after ? before - after : 0;
    Json *outcome = json_new_object(cli->arena);
    json_set_int(outcome, "runsErased", erased);
    json_set_int(outcome, "freedBytes", freed);
    json_set_int(outcome, "bytes", after);
    print_outcome(cli, outcome, "Erased the files of %ld ended run%s and freed %s; %s remain.", erased,
                  erased == 1 ? "" : "s", size_text(cli, freed), size_text(cli, after));
    return ok();
}
