/* deploy/, and the programs as they are shipped. */
#include "tests/support/stack.h"

#include <glob.h>
#include <regex.h>
#include <string.h>

enum { TOOL_MISSING = 77 };

static void check_with_its_tool(const char *part) {
    Ran checked = run(source_path("scripts/check-deploy"), part, build_path("."));
    skip_unless(checked.exit_code != TOOL_MISSING,
                text_from(test_arena(), bytes_trim(bytes_of(checked.out))));
    assert_exit(checked, 0);
}

/* The first group of each match. */
static Texts find_all(const char *text, const char *pattern) {
    regex_t compiled;
    regmatch_t found[2];
    Texts all = {0};
    cr_assert_eq(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE), 0);
    for (; regexec(&compiled, text, COUNT(found), found, 0) == 0; text += found[0].rm_eo)
        PUSH(test_arena(), &all, format("%.*s", found[1].rm_eo - found[1].rm_so, text + found[1].rm_so));
    regfree(&compiled);
    cr_assert_gt(all.count, 0, "nothing matches %s", pattern);
    return all;
}

Test(files, units_are_valid_and_hardened) {
    check_with_its_tool("units");
}

Test(files, the_apparmor_profile_compiles_and_installs) {
    check_with_its_tool("apparmor");
}

Test(files, an_api_server_accepts_the_kubernetes_objects) {
    check_with_its_tool("kubernetes");
}

Test(files, alerts_fire_when_they_should) {
    check_with_its_tool("alerts");
}

Test(files, alerts_name_metrics_that_a_gateway_has) {
    Stack *stack = stack_org(NULL, NULL);
    const char *authority = path_join(test_arena(), stack->directory, "ca.pem");
    const char *url = format("%s/metrics", text_at(stack->context, "/apiUrl"));
    Texts names = find_all(read_file(source_path("deploy/prometheus/alerts.yaml")), "(capgate_[a-z_]+)");
    for (size_t i = 0; i < names.count; i++)
        assert_eventually(mentions(run("curl", "--silent", "--noproxy", "*", "--cacert", authority, url).out,
                                   format("# TYPE %s ", names.items[i])));
}

Test(files, pods_are_given_flags_that_exist) {
    const char *pods = format("%s%s", read_file(source_path("deploy/kubernetes/gateway.yaml")),
                              read_file(source_path("deploy/kubernetes/workers.yaml")));
    Texts words = find_all(pods, "[[ ](capgate-[a-z]+]$|--[a-z-]+=)");
    const char *help = NULL;
    for (size_t i = 0; i < words.count; i++) {
        const char *name = format("%.*s", (int)strlen(words.items[i]) - 1, words.items[i]);
        if (name[0] == '-')
            assert_mentions(help, format("  %s ", name));
        else
            help = run(build_path(format("cmd/%s", name)), "--help").out;
    }
}

static void expect_hardened(const char *program) {
    Ran read = run("readelf", "--wide", "--program-headers", "--dynamic", "--syms", program);
    assert_exit(read, 0);
    cr_expect(mentions(find_all(read.out, "FLAGS_1(.*)").items[0], "PIE"), "%s has a fixed address", program);
    cr_expect(mentions(read.out, "GNU_RELRO") && mentions(read.out, "BIND_NOW"),
              "%s has writable relocations", program);
    cr_expect(mentions(find_all(read.out, "GNU_STACK(.*)").items[0], " RW "), "%s can run its stack",
              program);
    cr_expect(!mentions(read.out, " RWE ") && !mentions(read.out, "TEXTREL"), "%s can write its code",
              program);
    cr_expect(!mentions(read.out, "RUNPATH") && !mentions(read.out, "RPATH"), "%s has a library path",
              program);
    cr_expect(mentions(read.out, "__stack_chk_fail"), "%s has no stack protector", program);
#ifdef PROGRAMS_OPTIMISED /* fortifying needs the optimiser */
    cr_expect(mentions(read.out, "printf_chk"), "%s is not fortified", program);
#endif
}

Test(files, every_program_is_hardened) {
    skip_unless(run("sh", "-c", "command -v readelf").exit_code == 0, "readelf");
    glob_t mains;
    cr_assert_eq(glob(source_path("cmd/*.c"), 0, NULL, &mains), 0);
    for (size_t i = 0; i < mains.gl_pathc; i++) {
        const char *name = path_base(mains.gl_pathv[i]);
        expect_hardened(build_path(format("cmd/%.*s", (int)strlen(name) - 2, name)));
    }
    globfree(&mains);
}
