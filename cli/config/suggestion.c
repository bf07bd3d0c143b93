/* A run's denied ops and connections, turned into changes for a person to review. */
#include "cli/config/bundle.h"
#include "cli/config/recorded.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "policy/suggest.h"

typedef struct {
    Config config;
    Suggestion suggestion;
    Json *left_out;
    Map *refusals; /* by op id: an object with one network.denied event for each "HOST:PORT" */
} Suggesting;

static Result allow(Cli *cli, Suggesting *suggesting, const Recorded *recorded) {
    if (!recorded->request || !recorded->rule_id ||
        text_equal(recorded->reason, reason_name(REASON_RATE_LIMITED)))
        return fail(REASON_INVALID_REQUEST, "it failed as %s, which no rule or manifest entry mends",
                    recorded->reason);
    const char *tool = recorded->op.tool;
    if (tool && !tools_find(suggesting->config.tools, tool))
        return fail(REASON_TOOL_NOT_ALLOWED, "there is no tool \"%s\"; define it in tools/ first", tool);
    Suggestion trial = suggesting->suggestion;
    SandboxMode mode = recorded->mode;
    TRY(suggest_manifest(&trial, &recorded->op, &mode));
    suggesting->config.manifest = trial.manifest;
    Facts facts = recorded_facts(cli->arena, &suggesting->config, recorded);
    facts.mode = mode;
    TRY(suggest_rules(&trial, &facts));
    suggesting->suggestion = trial;
    return ok();
}

static Result allow_connection(Cli *cli, Suggesting *suggesting, const Recorded *recorded,
                               const Json *event) {
    if (!recorded->request)
        return fail(REASON_INVALID_REQUEST, "its op is erased, or is not for your role to read");
    if (text_equal(json_get_text(event, "reason"), reason_name(REASON_ADDRESS_NOT_ALLOWED)))
        return fail(REASON_ADDRESS_NOT_ALLOWED,
                    "its address is not public, and allowedAddressRanges are never suggested");
    Facts facts = recorded_facts(cli->arena, &suggesting->config, recorded);
    facts.connection = true;
    facts.host = json_get_text(event, "host");
    facts.port = json_int_or(json_get(event, "port"), 0);
    Suggestion trial = suggesting->suggestion;
    TRY(suggest_domain(&trial, &recorded->op, facts.host, facts.port));
    TRY(suggest_rules(&trial, &facts));
    const char *rule_id = json_get_text(event, "ruleId");
    if (trial.changes == suggesting->suggestion.changes && !text_equal(rule_id, RULE_MANIFEST))
        return fail(REASON_POLICY_DENIED,
                    "nothing more to add; rule \"%s\" may want a person, or test a label or level that was "
                    "gained meanwhile",
                    rule_id ? rule_id : "");
    suggesting->suggestion = trial;
    suggesting->config.manifest = trial.manifest;
    return ok();
}

static void note_if_left_out(Suggesting *suggesting, const Recorded *recorded, Result allowed) {
    if (succeeded(allowed))
        return;
    Json *entry = json_append_object(suggesting->left_out);
    json_set_text(entry, "opId", recorded->op_id);
    json_set_text(entry, "message", allowed.message);
}

static Result consider(Cli *cli, const Recorded *recorded, void *context) {
    Suggesting *suggesting = context;
    if (recorded->decision == EFFECT_DENY) {
        note_if_left_out(suggesting, recorded, allow(cli, suggesting, recorded));
        return ok();
    }
    const Json *refusals = map_get(suggesting->refusals, bytes_of(recorded->op_id));
    for (size_t i = 0; i < json_count(refusals); i++)
        note_if_left_out(suggesting, recorded,
                         in_context(allow_connection(cli, suggesting, recorded, json_at(refusals, i)),
                                    "the connection to %s", refusals->items[i].key.data));
    return ok();
}

/* An op that is denied as a whole leaves such an event too, but with no host. */
static Result gather_refusal(Cli *cli, const Json *event, void *context) {
    Suggesting *suggesting = context;
    Arena *arena = suggesting->suggestion.arena;
    const char *op_id = json_get_text(event, "opId"), *host = json_get_text(event, "host");
    if (!op_id || !host)
        return ok();
    Json *refusals = map_get(suggesting->refusals, bytes_of(op_id));
    if (!refusals) {
        refusals = json_new_object(arena);
        map_put(suggesting->refusals, bytes_of(op_id), refusals);
    }
    const char *place = text_format(cli->arena, "%s:%d", host, (int)json_int_or(json_get(event, "port"), 0));
    if (!json_get(refusals, place) && json_count(refusals) <= SUGGESTIONS_MAX)
        json_set(refusals, text_copy(arena, place), json_clone(arena, event));
    return ok();
}

static Result write_folder(Arena *arena, const char *folder, const Json *manifest, const Bundle *bundle) {
    if (file_exists(path_join(arena, folder, "manifest.json")) ||
        file_exists(path_join(arena, folder, "policy.json")))
        return fail(REASON_CONFLICT, "%s holds a config already; choose an empty folder", folder);
    TRY(directory_make(path_join(arena, folder, "tools"), 0755));
    for (size_t i = 0; i < json_count(bundle->tools); i++)
        TRY(file_replace(text_format(arena, "%s/tools/%s.json", folder, bundle->tools->items[i].key.data),
                         json_pretty(arena, json_at(bundle->tools, i)), 0644));
    TRY(file_replace(path_join(arena, folder, "manifest.json"), json_pretty(arena, manifest), 0644));
    return file_replace(path_join(arena, folder, "policy.json"), json_pretty(arena, bundle->policy), 0644);
}

Result recorded_suggest(Cli *cli, const Config *base, const char *run_id, bool broad, const char *out) {
    Arena *arena = cli->arena;
    Suggesting suggesting = {
        *base, {arena, base->manifest, base->policy, broad}, json_new_array(arena), map_new_in(arena)};
    TRY(api_each(cli, api_path(cli, "/v1/events?type=network.denied&runId=%s", run_id), "events", 0,
                 gather_refusal, &suggesting));
    TRY(recorded_each(cli, base, run_id, NULL, consider, &suggesting));
    Bundle before = {.policy = (Json *)policy_document(base->policy),
                     .tools = tools_document(arena, base->tools),
                     .manifest = base->manifest};
    Bundle after = {.policy = (Json *)policy_document(suggesting.suggestion.policy),
                    .tools = before.tools,
                    .manifest = suggesting.suggestion.manifest};
    Json *changes = bundle_difference(arena, &before, &after), *reply = json_new_object(arena);
    Json *manifest = bundle_settings(arena, &after);
    if (!text_equal(after.manifest.specialist, DEFAULT_SPECIALIST))
        json_set_text(manifest, "specialist", after.manifest.specialist);
    json_set(reply, "changes", changes);
    json_set(reply, "leftOut", suggesting.left_out);
    json_set(reply, "manifest", manifest);
    json_set(reply, "policy", after.policy);
    if (out)
        TRY(write_folder(arena, out, manifest, &after));
    print_outcome(cli, reply, "%s%s",
                  json_count(changes) ? "An agent chose these ops, so review each change:"
                                      : "Nothing to change.",
                  difference_text(arena, changes));
    for (size_t i = 0; i < json_count(suggesting.left_out) && !cli->json; i++) {
        const Json *entry = json_at(suggesting.left_out, i);
        print_notice(cli, "Left out %s: %s", json_get_text(entry, "opId"),
                     text_printable(arena, json_bytes(json_get(entry, "message"))));
    }
    return ok();
}
