#include "cli/config/recorded.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/wire/sizes.h"

#include <string.h>

typedef struct {
    const char *config;
    const char *specialist;
    bool strict;
    const char *run_id;
    Texts labels;
    bool sensitive;
    bool all_rules;
    ReplayOrder replay;
    bool broad;
    const char *out;
    int64_t rules_max;
} Options;

static Result load_draft(Cli *cli, const char *path, const char *org, const Options *options,
                         Config *config) {
    ConfigFolder *folder = NEW(cli->arena, ConfigFolder);
    TRY(config_load_draft(cli->arena, path, folder));
    return config_for(cli->arena, folder, org, options->specialist, config);
}

static const char *path_argument(const Cli *cli) {
    return cli->words.count ? cli->words.items[0] : ".";
}

typedef Json *Examination(Arena *arena, const Config *config);

/* Rows for the org that --org names, or else for every org of the folder; what they share comes once. */
static Result examine(Cli *cli, const Options *options, Examination *examination, Json *rows, size_t *rules) {
    ConfigFolder folder;
    Map *seen = map_new_in(cli->arena);
    TRY(config_load_draft(cli->arena, path_argument(cli), &folder));
    size_t orgs = cli->org ? 0 : folder.orgs.count;
    for (size_t i = 0; i < orgs || i == 0; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        Config config;
        TRY(config_for(arena, &folder, orgs ? folder.orgs.items[i].org : cli->org, options->specialist,
                       &config));
        *rules = json_count(json_get(folder.policy.json, "rules"));
        const Json *found = examination(arena, &config);
        for (size_t k = 0; k < json_count(found); k++) {
            if (map_put(seen, json_compact(arena, json_at(found, k)), rows))
                continue;
            Json *row = json_clone(cli->arena, json_at(found, k));
            json_set_text(row, "org",
                          orgs && !json_truth(json_get(row, "passed")) ? folder.orgs.items[i].org : NULL);
            json_append(rows, row);
        }
    }
    return ok();
}

static Result check(Cli *cli) {
    const Options *options = cli->options;
    Json *outcome = json_new_object(cli->arena), *warnings = json_set_array(outcome, "warnings");
    size_t rules = 0;
    TRY(examine(cli, options, config_warnings, warnings, &rules));
    TRY(size_check((int64_t)rules, options->rules_max, "rules", "policy-rules-max"));
    for (size_t i = 0; i < json_count(warnings); i++) {
        const Json *row = json_at(warnings, i);
        print_outcome(cli, NULL, "%s: warning: rule \"%s\": %s", json_get_text(row, "place"),
                      json_get_text(row, "ruleId"), json_get_text(row, "message"));
    }
    json_set_int(outcome, "rules", (int64_t)rules);
    print_outcome(cli, outcome, "%zu rules, no errors, %zu warnings.", rules, json_count(warnings));
    if (options->strict && json_count(warnings))
        cli->exit_code = EXIT_REFUSED;
    return ok();
}

static Result test(Cli *cli) {
    Json *rows = json_new_array(cli->arena);
    size_t rules = 0, passed = 0;
    TRY(examine(cli, cli->options, config_run_examples, rows, &rules));
    for (size_t i = 0; i < json_count(rows); i++) {
        const Json *row = json_at(rows, i);
        const char *org = json_get_text(row, "org");
        if (json_truth(json_get(row, "passed"))) {
            passed++;
            print_outcome(cli, row, "ok      %s", json_get_text(row, "name"));
        } else {
            cli->exit_code = EXIT_REFUSED;
            print_outcome(cli, row, "FAILED  %s%s%s\n        %s: %s", json_get_text(row, "name"),
                          org ? ", for " : "", org ? org : "", json_get_text(row, "place"),
                          json_get_text(row, "message"));
        }
    }
    print_outcome(cli, NULL, "%zu passed, %zu failed.", passed, json_count(rows) - passed);
    return ok();
}

static void print_explanation(Cli *cli, const Json *explanation, bool all_rules) {
    enum { MISSES_SHOWN_MAX = 20 };
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    const char *cause = json_get_text(explanation, "ruleId") ? json_get_text(explanation, "ruleId")
                                                             : json_get_text(explanation, "reason");
    buffer_printf(&text, "%s, by %s", json_get_text(explanation, "decision"), cause);
    if (json_get_text(explanation, "message"))
        buffer_printf(&text, "\n%s",
                      text_printable(cli->arena, json_bytes(json_get(explanation, "message"))));
    if (json_get(explanation, "addLabels"))
        buffer_printf(&text, "\nThe run gains the labels %s.",
                      json_compact(cli->arena, json_get(explanation, "addLabels")).data);
    const Json *rules = json_get(explanation, "rules");
    size_t misses = 0;
    for (int matched = 1; matched >= 0; matched--)
        for (size_t i = 0; i < json_count(rules); i++) {
            const Json *rule = json_at(rules, i);
            if (json_truth(json_get(rule, "matched")) == matched &&
                (matched || ++misses <= MISSES_SHOWN_MAX || all_rules))
                buffer_printf(&text, "\n  %-7s  %s (%s): %s", matched ? "matches" : "misses",
                              json_get_text(rule, "id"), json_get_text(rule, "effect"),
                              json_get_text(rule, "why"));
        }
    if (misses > MISSES_SHOWN_MAX && !all_rules)
        buffer_printf(&text, "\n  %zu more miss; --all-rules shows them", misses - MISSES_SHOWN_MAX);
    print_outcome(cli, explanation, "%s", buffer_bytes(&text).data);
}

typedef struct {
    const Options *options;
    Config config;
} Explaining;

static void explain_facts(Cli *cli, const Explaining *explaining, Facts facts) {
    if (explaining->options->labels.count)
        facts.run_labels = explaining->options->labels;
    facts.sensitive |= explaining->options->sensitive;
    Decision decision = config_decide(cli->arena, &explaining->config, &facts);
    Json *explanation = decision_encode(cli->arena, &decision);
    json_set(explanation, "rules", policy_explain(cli->arena, explaining->config.policy, &facts));
    print_explanation(cli, explanation, explaining->options->all_rules);
}

static Result explain_recorded(Cli *cli, const Recorded *recorded, void *context) {
    const Explaining *explaining = context;
    if (!recorded->request)
        return fail(REASON_NOT_FOUND,
                    "its request was malformed, is erased, or is not for your role to read");
    print_notice(cli, "Recorded: %s, by %s.", effect_names[recorded->decision],
                 recorded->rule_id ? recorded->rule_id : recorded->reason);
    explain_facts(cli, explaining, recorded_facts(cli->arena, &explaining->config, recorded));
    return ok();
}

static Result explain_by_gateway(Cli *cli, const Options *options, Json *op) {
    if (json_type(op) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "an op is an object, {\"op\": ..., \"args\": {...}}");
    json_set_text(op, "runId", options->run_id);
    json_set_text(op, "specialist", options->specialist);
    json_set(op, "runLabels", json_new_texts(cli->arena, options->labels));
    json_set_text(op, "redactionLevel", redaction_level_names[options->sensitive]);
    json_set_bool(op, "explain", true);
    Json *reply = NULL;
    TRY(api_post(cli, "/v1/decisions", op, &reply));
    print_explanation(cli, reply, options->all_rules);
    return ok();
}

static Result explain(Cli *cli) {
    const Options *options = cli->options;
    const char *word = cli->words.items[0], *slash = strchr(word, '/');
    Explaining explaining = {options};
    if (options->config)
        TRY(load_draft(cli, options->config, cli->org, options, &explaining.config));
    bool written = bytes_starts_with(bytes_trim(bytes_of(word)), "{");
    if (!written && !text_equal(word, "-") && !file_exists(word) && (slash || options->run_id)) {
        const char *run_id =
            slash ? text_from(cli->arena, (Bytes){word, (size_t)(slash - word)}) : options->run_id;
        if (!options->config)
            TRY(recorded_config(cli, run_id, &explaining.config));
        return recorded_each(cli, &explaining.config, run_id, slash ? slash + 1 : word, explain_recorded,
                             &explaining);
    }
    Source source;
    Op op;
    TRY(written ? json_parse(cli->arena, bytes_of(word), &source.json)
                : source_load(cli->arena, word, &source));
    if (!options->config)
        return explain_by_gateway(cli, options, source.json);
    if (options->run_id)
        return fail(REASON_USAGE, "a run keeps its own policy, so give --run or --config, not both");
    TRY(op_decode(cli->arena, source.json, &op));
    explain_facts(cli, &explaining, config_facts(cli->arena, &explaining.config, &op, (Bytes){0}));
    return ok();
}

static Result replay(Cli *cli) {
    const Options *options = cli->options;
    const char *org = NULL;
    Config draft;
    size_t different = 0;
    TRY(api_org(cli, &org));
    TRY(load_draft(cli, path_argument(cli), org, options, &draft));
    TRY(recorded_replay(cli, &draft, &options->replay, &different));
    if (options->strict && different)
        cli->exit_code = EXIT_REFUSED;
    return ok();
}

static Result suggest(Cli *cli) {
    const Options *options = cli->options;
    Config base;
    TRY(recorded_config(cli, cli->words.items[0], &base));
    return recorded_suggest(cli, &base, cli->words.items[0], options->broad, options->out);
}

#define SPECIALIST_FLAG \
    { "specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", "The agent role." }

static const Flag check_flags[] = {
    SPECIALIST_FLAG,
    {"strict", FLAG_SWITCH, offsetof(Options, strict), NULL, "Exit 1 on warnings too."},
    {"policy-rules-max", FLAG_NUMBER, offsetof(Options, rules_max), "N", "What your gateways are set to.",
     .fallback = POLICY_RULES_DEFAULT},
    {0}};
static const Flag test_flags[] = {SPECIALIST_FLAG, {0}};
static const Flag explain_flags[] = {
    {"config", FLAG_TEXT, offsetof(Options, config), "PATH",
     "A draft folder or policy file, in place of what is published."},
    {"run", FLAG_TEXT, offsetof(Options, run_id), "ID", "Decide it in this run as it stands."},
    SPECIALIST_FLAG,
    {"label", FLAG_TEXTS, offsetof(Options, labels), "LABEL", "Suppose that the run has this label."},
    {"sensitive", FLAG_SWITCH, offsetof(Options, sensitive), NULL,
     "Suppose that it reads a sensitive artifact."},
    {"all-rules", FLAG_SWITCH, offsetof(Options, all_rules), NULL, "Show every rule that misses."},
    {0},
};
static const Flag replay_flags[] = {
    {"run", FLAG_TEXTS, offsetof(Options, replay.run_ids), "ID", "Only this run."},
    {"since", FLAG_TIME, offsetof(Options, replay.since), "WHEN",
     "Only runs claimed from this RFC 3339 time, or this long ago (15m, 2d)."},
    {"limit", FLAG_NUMBER, offsetof(Options, replay.runs_max), "N", "The newest N runs; 0 for all.", "1000"},
    SPECIALIST_FLAG,
    {"strict", FLAG_SWITCH, offsetof(Options, strict), NULL,
     "Exit 1 if any op would be decided differently."},
    {0},
};
static const Flag suggest_flags[] = {
    {"broad", FLAG_SWITCH, offsetof(Options, broad), NULL,
     "Leave paths and argument values out of new rules."},
    {"out", FLAG_TEXT, offsetof(Options, out), "FOLDER", "Write the result as a config folder."},
    {0},
};

const Command policy_command = {
    "policy",
    "Check, test and try out rules.",
    .subcommands =
        (const Command[]){
            {"check", "Find errors, and rules that can never match.", check, "[PATH]",
             FLAGS(check_flags, Options),
             .details = "PATH is a config folder or a policy file; by default the present folder. No gateway "
                        "is needed.",
             .examples = "capgate policy check config --strict"},
            {"test", "Run the examples in the policy's `tests`.", test, "[PATH]", FLAGS(test_flags, Options),
             .examples = "capgate policy test config"},
            {"explain", "Say how an op is decided, rule by rule.", explain, "OP",
             FLAGS(explain_flags, Options),
             .details = "OP is an op's JSON, a file that holds one, - for stdin, or a recorded op's "
                        "policyDecisionRef.",
             .examples =
                 "capgate policy explain '{\"op\":\"artifact_read\",\"args\":{\"path\":\"input/a.csv\"}}'\n"
                 "capgate policy explain run_01/op_3 --config draft"},
            {"replay", "List the recorded ops that a draft would decide differently.", replay, "[PATH]",
             FLAGS(replay_flags, Options), .examples = "capgate policy replay draft --since 7d"},
            {"suggest", "Propose the narrowest changes that would allow a run's denied ops.", suggest, "RUN",
             FLAGS(suggest_flags, Options), .examples = "capgate policy suggest run_01 --out proposal"},
            {0}},
};
