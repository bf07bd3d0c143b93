#include "policy/suggest.h"

#include "lib/wire/ops/session_step.h"
#include "policy/aliases.h"
#include "policy/ceiling.h"

#include <string.h>

static void list_add(Json *document, const char *field, const char *entry) {
    Json *list = json_get(document, field) ? json_get(document, field) : json_set_array(document, field);
    json_append(list, json_new_text(document->arena, entry));
}

/* Modes are ordered: the first of each sort counts. */
static void put_mode_first(Json *document, const Manifest *manifest, SandboxMode mode) {
    json_remove(document, "sandboxModes");
    list_add(document, "sandboxModes", sandbox_mode_names[mode]);
    for (size_t i = 0; i < manifest->sandbox_modes.count; i++)
        if (!text_equal(manifest->sandbox_modes.items[i], sandbox_mode_names[mode]))
            list_add(document, "sandboxModes", manifest->sandbox_modes.items[i]);
}

static void add_domain(Json *document, const char *host, int64_t port) {
    list_add(document, "allowedDomains",
             port == 80 || port == 443 ? host : text_format(document->arena, "%s:%d", host, (int)port));
}

static Result widen_network(Json *document, const Manifest *manifest, SandboxMode mode, const Op *op) {
    if (op->network == NETWORK_FULL)
        return fail(REASON_NETWORK_NOT_ALLOWED,
                    "network \"full\" is never suggested; have the agent ask for \"allowlist\"");
    bool asked = op_spec(op->kind)->network == OP_NETWORK_AS_ASKED;
    if (asked && manifest->network_policy < op->network) {
        json_set_text(document, "networkPolicy", network_mode_names[op->network]);
    } else if ((asked && manifest_network_ceiling(manifest, mode) == NETWORK_OFF) ||
               (!asked && op->network != NETWORK_OFF && manifest_network_off(manifest))) {
        put_mode_first(document, manifest, SANDBOX_NETWORK_PROXY_ONLY);
    } else {
        Situation at = situation_of(document->arena, &(Facts){op, manifest});
        add_domain(document, at.facts.host, at.facts.port);
    }
    return ok();
}

static Result widen(Json *document, const Manifest *manifest, const Op *op, Result refusal,
                    SandboxMode *mode) {
    switch (refusal.reason) {
    case REASON_OP_NOT_ALLOWED:
        list_add(document, "allowedOps", op_names[op_kind_lacking(manifest, op)]);
        return ok();
    case REASON_TOOL_NOT_ALLOWED:
        list_add(document, "allowedTools", op->tool);
        return ok();
    case REASON_EXECUTABLE_NOT_ALLOWED:
        list_add(document, "allowedExecutables", op_argv(op, manifest->allowed_executables).items[0]);
        return ok();
    case REASON_NETWORK_NOT_ALLOWED:
        return widen_network(document, manifest, *mode, op);
    case REASON_PATH_NOT_WRITABLE:
        if (workspace_area(op->path) != AREA_OUTPUT)
            return fail(refusal.reason, "no manifest makes input/ writable");
        *mode = SANDBOX_ARTIFACT_WRITE;
        if (!manifest_lists_mode(manifest, SANDBOX_WORKSPACE_WRITE))
            put_mode_first(document, manifest, *mode);
        return ok();
    default:
        return refusal;
    }
}

static Result check_room(const Suggestion *suggestion) {
    if (suggestion->changes < SUGGESTIONS_MAX)
        return ok();
    return fail(REASON_TOO_LARGE, "there are %d changes to review already; try --broad", SUGGESTIONS_MAX);
}

Result suggest_manifest(Suggestion *suggestion, const Op *op, SandboxMode *mode) {
    enum { STEPS_MAX = 6 }; /* the op, its program, and the network's policy and mode */
    Manifest manifest = suggestion->manifest;
    Result refusal = ceiling_check(&manifest, *mode, op);
    int steps = 0;
    for (; failed(refusal) && steps < STEPS_MAX; steps++) {
        TRY(check_room(suggestion));
        Json *document = json_clone(suggestion->arena, manifest.document);
        TRY(widen(document, &manifest, op, refusal, mode));
        TRY(manifest_decode_draft(suggestion->arena, document, &manifest, NULL));
        refusal = ceiling_check(&manifest, *mode, op);
    }
    TRY(refusal);
    suggestion->changes += !json_same(manifest.document, suggestion->manifest.document);
    suggestion->manifest = manifest;
    return ok();
}

Result suggest_domain(Suggestion *suggestion, const Op *op, const char *host, int64_t port) {
    if (op->network == NETWORK_FULL)
        return ok();
    if (op->network != NETWORK_ALLOWLIST)
        return fail(REASON_NETWORK_NOT_ALLOWED, "the program must ask for network \"allowlist\"");
    if (succeeded(ceiling_check_host(&suggestion->manifest, host, (int)port)))
        return ok();
    TRY(check_room(suggestion));
    Json *document = json_clone(suggestion->arena, suggestion->manifest.document);
    Manifest manifest;
    add_domain(document, host, port);
    TRY(manifest_decode_draft(suggestion->arena, document, &manifest, NULL));
    suggestion->manifest = manifest;
    suggestion->changes++;
    return ok();
}

/* As a glob that matches little else. */
static void set_name(Json *clause, const char *key, const char *name) {
    char *glob = text_copy(clause->arena, name);
    for (char *star = glob; star && (star = strchr(star, '*'));)
        *star = '?';
    if (glob)
        list_add(clause, key, glob);
}

static bool fits_a_policy(Arena *arena, const Json *value) {
    for (size_t i = 0; i < json_count(value); i++)
        if (!fits_a_policy(arena, json_at(value, i)))
            return false;
    return json_type(value) != JSON_NUMBER || json_fits_double(arena, value);
}

static void set_values(Json *clause, const Situation *at) {
    Json *tests = json_new_object(at->arena);
    for (size_t i = 0; json_type(at->input) == JSON_OBJECT && i < json_count(at->input); i++) {
        const char *name = at->input->items[i].key.data;
        if (!strpbrk(name, "~/*") && strlen(name) == at->input->items[i].key.size &&
            fits_a_policy(at->arena, json_at(at->input, i)))
            json_set(json_set_object(tests, text_format(at->arena, "/%s", name)), "equals",
                     json_clone(at->arena, json_at(at->input, i)));
    }
    for (size_t i = 1; at->executable && i < at->op->argv.count; i++)
        json_set_text(tests, text_format(at->arena, "/%zu", i), at->op->argv.items[i]);
    if (at->executable)
        json_set_bool(json_set_object(tests, text_format(at->arena, "/%zu", at->op->argv.count)), "present",
                      false);
    if (json_count(tests))
        json_set(clause, at->executable ? "argv" : "input", tests);
}

static Json *narrowest_clause(const Suggestion *suggestion, const Facts *facts) {
    Situation at = situation_of(suggestion->arena, facts);
    const Op *op = facts->op;
    Json *clause = json_new_object(at.arena);
    set_name(clause, "op", op_names[op->kind]);
    set_name(clause, "tool", at.op->tool);
    set_name(clause, "executable", at.executable);
    set_name(clause, "network", at.executable ? network_mode_names[op->network] : NULL);
    set_name(clause, "browserAction", op->action ? browser_action_names[op->action] : NULL);
    set_name(clause, "sessionAction", op->step ? step_action_names[op->step] : NULL);
    set_name(clause, "host", at.op->tool ? NULL : at.facts.host);
    set_name(clause, "method", OP_TAKES(at.spec, method) ? at.facts.method : NULL);
    if (op->agent) {
        json_set_bool(clause, "agent", true);
        json_set_bool(clause, "ownTools", op->agent->own_tools);
    }
    if (suggestion->broad)
        return clause;
    set_name(clause, "path", op->path);
    for (size_t i = 0; op->path && i < facts->read_paths.count; i++)
        set_name(clause, "path", facts->read_paths.items[i]);
    if (OP_TAKES(at.spec, url) && at.facts.url_path && !strpbrk(at.facts.url_path, "%;?"))
        set_name(clause, "urlPath", at.facts.url_path);
    set_values(clause, &at);
    return clause;
}

static void add_exception(Json *rules, const char *rule_id, const Json *clause) {
    for (size_t i = 0; i < json_count(rules); i++) {
        Json *rule = json_at(rules, i), *before = json_get(rule, "unless");
        if (!text_equal(json_get_text(rule, "id"), rule_id))
            continue;
        if (json_type(before) != JSON_ARRAY) {
            Json *list = json_set_array(rule, "unless");
            if (before)
                json_append(list, before);
        }
        json_append(json_get(rule, "unless"), clause);
    }
}

static void add_rule(Arena *arena, Json *rules, const Op *op, const Json *clause) {
    Json *rule = json_append_object(rules);
    json_set_text(rule, "id",
                  text_format(arena, "allow-%s-%.8s", op->tool ? op->tool : op_names[op->kind],
                              hash_hex(hash_of(json_compact(arena, clause))).text));
    json_set_text(rule, "effect", "allow");
    json_set(rule, "when", clause);
}

static Result suggest_for_one_name(Suggestion *suggestion, const Facts *facts) {
    Arena *arena = suggestion->arena;
    const Policy *policy = suggestion->policy;
    Decision decision = policy_apply_rules(arena, policy, facts);
    for (Texts tried = {0}; decision.effect == EFFECT_DENY; suggestion->changes++) {
        TRY(check_room(suggestion));
        if (texts_contain(tried, decision.rule_id))
            return fail(REASON_POLICY_DENIED, "no test can single it out. %s", decision.message);
        PUSH(arena, &tried, decision.rule_id);
        Json *document = json_clone(arena, policy_document(policy)),
             *clause = narrowest_clause(suggestion, facts);
        if (text_equal(decision.rule_id, RULE_DEFAULT))
            add_rule(arena, json_get(document, "rules"), facts->op, clause);
        else
            add_exception(json_get(document, "rules"), decision.rule_id, clause);
        TRY(policy_compile(arena, document, &policy, NULL));
        decision = policy_apply_rules(arena, policy, facts);
    }
    suggestion->policy = policy;
    return ok();
}

Result suggest_rules(Suggestion *suggestion, const Facts *facts) {
    Facts named = *facts;
    named.resolved_path = NULL;
    named.programs = (SessionPrograms){0};
    Aliases aliases = aliases_of(suggestion->arena, facts);
    /* A call keeps its files, so what they need comes first. */
    for (size_t i = 0; i < aliases.count; i++)
        if (aliases.items[i].call && !aliases.items[i].declared)
            TRY(suggest_for_one_name(suggestion, &aliases.items[i].facts));
    TRY(suggest_for_one_name(suggestion, &named));
    for (size_t i = 0; i < aliases.count; i++)
        if (!aliases.items[i].call)
            TRY(suggest_for_one_name(suggestion, &aliases.items[i].facts));
    return ok();
}
