#include "runner/workdir/filter.h"

#include "tests/support/check.h"

#include <fcntl.h>

Test(filter, excludes_win_over_includes_and_those_over_the_defaults) {
    Filter filter = {TEXTS("docs/*.pem", "private"), TEXTS("private/", "/top", "./a/*.log")};
    Texts shared = TEXTS("a.csv", "environment", ".gitignore", "monkey", "docs/ca.pem", "b/top", "b/a/x.log");
    Texts hidden = TEXTS(".env", "a/.Env.local", "a/.GIT/hooks/x", "docs/more/ca.pem", "a/private/x", "top/x",
                         "a/x.log", format("a%s0123", CONFLICT_MARK));
    for (size_t i = 0; i < shared.count; i++)
        cr_assert(filter_shares(&filter, shared.items[i]), "%s", shared.items[i]);
    for (size_t i = 0; i < hidden.count; i++)
        cr_assert(!filter_shares(&filter, hidden.items[i]), "%s", hidden.items[i]);
}

Test(filter, an_include_opens_no_withheld_folder_that_it_does_not_name) {
    Filter filter = {TEXTS("*.json", "node_modules", ".git/hooks/*", "vendor")};
    Texts shared = TEXTS("a/credentials.json", "a/node_modules/b/.npmrc", "vendor/a/.git/HEAD");
    Texts hidden = TEXTS(".vscode/tasks.json", "a/.claude/settings.json", ".git/node_modules/a",
                         ".git/hooks/pre-commit", ".ssh/vendor");
    for (size_t i = 0; i < shared.count; i++)
        cr_assert(filter_shares(&filter, shared.items[i]), "%s", shared.items[i]);
    for (size_t i = 0; i < hidden.count; i++)
        cr_assert_not(filter_shares(&filter, hidden.items[i]), "%s", hidden.items[i]);
}

Test(filter, a_secret_is_known_by_its_name_and_by_those_of_its_copies) {
    Texts secrets =
        TEXTS(".env~", ".env-local", "prod.tfvars", "kubeconfig", ".bash_history", "a/server.key.bak",
              "#.env#", "..env.swp", "prod.env.old~", "terraform.tfstate.backup", ".ENVRC");
    Texts shared = TEXTS("main.tf", "notes~", ".environment", "keys.old", "order_history", "~", ".bak");
    for (size_t i = 0; i < secrets.count; i++)
        cr_assert_eq(filter_judge(&(Filter){0}, secrets.items[i]), FILTER_SECRET, "%s", secrets.items[i]);
    for (size_t i = 0; i < shared.count; i++)
        cr_assert(filter_shares(&(Filter){0}, shared.items[i]), "%s", shared.items[i]);
}

static bool hidden_after_a_certificate(const char *text) {
    const char *path =
        write_file(scratch_folder(), "a", format("-----BEGIN CERTIFICATE-----\n%04000d\n%s", 0, text));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    cr_assert_not(filter_hides_content(&(Filter){TEXTS("a")}, "a", fd));
    return filter_hides_content(&(Filter){0}, "a", fd);
}

Test(filter, a_private_key_is_found_past_a_files_opening) {
    cr_assert(hidden_after_a_certificate("-----BEGIN RSA PRIVATE KEY-----\r\nMIIE"));
    cr_assert(hidden_after_a_certificate(format("\"key\": \"-----BEGIN PRIVATE KEY-----\\n%064d\\n\"", 0)));
    cr_assert_not(hidden_after_a_certificate("if line == '-----BEGIN PRIVATE KEY-----':\n"));
    cr_assert_not(hidden_after_a_certificate("-----BEGIN PUBLIC KEY-----\nMIIE"));
}

Test(filter, a_pattern_holds_however_a_name_is_spelt) {
    Texts spellings = TEXTS("Geh\u00e4lter", "Geha\u0308lter", "GEH\u00c4LTER", "GEHA\u0308LTER");
    for (size_t i = 0; i < spellings.count; i++) {
        Filter filter = {.excludes = TEXTS(spellings.items[i])};
        for (size_t k = 0; k < spellings.count; k++)
            cr_assert_not(filter_shares(&filter, format("\xff/%s/a", spellings.items[k])), "%zu %zu", i, k);
        cr_assert(filter_shares(&filter, "\xff/Geh\u00f6lter/a"));
    }
}
