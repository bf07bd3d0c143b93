/* Holds the tree to its layers: see docs/architecture.md. */
#include "tests/support/command.h"

static const char *const layers[] = {"lib/base/",    "lib/wire/", "policy/",    "lib/ledger/", "certs/",
                                     "lib/process/", "lib/net/",  "lib/store/", "proxy/",      "sandbox/",
                                     "gateway/",     "runner/",   "cli/"};

static size_t layer_of(Bytes path) {
    size_t layer = 0;
    while (layer < COUNT(layers) && !bytes_starts_with(path, layers[layer]))
        layer++;
    return layer;
}

Test(layers, a_folder_includes_only_those_above_it) {
    for (size_t layer = 0; layer < COUNT(layers); layer++) {
        Ran found = run("grep", "-rE", "--include=*.[ch]", "^#include \"", source_path(layers[layer]));
        assert_exit(found, 0);
        for (Bytes rest = bytes_of(found.out), line; bytes_split(&rest, '\n', &line);) {
            Bytes included = bytes_of(strchr(text_from(test_arena(), line), '"') + 1);
            cr_expect(layer_of(included) <= layer || bytes_starts_with(included, "generated/"), "%.*s",
                      BYTES_FORMAT(line));
        }
    }
}

static const char *libraries_of(const char *program) {
    Ran ran = run("readelf", "--dynamic", build_path(format("cmd/%s", program)));
    assert_exit(ran, 0);
    return ran.out;
}

Test(layers, the_supervisor_links_no_database_or_http_library_and_the_shell_nothing) {
    Texts barred = TEXTS("libpq", "libcurl", "libmicrohttpd");
    for (size_t i = 0; i < barred.count; i++) {
        assert_mentions(libraries_of("capgate-gateway"), barred.items[i]);
        cr_assert_not(mentions(libraries_of("capgate-supervisor"), barred.items[i]), "%s", barred.items[i]);
    }
    cr_assert_not(mentions(libraries_of("capgate-shell"), "NEEDED"));
}

Test(layers, only_the_archive_program_links_libarchive) {
    assert_mentions(libraries_of("capgate-archive"), "libarchive");
    Texts others =
        TEXTS("capgate", "capgate-gateway", "capgate-runner", "capgate-supervisor", "capgate-worker");
    for (size_t i = 0; i < others.count; i++)
        cr_assert_not(mentions(libraries_of(others.items[i]), "libarchive"), "%s", others.items[i]);
}
