#include "cli/import/merge.h"

#include "lib/wire/canonical.h"

enum { FINGERPRINT_DIGITS = 16 };

typedef struct {
    const char *name;
    bool described; /* by the source */
    bool fixed;     /* an edit does not stay */
    bool pinned;    /* a review of the tool's effect rests on it */
    bool split;     /* its own members are merged one by one */
} Member;

static const Member members[] = {
    {"importedFrom", .fixed = true},
    {"description", .described = true},
    {"input", .described = true, .pinned = true},
    {"inputDialect", .described = true},
    {"request", .described = true, .pinned = true, .split = true},
    {"reply", .split = true},
    {"mcp", .fixed = true, .pinned = true},
    {"url", .fixed = true},
    {"command", .fixed = true},
};

static Member member_named(const char *name) {
    for (size_t i = 0; i < COUNT(members); i++)
        if (text_equal(members[i].name, name))
            return members[i];
    return (Member){name};
}

static const char *fingerprint(Arena *arena, const Json *value) {
    Hash hash;
    if (!value || failed(canonical_hash(value, NUMBERS_AS_WRITTEN, &hash)))
        return NULL;
    return text_format(arena, "%.*s", FINGERPRINT_DIGITS, hash_hex(hash).text);
}

Json *import_fingerprints(Arena *arena, const Json *fresh) {
    Json *prints = json_new_object(arena);
    for (size_t i = 0; i < json_count(fresh); i++) {
        const char *name = fresh->items[i].key.data;
        const Json *value = json_at(fresh, i);
        if (!member_named(name).split)
            json_set_text(prints, name, fingerprint(arena, value));
        for (size_t k = 0; member_named(name).split && k < json_count(value); k++)
            json_set_text(prints, text_format(arena, "%s.%s", name, value->items[k].key.data),
                          fingerprint(arena, json_at(value, k)));
    }
    return prints;
}

typedef struct {
    Arena *arena;
    const Json *fingerprints;
    ImportMerge result;
    bool pin_moved;
} Merging;

static bool same(const Json *left, const Json *right) {
    return left && right ? json_same(left, right) : left == right;
}

static const Json *choose(Merging *merging, Member member, const char *path, const Json *present,
                          const Json *fresh) {
    if (same(present, fresh))
        return present;
    Arena *arena = merging->arena;
    bool edited = present && !member.described, moved = member.described;
    if (merging->fingerprints) {
        const char *last = json_get_text(merging->fingerprints, path);
        edited = !text_equal(last, fingerprint(arena, present));
        moved = !text_equal(last, fingerprint(arena, fresh));
    }
    merging->pin_moved |= member.pinned && (moved || member.fixed);
    if (!edited || member.fixed) {
        PUSH(arena, &merging->result.changed, path);
        return fresh;
    }
    if (moved)
        PUSH(arena, &merging->result.conflicts, path);
    return present;
}

/* In the present file's order, and then what is new. `parent` is NULL at the top. */
static Json *merge_object(Merging *merging, const Member *parent, const Json *present, const Json *fresh) {
    Arena *arena = merging->arena;
    Json *merged = json_new_object(arena);
    size_t old_count = present ? json_count(present) : 0, new_count = fresh ? json_count(fresh) : 0;
    for (size_t i = 0; i < old_count + new_count; i++) {
        bool is_new = i >= old_count;
        Bytes key = is_new ? fresh->items[i - old_count].key : present->items[i].key;
        const Json *ours = json_get_bytes(present, key), *theirs = json_get_bytes(fresh, key), *value;
        if (is_new && ours)
            continue;
        Member member = parent ? *parent : member_named(key.data);
        if (!parent && member.split && (!ours || ours->type == JSON_OBJECT)) {
            value = merge_object(merging, &member, ours, theirs);
            value = json_count(value) ? value : NULL;
        } else {
            const char *path = parent ? text_format(arena, "%s.%s", parent->name, key.data) : key.data;
            value = choose(merging, member, path, ours, theirs);
        }
        if (value)
            json_add_member(merged, key, value);
    }
    return merged;
}

ImportMerge import_merge(Arena *arena, const Json *present, const Json *fresh, const Json *fingerprints) {
    Merging merging = {arena, fingerprints};
    Json *merged = merging.result.merged = merge_object(&merging, NULL, present, fresh);
    const char *effect = json_get_text(fresh, "effect");
    if (merging.pin_moved && effect && !text_equal(effect, "read") &&
        text_equal(json_get_text(merged, "effect"), "read")) {
        json_set_text(merged, "effect", effect);
        PUSH(arena, &merging.result.changed, "effect");
        merging.result.effect_reset = true;
    }
    return merging.result;
}
