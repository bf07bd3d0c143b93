#include "cli/config/trial.h"

#include "gateway/ops/facts.h"
#include "policy/lint.h"

Facts config_facts(Arena *arena, const Config *config, const Op *op, Bytes referenced_request) {
    Publication *publication = NEW(arena, Publication);
    publication->manifest = config->manifest;
    Run run = {0};
    ignore(manifest_run_mode(&config->manifest, NULL, &run.mode));
    Call call;
    bool calls =
        succeeded(call_prepare(arena, &config->manifest, config->tools, op, referenced_request, &call));
    if (calls && call.tool->mcp && call.tool->mcp->local)
        op = op_on_server(arena, op, call.tool->mcp->local);
    Subject subject = {.op = op, .publication = publication, .call = calls ? &call : NULL};
    Facts facts = facts_assemble(arena, &(FactsQuery){.subject = &subject, .run = &run}, &(FactsLoaded){0});
    facts.text_body_parsed = false; /* no budget of memory stands in the way here */
    /* Rules can still be tried on input that the tool would refuse. */
    const Tool *tool = op->tool && !calls ? tools_find(config->tools, op->tool) : NULL;
    if (tool) {
        facts.tool_effect = tool_effect_names[tool->effect];
        facts.untrusted = tool->untrusted;
        facts.host = tool->base.host;
        facts.method = tool->request ? tool->request->method : tool->mcp && tool->mcp->url ? "POST" : NULL;
    }
    return facts;
}

Decision config_decide(Arena *arena, const Config *config, const Facts *facts) {
    return config->manifest.document ? policy_decide(arena, config->policy, facts)
                                     : policy_apply_rules(arena, config->policy, facts);
}

Json *config_warnings(Arena *arena, const Config *config) {
    enum { PLACED_AT_MOST = 200 }; /* finding a place reads the file from its start */
    Warnings warnings =
        policy_lint(arena, config->policy, config->manifest.document ? &config->manifest : NULL,
                    tools_document(arena, config->tools));
    Json *rows = json_new_array(arena);
    for (size_t i = 0; i < warnings.count; i++) {
        Json *row = json_append_object(rows);
        json_set_text(
            row, "place",
            config_policy_place(arena, config, i < PLACED_AT_MOST ? warnings.items[i].place : NULL));
        json_set_text(row, "ruleId", warnings.items[i].rule_id);
        json_set_text(row, "message", warnings.items[i].message);
    }
    return rows;
}

/* Examples are about the rules, so that one policy can serve several manifests. Only one that expects a
 * denial may be satisfied by the manifest. */
static Decision decide_example(Arena *arena, const Config *config, const Example *example) {
    Manifest manifest = config->manifest;
    manifest.specialist = example->specialist ? example->specialist : manifest.specialist;
    manifest.environment = example->environment ? example->environment : manifest.environment;
    Facts facts = config_facts(arena, config, &example->op, (Bytes){0});
    facts.manifest = &manifest;
    facts.run_labels = example->run_labels;
    facts.sensitive = example->redaction_level > 0;
    facts.read_paths = example->files;
    facts.tool_effect = facts.tool_effect ? facts.tool_effect : example->tool_effect;
    facts.untrusted |= example->untrusted;
    facts.cleared_rules = example->cleared_rules;
    facts.host = facts.host ? facts.host : example->host;
    bool with_manifest =
        example->expect == EFFECT_DENY && (!example->rule_id || text_equal(example->rule_id, RULE_MANIFEST));
    return with_manifest ? config_decide(arena, config, &facts)
                         : policy_apply_rules(arena, config->policy, &facts);
}

static bool made_by(const Decision *decision, const char *rule_id) {
    for (size_t i = 0; i < decision->requirements.count; i++)
        if (text_equal(decision->requirements.items[i].rule_id, rule_id))
            return true;
    return text_equal(decision->rule_id, rule_id);
}

static const char *fault_of(Arena *arena, const Example *example, const Decision *decision) {
    if (decision->effect != example->expect || (example->rule_id && !made_by(decision, example->rule_id)))
        return text_format(arena, "expected %s%s%s, got %s by %s%s%s", effect_names[example->expect],
                           example->rule_id ? " by " : "", example->rule_id ? example->rule_id : "",
                           effect_names[decision->effect], decision->rule_id, decision->message ? ": " : "",
                           decision->message ? decision->message : "");
    for (size_t i = 0; i < example->adds_labels.count; i++)
        if (!texts_contain(decision->add_labels, example->adds_labels.items[i]))
            return text_format(arena, "the run did not gain the label \"%s\"", example->adds_labels.items[i]);
    return NULL;
}

Json *config_run_examples(Arena *arena, const Config *config) {
    Examples examples = policy_examples(config->policy);
    Json *rows = json_new_array(arena);
    for (size_t i = 0; i < examples.count; i++) {
        const Example *example = &examples.items[i];
        Decision decision = decide_example(arena, config, example);
        const char *fault = fault_of(arena, example, &decision);
        Json *row = json_append_object(rows);
        json_set_text(row, "name", example->name);
        json_set_bool(row, "passed", !fault);
        json_set_text(row, "message", fault);
        if (fault)
            json_set_text(row, "place", source_place(arena, &config->folder->policy, example->source));
    }
    return rows;
}
