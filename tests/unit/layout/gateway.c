/* Holds the gateway's folders to their order, and the files of gateway/ops/ to having no cycle. A module is a
 * source file with its header. It uses what it includes, and also whatever defines a symbol that it links, so
 * declaring a function in a lower folder hides nothing. */
#include "lib/base/map.h"
#include "tests/support/command.h"

static const char *const folders[] = {"frame",    "auth",      "sign_in", "ledger",  "storage",
                                      "ops",      "approvals", "tools",   "notices", "sessions",
                                      "dispatch", "drivers",   "routes",  "daemon",  NULL};

/* Modules are named as in "ops/submit". */
typedef struct {
    const char *user;
    const char *used;
    const char *through; /* a symbol, or "#include" */
} Use;
typedef LIST(Use) Uses;

static Texts lines_of(Ran ran) {
    assert_exit(ran, 0);
    Texts lines = {0};
    for (Bytes rest = bytes_of(ran.out), line; bytes_split(&rest, '\n', &line);)
        if (line.size > 0)
            PUSH(test_arena(), &lines, text_from(test_arena(), line));
    return lines;
}

static Uses uses_in_gateway(void) {
    Arena *arena = test_arena();
    Uses uses = {0};
    Texts includes = lines_of(
        run("env", "-C", source_path("gateway"), "grep", "-r", "--include=*.[ch]", "^#include \"gateway/"));
    for (size_t i = 0; i < includes.count; i++) {
        const char *line = includes.items[i], *header = strchr(line, '"') + strlen("\"gateway/");
        PUSH(arena, &uses,
             ((Use){text_before(arena, line, "."), text_before(arena, header, "."), "#include"}));
    }

    Map *modules = map_new_in(arena); /* by the name of their object */
    Texts objects = {0};
    Texts sources = lines_of(run("find", source_path("gateway"), "-name", "*.c", "-printf", "%P\n"));
    for (size_t i = 0; i < sources.count; i++) {
        char *object = text_format(arena, "gateway_%s.o", sources.items[i]);
        for (char *slash = object; (slash = strchr(slash, '/'));)
            *slash = '_';
        map_put(modules, bytes_of(object), text_before(arena, sources.items[i], "."));
        PUSH(arena, &objects, object);
    }

    Uses undefined = {0};
    Map *definers = map_new_in(arena);
    Texts nm = TEXTS("env", "-C", build_path("libgateway.a.p"), "nm", "--extern-only", "--portability",
                     "--print-file-name");
    Texts symbols = lines_of(run_program(texts_then(nm, objects), (Texts){0}, NULL));
    for (size_t i = 0; i < symbols.count; i++) {
        Bytes rest = bytes_of(symbols.items[i]), object, name, type; /* "OBJECT: NAME TYPE ..." */
        cr_assert(bytes_split(&rest, ' ', &object) && bytes_split(&rest, ' ', &name) &&
                  bytes_split(&rest, ' ', &type));
        char *module = map_get(modules, bytes_slice(object, 0, object.size - strlen(":")));
        if (bytes_is(type, "U"))
            PUSH(arena, &undefined, ((Use){.user = module, .through = text_from(arena, name)}));
        else
            map_put(definers, name, module);
    }
    for (size_t i = 0; i < undefined.count; i++) {
        Use use = undefined.items[i];
        use.used = map_get(definers, bytes_of(use.through));
        if (use.used)
            PUSH(arena, &uses, use);
    }
    cr_assert_gt(uses.count, includes.count, "no symbol was traced to its module");
    return uses;
}

static int place_of(const char *module) {
    int place = name_index(folders, text_before(test_arena(), module, "/"));
    cr_assert_geq(place, 0, "gateway/%s is in none of the ordered folders", module);
    return place;
}

Test(gateway, a_folder_uses_only_those_before_it) {
    Uses uses = uses_in_gateway();
    for (size_t i = 0; i < uses.count; i++) {
        Use use = uses.items[i];
        cr_expect_leq(place_of(use.used), place_of(use.user), "%s uses %s, through %s", use.user, use.used,
                      use.through);
    }
}

Test(gateway, the_files_of_ops_have_no_cycle) {
    Uses uses = uses_in_gateway();
    Texts pairs = {0};
    for (size_t i = 0; i < uses.count; i++)
        if (text_starts_with(uses.items[i].user, "ops/"))
            PUSH(test_arena(), &pairs, format("%s %s", uses.items[i].user, uses.items[i].used));
    cr_assert_gt(pairs.count, 0);
    /* tsort fails on a cycle, and names its members. */
    assert_exit(run_program(TEXTS("tsort"), (Texts){0}, texts_join(test_arena(), pairs, "\n")), 0);
}
