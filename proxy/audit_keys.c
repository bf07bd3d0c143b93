/* The ids that a tool's definition picks from its input and its reply, for the ledger. */
#include "proxy/call.h"

#include "proxy/selector.h"

#include <string.h>

#define VALUES_MAX 100
#define VALUE_SIZE_MAX 256

static void add_values(Json *values, JsonReader *reader) {
    JsonToken found, key;
    if (!json_read_value(reader, &found))
        return;
    if (found.type == JSON_ARRAY) {
        while (values->count < VALUES_MAX && json_read_member(reader, &found, &key))
            add_values(values, reader);
    } else if (found.type == JSON_STRING || found.type == JSON_NUMBER) {
        AUTO_ARENA Arena *scratch = arena_new();
        Bytes text = json_token_start(scratch, found, (size_t)2 * VALUE_SIZE_MAX);
        if (text.size > 0 && text.size <= VALUE_SIZE_MAX && !memchr(text.data, '\0', text.size))
            json_append(values, json_new_bytes(values->arena, text));
    } else {
        json_read_rest(reader, &found);
    }
}

static bool add_selected(void *context, Bytes json) {
    Json *values = context;
    JsonReader reader = json_reader(json, JSON_DEPTH_MAX);
    if (values->count < VALUES_MAX)
        add_values(values, &reader);
    return values->count < VALUES_MAX;
}

Json *call_audit_keys(Arena *arena, const Call *call, Bytes body) {
    if (call->tool->audit_keys.count == 0)
        return NULL;
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes input = {0};
    Json *keys = json_new_object(arena);
    for (size_t i = 0; i < call->tool->audit_keys.count; i++) {
        TextPair key = call->tool->audit_keys.items[i];
        Selection both = selection_at_root(scratch, TEXTS(key.value));
        Json *values = json_new_array(arena);
        Selection in_input = selection_enter(both, BYTES("input"), 0);
        if (in_input.count > 0 && call->input && !input.data)
            input = json_compact(scratch, call->input);
        selection_visit(in_input, input, add_selected, values);
        selection_visit(selection_enter(both, BYTES("body"), 1), body, add_selected, values);
        if (values->count > 0)
            json_set(keys, key.key, values);
    }
    return keys->count > 0 ? keys : NULL;
}
