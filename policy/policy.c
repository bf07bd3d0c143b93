/* A policy's document: its fields, and compiling it into rules. */
#include "lib/wire/canonical.h"
#include "policy/rule.h"

const char *const effect_names[] = {"deny", "require_approval", "allow", NULL};
const char *const rule_effect_names[] = {"deny", "require_approval", "allow", "none", NULL};
static const char *const once_names[] = {"", "run", "model", NULL};
static const char *const deciding_roles[] = {"admin", "ops", "expert", NULL};

bool label_valid(const char *label) {
    return name_is_plain(label, 64, "_-.:");
}

static Result check_requirement(Arena *arena, void *value) {
    Requirement *requirement = value;
    for (size_t i = 0; i < requirement->roles.count; i++)
        if (name_index(deciding_roles, requirement->roles.items[i]) < 0)
            return fail(REASON_INVALID_REQUEST, "roles: \"%s\" cannot approve; use admin, ops or expert",
                        text_printable(arena, bytes_of(requirement->roles.items[i])));
    if (requirement->roles.count == 0)
        requirement->roles = texts_of(deciding_roles + 1);
    return ok();
}

static const Field requirement_fields[] = {
    {TEXT_FIELD("ruleId", Requirement, rule_id), .required = true},
    {TEXT_FIELD("description", Requirement, description)},
    {TEXT_FIELD("clearance", Requirement, clearance)},
    /* From here on, a rule's `approval`. */
    {TEXTS_FIELD("roles", Requirement, roles), .min = 1, .max = 8,
     .help = "Who may decide: admin, ops, expert. Default ops and expert; an admin always may."},
    {INT_FIELD("count", Requirement, count), .always = true, .min = 1, .max = 16, .fallback = 1,
     .help = "How many different people must approve. Default 1."},
    {INT_FIELD("expiresAfterMs", Requirement, expires_after_ms), .always = true, .min = 1,
     .max = 366 * DAY_MS, .fallback = APPROVAL_LIFETIME_MS,
     .help = "When an undecided approval fails. Default 72 hours."},
    {BOOL_FIELD("clearable", Requirement, clearable), .always = true,
     .help = "Approvers may clear this rule for the rest of the run."},
    {ENUM_FIELD("oncePer", Requirement, once, once_names),
     .help = "One approval clears this rule for the rest of the run, or for the model that was called."},
    {0},
};
const Shape requirement_shape = {sizeof(Requirement), requirement_fields, check_requirement,
                                 .name = "Requirement"};
static const Shape approval_shape = {sizeof(Requirement), requirement_fields + 3, check_requirement, false};

static const Shape cap_shape =
    SHAPE(RuleCap, {INT_FIELD("perRun", RuleCap, per_run), .min = 1, .help = "Matches in one run."},
          {INT_FIELD("perMinute", RuleCap, per_minute), .min = 1,
           .help = "Matches in any minute, over all runs of the specialist."});

static const Shape rule_shape = SHAPE(
    Rule, {TEXT_FIELD("id", Rule, id), .required = true, .help = "Unique; every decision names it."},
    {TEXT_FIELD("description", Rule, description), .max = 2000,
     .help = "Shown to approvers and to the agent."},
    {ENUM_FIELD("effect", Rule, effect, rule_effect_names), .required = true,
     .help = "Any deny wins, then require_approval, then allow. With none, the rule only labels, marks or "
             "limits."},
    {JSON_FIELD("when", Rule, when_source), .required = true, .help = "Tests that must all hold."},
    {JSON_FIELD("unless", Rule, unless_source),
     .help = "An exception, written like `when`, or a list of them."},
    {TEXTS_FIELD("addLabels", Rule, add_labels), .max = 32, .help = "Labels to put on the run."},
    {BOOL_FIELD("markSensitive", Rule, mark_sensitive), .help = "Makes the op's artifacts sensitive."},
    {POINTER_FIELD("limit", Rule, cap, &cap_shape), .help = "Past it, ops that match are denied."},
    {POINTER_FIELD("approval", Rule, approval, &approval_shape),
     .help = "With require_approval: who, and how."});

static Result check_example(Arena *arena, void *value) {
    Example *example = value;
    Texts files = {0};
    for (size_t i = 0; i < example->files.count; i++) {
        const char *path = NULL;
        TRY(in_context(workspace_file_path(arena, example->files.items[i], &path), "files"));
        PUSH(arena, &files, path);
    }
    example->files = files;
    TRY(in_context(op_decode(arena, example->source, &example->op), "op"));
    if (example->agent && !example->op.step)
        return fail(REASON_INVALID_REQUEST, "agent: it is for a session_step; a start has args.agent");
    if (example->agent) {
        example->op.agent = example->agent;
        example->op.network = NETWORK_PROXY_ONLY;
    }
    return ok();
}

static const Shape supposed_agent_shape =
    SHAPE(OpAgent, {BOOL_FIELD("ownTools", OpAgent, own_tools), .help = "It has its own tools."});

static const Field example_fields[] = {
    {TEXT_FIELD("name", Example, name), .required = true, .help = "What it shows."},
    {JSON_FIELD("op", Example, source), .required = true, .help = "An op, as an agent would send it."},
    {TEXTS_FIELD("runLabels", Example, run_labels), .help = "The run's labels beforehand."},
    {ENUM_FIELD("redactionLevel", Example, redaction_level, redaction_level_names),
     .help = "Of what it reads."},
    {TEXTS_FIELD("files", Example, files),
     .help = "The workspace's files, which a program counts as reading."},
    {TEXT_FIELD("specialist", Example, specialist), .help = "In place of the manifest's."},
    {ENUM_FIELD("environment", Example, environment, environment_names),
     .help = "In place of the manifest's."},
    {TEXT_FIELD("toolEffect", Example, tool_effect), .help = "For a tool that the folder does not define."},
    {BOOL_FIELD("untrusted", Example, untrusted), .help = "For a tool that the folder does not define."},
    {POINTER_FIELD("agent", Example, agent, &supposed_agent_shape),
     .help = "The step's session is an agent's, with the network proxy-only."},
    {TEXTS_FIELD("clearedRules", Example, cleared_rules), .help = "What people have cleared in the run."},
    {TEXT_FIELD("host", Example, host), .help = "For a tool that the folder does not define."},
    {ENUM_FIELD("expect", Example, expect, effect_names), .required = true, .help = "The decision."},
    {TEXT_FIELD("rule", Example, rule_id), .help = "The rule that should make it."},
    {TEXTS_FIELD("addsLabels", Example, adds_labels), .help = "Labels that the run should gain."},
    {0},
};
static const Shape example_shape = {sizeof(Example), example_fields, check_example, false};

typedef struct {
    const char *schema;
    const char *description;
    Json *rules;
    Examples examples;
} Document;

static const Shape document_shape =
    SHAPE(Document, {TEXT_FIELD("$schema", Document, schema), .help = "For editors."},
          {TEXT_FIELD("description", Document, description), .help = "For readers."},
          {JSON_FIELD("rules", Document, rules), .required = true, .help = "In any order."},
          {OBJECTS_FIELD("tests", Document, examples, &example_shape), .max = POLICY_RULES_MAX,
           .help = "Examples that `capgate policy test` and `capgate apply` run."});

/* The hash covers numbers as doubles, so a rule must not depend on digits that a double drops. */
static Result check_numbers(Arena *arena, const Json *value, const Json **culprit) {
    for (size_t i = 0; i < json_count(value); i++)
        TRY(check_numbers(arena, json_at(value, i), culprit));
    if (json_type(value) != JSON_NUMBER || json_fits_double(arena, value))
        return ok();
    *culprit = value;
    return fail(REASON_INVALID_REQUEST, "%.40s has more digits than the policy's hash covers; use at most 15",
                value->text.data);
}

static Result refuse(const Rule *rule, const char *field, const Json **culprit, const char *fix) {
    *culprit = json_get(rule->source, field);
    return fail(REASON_INVALID_REQUEST, "%s: %s", field, fix);
}

static Result check_consequences(Arena *arena, Rule *rule, const Json **culprit) {
    for (size_t i = 0; i < rule->add_labels.count; i++)
        if (!label_valid(rule->add_labels.items[i]))
            return refuse(rule, "addLabels", culprit, LABEL_ADVICE);
    if (rule->approval && rule->effect != RULE_REQUIRE_APPROVAL)
        return refuse(rule, "approval", culprit, "nobody would be asked; set effect to \"require_approval\"");
    if (rule->cap && (rule->effect == RULE_DENY || !(rule->cap->per_run || rule->cap->per_minute)))
        return refuse(rule, "limit", culprit, "give perRun or perMinute, on a rule that does not deny");
    if (rule->effect == RULE_NONE && !rule->add_labels.count && !rule->mark_sensitive && !rule->cap)
        return refuse(rule, "effect", culprit, "with \"none\", give addLabels, markSensitive or limit");
    if (rule->cap)
        rule->cap->rule_id = rule->id;
    if (rule->effect != RULE_REQUIRE_APPROVAL)
        return ok();
    if (!rule->approval) {
        rule->approval = NEW(arena, Requirement);
        TRY(shape_decode(arena, &approval_shape, json_new_object(arena), rule->approval));
    }
    rule->approval->rule_id = rule->id;
    rule->approval->description = rule->description;
    return ok();
}

static Result compile_rule(Arena *arena, const Json *json, Rule *rule, const Json **culprit) {
    TRY(shape_decode_at(arena, &rule_shape, json, NULL, rule, culprit));
    rule->source = json;
    if (!name_is_plain(rule->id, 128, "_-.:/"))
        return refuse(rule, "id", culprit, "use 1 to 128 letters, digits and _ - . : /");
    TRY(clause_compile(arena, rule->when_source, "when", &rule->when, culprit));
    bool several = json_type(rule->unless_source) == JSON_ARRAY;
    for (size_t i = 0; rule->unless_source && i < (several ? json_count(rule->unless_source) : 1); i++) {
        Clause clause;
        TRY(clause_compile(arena, several ? json_at(rule->unless_source, i) : rule->unless_source, "unless",
                           &clause, culprit));
        if (clause.count == 0)
            return refuse(rule, "unless", culprit, "an empty exception holds for every op; remove it");
        PUSH(arena, &rule->unless, clause);
    }
    TRY(check_numbers(arena, json, culprit));
    return check_consequences(arena, rule, culprit);
}

static Result compile_rules(Arena *arena, const Json *rules, Policy *policy, const Json **culprit) {
    *culprit = rules;
    if (json_type(rules) != JSON_ARRAY)
        return fail(REASON_INVALID_REQUEST, "rules: must be a list, not %s",
                    json_type_name(json_type(rules)));
    if (json_count(rules) > POLICY_RULES_MAX)
        return fail(REASON_TOO_LARGE,
                    "rules: there are %zu, and no gateway can be set to take over %d; let one rule list "
                    "several names",
                    json_count(rules), POLICY_RULES_MAX);
    AUTO_ARENA Arena *scratch = arena_new();
    Map *ids = map_new_in(scratch);
    policy->rules.count = json_count(rules);
    policy->rules.items = NEW_ARRAY(arena, Rule, policy->rules.count);
    for (size_t i = 0; i < policy->rules.count; i++) {
        Rule *rule = &policy->rules.items[i];
        Result result = compile_rule(arena, json_at(rules, i), rule, culprit);
        if (succeeded(result) && map_put(ids, bytes_of(rule->id), rule))
            result = refuse(rule, "id", culprit, "another rule has this id; rename one");
        const char *id = json_get_text(json_at(rules, i), "id");
        if (failed(result))
            return id ? in_context(result, "rule \"%.128s\"", id) : in_context(result, "rules[%zu]", i);
    }
    return ok();
}

Result policy_compile(Arena *arena, const Json *document, const Policy **compiled, const Json **culprit) {
    const Json *unused = NULL;
    culprit = culprit ? culprit : &unused;
    Document parts;
    Result decoded = shape_decode_at(arena, &document_shape, document, NULL, &parts, culprit);
    if (failed(decoded) && decoded.reason != REASON_TOO_LARGE)
        decoded.reason = REASON_INVALID_REQUEST; /* not an example's own reason, such as unknown_op */
    TRY(decoded);
    Policy *policy = NEW(arena, Policy);
    *policy = (Policy){.document = document, .examples = parts.examples};
    TRY(compile_rules(arena, parts.rules, policy, culprit));
    *culprit = NULL;
    TRY(canonical_hash(document, NUMBERS_AS_DOUBLES, &policy->hash));
    policy_index(arena, policy);
    *compiled = policy;
    return ok();
}

Json *policy_with_rules(Arena *arena, const Json *document, const Json *rules) {
    Json *merged = json_new_object(arena);
    for (size_t i = 0; i < json_count(document); i++)
        json_add_member(merged, document->items[i].key, json_at(document, i));
    const Json *lists[] = {json_get(document, "rules"), rules};
    Json *all = json_set_array(merged, "rules");
    for (size_t k = 0; k < COUNT(lists); k++)
        for (size_t i = 0; i < json_count(lists[k]); i++)
            json_append(all, json_at(lists[k], i));
    return merged;
}

Hash policy_hash(const Policy *policy) {
    return policy->hash;
}

const Json *policy_document(const Policy *policy) {
    return policy->document;
}

Examples policy_examples(const Policy *policy) {
    return policy->examples;
}

bool policy_tests_workspace_paths(const Policy *policy, bool of_server) {
    return policy->tests_paths_of & scope_kinds(of_server ? SCOPE_SERVER_FILES : SCOPE_FILE_SETS);
}

static Json *clause_schema(Arena *arena) {
    Json *clause = json_new_object(arena);
    json_set_text(clause, "type", "object");
    json_set_bool(clause, "additionalProperties", false);
    Json *properties = json_set_object(clause, "properties");
    for (const Key *key = rule_keys; key->name; key++) {
        Json *property = json_set_object(properties, key->name);
        json_set_text(property, "description", key->help);
        if (key->type == KEY_FLAG || key->type == KEY_POINTERS || key->type == KEY_NUMBER)
            json_set_text(property, "type", key->type == KEY_FLAG ? "boolean" : "object");
        if (!key->names)
            continue;
        Json *forms = json_set_array(property, "anyOf"), *one = json_append_object(forms);
        Json *several = json_append_object(forms);
        json_set(one, "enum", json_new_texts(arena, texts_of(key->names + !*key->names[0])));
        json_set_text(several, "type", "array");
        json_set(several, "items", one);
    }
    return clause;
}

Json *policy_schema(Arena *arena) {
    Json *schema = shape_schema(arena, &document_shape), *rule = shape_schema(arena, &rule_shape);
    Json *clause = clause_schema(arena), *rules = json_find(schema, "/properties/rules");
    json_set(json_get(rule, "properties"), "when", clause);
    Json *forms = json_set_array(json_find(rule, "/properties/unless"), "anyOf");
    json_append(forms, clause);
    Json *several = json_append_object(forms);
    json_set_text(several, "type", "array");
    json_set(several, "items", clause);
    json_set_text(rules, "type", "array");
    json_set(rules, "items", rule);
    return schema;
}
