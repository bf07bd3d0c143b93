#include "cli/import/report.h"

#include "cli/config/folder.h"
#include "cli/import/mcp.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "policy/decision.h"
#include "policy/server.h"

#define USUAL_BODY_MAX ((size_t)(8 * MIB))

enum { NAMES_SHOWN = 12, CHANGE_CONTEXT = 40, CHANGE_SHOWN = 400 };

static const char *some_of(Arena *arena, Texts names) {
    if (names.count <= NAMES_SHOWN)
        return texts_join(arena, names, ", ");
    return text_format(arena, "%s and %zu more", texts_join(arena, (Texts){names.items, NAMES_SHOWN}, ", "),
                       names.count - NAMES_SHOWN);
}

static Texts texts_in(Arena *arena, const Json *list) {
    Texts texts = {0};
    for (size_t i = 0; i < json_count(list); i++)
        PUSH(arena, &texts, json_text(json_at(list, i)));
    return texts;
}

static bool rules_deny(const Config *config, const Tool *tool) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *call = JSON_OF(arena, {"op", "tool_call"});
    json_set(call, "args", JSON_OF(arena, {"tool", tool->name}));
    Op op = {0};
    if (failed(op_decode(arena, call, &op)))
        return true;
    Facts facts = {.op = &op,
                   .manifest = &config->manifest,
                   .tool_effect = tool_effect_names[tool->effect],
                   .untrusted = tool->untrusted,
                   .host = tool->base.host,
                   .method = tool->request ? tool->request->method : NULL,
                   .url_path = tool->base.path};
    return policy_apply_rules(arena, config->policy, &facts).effect == EFFECT_DENY;
}

/* The hosts and profiles that it names would be the agent's too, so only the operator adds them. */
static void check_local_server(Arena *arena, const Config *config, const Tool *tool, Texts *warnings) {
    const Manifest *manifest = &config->manifest;
    Result allowed =
        server_check_ceiling(manifest, SANDBOX_WORKSPACE_WRITE, &(Op){.server = tool->mcp->local});
    for (size_t i = 0; succeeded(allowed) && i < tool->mcp->profiles.count; i++)
        if (!texts_contain(manifest->allowed_tools, tool->mcp->profiles.items[i]))
            allowed = fail(REASON_TOOL_NOT_ALLOWED, "the profile %s is not in the manifest's allowedTools",
                           tool->mcp->profiles.items[i]);
    const char *warning =
        text_format(arena, "Its calls will fail until you change manifest.json: %s.", allowed.message);
    if (failed(allowed) && !texts_contain(*warnings, warning))
        PUSH(arena, warnings, warning);
}

static void check_size(Arena *arena, const Config *config, Texts *warnings) {
    size_t size = 0;
    for (size_t i = 0; i < config->tools.count; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        size += json_compact(scratch, config->tools.items[i].definition).size;
    }
    if (size > USUAL_BODY_MAX)
        PUSH(arena, warnings,
             text_format(
                 arena,
                 "The folder's tools come to %zu MiB, and a gateway takes %zu unless its --body-max is "
                 "raised. Or start a new folder, and choose some with --only.",
                 (size_t)((size + MIB - 1) / MIB), (size_t)(USUAL_BODY_MAX / MIB)));
}

static void review_folder(Arena *arena, const char *path, const Import *import, Json *report) {
    Texts origins = {0}, secrets = {0}, connections = {0}, personal = {0}, denied = {0}, claimed = {0},
          warnings = texts_copy(arena, import->notes);
    ConfigFolder folder;
    Config config = {0};
    Result loaded = config_load(arena, path, &folder);
    if (succeeded(loaded))
        loaded = config_for(arena, &folder, NULL, NULL, &config);
    if (failed(loaded))
        PUSH(arena, &warnings, text_format(arena, "Mend this before you apply: %s", loaded.message));
    else
        check_size(arena, &config, &warnings);
    for (size_t i = 0; succeeded(loaded) && i < config.tools.count; i++) {
        const Tool *tool = &config.tools.items[i];
        if (!text_equal(json_get_text(tool->definition, "importedFrom"), import->source))
            continue;
        Texts *list = text_equal(tool_auth_names[tool->auth.type], "oauth2-authorization-code") ? &connections
                                                                                                : &secrets;
        if (tool->auth.secret && !texts_contain(*list, tool->auth.secret))
            PUSH(arena, list, tool->auth.secret);
        if (tool->auth.per == AUTH_PER_PERSON && !texts_contain(personal, tool->auth.secret))
            PUSH(arena, &personal, tool->auth.secret);
        if (tool->auth.client_secret && !texts_contain(secrets, tool->auth.client_secret))
            PUSH(arena, &secrets, tool->auth.client_secret);
        for (size_t k = 0; tool->request && k < tool->origins.count; k++)
            if (!texts_contain(origins, tool->origins.items[k]))
                PUSH(arena, &origins, tool->origins.items[k]);
        if (tool->mcp && tool->effect != TOOL_READ && mcp_claims_to_read(tool->mcp->claims))
            PUSH(arena, &claimed, tool->name);
        if (tool->mcp && tool->mcp->local)
            check_local_server(arena, &config, tool, &warnings);
        if (rules_deny(&config, tool))
            PUSH(arena, &denied, tool->name);
    }
    /* A description chooses its own title, and with it a secret's name. */
    for (size_t i = 0; succeeded(loaded) && i < config.tools.count; i++) {
        const Tool *tool = &config.tools.items[i];
        if (text_equal(json_get_text(tool->definition, "importedFrom"), import->source) ||
            !(texts_contain(secrets, tool->auth.secret) || texts_contain(connections, tool->auth.secret)))
            continue;
        PUSH(arena, &warnings,
             text_format(arena,
                         "The secret %s is also that of %s. Unless they are to share it, choose another with "
                         "--secret.",
                         tool->auth.secret, tool->name));
        break;
    }
    if (denied.count)
        PUSH(arena, &warnings,
             text_format(arena, "As it stands, policy.json would deny %s. Add a rule on tool or toolEffect.",
                         some_of(arena, denied)));
    json_set(report, "server", import->server);
    json_set(report, "claimedReads", import->server ? json_new_texts(arena, claimed) : NULL);
    json_set(report, "origins", json_new_texts(arena, origins));
    json_set(report, "secrets", json_new_texts(arena, secrets));
    json_set(report, "connections", json_new_texts(arena, connections));
    json_set(report, "perPerson", json_new_texts(arena, personal));
    json_set(report, "warnings", json_new_texts(arena, warnings));
}

/* The source's own words cannot start a line of the report. */
static void add_line(Arena *arena, Buffer *text, const char *label, const char *line) {
    buffer_printf(text, "\n  %-8s %s", label, text_printable(arena, bytes_of(line)));
}

static Bytes text_of(Arena *arena, const Json *value) {
    return !value                            ? BYTES("")
           : json_type(value) == JSON_STRING ? json_bytes(value)
                                             : json_compact(arena, value);
}

/* Each side from a little before the first difference to a little after the last. */
static void describe_text(Arena *arena, Buffer *text, const Json *both) {
    Bytes sides[] = {text_of(arena, json_get(both, "was")), text_of(arena, json_get(both, "now"))};
    size_t shorter = sides[0].size < sides[1].size ? sides[0].size : sides[1].size, head = 0, tail = 0;
    while (head < shorter && sides[0].data[head] == sides[1].data[head])
        head++;
    while (head + tail < shorter &&
           sides[0].data[sides[0].size - 1 - tail] == sides[1].data[sides[1].size - 1 - tail])
        tail++;
    head = utf8_whole_prefix(bytes_slice(sides[0], 0, head > CHANGE_CONTEXT ? head - CHANGE_CONTEXT : 0));
    tail = tail > CHANGE_CONTEXT ? tail - CHANGE_CONTEXT : 0;
    for (size_t i = 0; i < COUNT(sides); i++) {
        size_t size = sides[i].size - head - tail;
        Bytes shown = bytes_slice(sides[i], head, size < CHANGE_SHOWN ? size : CHANGE_SHOWN);
        shown.size = utf8_whole_prefix(shown);
        buffer_printf(text, "\n    %-6s %s%s%s", i ? "now" : "was", head ? "..." : "",
                      text_printable(arena, shown), head + shown.size < sides[i].size ? "..." : "");
        if (size > CHANGE_SHOWN)
            buffer_printf(text, "\n           The change goes on for %zu more bytes.", size - shown.size);
    }
}

static void describe_changes(Arena *arena, Buffer *text, const Json *report) {
    const Json *changed = json_get(report, "changed"), *removed = json_get(report, "removed"),
               *skipped = json_get(report, "skipped");
    Texts added = texts_in(arena, json_get(report, "added"));
    buffer_printf(text, "%zu added, %zu changed, %zu removed, %zu unchanged, %zu skipped.", added.count,
                  json_count(changed), json_count(removed),
                  (size_t)json_int_or(json_get(report, "unchanged"), 0), json_count(skipped));
    bool first = json_count(changed) == 0 && json_int_or(json_get(report, "unchanged"), 0) == 0;
    if (added.count)
        add_line(arena, text, "added", first ? some_of(arena, added) : texts_join(arena, added, ", "));
    for (size_t i = 0; i < json_count(changed); i++) {
        add_line(
            arena, text, "changed",
            text_format(arena, "%s: %s", json_get_text(json_at(changed, i), "name"),
                        texts_join(arena, texts_in(arena, json_get(json_at(changed, i), "members")), ", ")));
        const Json *texts = json_get(json_at(changed, i), "texts");
        for (size_t k = 0; k < json_count(texts); k++)
            describe_text(arena, text, json_at(texts, k));
    }
    for (size_t i = 0; i < json_count(removed); i++)
        add_line(arena, text, "removed", json_text(json_at(removed, i)));
    for (size_t i = 0; i < json_count(skipped); i++)
        add_line(arena, text, "skipped",
                 text_format(arena, "%s: %s", json_get_text(json_at(skipped, i), "name"),
                             json_get_text(json_at(skipped, i), "cause")));
}

void import_report(Cli *cli, const char *folder, const Import *import, Json *report) {
    Arena *arena = cli->arena;
    review_folder(arena, folder, import, report);
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    buffer_printf(&text, "%s: ", text_printable(arena, bytes_of(import->source)));
    describe_changes(arena, &text, report);
    Texts origins = texts_in(arena, json_get(report, "origins"));
    if (origins.count)
        buffer_printf(&text, "\nThey call %s.", texts_join(arena, origins, ", "));
    TextPairs given = mcp_server_describe(arena, import->server);
    buffer_append_text(&text, given.count ? "\nThe server is given:" : "");
    for (size_t i = 0; i < given.count; i++)
        add_line(arena, &text, given.items[i].key, given.items[i].value);
    Texts claimed = texts_in(arena, json_get(report, "claimedReads"));
    if (claimed.count)
        buffer_printf(
            &text,
            "\nThe server claims that these only read: %s.\nIf you agree, say so (or name some with "
            "--reads):\n  capgate tool import %s --prefix %s --claimed-reads",
            texts_join(arena, claimed, ", "), folder, import->source);
    buffer_printf(&text,
                  "\nNothing is published yet. Review the files in %s%s, and then:\n  capgate apply %s",
                  path_join(arena, folder, "tools"),
                  import->server ? " (a tool is a write until you change its effect)" : "", folder);
    const Json *secrets = json_get(report, "secrets"), *connections = json_get(report, "connections"),
               *warnings = json_get(report, "warnings");
    Texts personal = texts_in(arena, json_get(report, "perPerson"));
    for (size_t i = 0; i < json_count(secrets); i++) {
        const char *name = json_text(json_at(secrets, i));
        buffer_printf(&text, "\n  capgate secret set %s%s < FILE", name,
                      texts_contain(personal, name) ? " --person WHO" : "");
    }
    for (size_t i = 0; i < json_count(connections); i++)
        buffer_printf(&text, "\n  capgate secret connect %s", json_text(json_at(connections, i)));
    if (personal.count)
        buffer_append_text(
            &text,
            "\nEach person uses their own account. Start their agent with their own token, or with "
            "--on-behalf-of WHO; under `capgate dev` you are admin."
            "\nNobody may approve their own agent's writes. If you work alone, or the org has one account, "
            "import with --shared-account.");
    print_outcome(cli, report, "%s", text.data);
    for (size_t i = 0; i < json_count(warnings) && !cli->json; i++)
        print_notice(cli, "%s", text_printable(arena, json_bytes(json_at(warnings, i))));
}
