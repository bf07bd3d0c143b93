/* Finding the few rules that could match an op, so that a decision's cost does not follow the policy's size.
 */
#include "policy/rule.h"

#include <stdlib.h>
#include <string.h>

/* What to file a glob under; empty if it could match anything. */
typedef Bytes IndexKey(const char *glob);

static Bytes whole_name(const char *glob) {
    return glob_is_literal(glob) ? bytes_of(glob) : BYTES("");
}

static Bytes fixed_part(const char *glob) {
    size_t size = strcspn(glob, "*?");
    bool wild = glob[size] != '\0';
    while (wild && size > 0 && glob[size - 1] != '/')
        size--;
    return (Bytes){glob, size};
}

static bool file_rule(Arena *arena, Map *map, const Rule *rule, const char *test, IndexKey *key_of) {
    const Condition *condition = clause_find(&rule->when, test);
    if (!condition || !condition->comparison.glob)
        return false;
    Texts globs = condition->comparison.globs;
    for (size_t i = 0; i < globs.count; i++)
        if (key_of(globs.items[i]).size == 0)
            return false;
    for (size_t i = 0; i < globs.count; i++) {
        RuleList *list = map_get(map, key_of(globs.items[i]));
        if (!list) {
            list = NEW(arena, RuleList);
            map_put(map, key_of(globs.items[i]), list);
        }
        if (list->count == 0 || list->items[list->count - 1] != rule)
            PUSH(arena, list, rule);
    }
    return true;
}

static OpSet kinds_with_tested_paths(const Rule *rule) {
    OpSet kinds = clause_find(&rule->when, "path") ? rule->when.kinds : 0;
    for (size_t i = 0; i < rule->unless.count; i++)
        if (clause_find(&rule->unless.items[i], "path"))
            kinds |= rule->when.kinds & rule->unless.items[i].kinds;
    return kinds;
}

static int compare_ids(const void *left, const void *right) {
    return strcmp(((const Rule *)left)->id, ((const Rule *)right)->id);
}

void policy_index(Arena *arena, Policy *policy) {
    qsort(policy->rules.items, policy->rules.count, sizeof(Rule), compare_ids);
    policy->by_tool = map_new_in(arena);
    policy->by_executable = map_new_in(arena);
    policy->by_path = map_new_in(arena);
    for (size_t i = 0; i < policy->rules.count; i++) {
        const Rule *rule = &policy->rules.items[i];
        policy->tests_paths_of |= kinds_with_tested_paths(rule);
        if (file_rule(arena, policy->by_tool, rule, "tool", whole_name))
            continue;
        if (file_rule(arena, policy->by_executable, rule, "executable", whole_name)) {
            PUSH(arena, &policy->naming_executables, rule);
            continue;
        }
        bool has_path = file_rule(arena, policy->by_path, rule, "path", fixed_part);
        for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
            if (!(rule->when.kinds & OP_BIT(kind)))
                continue;
            PUSH(arena, &policy->by_kind[kind], rule);
            if (!has_path)
                PUSH(arena, &policy->pathless[kind], rule);
        }
    }
}

const Rule *candidates_next(Candidates *rest) {
    const Rule *general = rest->general.count ? *rest->general.items : NULL;
    const Rule *named = rest->named.count ? *rest->named.items : NULL;
    const Rule *next = general && (!named || general < named) ? general : named;
    if (next && next == general)
        rest->general = (RuleList){rest->general.items + 1, rest->general.count - 1};
    if (next && next == named)
        rest->named = (RuleList){rest->named.items + 1, rest->named.count - 1};
    return next;
}

static RuleList merged(Arena *arena, RuleList left, RuleList right) {
    Candidates both = {left, right};
    RuleList list = {0};
    for (const Rule *rule = candidates_next(&both); rule; rule = candidates_next(&both))
        PUSH(arena, &list, rule);
    return list;
}

static RuleList rules_along(const Policy *policy, const Situation *situation) {
    RuleList found = {0};
    const char *path = situation->paths.items[0].composed.data;
    for (size_t end = 0; path[end]; end++) {
        const RuleList *list =
            path[end] == '/' || !path[end + 1] ? map_get(policy->by_path, (Bytes){path, end + 1}) : NULL;
        if (list)
            found = found.count ? merged(situation->arena, found, *list) : *list;
    }
    return found;
}

Candidates candidates_for(const Policy *policy, const Situation *situation) {
    OpKind kind = situation->counts_as ? situation->counts_as : situation->op->kind;
    if (situation->op->path && situation->paths.count == 1 && situation->paths.items[0].composed.data)
        return (Candidates){policy->pathless[kind], rules_along(policy, situation)};
    const RuleList *named = NULL;
    if (situation->op->tool && !situation->counts_as)
        named = map_get(policy->by_tool, bytes_of(situation->op->tool));
    else if (situation->executable && starts_built_program(situation))
        named = &policy->naming_executables;
    else if (situation->executable)
        named = map_get(policy->by_executable,
                        spelling_compose(situation->arena, bytes_of(situation->executable)));
    return (Candidates){policy->by_kind[kind], named ? *named : (RuleList){0}};
}
