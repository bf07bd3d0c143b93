/* Each thing that a rule can test, and how it is read from an op and its facts. */
#include "lib/wire/built.h"
#include "policy/browser.h"
#include "policy/rule.h"

#include <string.h>

#define BIT(index) (UINT32_C(1) << (index))

static const char *const tool_effects[] = {"read", "write", "export", "model", NULL};

/* Over several values: yes or no only if they all say so. */
typedef struct {
    const Comparison *comparison;
    int64_t steps_left;
    uint32_t seen;
} Tally;

static Tally tally_new(const Condition *condition) {
    return (Tally){&condition->comparison, PATTERN_STEPS_MAX, 0};
}

static void tally_value(Tally *tally, const Json *value) {
    tally->seen |= BIT(comparison_judge(tally->comparison, value, &tally->steps_left));
}

static void tally_text(Tally *tally, const char *text) {
    tally_value(tally, text ? &(Json){JSON_STRING, .text = bytes_of(text)} : NULL);
}

static void tally_path(Tally *tally, Spelling path) {
    tally->seen |= BIT(comparison_judge_text(tally->comparison, path, &tally->steps_left));
}

static Truth tally_all(const Tally *tally) {
    if (tally->seen == BIT(TRUTH_YES))
        return TRUTH_YES;
    return tally->seen & ~BIT(TRUTH_NO) ? TRUTH_MAYBE : TRUTH_NO;
}

static Truth of_text(const Condition *condition, const char *text) {
    Tally tally = tally_new(condition);
    tally_text(&tally, text);
    return tally_all(&tally);
}

static Truth of_number(const Condition *condition, const Situation *at, int64_t number) {
    Tally tally = tally_new(condition);
    tally_value(&tally, json_new_int(at->arena, number));
    return tally_all(&tally);
}

static Truth of_choices(const Condition *condition, uint32_t actual) {
    if (!(actual & condition->chosen))
        return TRUTH_NO;
    return actual & ~condition->chosen ? TRUTH_MAYBE : TRUTH_YES;
}

/* An edit is a read and a write, so a rule on only one of those is in doubt: it restricts, and cannot allow.
 */
static Truth judge_op(const Condition *condition, const Situation *at) {
    return condition->chosen & at->kinds ? TRUTH_YES : of_choices(condition, at->spec->combines);
}

static Truth judge_environment(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->facts.manifest->environment));
}

static Truth judge_mode(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->facts.mode));
}

static Truth judge_network(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->op->network));
}

static Truth judge_egress(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(op_reaches_outside(at->op) || at->facts.connection));
}

static Truth judge_connection(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->facts.connection));
}

/* Nobody vouches for a page, for the reply to a bare URL, or for what a host sends to a program. */
static Truth judge_untrusted(const Condition *condition, const Situation *at) {
    return of_choices(condition,
                      BIT(at->facts.untrusted || at->op->action || at->op->url || at->facts.connection));
}

static Truth judge_agent(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->op->agent != NULL));
}

static Truth judge_own_tools(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->op->agent && at->op->agent->own_tools));
}

static Truth judge_level(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->facts.sensitive));
}

static Truth judge_tool_effect(const Condition *condition, const Situation *at) {
    int effect = name_index(tool_effects, at->facts.tool_effect);
    return of_choices(condition, effect < 0 ? BIT(COUNT(tool_effects) - 1) - 1 : BIT(effect));
}

static Truth judge_action(const Condition *condition, const Situation *at) {
    return of_choices(condition, browser_actions(&at->facts));
}

static Truth judge_session(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(op_in_process_session(at->op)));
}

static Truth judge_background(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->op->background));
}

static Truth judge_step_action(const Condition *condition, const Situation *at) {
    return of_choices(condition, BIT(at->op->step));
}

static size_t labels_held(const Condition *condition, const Situation *at) {
    size_t held = 0;
    for (size_t i = 0; i < condition->comparison.globs.count; i++)
        held += texts_contain(at->facts.run_labels, condition->comparison.globs.items[i]);
    return held;
}

static Truth judge_any_label(const Condition *condition, const Situation *at) {
    return labels_held(condition, at) > 0 ? TRUTH_YES : TRUTH_NO;
}

static Truth judge_all_labels(const Condition *condition, const Situation *at) {
    return labels_held(condition, at) == condition->comparison.globs.count ? TRUTH_YES : TRUTH_NO;
}

static Truth judge_specialist(const Condition *condition, const Situation *at) {
    const char *specialist = at->facts.manifest->specialist;
    return of_text(condition, specialist ? specialist : DEFAULT_SPECIALIST);
}

static Truth judge_tool(const Condition *condition, const Situation *at) {
    return at->op->tool ? of_text(condition, at->op->tool) : TRUTH_NO;
}

bool starts_built_program(const Situation *at) {
    const Manifest *manifest = at->facts.manifest;
    return program_is_built(manifest->environment, manifest->helper_executables, at->executable);
}

/* The agent names a built program as it likes, and it may be a copy of any other or a link to one. */
static Truth judge_executable(const Condition *condition, const Situation *at) {
    return starts_built_program(at) ? TRUTH_MAYBE : of_text(condition, at->executable);
}

/* A program, a local server or a click has no destination of its own: each connection that it opens is
 * decided later. */
static bool has_destination(const Situation *at) {
    return at->facts.host || at->facts.connection ||
           (at->spec->network == OP_NETWORK_GATEWAY && !at->op->server);
}

static Truth judge_host(const Condition *condition, const Situation *at) {
    return has_destination(at) ? of_text(condition, at->facts.host) : TRUTH_NO;
}

static Truth judge_method(const Condition *condition, const Situation *at) {
    return has_destination(at) ? of_text(condition, at->facts.method) : TRUTH_NO;
}

/* Servers differ on what these spellings lead to, so a rule cannot know. */
static bool is_ambiguous(Bytes path) {
    static const char *const signs[] = {"//", "/./", "/../", "\\", ";"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (bytes_contains(path, bytes_of(signs[i])))
            return true;
    return strlen(path.data) != path.size || text_ends_with(path.data, "/.") ||
           text_ends_with(path.data, "/..");
}

static Truth judge_url_path(const Condition *condition, const Situation *at) {
    if (!has_destination(at))
        return TRUTH_NO;
    Bytes decoded;
    if (!at->facts.url_path ||
        !percent_decode(at->arena, (Bytes){at->facts.url_path, strcspn(at->facts.url_path, "?")}, &decoded) ||
        is_ambiguous(decoded))
        return TRUTH_MAYBE;
    return of_text(condition, decoded.data);
}

static Truth judge_output(const Condition *condition, const Situation *at) {
    const Op *op = at->op;
    if (at->spec->workspace == FILES_WRITE_ONE) {
        int64_t written = op->reference ? at->facts.content_ref_size : (int64_t)op->content.size;
        for (size_t i = 0; i < op->edits.count; i++) {
            const Replacement *edit = &op->edits.items[i];
            if (edit->all && edit->new_text.size > edit->old_text.size)
                return TRUTH_MAYBE; /* only the sandbox learns how often it matches */
            written += (int64_t)edit->new_text.size;
        }
        return of_number(condition, at, written);
    }
    int64_t asked = op->max_output_bytes;
    return of_number(condition, at, asked ? asked : at->facts.manifest->max_output_bytes);
}

static Truth judge_path(const Condition *condition, const Situation *at) {
    Tally tally = tally_new(condition);
    for (size_t i = 0; i < at->paths.count && tally_all(&tally) != TRUTH_MAYBE; i++)
        tally_path(&tally, at->paths.items[i]);
    return tally_all(&tally);
}

/* Many servers match names in any letter case, and would take "Amount" for "amount". */
static bool has_lookalike(const Json *object, const char *name) {
    Bytes wanted = bytes_of(name);
    for (size_t i = 0; i < object->count; i++) {
        Bytes key = object->items[i].key;
        if (key.size > SPELLING_SHRINKS_AT_MOST * wanted.size)
            continue;
        AUTO_ARENA Arena *arena = spelling_may_vary(key) ? arena_new() : NULL;
        if (arena)
            key = spelling_compose(arena, key);
        size_t size = 0;
        if (spelling_starts_in_any_case(key, wanted, &size) && size == key.size && !bytes_equal(key, wanted))
            return true;
    }
    return false;
}

/* Many also merge the query into the body, and let the query win. */
static bool query_names(Arena *arena, const char *query, const char *name) {
    for (const char *at = query; at && *at; at += strcspn(at, "&;"), at += *at != '\0') {
        Bytes given;
        if (!percent_decode(arena, (Bytes){at, strcspn(at, "=&;")}, &given))
            return true;
        given = spelling_compose(arena, given);
        size_t size = 0;
        if (spelling_starts_in_any_case(given, bytes_of(name), &size) && strchr("[.", given.data[size]))
            return true;
    }
    return false;
}

const char *model_called(const Situation *at) {
    enum { MODEL_NAME_MAX = 256 };
    if (!text_equal(at->facts.tool_effect, "model") || !at->op->tool || at->input_opaque ||
        query_names(at->arena, at->facts.url_query, "model") ||
        (json_type(at->input) == JSON_OBJECT && has_lookalike(at->input, "model")))
        return NULL;
    const Json *given = json_get(at->input, "model");
    Bytes name = given ? json_bytes(given) : bytes_of(at->facts.url_path ? at->facts.url_path : "");
    bool plain =
        name.data && strlen(name.data) == name.size && name_is_plain(name.data, MODEL_NAME_MAX, "_-.:/@[]");
    return plain ? name.data : NULL;
}

/* Marks each path that tells judge_path() something new. False if one could not be judged. */
static bool mark_telling(const Clause *clause, Spellings paths, bool *telling) {
    const Condition *condition =
        clause->kinds & scope_kinds(SCOPE_SERVER_FILES) ? clause_find(clause, "path") : NULL;
    if (!condition)
        return true;
    Tally tally = tally_new(condition);
    for (size_t i = 0; i < paths.count && tally_all(&tally) != TRUTH_MAYBE; i++) {
        uint32_t before = tally.seen;
        tally_path(&tally, paths.items[i]);
        telling[i] |= tally.seen != before;
    }
    return !(tally.seen & BIT(TRUTH_MAYBE));
}

Texts policy_telling_paths(Arena *arena, const Policy *policy, Texts paths) {
    AUTO_ARENA Arena *scratch = arena_new();
    bool *telling = NEW_ARRAY(scratch, bool, paths.count);
    Spellings spelt = {0};
    spellings_add_paths(scratch, &spelt, paths);
    for (size_t i = 0; i < policy->rules.count; i++) {
        const Rule *rule = &policy->rules.items[i];
        if (!(rule->when.kinds & scope_kinds(SCOPE_SERVER_FILES)))
            continue;
        if (!mark_telling(&rule->when, spelt, telling))
            return paths;
        for (size_t j = 0; j < rule->unless.count; j++)
            if (!mark_telling(&rule->unless.items[j], spelt, telling))
                return paths;
    }
    Texts few = {0};
    for (size_t i = 0; i < paths.count; i++)
        if (telling[i] || i == 0)
            PUSH(arena, &few, paths.items[i]);
    return few;
}

static void tally_pointer(Tally *tally, const Json *value, Texts steps) {
    bool container = json_type(value) == JSON_ARRAY || json_type(value) == JSON_OBJECT;
    if (steps.count == 0 || !value) {
        tally_value(tally, value);
        return;
    }
    const char *step = steps.items[0];
    Texts rest = {steps.items + 1, steps.count - 1};
    int64_t index = 0;
    const Json *member = NULL;
    if (container && text_equal(step, "*")) {
        for (size_t i = 0; i < json_count(value) && tally_all(tally) != TRUTH_MAYBE; i++)
            tally_pointer(tally, json_at(value, i), rest);
    } else if (json_type(value) == JSON_OBJECT && !has_lookalike(value, step) &&
               comparison_find_member(value, bytes_of(step), &tally->steps_left, &member) != TRUTH_MAYBE) {
        tally_pointer(tally, member, rest);
    } else if (json_type(value) == JSON_ARRAY && text_to_int(step, &index) && index >= 0) {
        tally_pointer(tally, json_at(value, (size_t)index), rest);
    } else {
        tally->seen |= BIT(TRUTH_MAYBE);
    }
}

static Truth judge_input(const Condition *condition, const Situation *at) {
    if (at->input_opaque || query_names(at->arena, at->facts.url_query, condition->steps.items[0]))
        return TRUTH_MAYBE;
    Tally tally = tally_new(condition);
    tally_pointer(&tally, at->input, condition->steps);
    return tally_all(&tally);
}

static Truth judge_argv(const Condition *condition, const Situation *at) {
    Tally tally = tally_new(condition);
    Texts argv = at->op->argv;
    int64_t index = 0;
    if (condition->pointer && text_to_int(condition->steps.items[0], &index))
        return of_text(condition, (size_t)index < argv.count ? argv.items[index] : NULL);
    for (size_t i = 1; i < argv.count; i++)
        tally_text(&tally, argv.items[i]);
    return !condition->pointer && (tally.seen & BIT(TRUTH_YES)) ? TRUTH_YES : tally_all(&tally);
}

OpSet scope_kinds(Scope scope) {
    OpSet kinds = 0;
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
        const OpSpec *spec = op_spec(kind);
        const bool within[] = {
            [SCOPE_ANY] = true,
            [SCOPE_WORKSPACE] = spec->workspace != FILES_NONE,
            [SCOPE_PATHS] = spec->workspace != FILES_NONE || spec->network == OP_NETWORK_GATEWAY,
            [SCOPE_SIZE] = OP_TAKES(spec, max_output_bytes) || spec->workspace == FILES_WRITE_ONE,
            [SCOPE_PROGRAM] = spec->runs_program,
            [SCOPE_SERVER_FILES] =
                spec->workspace == FILES_BY_MODE || spec->workspace == FILES_READ || spec->calls_servers,
            [SCOPE_FILE_SETS] = spec->workspace == FILES_BY_MODE || spec->calls_servers,
            [SCOPE_ALL_FILES] = spec->workspace == FILES_BY_MODE,
            [SCOPE_BACKGROUND] = OP_TAKES(spec, background),
            [SCOPE_STEP_ACTION] = OP_TAKES(spec, step),
            [SCOPE_CALL] = spec->network == OP_NETWORK_GATEWAY,
            [SCOPE_ACTION] = OP_TAKES(spec, action),
            [SCOPE_WAY_OUT] = spec->network != OP_NETWORK_NONE,
            [SCOPE_NO_WAY_OUT] = spec->network == OP_NETWORK_NONE || spec->network == OP_NETWORK_AS_ASKED ||
                                 spec->calls_servers,
        };
        kinds |= within[scope] ? OP_BIT(kind) : 0;
    }
    return kinds;
}

const Key rule_keys[] = {
    {"op", KEY_CHOICE, SCOPE_ANY, judge_op, "The op.", op_names},
    {"egress", KEY_FLAG, SCOPE_ANY, judge_egress,
     "Whether it is a way out: a tool, HTTP, the browser, a network."},
    {"connection", KEY_FLAG, SCOPE_ANY, judge_connection,
     "Whether it is a connection that a sandbox opens, and not an op."},
    {"untrusted", KEY_FLAG, SCOPE_ANY, judge_untrusted,
     "Whether it reads what anyone could have written: a page, a bare URL, a connection, a tool marked so."},
    {"agent", KEY_FLAG, SCOPE_ANY, judge_agent,
     "Whether it is a confined agent's start, step or connection."},
    {"ownTools", KEY_FLAG, SCOPE_ANY, judge_own_tools,
     "Whether it is that, and the agent has its own tools."},
    {"environment", KEY_CHOICE, SCOPE_ANY, judge_environment, "The manifest's environment.",
     environment_names},
    {"sandboxMode", KEY_CHOICE, SCOPE_ANY, judge_mode, "The run's file mode.", sandbox_mode_names},
    {"network", KEY_CHOICE, SCOPE_WORKSPACE, judge_network,
     "The network that a program asks for, or its session has.", network_mode_names},
    {"redactionLevel", KEY_CHOICE, SCOPE_ANY, judge_level,
     "The highest level among the artifacts it could read.", redaction_level_names},
    {"toolEffect", KEY_CHOICE, SCOPE_CALL, judge_tool_effect, "The effect in the tool's definition.",
     tool_effects},
    {"browserAction", KEY_CHOICE, SCOPE_ACTION, judge_action, "The step's action.", browser_action_names},
    {"session", KEY_FLAG, SCOPE_ALL_FILES, judge_session, "Whether it is a step of a session of processes."},
    {"background", KEY_FLAG, SCOPE_BACKGROUND, judge_background,
     "Whether the program goes on after its step."},
    {"sessionAction", KEY_CHOICE, SCOPE_STEP_ACTION, judge_step_action, "The action of a session_step.",
     step_action_names},
    {"runLabels", KEY_LABELS, SCOPE_ANY, judge_any_label, "The run has any of these labels."},
    {"allRunLabels", KEY_LABELS, SCOPE_ANY, judge_all_labels, "The run has all of these labels."},
    {"specialist", KEY_NAME, SCOPE_ANY, judge_specialist, "The run's specialist."},
    {"tool", KEY_NAME, SCOPE_CALL, judge_tool, "The tool or HTTP profile."},
    {"executable", KEY_NAME, SCOPE_PROGRAM, judge_executable, "argv[0]."},
    {"host", KEY_NAME, SCOPE_WAY_OUT, judge_host, "The host that a request or connection goes to."},
    {"method", KEY_NAME, SCOPE_WAY_OUT, judge_method, "The HTTP method."},
    {"urlPath", KEY_NAME, SCOPE_WAY_OUT, judge_url_path, "The URL's path, decoded and without its query."},
    {"outputBytes", KEY_NUMBER, SCOPE_SIZE, judge_output,
     "The output that it asks for, or the size that it writes."},
    {"input", KEY_POINTERS, SCOPE_CALL, judge_input,
     "Tests of a tool's input or a JSON body, by JSON pointer."},
    {"argv", KEY_ARGV, SCOPE_PROGRAM, judge_argv,
     "A test for any argument, or tests by position, such as \"/1\"."},
    {"path", KEY_NAME, SCOPE_PATHS, judge_path,
     "The workspace files that it touches; for a program, all of them."},
    {0},
};
