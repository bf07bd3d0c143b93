#include "cli/import/mcp.h"

#include "cli/config/host_paths.h"
#include "cli/import/mcp_program.h"
#include "lib/base/file.h"
#include "lib/wire/server.h"
#include "lib/wire/workspace.h"
#include "runner/workdir/filter.h"

#include <string.h>
#include <sys/stat.h>

#define WORKSPACE "/workspace"
#define STAND_IN "unused"

/* Servers that would otherwise keep their data beside their code, which is read-only. */
static const struct {
    const char *package, *variable, *file;
} data_files[] = {{"/@modelcontextprotocol/server-memory/", "MEMORY_FILE_PATH", "memory.jsonl"}};

typedef struct {
    Arena *arena;
    AgentProgram program;
    Json *env;
    Texts read, write;
} LocalDraft;

static Texts texts_at(Arena *arena, const Json *server, const char *pointer) {
    const Json *list = json_find(server, pointer);
    Texts texts = {0};
    for (size_t i = 0; i < json_count(list); i++)
        if (json_text(json_at(list, i)))
            PUSH(arena, &texts, json_text(json_at(list, i)));
    return texts;
}

static void add_once(Arena *arena, Texts *texts, const char *text) {
    if (!texts_contain(*texts, text))
        PUSH(arena, texts, text);
}

static void set_list(Json *object, const char *name, Texts texts) {
    if (texts.count)
        json_set(object, name, json_new_texts(object->arena, texts));
    else
        json_remove(object, name);
}

static void add_to_list(Arena *arena, Json *server, const char *name, Texts more) {
    Texts texts = texts_at(arena, server, text_format(arena, "/%s", name));
    for (size_t i = 0; i < more.count; i++)
        add_once(arena, &texts, more.items[i]);
    set_list(server, name, texts);
}

static bool names_a_secret(Arena *arena, const char *variable) {
    Texts endings = TEXTS("TOKEN", "SECRET", "PASSWORD", "API_KEY", "APIKEY", "ACCESS_KEY", "PRIVATE_KEY");
    for (size_t i = 0; i < endings.count; i++)
        if (text_ends_with(text_upper(arena, variable), endings.items[i]))
            return true;
    return false;
}

static Result add_variables(LocalDraft *draft, Texts given) {
    for (size_t i = 0; i < given.count; i++) {
        const char *sign = strchr(given.items[i], '='),
                   *name = text_before(draft->arena, given.items[i], "=");
        if (!sign)
            return fail(REASON_USAGE, "--env takes NAME=VALUE");
        if (sign[1] && names_a_secret(draft->arena, name) && !text_equal(sign + 1, STAND_IN))
            return fail(
                REASON_USAGE,
                "%s looks like a secret, and a local server is given none. Let it call its vendor "
                "through an HTTP profile (--profile), which adds the secret, and if it insists on the "
                "variable, give %s=" STAND_IN,
                name, name);
        json_set_text(draft->env, name, sign + 1);
    }
    return ok();
}

static const char *inside_workspace(Arena *arena, const char *path) {
    const char *rest = text_starts_with(path, WORKSPACE "/") ? path + strlen(WORKSPACE "/") : path;
    size_t size = strlen(rest);
    while (size > 0 && rest[size - 1] == '/')
        size--;
    return text_from(arena, (Bytes){rest, size});
}

/* A folder that the operator has named keeps the rights that they gave it. */
static void take_workspace_path(LocalDraft *draft, const char *path) {
    const char *folder = inside_workspace(draft->arena, path), *dot = strrchr(path_base(folder), '.');
    if (dot && dot != path_base(folder) && strchr(folder, '/') && !text_ends_with(path, "/"))
        folder = path_directory(draft->arena, folder);
    if (folders_hold(TEXTS("tmp"), folder) || folders_hold(draft->read, folder) ||
        folders_hold(draft->write, folder))
        return;
    PUSH(draft->arena, folders_hold(TEXTS("input"), folder) ? &draft->read : &draft->write, folder);
}

static bool is_on_host(Arena *arena, const char *word) {
    if (!strchr(word, '/') && !texts_contain(TEXTS(".", ".."), word))
        return strchr(word, '.') && file_exists(word);
    if (strstr(word, "://") || folders_hold(TEXTS("/dev", "/proc"), word))
        return false;
    const char *folder = path_directory(arena, word);
    bool may_be_made = (*word == '/' || *word == '.') && !texts_contain(TEXTS("/", "/tmp"), folder);
    return file_exists(word) || (may_be_made && file_exists(folder));
}

static Result refuse_host_path(const char *word, const char *real) {
    struct stat status;
    if (real && stat(real, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(
            REASON_USAGE,
            "%s is a folder of this host, and the server runs in a sandbox. Give " WORKSPACE
            "/output in its place, and share the folder with `capgate mcp --workdir %s`. Or add `--show "
            "%s`, and the server reads it as it is",
            word, real, real);
    return fail(REASON_USAGE,
                "%s is a path of this host, and the server runs in a sandbox. For a file that it writes, "
                "give " WORKSPACE "/state/data/%s in its place. For one that it only reads, add `--show %s`",
                word, path_base(word), word);
}

/* An argument, the value of one such as --root=PATH, or a variable's value. A path that is shown becomes
 * absolute, since the server starts in the workspace. */
static Result take_value(LocalDraft *draft, const char **value) {
    Arena *arena = draft->arena;
    const char *sign = **value == '-' ? strchr(*value, '=') : NULL, *word = sign ? sign + 1 : *value;
    if (folders_hold(TEXTS(WORKSPACE), word)) {
        bool whole = !*inside_workspace(arena, text_format(arena, "%s/", word));
        take_workspace_path(draft, whole ? "input" : word);
        take_workspace_path(draft, whole ? "output" : word);
        return ok();
    }
    if (!is_on_host(arena, word) || agent_path_is_visible(word, draft->program.shown))
        return ok();
    const char *real = path_real(arena, word);
    if (!real || !agent_path_is_visible(real, draft->program.shown))
        return refuse_host_path(word, real);
    *value = text_format(arena, "%.*s%s", (int)(word - *value), *value, real);
    return ok();
}

static Result add_shown(LocalDraft *draft, const ImportOptions *options, Texts *helpers) {
    Arena *arena = draft->arena;
    for (size_t i = 0; i < options->show.count; i++) {
        const char *real = path_real(arena, options->show.items[i]);
        if (!real)
            return fail(REASON_USAGE, "--show: there is no %s", options->show.items[i]);
        agent_program_show(arena, &draft->program, real);
    }
    for (size_t i = 0; i < options->helpers.count; i++) {
        const char *word = options->helpers.items[i],
                   *found = strchr(word, '/') ? word : path_search(arena, word);
        const char *real = found ? path_real(arena, found) : NULL;
        if (!real)
            return fail(REASON_USAGE, "--helper: there is no program %s, here or on the PATH", word);
        agent_program_show(arena, &draft->program, real);
        PUSH(arena, helpers, real);
    }
    return ok();
}

static void add_data_file(LocalDraft *draft, const char *name) {
    for (size_t i = 0; draft->program.script && i < COUNT(data_files); i++)
        if (strstr(draft->program.script, data_files[i].package) &&
            !json_get(draft->env, data_files[i].variable))
            json_set_text(draft->env, data_files[i].variable,
                          text_format(draft->arena, WORKSPACE "/state/%s/%s", name, data_files[i].file));
}

/* What was worked out for another command does not carry over to this one. */
static bool is_same_command(Arena *arena, const LocalDraft *draft, const Json *server) {
    return json_get(server, "command") &&
           json_same(json_get(server, "command"), json_new_texts(arena, draft->program.argv));
}

/* --read takes back what an earlier import let the server write. */
static Texts still_written(Arena *arena, Texts written, Texts given_to_read) {
    Texts read = {0}, still = {0};
    for (size_t i = 0; i < given_to_read.count; i++)
        PUSH(arena, &read, inside_workspace(arena, given_to_read.items[i]));
    for (size_t i = 0; i < written.count; i++)
        if (!texts_contain(read, written.items[i]))
            PUSH(arena, &still, written.items[i]);
    return still;
}

Result mcp_local_define(Arena *arena, const ImportOptions *options, Texts words, const char *deployment,
                        Json *server) {
    const Json *env = json_get(server, "env");
    LocalDraft draft = {arena, .env = env ? json_clone_top(arena, env) : json_new_object(arena)};
    if (words.count)
        TRY(mcp_program_find(arena, options->prefix, words, &draft.program));
    Texts kept = {0}, helpers = {0};
    if (!words.count || is_same_command(arena, &draft, server)) {
        kept = texts_at(arena, server, "/runtimePaths");
        draft.read = texts_at(arena, server, "/files/read");
        draft.write = still_written(arena, texts_at(arena, server, "/files/write"), options->read);
    }
    for (size_t i = 0; i < draft.program.shown.count; i++)
        add_once(arena, &kept, draft.program.shown.items[i]);
    draft.program.shown = kept;
    for (size_t i = 0; i < options->read.count; i++)
        add_once(arena, &draft.read, inside_workspace(arena, options->read.items[i]));
    for (size_t i = 0; i < options->write.count; i++)
        add_once(arena, &draft.write, inside_workspace(arena, options->write.items[i]));
    TRY(add_shown(&draft, options, &helpers));
    TRY(add_variables(&draft, options->env));
    add_data_file(&draft, options->prefix);

    for (size_t i = 1; i < draft.program.argv.count; i++)
        TRY(take_value(&draft, &draft.program.argv.items[i]));
    for (size_t i = 0; i < json_count(draft.env); i++) {
        const char *name = draft.env->items[i].key.data, *value = json_text(json_at(draft.env, i));
        bool is_old = json_same(json_get(env, name), json_at(draft.env, i));
        if (value && (!is_old || (words.count && folders_hold(TEXTS(WORKSPACE), value)))) {
            TRY(take_value(&draft, &value));
            json_set_text(draft.env, name, value);
        }
    }
    TRY(agent_program_check(arena, &draft.program, deployment, "server"));

    if (words.count)
        set_list(server, "command", draft.program.argv);
    set_list(server, "runtimePaths", draft.program.shown);
    add_to_list(arena, server, "helpers", helpers);
    json_set(server, "env", json_count(draft.env) ? draft.env : NULL);
    Json *files = json_set_object(server, "files");
    set_list(files, "read", draft.read);
    set_list(files, "write", draft.write);
    if (json_count(files) == 0)
        json_remove(server, "files");
    add_to_list(arena, server, "domains", options->hosts);
    add_to_list(arena, server, "profiles", options->profiles);
    return ok();
}

/* Only at its top: deeper down, libraries have such names among their samples and certificates. */
static Texts secrets_in(Arena *arena, const char *folder) {
    Texts entries = paths_matching(arena, folder, ".[!.]*"), names = {0};
    texts_append(arena, &entries, paths_matching(arena, folder, "*"));
    for (size_t i = 0; i < entries.count; i++)
        if (filter_judge(&(Filter){0}, path_base(entries.items[i])) == FILTER_SECRET)
            PUSH(arena, &names, path_base(entries.items[i]));
    return names;
}

void mcp_local_caution(Arena *arena, const Json *server, Texts *notes) {
    Texts shown = texts_at(arena, server, "/runtimePaths"), written = texts_at(arena, server, "/files/write");
    for (size_t i = 0; i < shown.count; i++) {
        Texts secrets = secrets_in(arena, shown.items[i]);
        if (secrets.count)
            PUSH(arena, notes,
                 text_format(arena,
                             "The server can read what may be secrets in %s, and so can an agent through it: "
                             "%s. Move them, or name less in its runtimePaths.",
                             shown.items[i], texts_join(arena, secrets, ", ")));
    }
    for (size_t i = 0; i < written.count; i++)
        if (folders_hold(TEXTS("state"), written.items[i]))
            PUSH(arena, notes,
                 text_format(arena,
                             "What it keeps in %s lasts from one `capgate mcp` to the next only with "
                             "--workdir or --from-run.",
                             written.items[i]));
}

TextPairs mcp_server_describe(Arena *arena, const Json *server) {
    static const struct {
        const char *label, *pointer, *when_empty;
    } rows[] = {{"shown", "/runtimePaths"}, {"helper", "/helpers"},        {"reads", "/files/read"},
                {"writes", "/files/write"}, {"hosts", "/domains", "none"}, {"profile", "/profiles"}};
    TextPairs lines = {0};
    if (!json_get(server, "command"))
        return lines;
    PUSH(arena, &lines, (TextPair){"command", texts_join(arena, texts_at(arena, server, "/command"), " ")});
    const Json *env = json_get(server, "env");
    for (size_t i = 0; i < json_count(env); i++)
        PUSH(arena, &lines,
             (TextPair){"env",
                        text_format(arena, "%s=%s", env->items[i].key.data, json_text(json_at(env, i)))});
    if (!json_get(server, "files"))
        PUSH(arena, &lines, (TextPair){"files", "none of the workspace"});
    for (size_t i = 0; i < COUNT(rows); i++) {
        Texts texts = texts_at(arena, server, rows[i].pointer);
        for (size_t k = 0; k < texts.count; k++)
            PUSH(arena, &lines, (TextPair){rows[i].label, texts.items[k]});
        if (texts.count == 0 && rows[i].when_empty)
            PUSH(arena, &lines, (TextPair){rows[i].label, rows[i].when_empty});
    }
    return lines;
}
