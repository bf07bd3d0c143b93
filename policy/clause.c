/* A rule's `when` and `unless`: compiling them, and judging them in three values. */
#include "lib/wire/server.h"
#include "policy/rule.h"

#include <string.h>

static Result not_among(Arena *arena, const char *word, Texts known, const char *what) {
    const char *shown = text_printable(arena, bytes_slice(bytes_of(word), 0, 80));
    const char *nearest = texts_nearest(known, shown);
    if (nearest)
        return fail(REASON_INVALID_REQUEST, "unknown %s \"%s\"; did you mean \"%s\"?", what, shown, nearest);
    return fail(REASON_INVALID_REQUEST, "unknown %s \"%s\"; use one of %s", what, shown,
                texts_join(arena, known, ", "));
}

static Result compile_words(Arena *arena, Condition *condition, const Json **culprit) {
    if (json_type(condition->source) == JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "write a string, or a list of strings");
    TRY(comparison_compile(arena, condition->source, true, &condition->comparison, culprit));
    const char *const *names = condition->key->names;
    for (size_t i = 0; i < condition->comparison.globs.count; i++) {
        const char *word = condition->comparison.globs.items[i];
        *culprit = json_count(condition->source) ? json_at(condition->source, i) : condition->source;
        int index = names ? name_index(names, word) : 0;
        if (index < 0)
            return not_among(arena, word, texts_of(names + !*names[0]), "value");
        if (!names && !label_valid(word))
            return fail(REASON_INVALID_REQUEST, LABEL_ADVICE);
        condition->chosen |= UINT32_C(1) << index;
    }
    return ok();
}

/* Ops' paths have one spelling, so a rule's must too. A name without wildcards covers what is beneath it. */
static Result add_path(Arena *arena, const char *written, Texts *globs) {
    const char *path = written;
    if (written[0] != '*')
        TRY(workspace_folder_path(arena, written, &path));
    if (written[0] == '*' && !strchr(written, '/') && !text_starts_with(written, "**"))
        path = text_format(arena, "**/%s", written);
    if (glob_is_literal(path) || text_ends_with(written, "/"))
        PUSH(arena, globs, *path ? text_format(arena, "%s/**", path) : "**");
    PUSH(arena, globs, path);
    return ok();
}

/* A URL's path is compared decoded, and one that was copied from an address bar is not. An escaped wildcard
 * would widen the rule, so such a path is taken only as it is written. */
static void add_decoded(Arena *arena, const char *written, Texts *globs) {
    Bytes decoded;
    const char *lower = text_lower(arena, written);
    if (!strchr(written, '%') || strstr(lower, "%2a") || strstr(lower, "%3f") || strstr(lower, "%00"))
        return;
    if (percent_decode(arena, bytes_of(written), &decoded))
        PUSH(arena, globs, spelling_compose(arena, decoded).data);
}

static Result add_spelling(Arena *arena, const char *key, const char *written, Texts *globs) {
    if (text_equal(key, "path"))
        return add_path(arena, written, globs);
    if (text_equal(key, "host") && (strchr(written, '/') || (strchr(written, ':') && strchr(written, '.'))))
        return fail(REASON_INVALID_REQUEST, "write the host name alone, without a scheme, port or path");
    if (text_equal(key, "executable") && written[0] != '/' && !text_starts_with(written, "**"))
        return fail(REASON_INVALID_REQUEST,
                    "write the absolute path, or \"**/%s\" for that name in any folder", written);
    if (text_equal(key, "urlPath") && written[0] != '/' && !text_starts_with(written, "**"))
        return fail(REASON_INVALID_REQUEST, "a URL's path starts with a slash");
    if (text_equal(key, "urlPath"))
        add_decoded(arena, written, globs);
    if (text_equal(key, "host"))
        written = spelling_of_host(arena, written);
    PUSH(arena, globs, text_equal(key, "method") ? text_upper(arena, written) : written);
    return ok();
}

static Result compile_name(Arena *arena, Condition *condition, const Json **culprit) {
    Comparison *test = &condition->comparison;
    TRY(comparison_compile(arena, condition->source, true, test, culprit));
    *culprit = condition->source;
    if (test->equals || test->one_of || test->present || test->gt || test->gte || test->lt || test->lte)
        return fail(REASON_INVALID_REQUEST, "write a name, a list of names, or {\"pattern\": ...}");
    Texts globs = {0};
    for (size_t i = 0; i < test->globs.count; i++)
        TRY(add_spelling(arena, condition->key->name, test->globs.items[i], &globs));
    test->globs = globs;
    return ok();
}

static Result compile_whole(Arena *arena, Condition *condition, const Json **culprit) {
    switch (condition->key->type) {
    case KEY_CHOICE:
    case KEY_LABELS:
        return compile_words(arena, condition, culprit);
    case KEY_FLAG:
        condition->chosen = UINT32_C(1) << json_truth(condition->source);
        return json_type(condition->source) == JSON_BOOL
                   ? ok()
                   : fail(REASON_INVALID_REQUEST, "write true or false");
    case KEY_NAME:
        return compile_name(arena, condition, culprit);
    case KEY_POINTERS:
        return fail(REASON_INVALID_REQUEST,
                    "write JSON pointers and their tests, as in {\"/amount\": {\"gt\": 100}}");
    case KEY_NUMBER:
        if (json_type(condition->source) != JSON_OBJECT)
            return fail(REASON_INVALID_REQUEST, "write a range, as in {\"gt\": 1048576}");
        break;
    case KEY_ARGV:
        break;
    }
    return comparison_compile(arena, condition->source, false, &condition->comparison, culprit);
}

static Result split_pointer(Arena *arena, Bytes pointer, Texts *steps) {
    if (!bytes_starts_with(pointer, "/") || strlen(pointer.data) != pointer.size)
        return fail(REASON_INVALID_REQUEST, "a JSON pointer starts with a slash; write \"/%s\"",
                    pointer.data);
    for (const char *at = pointer.data; *at;) {
        char *step = arena_alloc(arena, strcspn(++at, "/") + 1, 1), *end = step;
        for (; *at && *at != '/'; at++) {
            if (*at == '~' && at[1] != '0' && at[1] != '1')
                return fail(REASON_INVALID_REQUEST, "in a JSON pointer, write ~0 for ~ and ~1 for /");
            *end++ = *at;
            if (*at == '~' && *++at == '1')
                end[-1] = '/';
        }
        PUSH(arena, steps, spelling_compose_text(arena, step));
    }
    return ok();
}

static Result compile_pointer(Arena *arena, Bytes pointer, Condition *condition, const Json **culprit) {
    condition->pointer = pointer.data;
    TRY(split_pointer(arena, pointer, &condition->steps));
    int64_t index = 0;
    if (condition->key->type == KEY_ARGV && !bytes_is(pointer, "/*") &&
        !(text_to_int(pointer.data + 1, &index) && index >= 0))
        return fail(REASON_INVALID_REQUEST, "write a position such as \"/1\", or \"/*\" for every argument");
    return comparison_compile(arena, condition->source, false, &condition->comparison, culprit);
}

/* The kinds that a rule names, and those that do the work of one of them. */
static OpSet kinds_concerned(OpSet named) {
    OpSet kinds = named;
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        kinds |= op_spec(kind)->combines & named ? OP_BIT(kind) : 0;
    return kinds;
}

static Result compile_key(Arena *arena, const Key *key, const Json *json, const char *path, Clause *clause,
                          const Json **culprit) {
    bool pointers =
        json_type(json) == JSON_OBJECT && json_count(json) > 0 &&
        (key->type == KEY_POINTERS || (key->type == KEY_ARGV && bytes_starts_with(json->items[0].key, "/")));
    for (size_t i = 0; i < (pointers ? json_count(json) : 1); i++) {
        Condition condition = {key, pointers ? json_at(json, i) : json};
        *culprit = condition.source;
        Result compiled = pointers ? compile_pointer(arena, json->items[i].key, &condition, culprit)
                                   : compile_whole(arena, &condition, culprit);
        if (failed(compiled)) {
            compiled.reason = compiled.reason == REASON_TOO_LARGE ? REASON_TOO_LARGE : REASON_INVALID_REQUEST;
            return in_context(compiled, "%s.%s", path, condition_name(arena, &condition));
        }
        condition.kinds = scope_kinds(key->scope);
        clause->kinds &= key->names == op_names ? kinds_concerned(condition.chosen) : condition.kinds;
        PUSH(arena, clause, condition);
    }
    return ok();
}

static Result check_keys(const Json *json, const char *path, const Json **culprit) {
    for (size_t i = 0; i < json_count(json); i++) {
        const Key *key = rule_keys;
        while (key->name && !bytes_is(json->items[i].key, key->name))
            key++;
        if (key->name)
            continue;
        AUTO_ARENA Arena *arena = arena_new();
        Texts known = {0};
        for (key = rule_keys; key->name; key++)
            PUSH(arena, &known, key->name);
        *culprit = json_at(json, i);
        return in_context(not_among(arena, json->items[i].key.data, known, "field"), "%s", path);
    }
    return ok();
}

Result clause_compile(Arena *arena, const Json *json, const char *path, Clause *clause,
                      const Json **culprit) {
    *clause = (Clause){.kinds = OP_SET_ALL};
    *culprit = json;
    if (json_type(json) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST,
                    "%s: must be an object of tests, as in {\"op\": [\"artifact_read\"]}", path);
    TRY(check_keys(json, path, culprit));
    for (const Key *key = rule_keys; key->name; key++)
        if (json_get(json, key->name))
            TRY(compile_key(arena, key, json_get(json, key->name), path, clause, culprit));
    return ok();
}

const Condition *clause_find(const Clause *clause, const char *key) {
    for (size_t i = 0; i < clause->count; i++)
        if (text_equal(clause->items[i].key->name, key))
            return &clause->items[i];
    return NULL;
}

const char *condition_name(Arena *arena, const Condition *condition) {
    return condition->pointer ? text_format(arena, "%s %s", condition->key->name, condition->pointer)
                              : condition->key->name;
}

static Finding clause_judge(const Clause *clause, const Situation *situation) {
    Finding finding = {TRUTH_YES};
    for (size_t i = 0; i < clause->count && finding.truth != TRUTH_NO; i++) {
        const Condition *condition = &clause->items[i];
        bool concerned = condition->kinds & situation->kinds;
        Truth truth = concerned ? condition->key->judge(condition, situation) : TRUTH_NO;
        if (truth < finding.truth)
            finding = (Finding){truth, condition};
    }
    return finding;
}

/* An exception that keeps networked programs from being allowed keeps a networked server from it too. */
static Finding exception_judge(const Rule *rule, const Clause *exception, const Situation *situation) {
    if (!situation->op->server || rule->effect != RULE_ALLOW || !clause_find(exception, "network"))
        return clause_judge(exception, situation);
    Situation as_program = *situation;
    as_program.kinds |= scope_kinds(SCOPE_PROGRAM);
    as_program.executable = situation->op->server->command.items[0];
    return clause_judge(exception, &as_program);
}

Finding rule_judge(const Rule *rule, const Situation *situation) {
    Finding finding = clause_judge(&rule->when, situation);
    for (size_t i = 0; i < rule->unless.count && finding.truth != TRUTH_NO; i++) {
        Finding exception = exception_judge(rule, &rule->unless.items[i], situation);
        Truth opposite = TRUTH_YES - exception.truth;
        if (opposite < finding.truth)
            finding = (Finding){opposite, exception.cause, true};
    }
    return finding;
}

bool rule_applies(const Rule *rule, Finding finding) {
    return finding.truth == TRUTH_YES || (finding.truth == TRUTH_MAYBE && rule->effect != RULE_ALLOW);
}

const char *finding_text(Arena *arena, Finding finding) {
    if (!finding.cause)
        return finding.excepted ? "its exception holds" : "every test holds";
    const char *name = condition_name(arena, finding.cause);
    Bytes test = json_compact(arena, finding.cause->source);
    test.size = utf8_whole_prefix(bytes_slice(test, 0, 160));
    if (finding.truth == TRUTH_NO)
        return text_format(arena, "%s does not fit %.*s", name, BYTES_FORMAT(test));
    const char *doubt = "is missing, is of another type, or only partly fits";
    if (text_equal(name, "path"))
        doubt = "covers several files, of which only some fit";
    else if (text_equal(name, "outputBytes"))
        doubt = "is not known when an edit with all lengthens the text, so it may or may not fit";
    else if (text_equal(name, "executable"))
        doubt = "could be any program, as one in the workspace can, or only partly fits";
    else if (finding.cause->comparison.pattern)
        doubt = "is missing, is of another type, is too costly to search, or only partly fits";
    else if (finding.cause->key->type == KEY_POINTERS)
        doubt = "is missing, is of another type, could be read in two ways, or only partly fits";
    return text_format(arena, "%s %s %.*s", name, doubt, BYTES_FORMAT(test));
}
