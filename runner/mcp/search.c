#include "runner/mcp/search.h"

#include "runner/mcp/arguments.h"
#include "runner/mcp/excerpt.h"

enum {
    NAMES_LISTED_MAX = 30,
    TOPICS = 60,
    MATCHES_SHOWN = 10,
    SCHEMAS_SHOWN = 3,
    BRIEF_BYTES = 240,
    DESCRIPTION_BYTES = 1500,
    KEY_BYTES = 200,
    NOTE_BYTES = 2 * KIB, /* for what an answer has beside its tools, a path among it */
};

typedef struct {
    const char *query;
    const char *tool;
    const char *path;
    int64_t offset;
} SearchArguments;

const Shape search_shape = SHAPE(
    SearchArguments,
    {TEXT_FIELD("query", SearchArguments, query), .max = 1000,
     .help = "A few words for what you want to do, such as \"create an issue\". Without it, all are listed."},
    {TEXT_FIELD("tool", SearchArguments, tool), .max = 200,
     .help = "In place of query: the name of one tool, to get its schema."},
    {TEXT_FIELD("path", SearchArguments, path), .max = 200,
     .help = "With tool: a JSON pointer to a part that was shortened, such as /input/properties/body."},
    {INT_FIELD("offset", SearchArguments, offset), .help = "Where to go on, as an earlier answer said."});

const char *search_describe(Arena *arena, const ToolIndex *index) {
    ToolEntries all = tool_index_search(index, arena, "");
    Texts names = {0};
    for (size_t i = 0; all.count <= NAMES_LISTED_MAX && i < all.count; i++)
        PUSH(arena, &names, json_get_text(all.items[i], "name"));
    return text_format(
        arena,
        "Find a tool among the %zu that are not listed here. Gives the best matches, with the schema of "
        "their input; then call one through tool_call. Search before you decide that something cannot be "
        "done. %s: %s.",
        all.count, names.count ? "They are" : "Common words in their names",
        texts_join(arena, names.count ? names : tool_index_topics(index, arena, TOPICS), ", "));
}

/* How much of a value is kept. */
typedef struct {
    int depth;
    size_t width;
    int64_t text;
} Detail;

/* Explanations go first, then what lies deep. The last fits any room that is given here. */
static const Detail details[] = {
    {JSON_DEPTH_MAX, SIZE_MAX, INT64_MAX},
    {JSON_DEPTH_MAX, 200, 400},
    {JSON_DEPTH_MAX, 100, 160},
    {7, 100, 100},
    {5, 100, 100},
    {4, 100, 80},
    {3, 100, 80},
    {3, 40, 60},
    {2, 100, 60},
    {1, 100, 60},
    {1, 20, 60},
    {1, 4, 60},
};

static Json *abridge_text(Arena *arena, Bytes text, size_t offset, int64_t room, bool *cut) {
    Bytes rest = bytes_slice(text, offset, SIZE_MAX),
          head = excerpt_cost(rest) <= room ? rest : excerpt_head(rest, room);
    if (head.size == rest.size)
        return json_new_bytes(arena, rest);
    *cut = true;
    return json_new_text(
        arena, text_format(arena, "%.*s(more at offset %zu)", BYTES_FORMAT(head), offset + head.size));
}

static Json *abridge(Arena *arena, const Json *value, size_t offset, Detail detail, bool *cut) {
    if (value->type == JSON_STRING || (value->type == JSON_NUMBER && value->text.size > KEY_BYTES))
        return abridge_text(arena, value->text, offset, detail.text, cut);
    if (json_count(value) == 0)
        return json_clone(arena, value);
    if (detail.depth-- == 0) {
        *cut = true;
        return json_new_text(arena, "(omitted)");
    }
    bool is_array = value->type == JSON_ARRAY;
    Json *kept = is_array ? json_new_array(arena) : json_new_object(arena);
    for (size_t i = offset; i < value->count; i++) {
        bool full = i - offset == detail.width;
        Json *part =
            full ? json_new_text(arena, text_format(arena, "(%zu more at offset %zu)", value->count - i, i))
                 : abridge(arena, value->items[i].value, 0, detail, cut);
        if (is_array)
            json_append(kept, part);
        else
            json_add_member(
                kept, full ? BYTES("...") : abridge_text(arena, value->items[i].key, 0, KEY_BYTES, cut)->text,
                part);
        *cut |= full;
        if (full)
            break;
    }
    return kept;
}

static Json *fitted(Arena *arena, const Json *value, size_t offset, size_t room, bool *cut) {
    if (value->type == JSON_STRING)
        return abridge_text(arena, value->text, offset, (int64_t)room, cut);
    for (size_t i = 0;; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *kept = abridge(scratch, value, offset, details[i], cut);
        if (json_compact(scratch, kept).size <= room || i + 1 == COUNT(details))
            return json_clone(arena, kept);
    }
}

static Json *heading(Arena *arena, const Json *tool, int64_t description_room, bool *cut) {
    Json *entry =
        JSON_OF(arena, {"name", json_get_text(tool, "name")}, {"effect", json_get_text(tool, "effect")},
                {"note", json_get(tool, "profile") ? "An HTTP profile: use it with http_request." : NULL});
    if (json_get_text(tool, "description"))
        json_set(entry, "description",
                 abridge_text(arena, json_get(tool, "description")->text, 0, description_room, cut));
    return entry;
}

/* An HTTP profile has its methods and paths in place of an input. */
static const char *usage_of(const Json *tool) {
    return json_get(tool, "profile") ? "profile" : "input";
}

static Json *in_full(Arena *arena, const Json *tool, size_t room, bool *cut) {
    Json *entry = heading(arena, tool, DESCRIPTION_BYTES, cut);
    if (json_get(tool, usage_of(tool)))
        json_set(entry, usage_of(tool),
                 fitted(arena, json_get(tool, usage_of(tool)), 0, room - json_compact(arena, entry).size - 16,
                        cut));
    return entry;
}

static Result show_tool(Arena *arena, const ToolIndex *index, const SearchArguments *asked, Json *answer) {
    const Json *tool = tool_index_get(index, asked->tool);
    if (!tool) {
        ToolEntries near = tool_index_search(index, arena, asked->tool);
        return fail(REASON_NOT_FOUND, "No tool is named \"%.100s\"; %s%s.", asked->tool,
                    near.count ? "the nearest is " : "search with query",
                    near.count ? json_get_text(near.items[0], "name") : "");
    }
    const Json *part = asked->path ? json_find(tool, asked->path) : NULL;
    if (asked->path ? !part : asked->offset > 0)
        return fail(REASON_INVALID_REQUEST, "path must name a part of %s, such as /%s or /description.",
                    asked->tool, usage_of(tool));
    bool cut = false;
    if (part)
        json_set(answer, "part",
                 fitted(arena, part, (size_t)asked->offset, SEARCH_ANSWER_MAX - NOTE_BYTES, &cut));
    else
        json_set(answer, "tool", in_full(arena, tool, SEARCH_ANSWER_MAX - NOTE_BYTES, &cut));
    if (cut)
        json_set_text(
            answer, "note",
            text_format(arena,
                        "This is shortened. To read a part, ask again with a path such as \"%s/NAME\", "
                        "and with the offset if it names one.",
                        asked->path ? asked->path : "/input/properties"));
    return ok();
}

static void show_matches(Arena *arena, const ToolIndex *index, const SearchArguments *asked, Json *answer) {
    ToolEntries found = tool_index_search(index, arena, asked->query ? asked->query : "");
    json_set_int(answer, "matches", (int64_t)found.count);
    Json *tools = json_set_array(answer, "tools");
    size_t first = (size_t)asked->offset, room = SEARCH_ANSWER_MAX - NOTE_BYTES;
    for (size_t i = first; i < found.count && i - first < MATCHES_SHOWN; i++) {
        Json *brief = heading(arena, found.items[i], BRIEF_BYTES, &(bool){0});
        room -= json_compact(arena, brief).size + 1;
        json_append(tools, brief);
    }
    /* The best always has its schema, and the next ones have theirs if they fit whole. */
    for (size_t i = 0; asked->query && first == 0 && i < tools->count && i < SCHEMAS_SHOWN; i++) {
        bool cut = false;
        size_t own = room + json_compact(arena, json_at(tools, i)).size;
        Json *entry = in_full(arena, found.items[i], i == 0 ? own : SEARCH_ANSWER_MAX, &cut);
        size_t size = json_compact(arena, entry).size;
        if (i > 0 && (cut || size > own))
            break;
        tools->items[i].value = entry;
        room = size < own ? own - size : 0;
    }
    if (first + tools->count < found.count)
        json_set_int(answer, "nextOffset", (int64_t)(first + tools->count));
    json_set_text(
        answer, "note",
        found.count
            ? "Call one with tool_call: {\"tool\": NAME, \"input\": {...}}. If its input is missing or "
              "shortened here, first ask " MCP_SEARCH_TOOL " with {\"tool\": NAME}."
            : "No tool has these words. Try others, or leave out query to list them all.");
}

Result search_answer(Arena *arena, const ToolIndex *index, const Json *arguments, Json **answer) {
    SearchArguments asked;
    TRY(shape_decode(arena, &search_shape, arguments_for_shape(arena, &search_shape, arguments), &asked));
    if (asked.path && !asked.tool)
        return fail(REASON_INVALID_REQUEST, "path goes with tool.");
    *answer = json_new_object(arena);
    if (asked.tool)
        return show_tool(arena, index, &asked, *answer);
    show_matches(arena, index, &asked, *answer);
    return ok();
}
