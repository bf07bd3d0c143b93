/* Checking a value. It recurses, so its functions return a bool and leave the one Result in the checker. */
#include "lib/base/clock.h"
#include "lib/wire/json_number.h"
#include "proxy/schema_private.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The depth lets a value of the greatest depth pass three schemas at each level. */
enum { STEPS_PER_BYTE = 2, STEPS_PER_VISIT = 4, DEPTH_MAX = 3 * JSON_GIVEN_DEPTH_MAX + 16 };

/* A step of the way to a value, which is spelled out only for a message. */
typedef struct {
    const char *name; /* NULL for an element */
    size_t index;
} Step;

typedef struct {
    Arena *arena;
    const char *path;
    LIST(Step) trail;
    int64_t steps_left;
    int depth;
    int trials;   /* how many schemas around this one the value may fail. Nobody reads why a trial failed */
    bool gave_up; /* no verdict then counts, or `not` would turn it into a pass */
    Result failure;
} Checker;

#define APART __attribute__((noinline)) /* its locals stay out of the frames that recur */

static const char *spell(Checker *checker) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&text, checker->path);
    for (size_t i = 0; i < checker->trail.count; i++) {
        const Step *step = &checker->trail.items[i];
        size_t after = checker->trail.count - 1 - i;
        if (i >= 8 && after >= 8)
            buffer_append_text(&text, i == 8 ? ".." : "");
        else if (step->name)
            buffer_printf(&text, ".%.80s", step->name);
        else
            buffer_printf(&text, "[%zu]", step->index);
    }
    return buffer_take(&text, checker->arena).data;
}

APART static bool refuse(Checker *checker, const char *why) {
    if (!checker->gave_up)
        checker->failure = fail(REASON_INVALID_REQUEST, "%s: %s", spell(checker), why);
    return false;
}

#define REFUSE(...) (!checker->trials && refuse(checker, text_format(checker->arena, __VA_ARGS__)))

APART static bool give_up(Checker *checker, const char *why) {
    if (!checker->gave_up)
        checker->failure =
            fail(REASON_TOO_LARGE, "%s: too %s to check against its schema; send less", spell(checker), why);
    checker->gave_up = true;
    return false;
}

static bool spend(Checker *checker, size_t steps) {
    checker->steps_left -= (int64_t)steps;
    return !checker->gave_up && (checker->steps_left >= 0 || give_up(checker, "costly"));
}

APART static void enter(Checker *checker, const char *name, size_t index) {
    PUSH(checker->arena, &checker->trail, (Step){name, index});
}

APART static bool leave(Checker *checker, bool fits) {
    (void)POP(checker->arena, &checker->trail);
    return fits;
}

APART static const char *shown(Checker *checker, const Json *json) {
    return json_compact(checker->arena, json).data;
}

APART static bool refuse_type(Checker *checker, uint32_t types, const Json *value) {
    Texts wanted = {0};
    for (int type = JSON_NULL; !checker->trials && type <= TYPE_INTEGER; type++)
        if (types & TYPE_BIT(type))
            PUSH(checker->arena, &wanted, schema_type_names[type]);
    return REFUSE("must be of type %s, but is %s", texts_join(checker->arena, wanted, " or "),
                  json_type_name(value->type));
}

static bool has_type(const Schema *schema, const Json *value) {
    int64_t integer;
    if (!schema->types || schema->types & TYPE_BIT(value->type))
        return true;
    return schema->types & TYPE_BIT(TYPE_INTEGER) &&
           (schema->style == SCHEMA_STANDARD ? json_is_integer(value) : json_to_int(value, &integer));
}

static bool is_listed(const Schema *schema, const Json *value) {
    for (size_t i = 0; i < json_count(schema->choices); i++)
        if (json_same(json_at(schema->choices, i), value))
            return true;
    return !schema->choices;
}

static bool check_count(Checker *checker, SchemaRange range, size_t count, const char *unit) {
    if ((int64_t)count < range.min)
        return REFUSE("must have at least %lld %s", (long long)range.min, unit);
    return (int64_t)count <= range.max || REFUSE("must have at most %lld %s", (long long)range.max, unit);
}

static bool check_number(Checker *checker, const Schema *schema, const Json *value) {
    if (schema->above && json_compare_numbers(value, schema->above) <= 0)
        return REFUSE("must be more than %s", schema->above->text.data);
    if (schema->below && json_compare_numbers(value, schema->below) >= 0)
        return REFUSE("must be less than %s", schema->below->text.data);
    if (schema->minimum && json_compare_numbers(value, schema->minimum) < 0)
        return REFUSE("must be at least %s", schema->minimum->text.data);
    if (schema->maximum && json_compare_numbers(value, schema->maximum) > 0)
        return REFUSE("must be at most %s", schema->maximum->text.data);
    return !schema->divisor || json_is_multiple(value, schema->divisor) ||
           REFUSE("must be a multiple of %s", schema->divisor->text.data);
}

static bool has_format(Arena *arena, SchemaFormat format, const char *text) {
    int64_t time;
    if (format == FORMAT_DATE_TIME)
        return succeeded(time_parse(text, &time));
    if (format == FORMAT_DATE)
        return strlen(text) == 10 && succeeded(time_parse(text_format(arena, "%sT00:00:00Z", text), &time));
    if (format == FORMAT_EMAIL) {
        const char *sign = strchr(text, '@');
        return sign && sign > text && sign[1] && sign == strrchr(text, '@') && !strpbrk(text, " \t\r\n,<>");
    }
    size_t at = 0;
    while (at == 8 || at == 13 || at == 18 || at == 23 ? text[at] == '-' : isxdigit((unsigned char)text[at]))
        at++;
    return at == 36 && !text[at];
}

static bool matches(Checker *checker, const Pattern *expression, Bytes text) {
    Truth found = spend(checker, STEPS_PER_VISIT) ? pattern_search(expression, text, &checker->steps_left)
                                                  : TRUTH_MAYBE;
    return found == TRUTH_MAYBE ? give_up(checker, "costly") : found == TRUTH_YES;
}

static bool check_string(Checker *checker, const Schema *schema, const Json *value) {
    if (!check_count(checker, schema->length, utf8_length(value->text), "characters"))
        return false;
    if (schema->format &&
        (!json_text(value) || !has_format(checker->arena, schema->format, json_text(value))))
        return REFUSE("must be a valid %s", schema_format_names[schema->format]);
    return !schema->expression || matches(checker, schema->expression, value->text) ||
           REFUSE("must match %s", json_get(schema->json, "pattern")->text.data);
}

/* One spelling for all values that are equal. */
static void write_identity(Arena *arena, Buffer *out, const Json *value) {
    if (value->type == JSON_NUMBER) {
        json_write_exact(out, value);
    } else if (value->type != JSON_ARRAY && value->type != JSON_OBJECT) {
        json_write(out, value);
    } else {
        bool is_object = value->type == JSON_OBJECT;
        const JsonMember *members = is_object ? json_sorted_members(arena, value) : value->items;
        buffer_append_byte(out, is_object ? '{' : '[');
        for (size_t i = 0; i < value->count; i++) {
            if (is_object)
                buffer_append_quoted(out, members[i].key);
            write_identity(arena, out, members[i].value);
            buffer_append_byte(out, ',');
        }
        buffer_append_byte(out, ']');
    }
}

typedef struct {
    const char *text;
    size_t index;
} Identity;

static int by_text(const void *left, const void *right) {
    const Identity *first = left, *second = right;
    int order = strcmp(first->text, second->text);
    return order ? order : (first->index > second->index) - (first->index < second->index);
}

static bool check_unique(Checker *checker, const Json *array) {
    if (array->count < 2 ||
        !spend(checker, (size_t)schema_size_of(array) / 2 + STEPS_PER_VISIT * array->count))
        return array->count < 2;
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    Identity *sorted = NEW_ARRAY(arena, Identity, array->count);
    for (size_t i = 0; i < array->count; i++) {
        buffer_clear(&text);
        write_identity(arena, &text, json_at(array, i));
        sorted[i] = (Identity){text_from(arena, buffer_bytes(&text)), i};
    }
    qsort(sorted, array->count, sizeof *sorted, by_text);
    for (size_t i = 1; i < array->count; i++)
        if (text_equal(sorted[i - 1].text, sorted[i].text))
            return REFUSE("must not repeat an element, but [%zu] and [%zu] are equal", sorted[i - 1].index,
                          sorted[i].index);
    return true;
}

/* Without the value's parts, or a pattern, which are charged as they are met. */
static size_t visit_cost(const Schema *schema, const Json *value) {
    size_t size = value->type == JSON_STRING || value->type == JSON_NUMBER ? value->text.size : 0;
    size_t comparisons = json_count(schema->choices) * (1 + size / 64) / 4;
    /* Comparing text ends at once if the lengths differ. */
    size_t literals = (size_t)schema->literal_size / (value->type == JSON_STRING ? 4096
                                                      : json_count(value)        ? 4
                                                                                 : 64);
    size_t names = 0;
    for (size_t i = 0; value->type == JSON_OBJECT && i < value->count; i++)
        names += 1 + value->items[i].key.size / 256;
    if (value->type == JSON_OBJECT)
        comparisons +=
            (1 + names) *
            (1 + schema->properties.count + json_count(schema->required) + schema->dependent.count) / 8;
    size_t division = schema->divisor && value->type == JSON_NUMBER ? size : 0;
    return STEPS_PER_VISIT + size / 8 + comparisons + literals + division;
}

/* The keywords that hold no schema, but for `required`. */
APART static bool check_own(Checker *checker, const Schema *schema, const Json *value) {
    if (!spend(checker, visit_cost(schema, value)))
        return false;
    if (schema->json->type == JSON_BOOL)
        return schema->json->truth || REFUSE("is not allowed");
    if (!has_type(schema, value))
        return refuse_type(checker, schema->types, value);
    if (schema->constant && !json_same(schema->constant, value))
        return REFUSE("must be %s", shown(checker, schema->constant));
    if (!is_listed(schema, value))
        return REFUSE("must be one of %s", shown(checker, schema->choices));
    switch (value->type) {
    case JSON_NUMBER:
        return check_number(checker, schema, value);
    case JSON_STRING:
        return check_string(checker, schema, value);
    case JSON_ARRAY:
        return check_count(checker, schema->item_count, value->count, "elements") &&
               (!schema->unique || check_unique(checker, value));
    case JSON_OBJECT:
        return check_count(checker, schema->member_count, value->count, "fields");
    default:
        return true;
    }
}

/* `seen`, if given, has a flag for each of the value's parts, which is set for those that the schema has
 * evaluated. After a failure the flags mean nothing. */
static bool check(Checker *checker, const Schema *schema, const Json *value, bool *seen);

static bool check_part(Checker *checker, const Schema *schema, const Json *container, size_t index,
                       bool *seen) {
    if (seen)
        seen[index] = true;
    enter(checker, container->items[index].key.data, index);
    return leave(checker, check(checker, schema, container->items[index].value, NULL));
}

/* Whether it fits, where not fitting is no mistake. */
static bool fits(Checker *checker, const Schema *schema, const Json *value, bool *seen) {
    bool *own = seen && spend(checker, value->count / 8) ? allocate(value->count) : NULL;
    checker->trials++;
    bool passed = check(checker, schema, value, own);
    checker->trials--;
    for (size_t i = 0; passed && own && i < value->count; i++)
        seen[i] |= own[i];
    free(own);
    return passed;
}

static bool check_elements(Checker *checker, const Schema *schema, const Json *value, bool *seen) {
    for (size_t i = 0; i < value->count; i++) {
        const Schema *inner = i < schema->prefix.count ? schema->prefix.items[i].schema : schema->items;
        if (!inner)
            break;
        if (!check_part(checker, inner, value, i, seen))
            return false;
    }
    if (!schema->contains)
        return true;
    size_t found = 0;
    for (size_t i = 0; i < value->count && !checker->gave_up; i++) {
        bool passed = fits(checker, schema->contains, json_at(value, i), NULL);
        found += passed;
        if (seen)
            seen[i] |= passed;
    }
    return check_count(checker, schema->contained, found, "elements that fit the schema in its `contains`");
}

APART static bool refuse_unknown(Checker *checker, const Schema *schema, const char *name) {
    if (checker->trials)
        return false;
    Texts known = {0};
    for (size_t i = 0; i < schema->properties.count; i++)
        PUSH(checker->arena, &known, schema->properties.items[i].name.data);
    const char *near = texts_nearest(known, name);
    for (size_t i = 0; i < schema->patterned.count; i++)
        PUSH(checker->arena, &known,
             text_format(checker->arena, "any that matches %s", schema->patterned.items[i].name.data));
    enter(checker, name, 0);
    if (near)
        return leave(checker, REFUSE("unknown field; did you mean \"%s\"?", near));
    return leave(checker, REFUSE("unknown field; the fields are: %s",
                                 known.count ? texts_join(checker->arena, known, ", ") : "none"));
}

APART static bool check_name(Checker *checker, const Schema *schema, Bytes name) {
    if (fits(checker, schema, &(Json){JSON_STRING, .text = name}, NULL))
        return true;
    enter(checker, name.data, 0);
    return leave(checker, REFUSE("its name must fit %s", shown(checker, schema->json)));
}

APART static bool check_required(Checker *checker, const Json *required, const Json *value) {
    for (size_t i = 0; i < json_count(required); i++) {
        Bytes name = json_at(required, i)->text;
        if (json_get_bytes(value, name))
            continue;
        enter(checker, name.data, 0);
        return leave(checker, REFUSE("missing field"));
    }
    return true;
}

static bool check_members(Checker *checker, const Schema *schema, const Json *value, bool *seen) {
    for (size_t i = 0; i < value->count; i++) {
        const Bytes *name = &value->items[i].key;
        const Schema *property = schema_own_property(schema, *name);
        bool known = property;
        if ((schema->names && !check_name(checker, schema->names, *name)) ||
            (property && !check_part(checker, property, value, i, seen)))
            return false;
        for (size_t p = 0; p < schema->patterned.count && !checker->gave_up; p++) {
            if (!matches(checker, schema->patterned.items[p].expression, *name))
                continue;
            known = true;
            if (!check_part(checker, schema->patterned.items[p].schema, value, i, seen))
                return false;
        }
        if (!known && schema->closed)
            return refuse_unknown(checker, schema, name->data);
        if (!known && schema->additional && !check_part(checker, schema->additional, value, i, seen))
            return false;
    }
    for (size_t i = 0; i < schema->dependent.count; i++)
        if (json_get_bytes(value, schema->dependent.items[i].name) &&
            !check(checker, schema->dependent.items[i].schema, value, seen))
            return false;
    return check_required(checker, schema->required, value);
}

/* False only if the value cannot fit: by its type, or by a member that tells the kinds of a union apart. */
static bool may_fit(Checker *checker, const Schema *schema, const Json *value) {
    if (!schema_takes(schema, value->type))
        return false;
    for (; schema && value->type == JSON_OBJECT && spend(checker, 1 + schema->properties.count / 4);
         schema = schema->target)
        for (size_t i = 0; i < schema->properties.count; i++) {
            const SchemaPart *property = &schema->properties.items[i];
            const Json *tag = json_count(property->schema->choices) == 1
                                  ? json_at(property->schema->choices, 0)
                                  : property->schema->constant;
            if (json_type(tag) != JSON_STRING || !spend(checker, value->count / 8 + tag->text.size / 64))
                continue;
            const Json *given = json_get_bytes(value, property->name);
            if (given && !json_same(given, tag))
                return false;
        }
    return true;
}

/* The choice that alone could take the value. Its verdict is then that of them all, and names the field. */
APART static const Schema *choice_meant(Checker *checker, const SchemaParts *choices, const Json *value) {
    const Schema *meant = NULL;
    for (size_t i = 0; i < choices->count && spend(checker, 1); i++) {
        if (!may_fit(checker, choices->items[i].schema, value))
            continue;
        if (meant)
            return NULL;
        meant = choices->items[i].schema;
    }
    return meant;
}

APART static bool refuse_choices(Checker *checker, const Schema *schema, const SchemaParts *choices) {
    if (checker->trials)
        return false;
    /* A reference says little, so what it names is shown in its place. */
    Json *list = json_new_array(checker->arena);
    for (size_t i = 0, size = 0; i < choices->count && size < sizeof checker->failure.message; i++) {
        const Schema *choice = choices->items[i].schema;
        json_append(list,
                    choice->target && json_count(choice->json) == 1 ? choice->target->json : choice->json);
        size += (size_t)schema_size_of(json_at(list, i));
    }
    return REFUSE("must fit %s of %s", choices == &schema->one ? "exactly one" : "one", shown(checker, list));
}

static bool check_choices(Checker *checker, const Schema *schema, const SchemaParts *choices,
                          const Json *value, bool *seen) {
    const Schema *meant = schema->style == SCHEMA_STANDARD ? choice_meant(checker, choices, value) : NULL;
    if (meant)
        return check(checker, meant, value, seen);
    size_t found = 0, enough = choices == &schema->one ? 2 : seen ? SIZE_MAX : 1;
    for (size_t i = 0; i < choices->count && found < enough && !checker->gave_up; i++)
        found += fits(checker, choices->items[i].schema, value, seen);
    return (choices == &schema->one ? found == 1 : found > 0) || refuse_choices(checker, schema, choices);
}

static bool check_subschemas(Checker *checker, const Schema *schema, const Json *value, bool *seen) {
    if ((value->type == JSON_ARRAY && !check_elements(checker, schema, value, seen)) ||
        (value->type == JSON_OBJECT && !check_members(checker, schema, value, seen)) ||
        (schema->target && !check(checker, schema->target, value, seen)))
        return false;
    for (size_t i = 0; i < schema->all.count; i++)
        if (!check(checker, schema->all.items[i].schema, value, seen))
            return false;
    if ((schema->any.count && !check_choices(checker, schema, &schema->any, value, seen)) ||
        (schema->one.count && !check_choices(checker, schema, &schema->one, value, seen)))
        return false;
    if (schema->negated && fits(checker, schema->negated, value, NULL))
        return REFUSE("must not fit %s", shown(checker, schema->negated->json));
    if (!schema->condition)
        return true;
    const Schema *branch = fits(checker, schema->condition, value, seen) ? schema->then : schema->otherwise;
    return !branch || check(checker, branch, value, seen);
}

static bool check(Checker *checker, const Schema *schema, const Json *value, bool *seen) {
    if (checker->depth >= DEPTH_MAX)
        return give_up(checker, "deep");
    if (!check_own(checker, schema, value))
        return false;
    /* What is unevaluated is judged by this schema's own keywords, and not by those around it. */
    const Schema *rest = value->type == JSON_ARRAY ? schema->other_items : schema->other_members;
    bool *own =
        rest && json_count(value) > 0 && spend(checker, value->count / 8) ? allocate(value->count) : NULL;
    checker->depth++;
    bool passed = check_subschemas(checker, schema, value, own ? own : seen);
    for (size_t i = 0; passed && own && i < value->count; i++) {
        passed = own[i] || check_part(checker, rest, value, i, NULL);
        if (seen)
            seen[i] = true;
    }
    checker->depth--;
    free(own);
    return passed && !checker->gave_up;
}

int64_t schema_size_of(const Json *value) {
    size_t own = value->type == JSON_STRING || value->type == JSON_NUMBER ? value->text.size : 0;
    int64_t size = (int64_t)own + 2;
    for (size_t i = 0; i < json_count(value); i++)
        size += (int64_t)value->items[i].key.size + schema_size_of(value->items[i].value);
    return size;
}

Result schema_check_within(const Schema *schema, const Json *value, const char *path, int64_t *steps_left) {
    AUTO_ARENA Arena *arena = arena_new();
    Checker checker = {arena, path, .steps_left = *steps_left + STEPS_PER_BYTE * schema_size_of(value)};
    bool passed = check(&checker, schema, value, NULL);
    *steps_left = checker.steps_left;
    return passed ? ok() : checker.failure;
}

Result schema_check(const Schema *schema, const Json *value, const char *path) {
    return schema_check_within(schema, value, path, &(int64_t){SCHEMA_STEPS_FOR_ANY_VALUE});
}
