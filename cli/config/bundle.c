#include "cli/config/bundle.h"

#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/config/trial.h"
#include "cli/context.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/wire/canonical.h"

#include <string.h>

Result manifest_key_load(Cli *cli, const char *source, SigningKey *key) {
    if (!source && !file_exists(context_path(cli, MANIFEST_KEY_FILE)))
        return fail(REASON_NOT_FOUND,
                    "there is no signing key at %s; start `capgate dev`, or give --key (`capgate "
                    "keygen` makes one)",
                    context_path(cli, MANIFEST_KEY_FILE));
    return signing_key_load(cli->arena, source ? source : context_path(cli, MANIFEST_KEY_FILE), key);
}

static Result check_examples(Arena *arena, const Config *config) {
    const Json *rows = config_run_examples(arena, config);
    for (size_t i = 0; i < json_count(rows); i++) {
        const Json *row = json_at(rows, i);
        if (!json_truth(json_get(row, "passed")))
            return fail(REASON_INVALID_REQUEST, "%s: test \"%s\" fails for org %s: %s",
                        json_get_text(row, "place"), json_get_text(row, "name"), config->manifest.org,
                        json_get_text(row, "message"));
    }
    return ok();
}

Result bundle_make(Arena *arena, const Config *config, const SigningKey *key, int64_t lifetime_ms,
                   Bundle *bundle) {
    *bundle = (Bundle){.policy = (Json *)policy_document(config->policy),
                       .tools = tools_document(arena, config->tools)};
    TRY(check_examples(arena, config));
    TRY(config_finish(arena, config, wall_ms(), lifetime_ms ? lifetime_ms : MANIFEST_LIFETIME_MS,
                      &bundle->manifest));
    if (key)
        bundle->envelope = manifest_sign(arena, key, &bundle->manifest);
    return ok();
}

static const Field bundle_fields[] = {
    {OBJECT_FIELD("manifest", Bundle, envelope, &envelope_shape), .required = true},
    {JSON_FIELD("policy", Bundle, policy), .required = true},
    {JSON_FIELD("tools", Bundle, tools)},
    {BOOL_FIELD("revoked", Bundle, revoked)},
    {0},
};
static const Shape bundle_shape = {.size = sizeof(Bundle), .fields = bundle_fields, .open = true};

Json *bundle_encode(Arena *arena, const Bundle *bundle) {
    return shape_encode(arena, &bundle_shape, bundle);
}

static Result check_pinned(const char *name, const Json *document, Hash pinned) {
    Hash actual;
    TRY(canonical_hash(document, NUMBERS_AS_DOUBLES, &actual));
    if (!hash_equal(actual, pinned))
        return fail(REASON_HASH_MISMATCH,
                    "%s: it is not what the manifest's %sHash pins; sign the folder again", name, name);
    return ok();
}

Result bundle_decode(Arena *arena, const Json *json, Bundle *bundle) {
    *bundle = (Bundle){0};
    if (json_get(json, "runnerVersion"))
        return fail(REASON_SIGNATURE_INVALID,
                    "this manifest is not signed; run `capgate manifest sign` on its folder");
    if (json_get(json, "payload"))
        TRY(shape_decode(arena, &envelope_shape, json, &bundle->envelope));
    else
        TRY(shape_decode(arena, &bundle_shape, json, bundle));
    TRY(in_context(manifest_parse(arena, bundle->envelope.payload, &bundle->manifest), "manifest"));
    if (!bundle->policy)
        return ok();
    bundle->tools = bundle->tools ? bundle->tools : json_new_object(arena);
    TRY(check_pinned("policy", bundle->policy, bundle->manifest.policy_hash));
    return check_pinned("tools", bundle->tools, bundle->manifest.tools_hash);
}

Result bundle_fetch(Cli *cli, const char *org, const char *specialist, Bundle *bundle) {
    Json *reply = NULL;
    TRY(api_get(cli, api_path(cli, "/v1/manifests?org=%s&specialist=%s", org, specialist), &reply));
    const char *hash = json_find_text(reply, "/manifests/0/manifestHash");
    if (!hash)
        return fail(REASON_NOT_FOUND, "%s/%s has no manifest yet; publish one with `capgate apply`", org,
                    specialist);
    TRY(api_get(cli, api_path(cli, "/v1/manifests/%s?org=%s", hash, org), &reply));
    TRY(bundle_decode(cli->arena, reply, bundle));
    if (!text_equal(bundle->manifest.org, org) || !text_equal(bundle->manifest.specialist, specialist))
        return fail(REASON_INVALID_REPLY, "the gateway gave another's manifest for %s/%s", org, specialist);
    return ok();
}

Result bundle_publish(Cli *cli, const Bundle *bundle) {
    return api_post(cli, api_path(cli, "/v1/manifests?org=%s", bundle->manifest.org),
                    bundle_encode(cli->arena, bundle), NULL);
}

Json *bundle_summary(Arena *arena, const Bundle *bundle, const char *state) {
    Json *row = JSON_OF(arena, {"org", bundle->manifest.org}, {"specialist", bundle->manifest.specialist},
                        {"state", state});
    json_set_hash(row, "manifestHash", bundle->manifest.manifest_hash);
    json_set_hash(row, "policyHash", bundle->manifest.policy_hash);
    json_set_hash(row, "toolsHash", bundle->manifest.tools_hash);
    json_set_text(row, "keyId", bundle->envelope.key_id);
    json_set_time(row, "createdAt", bundle->manifest.created_at);
    json_set_time(row, "expiresAt", bundle->manifest.expires_at);
    return row;
}

bool manifest_is_due(const Manifest *manifest, int64_t now) {
    return manifest->expires_at - now < now - manifest->created_at;
}

static void compare(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                    Json *changes);

static void compare_members(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                            Json *changes) {
    Map *former = map_new_in(arena);
    for (size_t i = 0; before && i < before->count; i++)
        map_put(former, before->items[i].key, json_at(before, i));
    for (size_t i = 0; after && i < after->count; i++) {
        Bytes key = after->items[i].key;
        compare(arena, text_format(arena, "%s.%s", path, key.data), map_remove(former, key),
                json_at(after, i), depth, changes);
    }
    for (MapCursor at = {0}; map_next(former, &at);)
        compare(arena, text_format(arena, "%s.%.*s", path, BYTES_FORMAT(at.key)), at.value, NULL, depth,
                changes);
}

static void compare(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                    Json *changes) {
    if (json_type(before) == JSON_OBJECT && json_type(after) == JSON_OBJECT && depth > 0) {
        compare_members(arena, path, before, after, depth - 1, changes);
    } else if ((before || after) && !(before && after && json_same(before, after))) {
        Json *change = json_append_object(changes);
        json_set_text(change, "path", path);
        json_set(change, "from", before);
        json_set(change, "to", after);
    }
}

Json *bundle_settings(Arena *arena, const Bundle *bundle) {

    Json *settings =
        bundle->manifest.document ? json_clone(arena, bundle->manifest.document) : json_new_object(arena);
    for (const char *const *field = manifest_filled_fields; *field; field++)
        json_remove(settings, *field);
    return settings;
}

static Json *rules_by_id(Arena *arena, const Bundle *bundle) {
    const Json *rules = json_get(bundle->policy, "rules");
    Json *by_id = json_new_object(arena);
    for (size_t i = 0; i < json_count(rules); i++)
        json_add_member(by_id, json_bytes(json_get(json_at(rules, i), "id")), json_at(rules, i));
    return by_id;
}

Json *bundle_difference(Arena *arena, const Bundle *before, const Bundle *after) {
    enum { DEPTH = 2 };
    Json *changes = json_new_array(arena);
    compare_members(arena, "manifest", bundle_settings(arena, before), bundle_settings(arena, after), DEPTH,
                    changes);
    compare_members(arena, "rules", rules_by_id(arena, before), rules_by_id(arena, after), DEPTH, changes);
    compare(arena, "tests", json_get(before->policy, "tests"), json_get(after->policy, "tests"), 0, changes);
    compare_members(arena, "tools", before->tools, after->tools, DEPTH, changes);
    return changes;
}

/* Past this many, a list is shown by what differs in it, and whole tools by what they do. */
enum { SHOWN_WHOLE_MAX = 20 };

static const char *entries_only_in(Arena *arena, const Json *list, const Json *other) {
    Map *shared = map_new_in(arena);
    for (size_t i = 0; i < json_count(other); i++)
        map_put(shared, json_compact(arena, json_at(other, i)), json_at(other, i));
    Json *own = json_new_array(arena);
    for (size_t i = 0; i < list->count; i++)
        if (!map_get(shared, json_compact(arena, json_at(list, i))))
            json_append(own, json_at(list, i));
    return text_format(arena, "%zu entries, of which only these are not on the other side: %s", list->count,
                       json_compact(arena, own).data);
}

static bool is_whole_tool(const Json *change) {
    const Json *from = json_get(change, "from"), *to = json_get(change, "to");
    const char *path = json_get_text(change, "path");
    return !from != !to && text_starts_with(path, "tools.") &&
           text_equal(path + strlen("tools."), json_get_text(from ? from : to, "name"));
}

static const char *tool_in_brief(Arena *arena, const Json *tool) {
    Texts places = TEXTS("/effect", "/request/method", "/request/url", "/profile/baseUrl", "/mcp/server",
                         "/mcp/tool"),
          parts = {0};
    for (size_t i = 0; i < places.count; i++)
        if (json_find_text(tool, places.items[i]))
            PUSH(arena, &parts, json_find_text(tool, places.items[i]));
    return text_printable(arena, bytes_of(texts_join(arena, parts, " ")));
}

const char *difference_text(Arena *arena, const Json *changes) {
    static const char *const sides[][2] = {{"from", "-"}, {"to", "+"}};
    size_t tools = 0;
    for (size_t i = 0; i < json_count(changes); i++)
        tools += is_whole_tool(json_at(changes, i));
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < json_count(changes); i++)
        for (size_t k = 0; k < COUNT(sides); k++) {
            const Json *change = json_at(changes, i), *value = json_get(change, sides[k][0]);
            const Json *other = json_get(change, sides[!k][0]);
            if (!value)
                continue;
            bool long_list = value->type == JSON_ARRAY && value->count > SHOWN_WHOLE_MAX &&
                             json_type(other) == JSON_ARRAY &&
                             text_equal(json_get_text(change, "path"), "manifest.allowedTools");
            buffer_printf(&text, "\n  %s %s: %s", sides[k][1], json_get_text(change, "path"),
                          long_list ? entries_only_in(arena, value, other)
                          : tools > SHOWN_WHOLE_MAX && is_whole_tool(change)
                              ? tool_in_brief(arena, value)
                              : json_compact(arena, value).data);
        }
    if (tools > SHOWN_WHOLE_MAX)
        buffer_printf(&text, "\n  These %zu tools are shown in brief; --json has their whole definitions.",
                      tools);
    return text_from(arena, buffer_bytes(&text));
}
