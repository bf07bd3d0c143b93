#include "lib/wire/reply.h"
#include "policy/aliases.h"
#include "policy/browser.h"
#include "policy/ceiling.h"

typedef struct {
    const Rule *rule;
    Finding finding;
    const char *preface; /* of the name under which it was found */
} Match;

typedef struct {
    LIST(Match) applying;
    Match denial;
    bool admitted;   /* some rule allows the op or asks about it */
    Match near_miss; /* the allow rule that came closest */
    Situation situation;
    const char *preface; /* of the situation */
} Matches;

static Matches match_rules(Arena *arena, const Policy *policy, const Alias *alias) {
    Matches matches = {.situation = alias_situation(arena, alias), .preface = alias->preface};
    matches.admitted = alias->declared;
    const Situation *situation = &matches.situation;
    Candidates rest = candidates_for(policy, situation);
    for (const Rule *rule = candidates_next(&rest); rule; rule = candidates_next(&rest)) {
        Match match = {rule, rule_judge(rule, situation), alias->preface};
        if (rule_applies(rule, match.finding)) {
            matches.admitted |= alias_admitted_by(alias, rule);
            if (!alias_heeds(alias, rule))
                continue;
            PUSH(arena, &matches.applying, match);
            if (rule->effect == RULE_DENY && !matches.denial.rule)
                matches.denial = match;
        } else if (rule->effect == RULE_ALLOW &&
                   (!matches.near_miss.rule || match.finding.truth > matches.near_miss.finding.truth)) {
            matches.near_miss = match;
        }
    }
    return matches;
}

static bool is_among(const Matches *matches, const Rule *rule) {
    for (size_t i = 0; i < matches->applying.count; i++)
        if (matches->applying.items[i].rule == rule)
            return true;
    return false;
}

/* Every rule that applies under any of the op's names applies, once. */
static Matches find_matches(Arena *arena, const Policy *policy, const Facts *facts) {
    Matches all = match_rules(arena, policy, &(Alias){*facts, .preface = ""});
    Aliases aliases = aliases_of(arena, facts);
    for (size_t k = 0; k < aliases.count; k++) {
        Matches other = match_rules(arena, policy, &aliases.items[k]);
        for (size_t i = 0; i < other.applying.count; i++)
            if (!is_among(&all, other.applying.items[i].rule))
                PUSH(arena, &all.applying, other.applying.items[i]);
        other.applying = all.applying;
        other.denial = all.denial = all.denial.rule ? all.denial : other.denial;
        if (all.admitted && !other.admitted)
            all = other;
    }
    return all;
}

static void add_labels(Arena *arena, Decision *decision, const Rule *rule, const Facts *facts) {
    for (size_t i = 0; i < rule->add_labels.count; i++) {
        const char *label = rule->add_labels.items[i];
        if (!texts_contain(facts->run_labels, label) && !texts_contain(decision->add_labels, label))
            PUSH(arena, &decision->add_labels, label);
    }
}

static const char *sentence_for(Arena *arena, Match match, const char *verb) {
    const char *description = match.rule->description;
    const char *doubt = match.finding.truth == TRUTH_YES
                            ? ""
                            : text_format(arena, " (%s)", finding_text(arena, match.finding));
    return text_format(arena, "%sRule \"%s\" %s%s.%s%s", match.preface, match.rule->id, verb, doubt,
                       description ? " " : "", description ? description : "");
}

static Decision denial(const Policy *policy, const char *rule_id, Reason reason, const char *message) {
    return (Decision){EFFECT_DENY, rule_id, policy->hash, reason, message};
}

/* A denied op does nothing, so only the rules that deny it leave their labels. */
static Decision deny_by_rule(Arena *arena, const Policy *policy, const Matches *matches, const Facts *facts) {
    Decision decision = denial(policy, matches->denial.rule->id, REASON_POLICY_DENIED,
                               sentence_for(arena, matches->denial, "denies this op"));
    for (size_t i = 0; i < matches->applying.count; i++)
        if (matches->applying.items[i].rule->effect == RULE_DENY)
            add_labels(arena, &decision, matches->applying.items[i].rule, facts);
    return decision;
}

static Decision deny_by_default(const Policy *policy, const Matches *matches) {
    const Situation *situation = &matches->situation;
    Match near_miss = matches->near_miss;
    Arena *arena = situation->arena;
    RuleList of_kind = policy->by_kind[situation->op->kind];
    for (size_t i = 0; i < of_kind.count && !near_miss.rule; i++)
        if (of_kind.items[i]->effect == RULE_ALLOW)
            near_miss = (Match){of_kind.items[i], rule_judge(of_kind.items[i], situation)};
    const char *message = "No rule allows this op; do without it, or ask the operator for a rule.";
    if (near_miss.rule)
        message = text_format(arena, "No rule allows this op. Rule \"%s\" comes close, but %s.",
                              near_miss.rule->id, finding_text(arena, near_miss.finding));
    return denial(policy, RULE_DEFAULT, REASON_POLICY_DENIED,
                  text_format(arena, "%s%s", matches->preface, message));
}

/* A rule that asks once for each model cannot be cleared by a call whose model is in doubt. */
static Requirement requirement_of(const Rule *rule, const Situation *at) {
    Requirement requirement = *rule->approval;
    const char *model = requirement.once == ONCE_PER_MODEL ? model_called(at) : NULL;
    if (model)
        requirement.clearance = text_format(at->arena, "%s for %s %s", rule->id, at->op->tool, model);
    if (requirement.once)
        requirement.clearable = model || requirement.once == ONCE_PER_RUN;
    if (!requirement.clearable)
        requirement.once = ONCE_UNSET;
    return requirement;
}

static void take_match(Arena *arena, Decision *decision, Match match, const Situation *at) {
    const Rule *rule = match.rule;
    const Facts *facts = &at->facts;
    add_labels(arena, decision, rule, facts);
    decision->mark_sensitive |= rule->mark_sensitive;
    if (rule->cap && !facts->connection)
        PUSH(arena, &decision->caps, *rule->cap);
    if (rule->effect == RULE_ALLOW && !decision->rule_id)
        decision->rule_id = rule->id;
    if (rule->effect != RULE_REQUIRE_APPROVAL)
        return;
    Requirement requirement = requirement_of(rule, at);
    const char *clearance = requirement.clearance ? requirement.clearance : rule->id;
    if (texts_contain(facts->cleared_rules, clearance)) {
        PUSH(arena, &decision->cleared_by, clearance);
        return;
    }
    if (decision->requirements.count == 0)
        decision->message = sentence_for(arena, match, "needs a person to approve this op");
    PUSH(arena, &decision->requirements, requirement);
}

static Decision take_matches(Arena *arena, const Policy *policy, const Matches *matches, const Facts *facts) {
    Decision decision = {.policy_hash = policy->hash, .reason = REASON_OK};
    for (size_t i = 0; i < matches->applying.count; i++)
        take_match(arena, &decision, matches->applying.items[i], &matches->situation);
    if (!decision.mark_sensitive || facts->sensitive)
        return decision;
    /* The agent gets this op's result inline, so the run has seen as much as if it had read a sensitive file.
     */
    Facts marked = *facts;
    marked.sensitive = true;
    Matches then = find_matches(arena, policy, &marked);
    for (size_t i = 0; i < then.applying.count; i++)
        if (then.applying.items[i].rule->effect != RULE_DENY)
            add_labels(arena, &decision, then.applying.items[i].rule, facts);
    return decision;
}

/* The rules allow it, unless they have left requirements. */
static Decision allow_or_ask(Decision decision) {
    decision.effect = decision.requirements.count ? EFFECT_REQUIRE_APPROVAL : EFFECT_ALLOW;
    if (decision.requirements.count)
        decision.rule_id = decision.requirements.items[0].rule_id;
    return decision;
}

Decision policy_apply_rules(Arena *arena, const Policy *policy, const Facts *facts) {
    if (facts->op->step == STEP_CLOSE && !facts->connection)
        return (Decision){EFFECT_ALLOW, RULE_SESSION, policy->hash, REASON_OK};
    Matches matches = find_matches(arena, policy, facts);
    if (matches.denial.rule)
        return deny_by_rule(arena, policy, &matches, facts);
    if (!matches.admitted)
        return deny_by_default(policy, &matches);
    Decision decision = take_matches(arena, policy, &matches, facts);
    if (decision.cleared_by.count)
        decision.rule_id = text_before(arena, decision.cleared_by.items[0], " ");
    browser_require_approval(arena, &decision, facts);
    return allow_or_ask(decision);
}

Decision policy_restrict(Arena *arena, const Policy *policy, const Facts *facts) {
    Matches matches = find_matches(arena, policy, facts);
    return matches.denial.rule ? deny_by_rule(arena, policy, &matches, facts)
                               : allow_or_ask(take_matches(arena, policy, &matches, facts));
}

static Result check_ceiling(const Facts *facts) {
    TRY(ceiling_check(facts->manifest, facts->mode, facts->op));
    if (facts->resolved_path) {
        Op resolved = *facts->op;
        resolved.path = facts->resolved_path;
        TRY(in_context(ceiling_check(facts->manifest, facts->mode, &resolved), "%s leads to %s",
                       facts->op->path, facts->resolved_path));
    }
    for (size_t i = 0; i < facts->saved_paths.count; i++)
        TRY(ceiling_check_write(facts->mode, facts->saved_paths.items[i]));
    if (!facts->connection || facts->op->network == NETWORK_FULL)
        return ok();
    if (!facts->host || facts->op->network != NETWORK_ALLOWLIST)
        return fail(REASON_NETWORK_NOT_ALLOWED,
                    "only a program with network \"allowlist\" may open connections");
    return ceiling_check_host(facts->manifest, facts->host, (int)facts->port);
}

Decision policy_decide(Arena *arena, const Policy *policy, const Facts *facts) {
    Result ceiling = check_ceiling(facts);
    if (failed(ceiling))
        return denial(policy, RULE_MANIFEST, ceiling.reason, text_copy(arena, ceiling.message));
    return policy_apply_rules(arena, policy, facts);
}

void decision_apply_cap(Arena *arena, Decision *decision, const RuleCap *cap, int64_t in_run,
                        int64_t in_last_minute) {
    bool run_is_full = cap->per_run && in_run >= cap->per_run;
    if (decision->effect == EFFECT_DENY ||
        !(run_is_full || (cap->per_minute && in_last_minute >= cap->per_minute)))
        return;
    const char *message =
        run_is_full
            ? text_format(arena, "Rule \"%s\" allows %lld of these in a run, and this run has used them.",
                          cap->rule_id, (long long)cap->per_run)
            : text_format(arena,
                          "Rule \"%s\" allows %lld of these a minute; wait, then send it with a new id.",
                          cap->rule_id, (long long)cap->per_minute);
    *decision = (Decision){EFFECT_DENY, cap->rule_id, decision->policy_hash, REASON_RATE_LIMITED, message};
}

bool policy_forbids(Arena *arena, const Policy *policy, const Facts *facts, Decision *decision) {
    Matches matches = find_matches(arena, policy, facts);
    if (matches.denial.rule)
        *decision = deny_by_rule(arena, policy, &matches, facts);
    return matches.denial.rule != NULL;
}

typedef struct {
    Rule rule;
    bool matched;
    const char *why;
} Explained;

static const Shape explained_shape =
    REPLY("RuleFinding", Explained, ALWAYS(TEXT, "id", Rule, id),
          ALWAYS(ENUM, "effect", Rule, effect, rule_effect_names),
          ALWAYS(BOOL, "matched", Explained, matched), ALWAYS(TEXT, "why", Explained, why));
const Shape decision_shape = REPLY(
    "Decision", Decision, ALWAYS(ENUM, "decision", Decision, effect, effect_names),
    IF_SET(TEXT, "ruleId", Decision, rule_id), IF_SET(HASH, "policyHash", Decision, policy_hash),
    IF_SET(REASON, "reason", Decision, reason), IF_SET(TEXT, "message", Decision, message),
    IF_SET(TEXTS, "addLabels", Decision, add_labels), IF_SET(BOOL, "markSensitive", Decision, mark_sensitive),
    IF_SET(TEXTS, "clearedRules", Decision, cleared_by),
    IF_SET(OBJECTS, "requirements", Decision, requirements, &requirement_shape),
    MAY_HAVE(OBJECTS, "rules", .shape = &explained_shape));

Json *decision_encode(Arena *arena, const Decision *decision) {
    return shape_encode(arena, &decision_shape, decision);
}

Json *policy_explain(Arena *arena, const Policy *policy, const Facts *facts) {
    Situation situation = situation_of(arena, facts);
    Aliases aliases = aliases_of(arena, facts);
    Situation *others = NEW_ARRAY(arena, Situation, aliases.count);
    for (size_t k = 0; k < aliases.count; k++)
        others[k] = alias_situation(arena, &aliases.items[k]);
    Json *rules = json_new_array(arena);
    for (size_t i = 0; i < policy->rules.count; i++) {
        const Rule *rule = &policy->rules.items[i];
        Finding finding = rule_judge(rule, &situation);
        for (size_t k = 0; k < aliases.count && !rule_applies(rule, finding); k++)
            finding = alias_heeds(&aliases.items[k], rule) ? rule_judge(rule, &others[k]) : finding;
        Explained explained = {*rule, rule_applies(rule, finding), finding_text(arena, finding)};
        json_append(rules, shape_encode(arena, &explained_shape, &explained));
    }
    return rules;
}
