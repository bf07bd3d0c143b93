/* What changes between two publications, field by field and rule by rule. */
#include "cli/config/bundle.h"
#include "lib/base/map.h"

static void compare(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                    Json *changes);

static void compare_members(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                            Json *changes) {
    Map *former = map_new_in(arena);
    for (size_t i = 0; before && i < before->count; i++)
        map_put(former, before->items[i].key, json_at(before, i));
    for (size_t i = 0; after && i < after->count; i++) {
        Bytes key = after->items[i].key;
        compare(arena, text_format(arena, "%s.%s", path, key.data), map_remove(former, key),
                json_at(after, i), depth, changes);
    }
    for (MapCursor at = {0}; map_next(former, &at);)
        compare(arena, text_format(arena, "%s.%.*s", path, BYTES_FORMAT(at.key)), at.value, NULL, depth,
                changes);
}

static void compare(Arena *arena, const char *path, const Json *before, const Json *after, int depth,
                    Json *changes) {
    if (json_type(before) == JSON_OBJECT && json_type(after) == JSON_OBJECT && depth > 0) {
        compare_members(arena, path, before, after, depth - 1, changes);
    } else if ((before || after) && !(before && after && json_same(before, after))) {
        Json *change = json_append_object(changes);
        json_set_text(change, "path", path);
        json_set(change, "from", before);
        json_set(change, "to", after);
    }
}

Json *bundle_settings(Arena *arena, const Bundle *bundle) {

    Json *settings =
        bundle->manifest.document ? json_clone(arena, bundle->manifest.document) : json_new_object(arena);
    for (const char *const *field = manifest_filled_fields; *field; field++)
        json_remove(settings, *field);
    return settings;
}

static Json *rules_by_id(Arena *arena, const Bundle *bundle) {
    const Json *rules = json_get(bundle->policy, "rules");
    Json *by_id = json_new_object(arena);
    for (size_t i = 0; i < json_count(rules); i++)
        json_add_member(by_id, json_bytes(json_get(json_at(rules, i), "id")), json_at(rules, i));
    return by_id;
}

Json *bundle_difference(Arena *arena, const Bundle *before, const Bundle *after) {
    enum { DEPTH = 2 };
    Json *changes = json_new_array(arena);
    compare_members(arena, "manifest", bundle_settings(arena, before), bundle_settings(arena, after), DEPTH,
                    changes);
    compare_members(arena, "rules", rules_by_id(arena, before), rules_by_id(arena, after), DEPTH, changes);
    compare(arena, "tests", json_get(before->policy, "tests"), json_get(after->policy, "tests"), 0, changes);
    compare_members(arena, "tools", before->tools, after->tools, DEPTH, changes);
    return changes;
}

const char *difference_text(Arena *arena, const Json *changes) {
    static const char *const sides[][2] = {{"from", "-"}, {"to", "+"}};
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < json_count(changes); i++)
        for (size_t k = 0; k < COUNT(sides); k++) {
            const Json *change = json_at(changes, i), *value = json_get(change, sides[k][0]);
            if (value)
                buffer_printf(&text, "\n  %s %s: %s", sides[k][1], json_get_text(change, "path"),
                              json_compact(arena, value).data);
        }
    return text_from(arena, buffer_bytes(&text));
}
