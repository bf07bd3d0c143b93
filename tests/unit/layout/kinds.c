/* Keeps what is known of a kind of op in that kind's own files: see docs/contributing.md. */
#include "tests/support/command.h"

#include <string.h>

static const char *const may_name_a_kind[] = {
    /* The rows, and the tables that lead to them. */
    "lib/wire/ops/",
    "lib/wire/op.h",
    "lib/wire/op_table.c",
    "gateway/drivers/",
    "sandbox/shell/shell.c",
    "sandbox/browser/",
    /* Which handler a sandbox may have. */
    "sandbox/supervisor/admission.c",
    "sandbox/supervisor/session_rules.c",
    /* Whether a manifest has the steps that an agent needs. */
    "cli/commands/agent.c",
    /* These make an op of one kind. */
    "cli/battery/battery.c",
    "runner/sessions.c",
    "cli/commands/tool.c",
    "cli/import/manifest_text.c",
    "cli/import/report.c",
    "gateway/dispatch/link.c",
    "gateway/ops/download.c",
    "policy/aliases.c",
    "runner/agent/mode.c",
    "runner/agent/steps.c",
    "runner/exec.c",
    "runner/mcp/calls.c",
    "runner/mcp/catalog.c",
};

/* Its constant, its name as a string of C or of SQL, or a handler's constant. */
#define OP_KIND(kind, name) "\\b" #kind "\\b|\"" #name "\"|'" #name "'|"
static const char naming[] =
#include "lib/wire/ops/kinds.def"
    "\\bHANDLER_[A-Z]+\\b";

Test(kinds, only_its_own_files_name_a_kind_of_op) {
    Texts folders = TEXTS("certs", "cli", "cmd", "gateway", "lib", "policy", "proxy", "runner", "sandbox");
    size_t root = strlen(source_path("lib")) - strlen("lib"), allowed = 0;
    for (size_t i = 0; i < folders.count; i++) {
        Ran found =
            run("grep", "-rnE", "--include=*.[ch]", "--include=*.def", naming, source_path(folders.items[i]));
        cr_assert(found.exit_code == 0 || found.exit_code == 1, "%s", found.err);
        for (Bytes rest = bytes_of(found.out), line; bytes_split(&rest, '\n', &line);) {
            line = bytes_slice(line, root, line.size);
            bool may = false;
            for (size_t k = 0; k < COUNT(may_name_a_kind); k++)
                may |= bytes_starts_with(line, may_name_a_kind[k]);
            cr_expect(may, "ask the op or its row, not its kind: %.*s", BYTES_FORMAT(line));
            allowed += may;
        }
    }
    cr_assert_gt(allowed, 0);
}

Test(kinds, the_gateway_builds_facts_in_one_file) {
    Ran found =
        run("grep", "-rlE", "--include=*.[ch]",
            "\\(Facts\\)|\\bFacts [a-z_]+ = \\{|\\bfacts(\\.|->)[a-z_]+ [|&+]?= ", source_path("gateway"));
    cr_assert_str_eq(found.out, format("%s\n", source_path("gateway/ops/facts.c")));
}
