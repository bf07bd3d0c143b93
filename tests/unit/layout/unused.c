/* Holds the product to what its programs use. The linker drops each function that a program cannot reach. */
#include "lib/base/map.h"
#include "tests/support/command.h"

/* What the build makes by this rule, as paths that start with `prefix` and lie no deeper. A sanitized
 * build leaves some unmade, since the static programs take plain copies. */
static Texts built_by(const char *rule, const char *prefix) {
    Ran listed =
        run("grep", "-oP", format("^build \\K%s[^/: ]+(?=: %s )", prefix, rule), build_path("build.ninja"));
    assert_exit(listed, 0);
    Texts paths = {0};
    for (Bytes rest = bytes_of(listed.out), path; bytes_split(&rest, '\n', &path);)
        if (!bytes_is(path, "libllhttp.a") && file_exists(build_path(text_from(test_arena(), path))))
            PUSH(test_arena(), &paths, build_path(text_from(test_arena(), path)));
    return paths;
}

static Map *functions_in(Texts paths) {
    Map *functions = map_new_in(test_arena());
    for (size_t i = 0; i < paths.count; i++) {
        Ran listed = run("nm", "--defined-only", "--portability", paths.items[i]);
        assert_exit(listed, 0);
        for (Bytes rest = bytes_of(listed.out), line, name; bytes_split(&rest, '\n', &line);)
            if (bytes_split(&line, ' ', &name) && bytes_starts_with(line, "T "))
                map_put(functions, name, (void *)paths.items[i]);
    }
    return functions;
}

Test(unused, every_function_of_a_library_is_in_some_program) {
    Map *offered = functions_in(built_by("STATIC_LINKER", "")),
        *linked = functions_in(built_by("c_LINKER", "cmd/"));
    cr_assert(map_get(offered, BYTES("arena_new")) && map_get(linked, BYTES("arena_new")));
    for (MapCursor at = {0}; map_next(offered, &at);)
        cr_expect(map_get(linked, at.key),
                  "No program calls %.*s() of %s. Delete it, or move it to the tests.", BYTES_FORMAT(at.key),
                  path_base(at.value));
}
