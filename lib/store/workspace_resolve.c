/* Following the links in a path through one version of a workspace, as a sandbox's kernel would. Nothing is
 * opened: it reads rows, once for each link that it meets. */
#include "lib/store/workspaces.h"

#include "lib/base/file.h"

#include <string.h>

enum {
    LINKS_FOLLOWED_MAX = 40,                   /* as in Linux */
    WALKED_BYTES_MAX = 2 * WORKSPACE_PATH_MAX, /* a path with a target spliced in; it bounds the work */
};

/* A name that a walk passes, and what is left of the path after it. */
typedef struct {
    const char *path;
    Bytes rest;
} Step;

/* A walk that supposes that no name is a link. It is right up to the first that is one. */
typedef struct {
    LIST(Step) steps;
    const char *end; /* NULL if it leaves the workspace */
} Walk;

static const char *parent_of(Arena *arena, const char *path) {
    return strchr(path, '/') ? path_directory(arena, path) : "";
}

/* `written` starts at the sandbox's root. */
static Walk walk(Arena *arena, const char *written) {
    Walk walked = {0};
    for (Bytes rest = bytes_of(written), name; bytes_split(&rest, '/', &name);) {
        const char *at = walked.end;
        if (name.size == 0 || bytes_is(name, "."))
            continue;
        if (bytes_is(name, "..")) {
            walked.end = at && *at ? parent_of(arena, at) : NULL;
        } else if (!at) {
            if (!bytes_is(name, "workspace"))
                return walked;
            walked.end = "";
        } else {
            const char *next = *at ? path_join(arena, at, text_from(arena, name)) : text_from(arena, name);
            if (failed(*at ? workspace_path_check(next) : workspace_folder_path(arena, next, &next))) {
                walked.end = NULL;
                return walked;
            }
            walked.end = next;
            PUSH(arena, &walked.steps, (Step){next, rest});
        }
    }
    return walked;
}

/* The first step that is a link, and that link. Without one, *step is NULL and *file what is at the end. */
static Result find_link(Tx *tx, const char *run_id, int64_t version, const Walk *walked, const Step **step,
                        WorkspaceFile *file) {
    Arena *arena = tx_arena(tx);
    Map *known = map_new_in(arena);
    Texts paths = {0};
    for (size_t i = 0; i < walked->steps.count; i++)
        if (!map_put(known, bytes_of(walked->steps.items[i].path), file))
            PUSH(arena, &paths, walked->steps.items[i].path);
    WorkspaceFiles found;
    TRY(workspace_files_find(tx, run_id, version, VIEW_SHARED, paths, &found));
    known = map_new_in(arena);
    for (size_t i = 0; i < found.count; i++)
        map_put(known, bytes_of(found.items[i].entry.path), &found.items[i]);
    const WorkspaceFile *met = NULL;
    *step = NULL;
    for (size_t i = 0; i < walked->steps.count && !*step; i++) {
        met = map_get(known, bytes_of(walked->steps.items[i].path));
        if (met && met->entry.kind == ENTRY_LINK)
            *step = &walked->steps.items[i];
    }
    if (!*step)
        met = walked->end ? map_get(known, bytes_of(walked->end)) : NULL;
    *file = met ? *met : (WorkspaceFile){0};
    return ok();
}

Result workspace_resolve(Tx *tx, const char *run_id, int64_t version, const char *path,
                         WorkspaceResolution *resolution) {
    Arena *arena = tx_arena(tx);
    *resolution = (WorkspaceResolution){0};
    const char *written = text_format(arena, "/workspace/%s", path);
    for (int links = 0; links <= LINKS_FOLLOWED_MAX && strlen(written) <= WALKED_BYTES_MAX; links++) {
        Walk walked = walk(arena, written);
        const Step *step = NULL;
        WorkspaceFile file;
        TRY(find_link(tx, run_id, version, &walked, &step, &file));
        resolution->sensitive |= file.sensitive;
        if (!step) {
            resolution->elsewhere = walked.end && !text_equal(walked.end, path) ? walked.end : NULL;
            return ok();
        }
        const char *target = file.entry.target, *rest = text_from(arena, step->rest);
        written = *target == '/'
                      ? text_format(arena, "%s/%s", target, rest)
                      : text_format(arena, "/workspace/%s/%s/%s", parent_of(arena, step->path), target, rest);
    }
    return ok();
}
