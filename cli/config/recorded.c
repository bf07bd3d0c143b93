#include "cli/config/recorded.h"

#include "cli/config/bundle.h"

static Result decode_op(Arena *arena, void *value) {
    Recorded *recorded = value;
    Op *op = &recorded->op;
    if (recorded->request)
        TRY(op_decode(arena, recorded->request, op));
    if (recorded->session_programs)
        op->network = recorded->session_network;
    if (recorded->agent && !op->agent) {
        OpAgent *agent = NEW(arena, OpAgent);
        agent->own_tools = recorded->own_tools;
        op->agent = agent;
    }
    for (size_t i = 0; i < json_count(recorded->session_programs); i++) {
        Op *program = NEW(arena, Op);
        TRY(op_decode(arena, json_at(recorded->session_programs, i), program));
        if (op->step == STEP_WRITE && text_equal(program->id, op->process_id))
            recorded->programs.recipient = program;
        else
            PUSH(arena, &recorded->programs.bystanders, program);
    }
    return ok();
}

static const Field recorded_fields[] = {
    {TEXT_FIELD("runId", Recorded, run_id), .required = true},
    {TEXT_FIELD("opId", Recorded, op_id), .required = true},
    {TIME_FIELD("time", Recorded, time)},
    {ENUM_FIELD("decision", Recorded, decision, effect_names), .required = true},
    {TEXT_FIELD("ruleId", Recorded, rule_id)},
    {TEXT_FIELD("reason", Recorded, reason)},
    {ENUM_FIELD("sandboxMode", Recorded, mode, sandbox_mode_names)},
    {TEXTS_FIELD("runLabels", Recorded, run_labels)},
    {TEXTS_FIELD("clearedRules", Recorded, cleared_rules)},
    {ENUM_FIELD("redactionLevel", Recorded, redaction_level, redaction_level_names)},
    {JSON_FIELD("request", Recorded, request)},
    {TEXTS_FIELD("readPaths", Recorded, read_paths)},
    {TEXTS_FIELD("sentPaths", Recorded, sent_paths)},
    {TEXTS_FIELD("savedPaths", Recorded, saved_paths)},
    {TEXT_FIELD("resolvedPath", Recorded, resolved_path)},
    {INT_FIELD("contentRefSize", Recorded, content_ref_size)},
    {BYTES_FIELD("referencedRequest", Recorded, referenced_request)},
    {ENUM_FIELD("sessionNetwork", Recorded, session_network, network_mode_names)},
    {BOOL_FIELD("agent", Recorded, agent)},
    {BOOL_FIELD("ownTools", Recorded, own_tools)},
    {JSON_FIELD("sessionPrograms", Recorded, session_programs)},
    {0},
};
static const Shape recorded_shape = {sizeof(Recorded), recorded_fields, decode_op, true};

typedef struct {
    RecordedFunction *function;
    void *context;
} Visitor;

static Result visit(Cli *cli, const Json *row, void *context) {
    const Visitor *visitor = context;
    Recorded recorded;
    TRY(shape_decode(cli->arena, &recorded_shape, row, &recorded));
    return visitor->function(cli, &recorded, visitor->context);
}

Result recorded_each(Cli *cli, const Config *config, const char *run_id, const char *op_id,
                     RecordedFunction *function, void *context) {
    const char *path = api_query(cli, api_path(cli, "/v1/runs/%s/decisions", run_id), "opId", op_id);
    path = api_query(cli, path, "paths", policy_tests_workspace_paths(config->policy, true) ? "true" : NULL);
    return api_each(cli, path, "decisions", 0, visit, &(Visitor){function, context});
}

Facts recorded_facts(Arena *arena, const Config *config, const Recorded *recorded) {
    Facts facts = config_facts(arena, config, &recorded->op, recorded->referenced_request);
    if (manifest_lists_mode(&config->manifest, recorded->mode) || !config->manifest.document)
        facts.mode = recorded->mode;
    facts.run_labels = recorded->run_labels;
    facts.cleared_rules = recorded->cleared_rules;
    facts.sensitive = recorded->redaction_level > 0;
    facts.read_paths = recorded->read_paths;
    if (recorded->sent_paths.count + recorded->saved_paths.count > 0) {
        facts.sent_paths = recorded->sent_paths;
        facts.saved_paths = recorded->saved_paths;
    }
    facts.resolved_path = recorded->resolved_path;
    facts.programs = recorded->programs;
    facts.content_ref_size = recorded->content_ref_size;
    return facts;
}

Result recorded_config(Cli *cli, const char *run_id, Config *config) {
    Json *reply = NULL;
    Bundle bundle;
    TRY(api_get(cli, api_path(cli, "/v1/runs/%s", run_id), &reply));
    const char *hash = json_get_text(reply, "manifestHash");
    TRY(hash ? api_get(cli, api_path(cli, "/v1/manifests/%s", hash), &reply)
             : fail_plainly(REASON_INVALID_REPLY));
    TRY(bundle_decode(cli->arena, reply, &bundle));
    *config = (Config){.manifest = bundle.manifest};
    TRY(policy_compile(cli->arena, bundle.policy, &config->policy, NULL));
    return tools_decode(cli->arena, bundle.tools, &config->tools);
}
