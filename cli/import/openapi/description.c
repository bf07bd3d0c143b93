#include "cli/import/openapi/description.h"

#include <ctype.h>
#include <string.h>

enum { INDEXED_FROM = 16, REFERENCE_CHAIN_MAX = 32, VALUE_COST = 16 };

const Json *description_member(Description *description, const Json *object, Bytes key) {
    if (json_type(object) != JSON_OBJECT || object->count < INDEXED_FROM)
        return json_get_bytes(object, key);
    uintptr_t place = (uintptr_t)object;
    Bytes address = {(const char *)&place, sizeof place};
    Map *index = map_get(description->indexes, address);
    if (!index) {
        index = map_new_in(description->arena);
        for (size_t i = 0; i < object->count; i++)
            map_put(index, object->items[i].key, object->items[i].value);
        map_put(description->indexes, address, index);
    }
    return map_get(index, key);
}

static Bytes unescape_step(Arena *arena, Bytes step) {
    char *name = text_from(arena, step);
    size_t size = 0;
    for (size_t i = 0; i < step.size; i++)
        if (name[i] == '~' && (name[i + 1] == '0' || name[i + 1] == '1'))
            name[size++] = name[++i] == '0' ? '~' : '/';
        else
            name[size++] = name[i];
    name[size] = '\0';
    return (Bytes){name, size};
}

Result description_find(Description *description, const char *reference, const Json **target) {
    TRY(description_spend(description, strlen(reference)));
    const char *fragment = strchrnul(reference, '#');
    *target = description->root;
    if (*reference != '#')
        TRY(in_context(description_file(description, reference, target), "$ref \"%.200s\"", reference));
    if (*reference != '#' && (!*fragment || !fragment[1]))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Bytes rest = {0}, step;
    if (fragment[1] != '/' || !percent_decode(arena, bytes_of(fragment + 2), &rest))
        *target = NULL;
    while (*target && bytes_split(&rest, '/', &step)) {
        Bytes name = unescape_step(arena, step);
        int64_t index = 0;
        *target = (*target)->type == JSON_ARRAY && text_to_int(name.data, &index) && index >= 0
                      ? json_at(*target, (size_t)index)
                      : description_member(description, *target, name);
    }
    return *target ? ok() : UNFIT("$ref \"%.200s\" names nothing in the description", reference);
}

Result description_follow(Description *description, const Json **value) {
    for (int hops = 0; hops < REFERENCE_CHAIN_MAX; hops++) {
        TRY(description_spend(description, json_count(*value)));
        const char *reference = json_get_text(*value, "$ref");
        if (!reference)
            return ok();
        TRY(description_find(description, reference, value));
    }
    return UNFIT("a $ref leads only to more of them");
}

Result description_spend(Description *description, size_t bytes) {
    description->spent += VALUE_COST + bytes;
    description->spent_on_operation += VALUE_COST + bytes;
    if (description->spent > DESCRIPTION_COST_MAX)
        return fail(REASON_TOO_LARGE, "its operations come to more than %zu MiB; choose some with --only",
                    (size_t)(DESCRIPTION_COST_MAX / MIB));
    if (description->spent_on_operation > OPERATION_COST_MAX)
        return fail(REASON_TOO_LARGE, "with all that it refers to, it comes to more than %zu MiB",
                    (size_t)(OPERATION_COST_MAX / MIB));
    return ok();
}

char *plain_name(Arena *arena, const char *text, const char *extra) {
    char *name = text_copy(arena, text), *end = name;
    bool gap = false;
    for (; *text; text++) {
        bool plain = isalnum((unsigned char)*text) || *text == '_' || (end > name && strchr(extra, *text));
        if (plain && gap && end > name)
            *end++ = '_';
        if (plain)
            *end++ = *text;
        gap = !plain;
    }
    *end = '\0';
    return name;
}

const char *media_essence(Arena *arena, const char *type) {
    return text_lower(arena, text_before(arena, type, "; "));
}

bool media_is_json(const char *essence) {
    return text_ends_with(essence, "/json") || text_ends_with(essence, "+json");
}

bool media_is_text(const char *essence) {
    return text_starts_with(essence, "text/") || text_ends_with(essence, "xml") ||
           text_ends_with(essence, "yaml") || text_ends_with(essence, "ndjson") ||
           text_equal(essence, "application/graphql");
}
