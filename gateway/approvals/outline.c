#include "gateway/approvals/outline.h"

#include "lib/base/map.h"
#include "lib/wire/schema_ref.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS_MAX = 12, NAME_SIZE_MAX = 64, PATH_SIZE_MAX = 256 };

/* Where a value stands in a tool's input. */
typedef struct {
    const char *path; /* as a display names it; NULL where none can */
    const Json *schema;
    const char *label;
    size_t rank; /* among its siblings */
    const Json *value;
    const char *name; /* a member's, as written */
    const Json *root; /* the whole schema */
} Spot;
typedef LIST(Spot) Spots;

const char *name_in_words(Arena *arena, const char *name) {
    if (!name_is_plain(name, NAME_SIZE_MAX, "_") || *name == '_')
        return name;
    char words[2 * NAME_SIZE_MAX + 1] = "", *end = words;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool starts_word = end > words && isupper(*at) && islower(at[-1]);
        if (starts_word)
            *end++ = ' ';
        *end++ = (char)(*at == '_' ? ' ' : starts_word && !isupper(at[1]) ? tolower(*at) : *at);
    }
    words[0] = (char)toupper((unsigned char)words[0]);
    return text_copy(arena, words);
}

static bool has_members(const Json *value, JsonType type) {
    return json_type(value) == type && value->count > 0;
}

/* Text that could be taken for another kind of value, or whose edges cannot be seen, is quoted. */
static const Json *leaf_text(Arena *arena, const Json *value) {
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT)
        return json_new_text(arena, "(none)");
    if (value->type != JSON_STRING)
        return json_new_bytes(arena, json_compact(arena, value));
    Bytes text = value->text;
    bool misleads = text.size == 0 || bytes_is(text, "true") || bytes_is(text, "false") ||
                    bytes_is(text, "null") || bytes_is(text, "(none)") ||
                    (bytes_trim(text).size < text.size && !memchr(text.data, '\n', text.size));
    return misleads ? json_new_bytes(arena, json_compact(arena, value)) : value;
}

/* What the display lists comes first, then what the schema requires, then the rest as it is written. */
static Spot member_spot(const Outliner *outliner, Spot parent, size_t index) {
    Arena *arena = outliner->arena;
    JsonMember member = parent.value->items[index];
    const char *name = member.key.data;
    if (member.key.size == 0 || strlen(name) < member.key.size)
        name = json_compact(arena, json_new_bytes(arena, member.key)).data;
    const Json *object = schema_of_parts(parent.root, parent.schema);
    Spot spot = {.schema = json_get_bytes(json_get(object, "properties"), member.key),
                 .root = parent.root,
                 .value = member.value,
                 .name = name};
    if (parent.path && strlen(parent.path) < PATH_SIZE_MAX && name_is_plain(name, NAME_SIZE_MAX, "_-$"))
        spot.path = text_format(arena, "%s%s%s", parent.path, *parent.path ? "." : "", name);
    size_t labels = outliner->display ? outliner->display->labels.count : 0;
    for (; spot.rank < labels; spot.rank++)
        if (text_equal(outliner->display->labels.items[spot.rank].field, spot.path)) {
            spot.label = outliner->display->labels.items[spot.rank].label;
            return spot;
        }
    const char *title = json_get_text(spot.schema, "title");
    spot.label = title ? title : name_in_words(arena, name);
    const Json *required = json_get(object, "required");
    for (size_t i = 0; i < json_count(required); i++, spot.rank++)
        if (text_equal(json_text(json_at(required, i)), name))
            return spot;
    spot.rank += index;
    return spot;
}

static Spot item_spot(Spot list, size_t index) {
    return (Spot){list.path, json_get(schema_of_parts(list.root, list.schema), "items"),
                  .value = json_at(list.value, index), .root = list.root};
}

static int by_rank(const void *left, const void *right) {
    const Spot *one = left, *other = right;
    return one->rank == other->rank ? strcmp(one->label, other->label) : one->rank < other->rank ? -1 : 1;
}

/* Puts siblings in order. Those with the same label get their names too, so that none can pose as another. */
static void arrange(Arena *arena, Spots spots) {
    if (spots.count < 2)
        return;
    qsort(spots.items, spots.count, sizeof(Spot), by_rank);
    AUTO_ARENA Arena *scratch = arena_new();
    Map *last = map_new_in(scratch), *shared = map_new_in(scratch);
    for (Spot *spot = spots.items; spot < spots.items + spots.count; spot++)
        if (map_put(last, bytes_of(spot->label), spot))
            map_put(shared, bytes_of(spot->label), spot);
    for (Spot *spot = spots.items; spot < spots.items + spots.count; spot++)
        if (map_get(shared, bytes_of(spot->label)))
            spot->label = text_format(arena, "%s (%s)", spot->label, spot->name);
}

/* A row's values, with nested objects spread out. False if it holds a list or would not fit a table. */
static bool spread_row(const Outliner *outliner, Spot row, Spots *cells) {
    for (size_t i = 0; i < row.value->count; i++) {
        Spot cell = member_spot(outliner, row, i);
        if (!cell.path || has_members(cell.value, JSON_ARRAY) || cells->count == COLUMNS_MAX)
            return false;
        if (row.label) {
            cell.label = text_format(outliner->arena, "%s: %s", row.label, cell.label);
            cell.name = text_format(outliner->arena, "%s.%s", row.name, cell.name);
            cell.rank = row.rank;
        }
        if (!has_members(cell.value, JSON_OBJECT))
            PUSH(outliner->arena, cells, cell);
        else if (!spread_row(outliner, cell, cells))
            return false;
    }
    return true;
}

static const Spot *spot_at(Spots spots, const char *path) {
    for (size_t i = 0; i < spots.count; i++)
        if (text_equal(spots.items[i].path, path))
            return &spots.items[i];
    return NULL;
}

/* The cells of one row of a list, in a scratch arena; false if it cannot be a table's. */
static bool read_row(const Outliner *outliner, Arena *scratch, Spot list, size_t index, Spots *cells) {
    Spot row = item_spot(list, index);
    return has_members(row.value, JSON_OBJECT) &&
           spread_row(&(Outliner){scratch, outliner->display}, row, cells);
}

/* None, unless the list is one of rows that fit a table. */
static Spots find_columns(const Outliner *outliner, Spot list) {
    Spots columns = {0};
    for (size_t i = 0; i < list.value->count && (int64_t)i <= outliner->room; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Spots cells = {0};
        if (!read_row(outliner, scratch, list, i, &cells))
            return (Spots){0};
        for (const Spot *cell = cells.items; cell < cells.items + cells.count; cell++)
            if (!spot_at(columns, cell->path))
                PUSH(outliner->arena, &columns,
                     (Spot){text_copy(outliner->arena, cell->path),
                            .label = text_copy(outliner->arena, cell->label), .rank = cell->rank,
                            .value = cell->value, .name = text_copy(outliner->arena, cell->name)});
        if (columns.count > COLUMNS_MAX)
            return (Spots){0};
    }
    arrange(outliner->arena, columns);
    return columns;
}

static void add_table(Outliner *outliner, Json *field, Spot list, Spots columns) {
    Json *headings = json_set_array(field, "columns"), *rows = json_set_array(field, "rows");
    for (size_t k = 0; k < columns.count; k++) {
        Json *heading = json_append_object(headings);
        json_set_text(heading, "label", columns.items[k].label);
        if (json_type(columns.items[k].value) == JSON_NUMBER)
            json_set_bool(heading, "numeric", true);
    }
    const Json *blank = json_new_text(outliner->arena, "");
    for (size_t i = 0; i < list.value->count && (outliner->room -= (int64_t)columns.count) >= 0; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Spots cells = {0};
        read_row(outliner, scratch, list, i, &cells);
        Json *row = json_new_array(outliner->arena);
        for (size_t k = 0; k < columns.count; k++) {
            const Spot *cell = spot_at(cells, columns.items[k].path);
            json_append(row, cell ? leaf_text(outliner->arena, cell->value) : blank);
        }
        json_append(rows, row);
    }
}

static Json *add_field(Outliner *outliner, Json *fields, const char *label) {
    Json *field = --outliner->room >= 0 ? json_append_object(fields) : json_new_object(outliner->arena);
    json_set_text(field, "label", label);
    return field;
}

static void add_spot(Outliner *outliner, Json *fields, Spot spot);

static void add_members(Outliner *outliner, Json *fields, Spot object) {
    Spots members = {0};
    for (size_t i = 0; i < json_count(object.value) && (int64_t)i <= outliner->room; i++)
        PUSH(outliner->arena, &members, member_spot(outliner, object, i));
    arrange(outliner->arena, members);
    for (size_t i = 0; i < members.count && outliner->room >= 0; i++)
        add_spot(outliner, fields, members.items[i]);
}

static void add_list(Outliner *outliner, Json *field, Spot list) {
    Spots columns = find_columns(outliner, list);
    if (columns.count > 0) {
        add_table(outliner, field, list, columns);
        return;
    }
    Json *fields = json_set_array(field, "fields");
    for (size_t i = 0; i < list.value->count && outliner->room >= 0; i++) {
        Spot item = item_spot(list, i);
        item.label = text_format(outliner->arena, "%zu", i + 1);
        add_spot(outliner, fields, item);
    }
}

static void add_spot(Outliner *outliner, Json *fields, Spot spot) {
    Json *field = add_field(outliner, fields, spot.label);
    if (has_members(spot.value, JSON_OBJECT))
        add_members(outliner, json_set_array(field, "fields"), spot);
    else if (has_members(spot.value, JSON_ARRAY))
        add_list(outliner, field, spot);
    else
        json_set(field, "value", leaf_text(outliner->arena, spot.value));
}

void outline_members(Outliner *outliner, Json *fields, const Json *object, const Json *schema) {
    add_members(outliner, fields, (Spot){"", schema, .value = object, .root = schema});
}

void outline_value(Outliner *outliner, Json *fields, const char *label, const Json *value) {
    if (value)
        add_spot(outliner, fields, (Spot){"", .label = label, .value = value});
}

Json *outline_group(Outliner *outliner, Json *fields, const char *label) {
    return json_set_array(add_field(outliner, fields, label), "fields");
}

void outline_fingerprint(Outliner *outliner, Json *fields, Bytes bytes) {
    Arena *arena = outliner->arena;
    outline_value(outliner, fields, "Size",
                  json_new_text(arena, text_format(arena, "%zu bytes", bytes.size)));
    outline_value(outliner, fields, "Hash", json_new_text(arena, hash_text(hash_of(bytes)).text));
}

void outline_bytes(Outliner *outliner, Json *fields, const char *label, Bytes bytes, size_t excerpt_max) {
    Arena *arena = outliner->arena;
    if (utf8_valid(bytes) && !bytes_contains(bytes, BYTES("\0"))) {
        outline_value(outliner, fields, label, json_new_bytes(arena, bytes));
        return;
    }
    Json *group = outline_group(outliner, fields, label);
    outline_fingerprint(outliner, group, bytes);
    if (excerpt_max > 0)
        outline_value(outliner, group, bytes.size > excerpt_max ? "Only its start, as text" : "As text",
                      json_new_text(arena, text_printable(arena, bytes_slice(bytes, 0, excerpt_max))));
}
