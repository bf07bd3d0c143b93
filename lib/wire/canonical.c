#include "lib/wire/canonical.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Buffer out;
    NumberForm form;
    const Json *unwritable;
} Writer;

/* An integer of up to 15 digits is its own canonical form, unless it is -0. */
static bool is_canonical_already(Bytes digits) {
    return digits.size <= 15 && strspn(digits.data, "0123456789") == digits.size;
}

static void write_canonical(Writer *writer, const Json *value) {
    JsonType type = json_type(value);
    if (type == JSON_NUMBER && writer->form == NUMBERS_AS_DOUBLES && !is_canonical_already(value->text)) {
        const Json *rounded = json_new_double(writer->arena, json_double(value));
        if (rounded->type != JSON_NUMBER)
            writer->unwritable = value;
        value = rounded;
    }
    if (type != JSON_ARRAY && type != JSON_OBJECT) {
        json_write(&writer->out, value);
        return;
    }
    bool object = type == JSON_OBJECT;
    const JsonMember *members = object ? json_sorted_members(writer->arena, value) : value->items;
    buffer_append_byte(&writer->out, object ? '{' : '[');
    for (size_t i = 0; i < value->count; i++) {
        if (i > 0)
            buffer_append_byte(&writer->out, ',');
        if (object) {
            buffer_append_quoted(&writer->out, members[i].key);
            buffer_append_byte(&writer->out, ':');
        }
        write_canonical(writer, members[i].value);
    }
    buffer_append_byte(&writer->out, object ? '}' : ']');
}

Result canonical_json(Arena *arena, const Json *value, NumberForm form, Bytes *text) {
    AUTO_ARENA Arena *scratch = arena_new();
    Writer writer = {scratch, buffer_new(SIZE_MAX), form};
    write_canonical(&writer, value);
    *text = buffer_take(&writer.out, arena);
    if (writer.unwritable)
        return fail(REASON_INVALID_REQUEST, "the number %.40s is too large", writer.unwritable->text.data);
    return ok();
}

Result canonical_hash(const Json *value, NumberForm form, Hash *hash) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    TRY(canonical_json(arena, value, form, &text));
    *hash = hash_of(text);
    return ok();
}
