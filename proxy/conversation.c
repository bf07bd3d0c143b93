#include "proxy/conversation.h"

#include "lib/base/map.h"

enum { NAME_MAX_SIZE = 64, GIST_MAX = 160 };

/* Whether the member holds what is said, and so needs no label. */
static bool is_spoken(Bytes key) {
    return bytes_is(key, "text") || bytes_is(key, "content") || bytes_is(key, "output");
}

static const Json *messages_of(const Json *body) {
    const Json *messages = json_get(body, "messages") ? json_get(body, "messages") : json_get(body, "input");
    return json_type(messages) == JSON_ARRAY ? messages : NULL;
}

/* Only the few values that such a mark can have, so that nothing can be hidden in one. */
static bool is_cache_mark(JsonMember member) {
    if (!bytes_is(member.key, "cache_control"))
        return false;
    const char *ttl = json_get_text(member.value, "ttl");
    size_t members = text_equal(ttl, "5m") || text_equal(ttl, "1h") ? 2 : 1;
    return text_equal(json_get_text(member.value, "type"), "ephemeral") && member.value->count == members;
}

static void hash_sized(Hasher *hasher, Bytes bytes) {
    hasher_add(hasher, (Bytes){(const char *)&bytes.size, sizeof bytes.size});
    if (bytes.size > 0)
        hasher_add(hasher, bytes);
}

static void hash_value(Hasher *hasher, const Json *value) {
    hash_sized(hasher, bytes_of(json_truth(value) ? "true" : json_type_name(value->type)));
    if (value->type == JSON_STRING || value->type == JSON_NUMBER || value->type == JSON_ENCODED)
        hash_sized(hasher, value->text);
    for (size_t i = 0; i < json_count(value); i++) {
        if (is_cache_mark(value->items[i]))
            continue;
        hasher_add(hasher, BYTES(","));
        hash_sized(hasher, value->items[i].key);
        hash_value(hasher, value->items[i].value);
    }
    hasher_add(hasher, BYTES("."));
}

static void add_part(Arena *arena, Conversation *conversation, ConversationPart part, Bytes key) {
    Hasher hasher = hasher_new();
    hash_sized(&hasher, key);
    hash_value(&hasher, part.value);
    part.hash = hasher_finish(&hasher);
    PUSH(arena, &conversation->parts, part);
}

static const char *message_name(const Json *message) {
    const char *role = json_get_text(message, "role"), *name = role ? role : json_get_text(message, "type");
    return name && name_is_plain(name, NAME_MAX_SIZE, "_") ? name : "message";
}

Conversation conversation_read(Arena *arena, const Json *body) {
    const Json *messages = messages_of(body);
    Conversation conversation = {.model = json_get_text(body, "model"), .messages = json_count(messages)};
    for (size_t i = 0; i < json_count(body); i++) {
        JsonMember member = body->items[i];
        if (member.value != messages)
            add_part(arena, &conversation,
                     (ConversationPart){text_printable(arena, member.key), .value = member.value},
                     member.key);
    }
    for (size_t i = 0; i < conversation.messages; i++)
        add_part(arena, &conversation,
                 (ConversationPart){message_name(json_at(messages, i)), i + 1, json_at(messages, i)},
                 (Bytes){0});
    return conversation;
}

/* Parts are counted, so that a message which is said once more is new. */
bool conversation_compare(Conversation *conversation, const Conversation *earlier) {
    if (!text_equal(conversation->model, earlier->model))
        return false;
    AUTO_ARENA Arena *arena = arena_new();
    Map *unmatched = map_new_in(arena);
    size_t *last = NULL;
    for (size_t i = 0; i < earlier->parts.count; i++) {
        Bytes key = hash_bytes(&earlier->parts.items[i].hash);
        last = map_get(unmatched, key);
        if (!last)
            map_put(unmatched, key, last = NEW(arena, size_t));
        ++*last;
    }
    for (size_t i = 0; i < conversation->parts.count; i++) {
        ConversationPart *part = &conversation->parts.items[i];
        size_t *left = map_get(unmatched, hash_bytes(&part->hash));
        if (left && *left > 0) {
            --*left;
            part->sent_before = true;
        }
    }
    return earlier->messages > 0 && last && *last == 0;
}

/* Whether the member says only what the part's name or its text does. */
static bool goes_without_saying(JsonMember member, const char *name) {
    static const char *const plain[] = {"message", "text", "input_text", "output_text", NULL};
    const char *text = json_text(member.value);
    if (bytes_is(member.key, "role") || bytes_is(member.key, "type"))
        return text_equal(text, name) || name_index(plain, text) >= 0;
    return is_cache_mark(member);
}

static void write_lines(Buffer *out, const Json *value, const char *name) {
    if (json_count(value) == 0) {
        if (value->type == JSON_STRING)
            buffer_append(out, value->text);
        else
            json_write(out, value);
        buffer_append_byte(out, '\n');
    }
    for (size_t i = 0; i < json_count(value); i++) {
        JsonMember member = value->items[i];
        if (goes_without_saying(member, name))
            continue;
        bool labelled = member.key.data && !is_spoken(member.key);
        if (labelled) {
            buffer_append(out, member.key);
            buffer_append_text(out, ": ");
        }
        if (labelled && json_count(member.value) > 0) {
            json_write(out, member.value);
            buffer_append_byte(out, '\n');
        } else {
            write_lines(out, member.value, name);
        }
    }
}

Bytes conversation_part_text(Arena *arena, const ConversationPart *part) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    write_lines(&out, part->value, part->name);
    return bytes_copy(arena, bytes_slice(buffer_bytes(&out), 0, out.size > 0 ? out.size - 1 : 0));
}

/* The last thing that is said in it; absent if nothing is. */
static Bytes last_said(const Json *value) {
    Bytes said = json_bytes(value);
    for (size_t i = json_count(value); i-- > 0 && said.size == 0;)
        if (!value->items[i].key.data || is_spoken(value->items[i].key))
            said = last_said(value->items[i].value);
    return bytes_trim(said);
}

static bool is_tool_result(const Json *message) {
    return text_equal(json_get_text(message, "role"), "tool") || json_get(message, "output") ||
           text_equal(json_find_text(message, "/content/0/type"), "tool_result");
}

/* On one line. */
static const char *start_of(Arena *arena, Bytes text, size_t most) {
    size_t size = utf8_whole_prefix(bytes_slice(text, 0, most));
    char *line = text_from(arena, bytes_slice(text, 0, size));
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = ' ';
    return size < text.size ? text_format(arena, "%s…", line) : line;
}

const char *conversation_sentence(Arena *arena, const Json *body, const char *profile) {
    const Json *messages = messages_of(body);
    const Json *last =
        json_count(messages) ? json_at(messages, messages->count - 1) : json_get(body, "input");
    Bytes model = json_bytes(json_get(body, "model")), said = last_said(last);
    const char *asked = model.size ? start_of(arena, model, NAME_MAX_SIZE) : "a model";
    return text_format(arena, "%s %s at %s%s%s", is_tool_result(last) ? "Give a tool's result to" : "Ask",
                       asked, profile, said.size ? ": " : "",
                       said.size ? start_of(arena, said, GIST_MAX) : "");
}
