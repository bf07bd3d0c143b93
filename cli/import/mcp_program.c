#include "cli/import/mcp_program.h"

#include "cli/config/host_paths.h"
#include "lib/base/file.h"
#include "lib/wire/json.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SOURCE_MAX ((size_t)(16 * MIB))
#define NODE_MODULES "/node_modules/"
enum { SOURCES_MAX = 200 };

static bool is_folder(const char *path) {
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_beneath(const char *path, const char *folder) {
    return path && text_starts_with(path, folder) && path[strlen(folder)] == '/';
}

/* Launchers */

typedef enum { FROM_NPM, FROM_PYPI, FROM_PROJECT, FROM_IMAGE } LaunchSource;

static const struct {
    const char *program, *verb;
    LaunchSource source;
} launchers[] = {
    {"npx", NULL, FROM_NPM},        {"bunx", NULL, FROM_NPM},     {"pnpx", NULL, FROM_NPM},
    {"npm", "exec", FROM_NPM},      {"pnpm", "dlx", FROM_NPM},    {"yarn", "dlx", FROM_NPM},
    {"uvx", NULL, FROM_PYPI},       {"pipx", "run", FROM_PYPI},   {"uv", NULL, FROM_PROJECT},
    {"poetry", NULL, FROM_PROJECT}, {"docker", NULL, FROM_IMAGE}, {"podman", NULL, FROM_IMAGE},
};

typedef struct {
    const char *package; /* with its version, if it names one */
    const char *command;
    Texts arguments;
} Launch;

static Launch launch_parse(Texts words, size_t first, LaunchSource source) {
    Launch launch = {0};
    Texts naming = source == FROM_NPM ? TEXTS("-p", "--package") : TEXTS("--from", "--spec");
    Texts valued = TEXTS("-p", "--python", "--with", "--registry", "--index", "--index-url");
    size_t at = first;
    for (; at < words.count && *words.items[at] == '-'; at++) {
        const char *word = words.items[at], *sign = strchr(word, '=');
        if (sign && (text_starts_with(word, "--package=") || text_starts_with(word, "--from=")))
            launch.package = sign + 1;
        else if (texts_contain(naming, word) && at + 1 < words.count)
            launch.package = words.items[++at];
        else if (texts_contain(valued, word))
            at++;
    }
    if (at >= words.count)
        return (Launch){0};
    launch.command = words.items[at];
    launch.package = launch.package ? launch.package : launch.command;
    launch.arguments = (Texts){words.items + at + 1, words.count - at - 1};
    return launch;
}

static const char *without_version(Arena *arena, const char *package) {
    size_t scope = *package == '@';
    return text_from(arena, (Bytes){package, scope + strcspn(package + scope, "@=<>~[")});
}

/* What npx would take without asking a registry. */
static const char *installed_here(Arena *arena, const Launch *launch) {
    if (!text_equal(without_version(arena, launch->package), launch->package))
        return NULL;
    for (const char *folder = path_real(arena, "."); folder && strlen(folder) > 1;
         folder = path_directory(arena, folder)) {
        const char *link = text_format(arena, "%s" NODE_MODULES ".bin/%s", folder, launch->command);
        const char *package = text_format(arena, "%s" NODE_MODULES "%s", folder, launch->package);
        if (file_exists(link))
            return link;
        if (launch->command == launch->package && is_folder(package))
            return package;
    }
    return NULL;
}

static Result advise_install(Arena *arena, const char *name, const char *launcher, LaunchSource source,
                             const Launch *launch) {
    const char *folder = text_format(arena, "~/mcp-servers/%s", name);
    const char *command = without_version(arena, launch->command);
    const char *package = launch->package, *version = strchr(package, '@');
    if (source == FROM_PYPI && version)
        package = text_equal(version, "@latest")
                      ? without_version(arena, package)
                      : text_format(arena, "%s==%s", without_version(arena, package), version + 1);
    const char *install =
        source == FROM_NPM
            ? text_format(arena, "npm install --ignore-scripts --prefix %s '%s'", folder, package)
            : text_format(arena, "python3 -m venv %s && %s/bin/pip install '%s'", folder, folder, package);
    const char *place = source == FROM_PYPI                  ? "/bin/"
                        : launch->command == launch->package ? NODE_MODULES
                                                             : NODE_MODULES ".bin/";
    return fail(REASON_USAGE,
                "%s downloads a server each time, so what runs could change. Install it once with `%s`, and "
                "import with `--mcp -- %s%s%s`%s",
                launcher, install, folder, place, command,
                launch->arguments.count ? " and the same arguments" : "");
}

/* Leaves `words` as they are unless they begin with a launcher. */
static Result see_through_launcher(Arena *arena, const char *name, Texts *words) {
    const char *program = path_base(words->items[0]);
    for (size_t i = 0; i < COUNT(launchers); i++) {
        const char *verb = launchers[i].verb;
        LaunchSource source = launchers[i].source;
        if (!text_equal(program, launchers[i].program) ||
            (verb && (words->count < 2 || !text_equal(words->items[1], verb))))
            continue;
        if (source == FROM_IMAGE)
            return fail(REASON_USAGE,
                        "a sandbox cannot start %s. Install the server on this host, or run its container "
                        "yourself and import it with --mcp-url",
                        program);
        if (source == FROM_PROJECT)
            return fail(
                REASON_USAGE,
                "%s installs packages each time it runs. Install them once, and name the project's own "
                "Python, as in `--mcp -- .venv/bin/python server.py`",
                program);
        Launch launch = launch_parse(*words, verb ? 2 : 1, source);
        if (!launch.command)
            return fail(REASON_USAGE, "%s names no package", program);
        const char *installed = source == FROM_NPM ? installed_here(arena, &launch) : NULL;
        if (!installed)
            return advise_install(arena, name, program, source, &launch);
        *words = texts_copy(arena, TEXTS(installed));
        texts_append(arena, words, launch.arguments);
        break;
    }
    return ok();
}

/* An npm package's folder stands for its one command, or for the one that has its name. */
static Result package_command(Arena *arena, const char *folder, const char **script) {
    Bytes text = {0};
    Json *package = NULL;
    if (failed(file_read_text(arena, path_join(arena, folder, "package.json"), SOURCE_MAX, &text)) ||
        failed(json_parse(arena, text, &package)))
        return fail(REASON_USAGE, "%s is a folder, and not an npm package; name the server's program",
                    folder);
    const Json *bin = json_get(package, "bin");
    const char *name = json_get_text(package, "name");
    const char *file = json_text(bin)         ? json_text(bin)
                       : json_count(bin) == 1 ? json_text(json_at(bin, 0))
                       : bin                  ? json_get_text(bin, name ? path_base(name) : "")
                                              : json_get_text(package, "main");
    *script = file ? path_real(arena, path_join(arena, folder, file)) : NULL;
    if (!is_beneath(*script, path_real(arena, folder)))
        return fail(REASON_USAGE, "%s/package.json does not name one command of its own; name the script",
                    folder);
    return ok();
}

/* In place of a link, pnpm puts a shell script into .bin that names its target from $basedir. */
static const char *past_shim(Arena *arena, const char *path) {
    static const char mark[] = "\"$basedir/../";
    Bytes text = {0};
    if (!strstr(path, ".bin/") || failed(file_read(arena, path, (size_t)(64 * KIB), &text)) ||
        !bytes_starts_with(text, "#!/bin/sh"))
        return path;
    const char *at = strstr(text.data, mark);
    return at ? text_format(arena, "%s/../%s", path_directory(arena, path),
                            text_before(arena, at + strlen(mark), "\""))
              : path;
}

/* A script's own code */

typedef struct {
    Arena *arena;
    AgentProgram *program;
    const char *top; /* nothing outside it is shown */
    Texts sources;   /* found so far */
} CodeSearch;

static bool source_add(CodeSearch *search, const char *path, Texts endings) {
    const char *real = path_real(search->arena, path), *dot = real ? strrchr(real, '.') : NULL;
    if (!real || !is_beneath(real, search->top) || !texts_contain(endings, dot) || is_folder(real) ||
        strstr(real + strlen(search->top), "/."))
        return false;
    if (!texts_contain(search->sources, real) && search->sources.count < SOURCES_MAX) {
        PUSH(search->arena, &search->sources, real);
        agent_program_show(search->arena, search->program, real);
    }
    return true;
}

/* Every quoted path that begins with a dot and leads to code. */
static void scan_javascript(CodeSearch *search, const char *folder, const char *text) {
    Arena *arena = search->arena;
    Texts completions = TEXTS("", ".js", ".cjs", ".ts", "/index.js");
    for (const char *at = text; (at = strpbrk(at, "\"'")); at++) {
        if (!text_starts_with(at + 1, "./") && !text_starts_with(at + 1, "../"))
            continue;
        const char *named = path_join(arena, folder, text_before(arena, at + 1, "\"'\n"));
        for (size_t i = 0; i < completions.count; i++)
            if (source_add(search, text_format(arena, "%s%s", named, completions.items[i]),
                           TEXTS(".js", ".mjs", ".cjs", ".ts", ".mts", ".node")))
                break;
    }
}

/* The module, and each package on the way to it. */
static void module_add(CodeSearch *search, const char *folder, const char *dotted) {
    Bytes rest = bytes_of(dotted);
    for (Bytes part; bytes_split(&rest, '.', &part);) {
        folder = path_join(search->arena, folder, text_from(search->arena, part));
        source_add(search, text_format(search->arena, "%s.py", folder), TEXTS(".py"));
        source_add(search, path_join(search->arena, folder, "__init__.py"), TEXTS(".py"));
    }
}

static Texts names_in(Arena *arena, Bytes line) {
    Texts names = {0};
    for (size_t start = 0, at = 0; at <= line.size; at++) {
        if (at < line.size &&
            (isalnum((unsigned char)line.data[at]) || line.data[at] == '_' || line.data[at] == '.'))
            continue;
        if (at > start)
            PUSH(arena, &names, text_from(arena, bytes_slice(line, start, at - start)));
        start = at + 1;
    }
    return names;
}

/* "import a.b, c" and "from ..a import b", where b may be a module too. */
static void scan_python(CodeSearch *search, const char *folder, const char *text) {
    Arena *arena = search->arena;
    Bytes rest = bytes_of(text);
    for (Bytes line; bytes_split(&rest, '\n', &line);) {
        line = bytes_trim(line);
        bool from = bytes_starts_with(line, "from ");
        Texts names = from || bytes_starts_with(line, "import ") ? names_in(arena, line) : (Texts){0};
        const char *base = search->top, *package = from && names.count > 1 ? names.items[1] : "";
        for (bool first = true; *package == '.'; package++, first = false)
            base = first ? folder : path_directory(arena, base);
        module_add(search, base, package);
        for (size_t i = from ? 3 : 1; i < names.count; i++)
            module_add(search, base,
                       text_format(arena, "%s%s%s", package, *package ? "." : "", names.items[i]));
    }
}

static void show_sources(Arena *arena, AgentProgram *program, const char *top,
                         void (*scan)(CodeSearch *search, const char *folder, const char *text)) {
    CodeSearch search = {arena, program, top, texts_copy(arena, TEXTS(program->script))};
    for (size_t i = 0; i < search.sources.count; i++) {
        Bytes text = {0};
        if (succeeded(file_read(arena, search.sources.items[i], SOURCE_MAX, &text)))
            scan(&search, path_directory(arena, search.sources.items[i]), text.data);
    }
}

/* An installed package may load any other of its installation, but one that is installed for all projects
 * has its own. */
static void show_installation(Arena *arena, AgentProgram *program) {
    const char *script = program->script, *inside = strstr(script, NODE_MODULES) + strlen(NODE_MODULES);
    const char *all = text_from(arena, (Bytes){script, (size_t)(inside - script) - 1});
    const char *end =
        strchrnul(*inside == '@' && strchr(inside, '/') ? strchr(inside, '/') + 1 : inside, '/');
    bool global = text_ends_with(all, "/lib/node_modules") &&
                  !file_exists(path_join(arena, path_directory(arena, all), "package.json"));
    agent_program_show(arena, program,
                       global ? text_from(arena, (Bytes){script, (size_t)(end - script)}) : all);
}

static void show_node_code(Arena *arena, AgentProgram *program) {
    if (strstr(program->script, NODE_MODULES)) {
        show_installation(arena, program);
        return;
    }
    const char *folder = path_directory(arena, program->script), *top = NULL;
    for (const char *above = folder; strlen(above) > 1; above = path_directory(arena, above)) {
        if (!top && file_exists(path_join(arena, above, "package.json")))
            top = above;
        agent_program_show(arena, program, path_join(arena, above, "node_modules"));
    }
    /* What a compiler wrote holds no settings, and may be loaded in ways that no scan finds. */
    if (top && top != folder && texts_contain(TEXTS("dist", "build"), path_base(folder)))
        agent_program_show(arena, program, folder);
    else
        show_sources(arena, program, top ? top : folder, scan_javascript);
}

/* A program from conda or Homebrew has libraries of its own, and names their folder in its search path. */
static void show_libraries(Arena *arena, AgentProgram *program) {
    const char *real = path_real(arena, program->argv.items[0]);
    const char *libraries = path_join(arena, path_directory(arena, path_directory(arena, real)), "lib");
    if (agent_path_is_visible(libraries, program->shown) ||
        paths_matching(arena, libraries, "*.so*").count == 0)
        return;
    AUTO_CLOSE int fd = open(real, O_RDONLY | O_CLOEXEC);
    struct stat status;
    void *mapped = fd >= 0 && fstat(fd, &status) == 0
                       ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                       : MAP_FAILED;
    if (mapped == MAP_FAILED)
        return;
    Bytes binary = {mapped, (size_t)status.st_size};
    if (bytes_contains(binary, BYTES("$ORIGIN/../lib")) || bytes_contains(binary, bytes_of(libraries)))
        agent_program_show(arena, program, libraries);
    munmap(mapped, binary.size);
}

static void drop_covered(Arena *arena, AgentProgram *program) {
    Texts all = program->shown;
    texts_sort(all);
    program->shown = (Texts){0};
    for (size_t i = 0; i < all.count; i++)
        agent_program_show(arena, program, all.items[i]);
}

Result mcp_program_find(Arena *arena, const char *name, Texts words, AgentProgram *program) {
    words = texts_copy(arena, words);
    TRY(see_through_launcher(arena, name, &words));
    const char *first = words.items[0], *on_path = strchr(first, '/') ? first : path_search(arena, first);
    if (on_path && text_ends_with(path_directory(arena, on_path), "/shims"))
        return fail(REASON_USAGE,
                    "%s is a version manager's shim; name the program that it starts, which `pyenv which`, "
                    "`asdf which` or `mise which` prints",
                    on_path);
    /* `node X` is X itself when that is a package or a link in .bin. */
    bool is_node = text_equal(path_base(first), "node") && words.count > 1 && strchr(words.items[1], '/');
    const char **script = &words.items[is_node];
    if (strchr(*script, '/') && is_folder(*script))
        TRY(package_command(arena, *script, script));
    *script = past_shim(arena, *script);
    if (is_node && file_exists(*script))
        *script = path_real(arena, *script);
    TRY(agent_program_find_plain(arena, words, program));
    const char *interpreter = path_base(program->argv.items[0]);
    if (program->script && text_starts_with(interpreter, "node"))
        show_node_code(arena, program);
    else if (program->script && text_starts_with(interpreter, "python"))
        show_sources(arena, program, path_directory(arena, program->script), scan_python);
    show_libraries(arena, program);
    drop_covered(arena, program);
    return ok();
}
