#include "cli/config/authorship.h"

#include "cli/context.h"
#include "runner/workdir/history.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool still_holds(Arena *arena, const History *history, const FileChange *change) {
    FileVersion now = {0};
    if (!change->after.present)
        return !file_exists(path_join(arena, history->real, change->path));
    return succeeded(version_read(arena, history->root, change->path, &now)) &&
           version_alike(&now, &change->after);
}

/* `within` is the config folder's path in the shared one: empty, or with a final slash. */
static void search_history(Cli *cli, const char *shared, const char *within, Texts *found) {
    AUTO_ARENA Arena *lasting = arena_new();
    History history;
    Texts steps = {0};
    if (failed(history_open(lasting, context_path(cli, "workdirs"), shared, &history)) ||
        failed(history_steps(&history, &steps)))
        return;
    for (size_t i = 0; i < steps.count; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        FileChanges changes = {0};
        ignore(history_read(arena, steps.items[i], &changes));
        for (size_t k = 0; k < changes.count; k++) {
            const char *path = changes.items[k].path;
            if (text_starts_with(path, within) && text_ends_with(path, ".json") &&
                !texts_contain(*found, path + strlen(within)) &&
                still_holds(arena, &history, &changes.items[k]))
                PUSH(cli->arena, found, text_copy(cli->arena, path + strlen(within)));
        }
    }
}

Texts config_changed_by_agents(Cli *cli, const char *folder) {
    char real[PATH_MAX];
    Texts found = {0};
    const char *whole = realpath(folder, real) ? text_format(cli->arena, "%s/", real) : "";
    for (const char *slash = strchr(whole, '/'); slash; slash = strchr(slash + 1, '/'))
        search_history(cli, text_from(cli->arena, (Bytes){whole, (size_t)(slash + 1 - whole)}), slash + 1,
                       &found);
    return found;
}
