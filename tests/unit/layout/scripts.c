/* The scripts that are too long for CI must still ask the build for things that it has. */
#include "tests/support/command.h"

Test(scripts, every_target_that_they_name_is_in_the_build) {
    Ran found = run("grep", "-rhoP", "(scripts/build|\\G(?!^)) \\K[a-z][a-z_/-]*", source_path("scripts"));
    assert_exit(found, 0);
    assert_mentions(found.out, "tests/system-faults\n");
    const char *build = read_file(build_path("build.ninja"));
    for (Bytes rest = bytes_of(found.out), target; bytes_split(&rest, '\n', &target);)
        cr_expect(mentions(build, format("\nbuild %.*s:", BYTES_FORMAT(target))), "there is no target %.*s",
                  BYTES_FORMAT(target));
}
