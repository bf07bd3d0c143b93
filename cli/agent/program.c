#include "cli/agent/program.h"

#include "cli/config/host_paths.h"
#include "lib/base/file.h"
#include "runner/workdir/filter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_SIZE = 256 };

static const TextPair interpreters[] = {{".py", "python3"}, {".js", "node"}, {".mjs", "node"},
                                        {".cjs", "node"},   {".ts", "node"}, {".rb", "ruby"}};

static const char *interpreter_by_name(const char *script) {
    for (size_t i = 0; i < COUNT(interpreters); i++)
        if (text_ends_with(script, interpreters[i].key))
            return interpreters[i].value;
    return NULL;
}

static bool is_within(const char *path, const char *folder) {
    return path && folder && text_starts_with(path, folder) &&
           (path[strlen(folder)] == '\0' || path[strlen(folder)] == '/' || text_equal(folder, "/"));
}

bool agent_path_is_visible(const char *path, Texts runtime_paths) {
    for (size_t i = 0; i < runtime_paths.count; i++)
        if (is_within(path, runtime_paths.items[i]))
            return true;
    return is_within(path, "/usr");
}

static bool is_file(const char *path) {
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static const char *first_line(Arena *arena, const char *path) {
    char head[HEAD_SIZE] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, head, sizeof head - 1) > 0 ? text_before(arena, head, "\r\n") : "";
}

static bool is_binary(Arena *arena, const char *path) {
    return text_starts_with(first_line(arena, path), "\177ELF");
}

/* What its first line names, past `env` and its flags; else what its name implies. NULL for neither. */
static const char *interpreter_of(Arena *arena, const char *script) {
    const char *line = first_line(arena, script);
    Bytes rest = bytes_of(text_starts_with(line, "#!") ? line + 2 : "");
    for (Bytes part; bytes_split(&rest, ' ', &part);) {
        const char *word = text_from(arena, part);
        if (*word && *word != '-' && !text_equal(path_base(word), "env"))
            return word;
    }
    return interpreter_by_name(script);
}

/* The absolute path of a command or file, whose last part may still be a link. */
static const char *locate(Arena *arena, const char *word) {
    const char *path = strchr(word, '/') || interpreter_by_name(word) ? NULL : path_search(arena, word);
    path = path ? path : text_format(arena, "%s%s", *word == '/' ? "" : "./", word);
    const char *folder = is_file(path) ? path_real(arena, path_directory(arena, path)) : NULL;
    return folder ? path_join(arena, text_equal(folder, "/") ? "" : folder, path_base(path)) : NULL;
}

void agent_program_show(Arena *arena, AgentProgram *agent, const char *path) {
    if (file_exists(path) && !agent_path_is_visible(path, agent->shown))
        PUSH(arena, &agent->shown, path);
}

static Result find_by_recipe(Arena *arena, AgentProgram *agent) {
    const Recipe *recipe = agent->recipe;
    const char *command = path_search(arena, recipe->name);
    command = command ? locate(arena, command) : NULL;
    if (!command)
        return fail(REASON_NOT_FOUND, "%s is not on the PATH; install it with `%s`", recipe->name,
                    recipe->install);
    const char *launcher = path_real(arena, command), *real = is_binary(arena, command) ? launcher : NULL;
    for (size_t i = 0; !real && i < recipe->binaries.count; i++) {
        Texts found = paths_matching(arena, path_directory(arena, launcher), recipe->binaries.items[i]);
        real = found.count > 0 ? path_real(arena, found.items[0]) : NULL;
    }
    if (!real)
        return fail(REASON_NOT_FOUND, "%s is a launcher, and its program is not beside it; run `%s`", command,
                    recipe->install);
    /* A file that is named after its version is shown under the command's name, which outlasts an update. */
    const char *program = text_equal(path_base(real), recipe->name) ? real : command;
    PUSH(arena, &agent->argv, program);
    agent_program_show(arena, agent, agent_path_is_visible(program, (Texts){0}) ? real : program);
    for (size_t i = 0; i < recipe->parts.count; i++) {
        const char *part =
            path_real(arena, path_join(arena, path_directory(arena, real), recipe->parts.items[i]));
        if (!is_file(part))
            continue;
        agent_program_show(arena, agent, part);
        if (access(part, X_OK) == 0)
            PUSH(arena, &agent->helpers, part);
    }
    return ok();
}

/* Python knows its virtual environment by the link that started it. The environment's own top may hold a
 * pip.conf with a login. */
static void add_program(Arena *arena, AgentProgram *agent, const char *found) {
    const char *real = path_real(arena, found), *top = path_directory(arena, path_directory(arena, found));
    bool virtual = file_exists(path_join(arena, top, "pyvenv.cfg"));
    Texts parts = virtual ? TEXTS("pyvenv.cfg", "bin", "lib", "lib64") : (Texts){0};
    for (size_t i = 0; i < parts.count; i++)
        agent_program_show(arena, agent, path_join(arena, top, parts.items[i]));
    PUSH(arena, &agent->argv, virtual || agent_path_is_visible(found, (Texts){0}) ? found : real);
    agent_program_show(arena, agent, real);
    if (text_starts_with(path_base(real), "python"))
        agent_program_show(arena, agent,
                           path_join(arena, path_directory(arena, path_directory(arena, real)), "lib"));
}

/* The script is shown alone, since its folder may hold a .env. Node finds packages above it. */
static void add_script(Arena *arena, AgentProgram *agent, const char *path) {
    agent->script = path_real(arena, path);
    PUSH(arena, &agent->argv, agent->script);
    agent_program_show(arena, agent, agent->script);
    if (!text_equal(path_base(agent->argv.items[0]), "node"))
        return;
    for (const char *folder = path_directory(arena, agent->script); strlen(folder) > 1;
         folder = path_directory(arena, folder))
        if (file_exists(path_join(arena, folder, "package.json"))) {
            agent_program_show(arena, agent, path_join(arena, folder, "package.json"));
            agent_program_show(arena, agent, path_join(arena, folder, "node_modules"));
            return;
        }
}

static Result find_any(Arena *arena, const char *word, AgentProgram *agent) {
    const char *found = locate(arena, word);
    if (!found)
        return fail(REASON_NOT_FOUND, "there is no program or script %s here, and the recipes are: %s", word,
                    texts_join(arena, recipe_names(arena), ", "));
    if (is_binary(arena, found)) {
        add_program(arena, agent, found);
        return ok();
    }
    const char *name = interpreter_of(arena, found);
    if (!name)
        return fail(REASON_USAGE, "%s is not a program, and its first line names no interpreter", word);
    const char *interpreter = locate(arena, name);
    if (!interpreter || !is_binary(arena, interpreter))
        return fail(REASON_NOT_FOUND, "%s needs %s, which is missing or only a launcher", word, name);
    add_program(arena, agent, interpreter);
    add_script(arena, agent, found);
    return ok();
}

Result agent_program_check(Arena *arena, const AgentProgram *agent, const char *deployment, const char *who) {
    const char *home = getenv("HOME"), *state = path_real(arena, deployment);
    for (size_t i = 0; i < agent->shown.count; i++) {
        const char *path = agent->shown.items[i], *real = path_real(arena, path);
        if (is_within(state, real) || is_within(real, state))
            return fail(REASON_USAGE, "%s would show the %s the deployment's folder; move it elsewhere", path,
                        who);
        if (home && is_within(path_real(arena, home), real))
            return fail(REASON_USAGE, "%s would show the %s your home folder; move it elsewhere", path, who);
        if (real && filter_judge(&(Filter){0}, real + 1) == FILTER_SECRET)
            return fail(REASON_USAGE, "%s is where keys are kept, so no %s is shown it", path, who);
    }
    return ok();
}

static void add_arguments(Arena *arena, Texts words, AgentProgram *agent) {
    /* Only an interpreter's first word that is no flag can be its script. */
    bool script_may_follow = !agent->recipe && !agent->script;
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        if (script_may_follow && interpreter_by_name(word) && is_file(word))
            add_script(arena, agent, word);
        else
            PUSH(arena, &agent->argv, word);
        script_may_follow = script_may_follow && *word == '-';
    }
}

Result agent_program_find_plain(Arena *arena, Texts words, AgentProgram *agent) {
    *agent = (AgentProgram){0};
    if (!locate(arena, words.items[0]))
        return fail(REASON_NOT_FOUND, "there is no program or script %s, here or on the PATH",
                    words.items[0]);
    TRY(find_any(arena, words.items[0], agent));
    add_arguments(arena, words, agent);
    return ok();
}

Result agent_program_find(Arena *arena, Texts words, const char *deployment, AgentProgram *agent) {
    *agent = (AgentProgram){0};
    TRY(recipe_find(arena, words.items[0], &agent->recipe));
    TRY(agent->recipe ? find_by_recipe(arena, agent) : find_any(arena, words.items[0], agent));
    add_arguments(arena, words, agent);
    return agent_program_check(arena, agent, deployment, "agent");
}
