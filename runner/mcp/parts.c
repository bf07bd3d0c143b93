#include "runner/mcp/parts.h"

#include "runner/mcp/excerpt.h"

#define KEPT_BYTES_MAX ((size_t)(32 * MIB))

typedef struct {
    Arena *arena;
    Bytes text;
} Part;

static Bytes key_of(Arena *arena, const char *op_id, const char *name) {
    return bytes_of(text_format(arena, "%s %s", op_id, name));
}

static void drop(KeptParts *parts, Part *part) {
    if (!part)
        return;
    parts->bytes -= part->text.size;
    arena_free(part->arena);
}

void parts_keep(KeptParts *parts, const char *op_id, const char *name, Bytes text) {
    if (!parts->by_name)
        parts->by_name = map_new();
    for (MapCursor at = {0}; parts->bytes + text.size > KEPT_BYTES_MAX && map_next(parts->by_name, &at);)
        drop(parts, map_remove(parts->by_name, at.key));
    Arena *arena = arena_new();
    Part *part = NEW(arena, Part);
    *part = (Part){arena, bytes_copy(arena, text)};
    parts->bytes += text.size;
    drop(parts, map_put(parts->by_name, key_of(arena, op_id, name), part));
}

Result parts_read(const KeptParts *parts, Arena *arena, const char *op_id, const char *name, int64_t offset,
                  int64_t room, Json **page) {
    const Part *part = parts->by_name ? map_get(parts->by_name, key_of(arena, op_id, name)) : NULL;
    if (!part)
        return fail(REASON_NOT_FOUND,
                    "This server keeps no part \"%.100s\" of that call: it was not shortened, or newer "
                    "results have taken its place.",
                    name);
    Bytes rest = bytes_slice(part->text, (size_t)offset, SIZE_MAX);
    Bytes shown = excerpt_head(rest, room);
    *page = json_new_object(arena);
    json_set_bytes(*page, "text", shown);
    json_set_int(*page, "size", (int64_t)part->text.size);
    if (shown.size < rest.size)
        json_set_int(*page, "nextOffset", offset + (int64_t)shown.size);
    return ok();
}

void parts_save(const KeptParts *parts, Json *saved) {
    for (MapCursor at = {0}; parts->by_name && map_next(parts->by_name, &at);)
        json_add_member(saved, at.key, json_new_bytes(saved->arena, ((Part *)at.value)->text));
}

void parts_restore(KeptParts *parts, const Json *saved) {
    AUTO_ARENA Arena *arena = arena_new();
    for (size_t i = 0; i < json_count(saved); i++) {
        Bytes name = saved->items[i].key, op_id;
        if (bytes_split(&name, ' ', &op_id))
            parts_keep(parts, text_from(arena, op_id), text_from(arena, name),
                       json_bytes(saved->items[i].value));
    }
}

void parts_free(KeptParts *parts) {
    for (MapCursor at = {0}; parts->by_name && map_next(parts->by_name, &at);)
        drop(parts, at.value);
    map_free(parts->by_name);
    *parts = (KeptParts){0};
}
