#include "policy/lint.h"

#include "lib/wire/schema_ref.h"
#include "policy/rule.h"

typedef struct {
    Arena *arena;
    const Policy *policy;
    const Manifest *manifest;
    const Json *tools;
    Map *labels; /* that some rule adds */
    Texts label_names;
    Map *settled_labels; /* that some rule tests, or that have had their warning */
    const Rule *rule;
    Warnings warnings;
} Lint;

#define WARN(lint, place, ...) \
    PUSH((lint)->arena, &(lint)->warnings, \
         (Warning){(lint)->rule->id, place, text_format((lint)->arena, __VA_ARGS__)})

static const char *advice(Lint *lint, Texts known, const char *word, const char *otherwise) {
    const char *nearest = texts_nearest(known, word);
    return nearest ? text_format(lint->arena, "did you mean \"%s\"?", nearest) : otherwise;
}

static void check_listed(Lint *lint, const Condition *condition, Texts listed, const char *field) {
    for (size_t i = 0; i < condition->comparison.globs.count; i++) {
        const char *name = condition->comparison.globs.items[i];
        bool known = !glob_is_literal(name);
        for (size_t k = 0; k < listed.count && !known; k++)
            known = spelling_equals(bytes_of(name), bytes_of(listed.items[k]),
                                    &(int64_t){PATTERN_STEPS_MAX}) != TRUTH_NO;
        if (!known)
            WARN(lint, condition->source, "%s \"%s\" can never match: it is not in the manifest's %s; %s",
                 condition->key->name, name, field,
                 advice(lint, listed, name, "add it there, or remove it here"));
    }
}

static void check_labels(Lint *lint, const Condition *condition) {
    for (size_t i = 0; i < condition->comparison.globs.count; i++) {
        const char *label = condition->comparison.globs.items[i];
        if (!map_get(lint->labels, bytes_of(label)))
            WARN(lint, condition->source, "label \"%s\" can never match: no rule adds it; %s", label,
                 advice(lint, lint->label_names, label, "put it in some rule's addLabels"));
    }
}

static void note_tested_labels(Lint *lint, const Clause *clause) {
    for (size_t i = 0; i < clause->count; i++) {
        Texts labels = clause->items[i].comparison.globs;
        for (size_t k = 0; clause->items[i].key->type == KEY_LABELS && k < labels.count; k++)
            map_put(lint->settled_labels, bytes_of(labels.items[k]), lint);
    }
}

static void check_added_labels(Lint *lint, const Rule *rule) {
    for (size_t i = 0; i < rule->add_labels.count; i++) {
        const char *label = rule->add_labels.items[i];
        if (!map_put(lint->settled_labels, bytes_of(label), lint))
            WARN(lint, json_get(rule->source, "addLabels"),
                 "label \"%s\" restricts nothing: no rule tests it; add one that denies or asks when "
                 "{\"runLabels\": [\"%s\"], \"egress\": true}, or remove the label",
                 label, label);
    }
}

/* What spelling_of_host() could not put in the form that URLs have. */
static void check_hosts(Lint *lint, const Condition *condition) {
    const char *pattern = json_text(condition->comparison.pattern_source);
    if (pattern && !spelling_is_ascii(pattern))
        WARN(lint, condition->source, "a host's pattern meets only ASCII: write the name in its xn-- form");
    for (size_t i = 0; i < condition->comparison.globs.count; i++) {
        const char *host = condition->comparison.globs.items[i];
        if (!spelling_is_ascii(host))
            WARN(lint, condition->source, "host \"%s\" can never match: write it in its xn-- form", host);
    }
}

/* Follows the pointer through a tool's schema for as long as that lists properties. */
static void check_pointer(Lint *lint, const Condition *condition, const char *tool) {
    const Json *root = json_get(json_get(lint->tools, tool), "input"), *schema = root;
    for (size_t i = 0; schema && i < condition->steps.count; i++) {
        schema = schema_of_parts(root, schema);
        const Json *properties = json_get(schema, "properties");
        const char *step = condition->steps.items[i];
        const Json *property = NULL;
        comparison_find_member(properties, bytes_of(step), &(int64_t){PATTERN_STEPS_MAX}, &property);
        if (properties && !text_equal(step, "*") && !property) {
            Texts known = {0};
            for (size_t k = 0; k < json_count(properties); k++)
                PUSH(lint->arena, &known, properties->items[k].key.data);
            WARN(lint, condition->source, "input %s: tool \"%s\" has no input \"%s\"; %s", condition->pointer,
                 tool, step, advice(lint, known, step, "check the tool's schema"));
        }
        schema = properties ? property : json_get(schema, "items");
    }
}

static void check_input(Lint *lint, const Condition *condition) {
    const Condition *tool = clause_find(&lint->rule->when, "tool");
    for (size_t i = 0; tool && i < tool->comparison.globs.count; i++)
        check_pointer(lint, condition, tool->comparison.globs.items[i]);
    bool in_when = condition == clause_find(&lint->rule->when, "input");
    if (in_when && !tool && lint->rule->effect != RULE_ALLOW && !condition->comparison.present)
        WARN(lint, condition->source,
             "input %s also matches every tool that has no such input; name the tools, or add \"present\": "
             "true",
             condition->pointer);
}

static void check_condition(Lint *lint, const Condition *condition) {
    const char *key = condition->key->name;
    if (comparison_impossible(&condition->comparison))
        WARN(lint, condition->source, "%s can never match: no value fits; widen it, or remove it",
             condition_name(lint->arena, condition));
    if (condition->key->type == KEY_LABELS)
        check_labels(lint, condition);
    if (text_equal(key, "host"))
        check_hosts(lint, condition);
    if (text_equal(key, "sessionAction") && condition->chosen >> STEP_CLOSE & 1 &&
        lint->rule->effect != RULE_ALLOW && condition == clause_find(&lint->rule->when, key))
        WARN(lint, condition->source,
             "sessionAction \"close\" can never match: a session can always be closed");
    if (text_equal(key, "input"))
        check_input(lint, condition);
    if (lint->manifest && text_equal(key, "tool"))
        check_listed(lint, condition, lint->manifest->allowed_tools, "allowedTools");
    if (lint->manifest && text_equal(key, "executable") &&
        !manifest_lists_mode(lint->manifest, SANDBOX_DANGER_FULL_ACCESS))
        check_listed(lint, condition, lint->manifest->allowed_executables, "allowedExecutables");
}

static bool condition_implies(const Condition *narrow, const Condition *wide) {
    if (narrow->key != wide->key || !text_equal(narrow->pointer, wide->pointer))
        return false;
    if (narrow->key->type == KEY_CHOICE || narrow->key->type == KEY_FLAG)
        return !(narrow->chosen & ~wide->chosen);
    if (narrow->key->type != KEY_NAME || wide->comparison.pattern || !narrow->comparison.glob)
        return json_same(narrow->source, wide->source);
    for (size_t i = 0; i < narrow->comparison.globs.count; i++)
        if (!texts_contain(wide->comparison.globs, narrow->comparison.globs.items[i]))
            return false;
    return true;
}

/* Whether `wide` surely matches all that `narrow` does. */
static bool clause_covers(const Clause *wide, const Clause *narrow) {
    for (size_t i = 0; i < wide->count; i++) {
        bool implied = wide->items[i].key->names == op_names && !(narrow->kinds & ~wide->items[i].chosen);
        for (size_t k = 0; k < narrow->count && !implied; k++)
            implied = condition_implies(&narrow->items[k], &wide->items[i]);
        if (!implied)
            return false;
    }
    return true;
}

static const Rule *covering_denial(const RuleList *list, const Rule *rule) {
    enum { LOOKED_AT_MOST = 500 }; /* keeps the whole check linear in the rules */
    for (size_t i = 0; list && i < list->count && i < LOOKED_AT_MOST; i++)
        if (list->items[i]->effect == RULE_DENY && !list->items[i]->unless.count &&
            clause_covers(&list->items[i]->when, &rule->when))
            return list->items[i];
    return NULL;
}

static const RuleList *named_alike(const Map *index, const Rule *rule, const char *key) {
    const Condition *condition = clause_find(&rule->when, key);
    if (!condition || condition->comparison.globs.count == 0)
        return NULL;
    return map_get(index, bytes_of(condition->comparison.globs.items[0]));
}

static void check_shadowed(Lint *lint, const Rule *rule) {
    const RuleList *lists[] = {&lint->policy->by_kind[__builtin_ctz(rule->when.kinds)],
                               named_alike(lint->policy->by_tool, rule, "tool"),
                               named_alike(lint->policy->by_executable, rule, "executable")};
    for (size_t i = 0; i < COUNT(lists); i++) {
        const Rule *denial = covering_denial(lists[i], rule);
        if (denial) {
            WARN(lint, rule->when_source,
                 "it can never take effect: rule \"%s\" denies all that it matches; give that rule an "
                 "`unless`",
                 denial->id);
            return;
        }
    }
}

static OpSet reachable_kinds(const Clause *clause) {
    static const struct {
        const char *key;
        Scope if_true, if_false;
    } flags[] = {{"egress", SCOPE_WAY_OUT, SCOPE_NO_WAY_OUT},
                 {"connection", SCOPE_WAY_OUT, SCOPE_ANY},
                 {"untrusted", SCOPE_WAY_OUT, SCOPE_ANY},
                 {"agent", SCOPE_ALL_FILES, SCOPE_ANY},
                 {"ownTools", SCOPE_ALL_FILES, SCOPE_ANY}};
    OpSet kinds = clause->kinds;
    for (size_t i = 0; i < COUNT(flags); i++) {
        const Condition *flag = clause_find(clause, flags[i].key);
        if (flag)
            kinds &= scope_kinds(json_truth(flag->source) ? flags[i].if_true : flags[i].if_false);
    }
    return kinds;
}

static void check_rule(Lint *lint, const Rule *rule) {
    lint->rule = rule;
    check_added_labels(lint, rule);
    OpSet kinds = reachable_kinds(&rule->when);
    if (!kinds)
        WARN(lint, rule->when_source,
             "it can never match: no one op has all of these; split it into several rules");
    else if (lint->manifest && rule->effect == RULE_ALLOW && !(kinds & lint->manifest->allowed_ops))
        WARN(lint, rule->when_source,
             "it can never match: the manifest's allowedOps has none of its ops; add one");
    else if (rule->effect != RULE_DENY)
        check_shadowed(lint, rule);
    if (rule->approval && rule->approval->once == ONCE_PER_MODEL && !(kinds & scope_kinds(SCOPE_CALL)))
        WARN(lint, json_get(rule->source, "approval"),
             "oncePer \"model\" has no effect: the rule matches no model call; use \"run\"");
    for (size_t i = 0; i < rule->when.count; i++)
        check_condition(lint, &rule->when.items[i]);
    for (size_t i = 0; i < rule->unless.count; i++) {
        const Clause *exception = &rule->unless.items[i];
        if (clause_covers(exception, &rule->when))
            WARN(lint, rule->unless_source,
                 "it can never match: `unless` covers all of `when`; narrow `unless`");
        for (size_t k = 0; k < exception->count; k++)
            check_condition(lint, &exception->items[k]);
    }
}

Warnings policy_lint(Arena *arena, const Policy *policy, const Manifest *manifest, const Json *tools) {
    Lint lint = {arena, policy, manifest, tools, map_new_in(arena), .settled_labels = map_new_in(arena)};
    for (size_t i = 0; i < policy->rules.count; i++) {
        const Rule *rule = &policy->rules.items[i];
        note_tested_labels(&lint, &rule->when);
        for (size_t k = 0; k < rule->unless.count; k++)
            note_tested_labels(&lint, &rule->unless.items[k]);
        Texts labels = rule->add_labels;
        for (size_t k = 0; k < labels.count; k++)
            if (!map_put(lint.labels, bytes_of(labels.items[k]), &lint))
                PUSH(arena, &lint.label_names, labels.items[k]);
    }
    for (size_t i = 0; i < policy->rules.count; i++)
        check_rule(&lint, &policy->rules.items[i]);
    return lint.warnings;
}
