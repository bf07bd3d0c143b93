#include "runner/mcp/sizing.h"

#include "lib/wire/workspace.h"
#include "runner/mcp/content.h"
#include "runner/mcp/excerpt.h"
#include "runner/mcp/server.h"

#include <inttypes.h>
#include <string.h>

enum {
    COUNTED_LINES_FACTOR = 4, /* times the room, for a model that has said how many lines it wants */
    BASE64_DIVISOR = 8,       /* base64 is dear in tokens, and tells a model little */
    MEMBER_ROOM_MIN = 256,
};

#define NOTE(sizing, ...) PUSH((sizing)->arena, (sizing)->notes, text_format((sizing)->arena, __VA_ARGS__))

static bool is_read(const Op *op) {
    return op && OP_TAKES(op_spec(op->kind), start_line);
}

static bool is_listing(const Op *op) {
    return op && op->path_is_folder;
}

static Bytes request_with(const Sizing *sizing, const Json *args) {
    Op op = *sizing->asked;
    op.args = (Json *)args;
    return op_request(sizing->arena, &op);
}

static int64_t read_room(const Sizing *sizing) {
    return sizing->room * (sizing->asked->line_count ? COUNTED_LINES_FACTOR : 1);
}

/* An image can be shown only whole. The name is only a guess: the result is shortened by what it holds. */
static bool may_be_image(Arena *arena, const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && texts_contain(TEXTS(".png", ".jpg", ".jpeg"), text_lower(arena, dot));
}

Bytes sizing_request(const Sizing *sizing) {
    const Op *op = sizing->asked;
    if (!sizing->room || !is_read(op) || op->max_output_bytes || may_be_image(sizing->arena, op->path))
        return (Bytes){0};
    Json *args = json_clone_top(sizing->arena, op->args);
    json_set_int(args, "maxBytes", read_room(sizing));
    if (!op->line_count) /* more than can fit, so that the page ends with a whole line */
        json_set_int(args, "lineCount", sizing->room + 1);
    return request_with(sizing, args);
}

/* Reads */

/* Well-formed UTF-8 stays, and each other byte is taken as ISO 8859-1. */
static Bytes as_legible(Arena *arena, Bytes raw) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    for (size_t at = 0; at < raw.size;) {
        uint32_t code_point = 0;
        size_t size = utf8_decode(bytes_slice(raw, at, 4), &code_point);
        char encoded[4];
        buffer_append(&text,
                      (Bytes){encoded, utf8_encode(size ? code_point : (uint8_t)raw.data[at], encoded)});
        at += size ? size : 1;
    }
    return buffer_take(&text, arena);
}

/* Makes the result say that it holds only the first `kept` bytes of the page that was read. */
static void read_keep(Json *read, Bytes page, size_t kept) {
    if (kept == page.size)
        return;
    bool to_end = !json_get(read, "nextOffset");
    int64_t end = json_int_or(json_get(read, to_end ? "size" : "nextOffset"), 0);
    int64_t line = json_int_or(json_get(read, to_end ? "totalLines" : "nextLine"), 0);
    json_set_bool(read, "truncated", true);
    json_set_int(read, "nextOffset", end - (int64_t)(page.size - kept));
    json_remove(read, "nextLine");
    if (!line || !kept || page.data[kept - 1] != '\n')
        return;
    for (size_t at = kept; at < page.size - to_end; at++)
        line -= page.data[at] == '\n';
    json_set_int(read, "nextLine", line);
}

/* Text that is dear in JSON is cut again. A log's page is not, since masks may have changed its length. */
static Bytes read_head(const Sizing *sizing, Bytes page) {
    const char *path = sizing->asked->path;
    bool whole = workspace_area(path) == AREA_LOGS && !may_be_image(sizing->arena, path);
    return whole ? page : excerpt_head(page, read_room(sizing) * 3 / 2);
}

static void shorten_read(const Sizing *sizing, Json *read) {
    Arena *arena = sizing->arena;
    Bytes text = json_bytes(json_get(read, "content")), raw;
    Bytes encoded = json_bytes(json_get(read, "contentBase64"));
    size_t base64_max = (size_t)sizing->room / BASE64_DIVISOR;
    if (content_is_image(arena, read))
        return;
    if (text.data) {
        Bytes head = read_head(sizing, text);
        json_set_bytes(read, "content", head);
        read_keep(read, text, head.size);
    } else if (!encoded.data || !base64_decode(arena, encoded, &raw)) {
        return;
    } else if (bytes_contains(raw, BYTES("\0"))) {
        Bytes head = bytes_slice(raw, 0, base64_max);
        json_set_text(read, "contentBase64", base64_encode(arena, head));
        read_keep(read, raw, head.size);
        if (bytes_starts_with(raw, "\xff\xfe") || bytes_starts_with(raw, "\xfe\xff"))
            NOTE(sizing, "The file is UTF-16, so read it with a program.");
        else if (json_truth(json_get(read, "truncated")))
            NOTE(sizing, "This is not text, so look at it with a program. With maxBytes you get that many "
                         "bytes, and see a PNG or JPEG that fits them.");
    } else {
        Bytes head = read_head(sizing, raw);
        json_set_bytes(read, "content", as_legible(arena, head));
        read_keep(read, raw, head.size);
        if (raw.size > base64_max)
            json_remove(read, "contentBase64");
        NOTE(sizing, "The file is not UTF-8, and content shows it as ISO 8859-1. With maxBytes you get its "
                     "exact bytes in base64.");
    }
    if (!json_truth(json_get(read, "truncated")))
        return;
    bool by_line = json_get(read, "nextLine") != NULL;
    NOTE(sizing,
         "This is a part of the file. To go on, call artifact_read with %s %" PRId64
         ". lineCount or maxBytes gives more at once.",
         by_line ? "startLine" : "offset",
         json_int_or(json_get(read, by_line ? "nextLine" : "nextOffset"), 0));
}

/* Listings */

static int64_t size_of(Arena *arena, const Json *value) {
    return (int64_t)json_compact(arena, value).size;
}

static bool listing_fits(const Sizing *sizing, const Json *listing) {
    return size_of(sizing->arena, json_get(listing, "entries")) <= sizing->room;
}

Bytes sizing_shallow_listing(const Sizing *sizing, const Json *line) {
    const Op *op = sizing->asked;
    const Json *listing = json_get(line, "result");
    if (!sizing->room || !is_listing(op) || op->depth || op->cursor || !json_get(listing, "entries") ||
        json_get(line, "approvalId") || listing_fits(sizing, listing))
        return (Bytes){0};
    Json *args = json_clone_top(sizing->arena, op->args);
    json_set_int(args, "depth", *op->path ? 1 : 2);
    return request_with(sizing, args);
}

static void shorten_listing(const Sizing *sizing, Json *listing) {
    const Op *op = sizing->asked;
    const Json *all = json_get(listing, "entries");
    int64_t depth = op->depth;
    if (!depth && json_find(all, "/0/kind")) {
        depth = *op->path ? 1 : 2;
        NOTE(sizing, "There are too many files to list at once, so this is only the top. To look into a "
                     "folder, call artifact_list with its path.");
    }
    if (!all || listing_fits(sizing, listing))
        return;
    Json *shown = json_set_array(listing, "entries");
    for (int64_t left = sizing->room; left > 0 && json_count(shown) < json_count(all);) {
        Json *entry = json_at(all, json_count(shown));
        json_remove(entry, "contentHash");
        json_append(shown, entry);
        left -= size_of(sizing->arena, entry);
    }
    /* As the shell makes a cursor: the last path, with a slash if it is a folder's. */
    const Json *last = json_at(shown, json_count(shown) - 1);
    if (json_count(shown) < json_count(all) && json_get_text(last, "path"))
        json_set_text(listing, "nextCursor",
                      text_format(sizing->arena, "%s%s", json_get_text(last, "path"),
                                  text_equal(json_get_text(last, "kind"), "folder") ? "/" : ""));
    NOTE(sizing, "Hashes are left out of a long listing.");
    if (json_get_text(listing, "nextCursor"))
        NOTE(sizing, "To go on, call artifact_list with the same path, %sand cursor set to nextCursor.",
             depth ? text_format(sizing->arena, "depth %" PRId64 ", ", depth) : "");
}

/* Programs' output, replies and pages */

typedef struct {
    const char *name;
    Bytes text; /* a string's content, or any other value's JSON */
    int64_t cost;
} Member;
typedef LIST(Member) Members;

static Members members_of(Arena *arena, const Json *result) {
    Members members = {0};
    for (size_t i = 0; i < json_count(result); i++) {
        const JsonMember *member = &result->items[i];
        if (texts_contain(TEXTS("images", "unfinished"), member->key.data)) /* content.c shows these */
            continue;
        Bytes text =
            member->value->type == JSON_STRING ? member->value->text : json_compact(arena, member->value);
        PUSH(arena, &members, (Member){member->key.data, text, excerpt_cost(text)});
    }
    return members;
}

/* The most that any one may have, so that the short ones stay whole and the long ones share the rest. */
static int64_t fair_share(Members members, int64_t room) {
    int64_t share = room;
    for (; share > MEMBER_ROOM_MIN; share -= share / 16) {
        int64_t total = 0;
        for (size_t i = 0; i < members.count; i++)
            total += members.items[i].cost < share ? members.items[i].cost : share;
        if (total <= room)
            break;
    }
    return share;
}

static void shorten_members(const Sizing *sizing, const char *id, Json *result) {
    Members members = members_of(sizing->arena, result);
    int64_t share = fair_share(members, sizing->room);
    for (size_t i = 0; i < members.count; i++) {
        const Member *member = &members.items[i];
        if (member->cost <= share)
            continue;
        size_t head = 0;
        Bytes ends = excerpt_ends(sizing->arena, member->text, share, &head);
        parts_keep(sizing->parts, id, member->name, member->text);
        json_set_bytes(result, member->name, ends);
        json_set_bool(result, text_format(sizing->arena, "%sTruncated", member->name), true);
        NOTE(sizing,
             "%s has %zu bytes, of which this is the start and the end. For the rest, call " MCP_WAIT_TOOL
             " with {\"id\":\"%s\",\"part\":\"%s\",\"offset\":%zu}.",
             member->name, member->text.size, id, member->name, head);
    }
}

void sizing_shorten(const Sizing *sizing, const Json *line) {
    const Op *op = sizing->asked;
    Json *result = json_get(line, "result");
    if (!sizing->room || json_type(result) != JSON_OBJECT)
        return;
    Texts streams = TEXTS("stdout", "stderr");
    for (size_t i = 0; i < streams.count; i++) {
        const char *name = streams.items[i], *artifact = result_artifact(line, name);
        if (artifact && json_truth(json_get(result, text_format(sizing->arena, "%sTruncated", name))))
            NOTE(sizing,
                 "%s is past maxOutputBytes. To search or read all of it, copy it to a file: artifact_write "
                 "with {\"path\":\"logs/%s.txt\",\"contentRef\":\"%s\"}.",
                 name, name, artifact);
    }
    if (op && op->max_output_bytes)
        return;
    if (is_read(op))
        shorten_read(sizing, result);
    else if (is_listing(op))
        shorten_listing(sizing, result);
    else
        shorten_members(sizing, json_get_text(line, "id"), result);
}
