/* Workspace paths and URLs: each has one spelling, which reads back as itself. */
#include "lib/wire/path.h"

#include "lib/wire/url.h"
#include "lib/wire/workspace.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    const char *written = text_from(arena, utf8_repair(arena, input)), *path, *again;
    if (!refused(workspace_file_path(arena, written, &path))) {
        require(path_is_normal(text_format(arena, "/%s", path)) && workspace_area(path) != AREA_NONE);
        require(succeeded(workspace_file_path(arena, path, &again)) && text_equal(path, again));
        require(succeeded(workspace_path_check(path)));
    }
    if (!refused(workspace_directory(arena, written, &path)))
        require(path_is_normal(path) && text_starts_with(text_format(arena, "%s/", path), "/workspace/"));
    Url base, url, same;
    require(succeeded(url_parse(arena, "https://vendor.example/a/b?c", &base)));
    if (refused(url_resolve(arena, &base, written, &url)))
        return;
    require(succeeded(url_parse(arena, url_text(arena, &url), &same)));
    require(text_equal(url_text(arena, &same), url_text(arena, &url)) && text_equal(same.host, url.host));
}
