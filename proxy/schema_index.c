/* Where a `$ref` leads. A URI here is only a name for a part of the one document. */
#include "lib/base/map.h"
#include "proxy/schema_private.h"

#include <string.h>

enum { URI_MAX = 1024, SCANNED_MEMBERS_MAX = 16 };

/* A subschema with an `$id`, or the whole. */
typedef struct {
    const char *uri;
    const Json *root;
} Resource;

struct SchemaIndex {
    Arena *arena;
    const Json *root;
    SchemaDraft draft;
    Map *resources; /* by URI; NULL until the document has been read */
    Map *owners;    /* each subschema's resource */
    Map *anchors;   /* by resource and name */
    Map *dynamic;   /* by name */
    Map *members;   /* of large objects, by object and name */
};

/* Stands in a map for a name that two subschemas have. */
static Json ambiguous;

#define ADDRESS(pointer) ((Bytes){(const char *)&(pointer), sizeof(void *)})

static Bytes key_within(Arena *arena, const void *holder, Bytes name) {
    char *key = arena_alloc(arena, sizeof holder + name.size, 1);
    memcpy(key, (const void *)&holder, sizeof holder);
    memcpy(key + sizeof holder, name.data, name.size);
    return (Bytes){key, sizeof holder + name.size};
}

static void name_once(Map *map, Bytes key, const void *value) {
    map_put(map, key, map_get(map, key) ? &ambiguous : (void *)value);
}

/* The length of "scheme:", and of that with "//authority". */
static size_t scheme_size(const char *uri) {
    size_t size = strcspn(uri, ":/?");
    return uri[size] == ':' ? size + 1 : 0;
}

static size_t origin_size(const char *uri) {
    size_t size = scheme_size(uri);
    return text_starts_with(uri + size, "//") ? size + 2 + strcspn(uri + size + 2, "/?") : size;
}

static const char *without_dots(Arena *arena, const char *uri) {
    size_t origin = origin_size(uri), size = strcspn(uri + origin, "?");
    Texts kept = {0};
    for (const char *at = uri + origin, *end = at + size; at <= end;) {
        const char *step = text_before(arena, at, "/?");
        at += strlen(step) + 1;
        bool up = text_equal(step, ".."), dots = up || text_equal(step, ".");
        if (up && kept.count > 0 && (kept.count > 1 || *kept.items[0]))
            (void)POP(arena, &kept);
        if (!dots || at > end)
            PUSH(arena, &kept, dots ? "" : step);
    }
    return text_format(arena, "%.*s%s%s", (int)origin, uri, texts_join(arena, kept, "/"),
                       uri + origin + size);
}

/* RFC 3986, section 5.2, for a reference that is not empty and has no fragment. */
static const char *uri_resolve(Arena *arena, const char *base, const char *reference) {
    size_t origin = origin_size(base), kept = strcspn(base, "?");
    const char *slash = "";
    if (scheme_size(reference) > 0) {
        kept = 0;
    } else if (*reference == '/') {
        kept = reference[1] == '/' ? scheme_size(base) : origin;
    } else if (*reference != '?') {
        slash = kept == origin && origin > scheme_size(base) ? "/" : "";
        while (kept > origin && base[kept - 1] != '/')
            kept--;
    }
    return without_dots(arena, text_format(arena, "%.*s%s%s", (int)kept, base, slash, reference));
}

/* The address before the fragment. NULL if it is too long to be one. */
static const char *address_of(Arena *arena, const Resource *base, const char *reference) {
    if (strcspn(reference, "#") > URI_MAX)
        return NULL;
    AUTO_ARENA Arena *scratch = arena_new();
    const char *uri = uri_resolve(scratch, base->uri, text_before(scratch, reference, "#"));
    return strlen(uri) > URI_MAX ? NULL : text_copy(arena, uri);
}

static const Resource *note_names(SchemaIndex *index, const Json *json, const Resource *resource) {
    bool ignored = index->draft == DRAFT_7 && json_get(json, "$ref");
    const char *id = ignored ? NULL : json_get_text(json, "$id");
    if (id && *id && *id != '#') {
        Resource *own = NEW(index->arena, Resource);
        const char *uri = address_of(index->arena, resource, id);
        *own = (Resource){uri ? uri : "too-long:", json};
        if (uri && json == index->root)
            map_put(index->resources, bytes_of(uri), own);
        else if (uri)
            name_once(index->resources, bytes_of(uri), own);
        resource = own;
    }
    const char *fragment = id && index->draft == DRAFT_7 ? strchr(id, '#') : NULL;
    const char *anchor = fragment ? fragment + 1 : json_get_text(json, "$anchor");
    const char *dynamic = json_get_text(json, "$dynamicAnchor");
    if (anchor)
        name_once(index->anchors, key_within(index->arena, resource, bytes_of(anchor)), json);
    if (dynamic && !text_equal(anchor, dynamic))
        name_once(index->anchors, key_within(index->arena, resource, bytes_of(dynamic)), json);
    if (dynamic)
        name_once(index->dynamic, bytes_of(dynamic), json);
    return resource;
}

/* Only through keywords that hold schemas: an "$id" within an `enum` names nothing. */
static void read_names(SchemaIndex *index, const Json *json, const Resource *resource) {
    if (json_type(json) != JSON_OBJECT || map_get(index->owners, ADDRESS(json)))
        return;
    resource = note_names(index, json, resource);
    map_put(index->owners, ADDRESS(json), (void *)resource);
    for (size_t i = 0; i < json->count; i++) {
        const SchemaKeyword *keyword = schema_keyword(json->items[i].key, index->draft);
        const Json *value = json->items[i].value;
        if (!keyword || keyword->form < HOLDS_SCHEMA)
            continue;
        if (keyword->form <= HOLDS_ITEMS && value->type != JSON_ARRAY)
            read_names(index, value, resource);
        else
            for (size_t k = 0; k < json_count(value); k++)
                read_names(index, json_at(value, k), resource);
    }
}

SchemaIndex *schema_index_new(Arena *arena, const Json *root, SchemaDraft draft) {
    SchemaIndex *index = NEW(arena, SchemaIndex);
    *index = (SchemaIndex){arena, root, draft};
    return index;
}

static void read_document(SchemaIndex *index) {
    Map **maps[] = {&index->resources, &index->owners, &index->anchors, &index->dynamic, &index->members};
    for (size_t i = 0; i < COUNT(maps); i++)
        *maps[i] = map_new_in(index->arena);
    Resource *whole = NEW(index->arena, Resource);
    *whole = (Resource){"", index->root};
    read_names(index, index->root, whole);
}

static const Json *member_of(SchemaIndex *index, const Json *json, Bytes name) {
    int64_t position = 0;
    if (json_type(json) == JSON_ARRAY)
        return text_to_int(name.data, &position) && position >= 0 ? json_at(json, (size_t)position) : NULL;
    if (json_count(json) <= SCANNED_MEMBERS_MAX)
        return json_get_bytes(json, name);
    if (!map_get(index->members, key_within(index->arena, json, json->items[0].key)))
        for (size_t i = 0; i < json->count; i++)
            map_put(index->members, key_within(index->arena, json, json->items[i].key), json->items[i].value);
    return map_get(index->members, key_within(index->arena, json, name));
}

static const Json *follow_pointer(SchemaIndex *index, const Resource *resource, Bytes pointer) {
    const Json *json = resource->root;
    for (size_t at = 0; json && at < pointer.size;) {
        AUTO_BUFFER Buffer name = buffer_new(BUFFER_ROOMY);
        for (at++; at < pointer.size && pointer.data[at] != '/'; at++) {
            char byte = pointer.data[at];
            if (byte == '~' && at + 1 < pointer.size)
                byte = pointer.data[++at] == '1' ? '/' : '~';
            buffer_append_byte(&name, byte);
        }
        const Resource *owner = map_get(index->owners, ADDRESS(json));
        resource = owner ? owner : resource;
        json = member_of(index, json, buffer_bytes(&name));
    }
    /* It may lie under a keyword that is none of JSON Schema's, such as OpenAPI's `components`. */
    read_names(index, json, resource);
    return json;
}

Result schema_index_follow(SchemaIndex *index, const Json *from, const char *reference, bool dynamic,
                           const Json **target) {
    if (!index->resources)
        read_document(index);
    AUTO_ARENA Arena *arena = arena_new();
    const char *shown = text_printable(arena, bytes_slice(bytes_of(reference), 0, 120));
    const void *found = map_get(index->owners, ADDRESS(from));
    if (found && *reference && *reference != '#') {
        const char *uri = address_of(arena, found, reference);
        found = uri ? map_get(index->resources, bytes_of(uri)) : NULL;
    }
    if (!found)
        return fail(REASON_INVALID_REQUEST,
                    "\"%s\" is outside this schema, and none is fetched; copy it into $defs", shown);
    const char *mark = strchr(reference, '#');
    Bytes fragment = bytes_of(mark ? mark + 1 : ""), decoded;
    fragment = percent_decode(arena, fragment, &decoded) ? decoded : fragment;
    if (found == &ambiguous)
        *target = &ambiguous;
    else if (fragment.size == 0 || *fragment.data == '/')
        *target = follow_pointer(index, found, fragment);
    else
        *target = map_get(index->anchors, key_within(arena, found, fragment));
    if (!*target)
        return fail(REASON_INVALID_REQUEST, "\"%s\" names nothing in this schema", shown);
    /* With only one such anchor, the way by which a check arrives cannot change what is meant. */
    if (*target == &ambiguous || (dynamic && map_get(index->dynamic, fragment) == &ambiguous))
        return fail(REASON_INVALID_REQUEST, "\"%s\" names more than one part of this schema", shown);
    return ok();
}
