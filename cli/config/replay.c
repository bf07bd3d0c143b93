/* Which recorded ops a draft would decide differently. */
#include "cli/config/recorded.h"
#include "cli/print.h"
#include "lib/base/map.h"

typedef struct {
    LIST(int64_t) times;
    size_t first_recent;
} Matches;

typedef struct {
    const Config *draft;
    const ReplayOrder *order;
    Table *table;
    size_t runs, compared, skipped, different;

    /* Of the run in hand: its labels and matches are worked out afresh, as the draft would have left them. */
    Config config;
    Arena *arena;
    bool started;
    Texts labels;
    Map *matches;
} PolicyReplay;

static Matches *matches_of(PolicyReplay *replay, const char *rule_id, int64_t now) {
    Matches *matches = map_get(replay->matches, bytes_of(rule_id));
    if (!matches) {
        matches = NEW(replay->arena, Matches);
        map_put(replay->matches, bytes_of(rule_id), matches);
    }
    while (matches->first_recent < matches->times.count &&
           matches->times.items[matches->first_recent] <= now - MINUTE_MS)
        matches->first_recent++;
    return matches;
}

static void apply_caps(Cli *cli, PolicyReplay *replay, Decision *decision, int64_t now) {
    for (size_t i = 0; i < decision->caps.count; i++) {
        const Matches *matches = matches_of(replay, decision->caps.items[i].rule_id, now);
        decision_apply_cap(cli->arena, decision, &decision->caps.items[i], (int64_t)matches->times.count,
                           (int64_t)(matches->times.count - matches->first_recent));
    }
    for (size_t i = 0; i < decision->caps.count; i++) {
        Matches *matches = matches_of(replay, decision->caps.items[i].rule_id, now);
        PUSH(replay->arena, &matches->times, now);
    }
}

static void add_labels(PolicyReplay *replay, Texts labels) {
    for (size_t i = 0; i < labels.count; i++)
        PUSH(replay->arena, &replay->labels, text_copy(replay->arena, labels.items[i]));
}

static Result replay_op(Cli *cli, const Recorded *recorded, void *context) {
    PolicyReplay *replay = context;
    if (!replay->started)
        add_labels(replay, recorded->run_labels);
    replay->started = true;
    /* Without a rule, it failed before any policy could matter. */
    if (!recorded->request || !recorded->rule_id) {
        replay->skipped++;
        return ok();
    }
    Facts facts = recorded_facts(cli->arena, &replay->config, recorded);
    facts.run_labels = replay->labels;
    Decision decision = config_decide(cli->arena, &replay->config, &facts);
    apply_caps(cli, replay, &decision, recorded->time);
    add_labels(replay, decision.add_labels);
    replay->compared++;
    if (decision.effect == recorded->decision)
        return ok();
    replay->different++;
    Json *row = JSON_OF(cli->arena, {"runId", recorded->run_id}, {"opId", recorded->op_id},
                        {"op", op_names[recorded->op.kind]}, {"tool", recorded->op.tool}),
         *was = NULL;
    was = json_set_object(row, "recorded");
    json_set_text(was, "decision", effect_names[recorded->decision]);
    json_set_text(was, "ruleId", recorded->rule_id);
    json_set(row, "draft", decision_encode(cli->arena, &decision));
    table_add(replay->table, row);
    return ok();
}

static Result replay_run(Cli *cli, PolicyReplay *replay, const char *run_id) {
    CLI_SCRATCH(cli);
    replay->config = *replay->draft;
    if (!replay->draft->manifest.document) {
        TRY(recorded_config(cli, run_id, &replay->config));
        replay->config.policy = replay->draft->policy;
    }
    replay->arena = cli->arena;
    replay->started = false;
    replay->labels = (Texts){0};
    replay->matches = map_new_in(cli->arena);
    replay->runs++;
    return recorded_each(cli, &replay->config, run_id, NULL, replay_op, replay);
}

static Result replay_listed(Cli *cli, const Json *run, void *context) {
    PolicyReplay *replay = context;
    const char *id = json_get_text(run, "id"), *claimed = json_get_text(run, "claimedAt");
    int64_t claimed_at = 0;
    TRY(id && claimed ? time_parse(claimed, &claimed_at) : fail_plainly(REASON_INVALID_REPLY));
    if (claimed_at < replay->order->since)
        return fail_plainly(REASON_CANCELLED);
    return replay_run(cli, replay, id);
}

Result recorded_replay(Cli *cli, const Config *draft, const ReplayOrder *order, size_t *different) {
    static const TableColumn columns[] = {{"RUN", "/runId"},          {"OP ID", "/opId"},
                                          {"OP", "/tool|/op"},        {"WAS", "/recorded/decision"},
                                          {"BY", "/recorded/ruleId"}, {"WOULD BE", "/draft/decision"},
                                          {"BY", "/draft/ruleId"},    {0}};
    PolicyReplay replay = {draft, order, table_new(cli, columns)};
    for (size_t i = 0; i < order->run_ids.count; i++)
        TRY(replay_run(cli, &replay, order->run_ids.items[i]));
    if (order->run_ids.count == 0) {
        const char *specialist = draft->manifest.specialist ? draft->manifest.specialist : DEFAULT_SPECIALIST;
        Result listed = api_each(cli, api_path(cli, "/v1/runs?specialist=%s", specialist), "runs",
                                 order->runs_max, replay_listed, &replay);
        TRY(listed.reason == REASON_CANCELLED ? ok() : listed);
    }
    table_flush(replay.table);
    print_notice(cli, "%zu of %zu ops in %zu runs would be decided differently.", replay.different,
                 replay.compared, replay.runs);
    if (replay.skipped)
        print_notice(cli, "%zu more were malformed, are erased, or are not for your role to read.",
                     replay.skipped);
    *different = replay.different;
    return ok();
}
