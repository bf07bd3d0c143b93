#include "proxy/repeats.h"

#include <sodium.h>
#include <stdlib.h>

typedef struct {
    uint32_t hash;
    uint32_t offset; /* of the key's text */
} Name;

typedef struct {
    Arena *arena;
    JsonReader reader;
    Repeats *repeats;
    Buffer names; /* of the objects that are open */
    Buffer keys[2];
    uint8_t seed[crypto_shorthash_KEYBYTES]; /* random, so that no text can make its keys collide */
} Finder;

static int by_hash_then_place(const void *left_name, const void *right_name) {
    const Name *left = left_name, *right = right_name;
    if (left->hash != right->hash)
        return left->hash < right->hash ? -1 : 1;
    return left->offset < right->offset ? -1 : 1;
}

static Bytes key_of(const Finder *finder, Name name, Buffer *scratch) {
    JsonReader reader = {.text = finder->reader.text, .at = name.offset - 1, .lenient = true};
    JsonToken key;
    json_read_value(&reader, &key);
    return json_token_text(&key, scratch);
}

static void hide(Finder *finder, Name name) {
    Repeats *repeats = finder->repeats;
    if (!repeats->hidden) {
        repeats->size = finder->reader.text.size / 8 + 1;
        repeats->hidden = arena_alloc(finder->arena, repeats->size, 1);
    }
    repeats->hidden[name.offset / 8] |= (uint8_t)(1U << name.offset % 8);
}

static void hide_repeats(Finder *finder, Name *names, size_t count) {
    qsort(names, count, sizeof *names, by_hash_then_place);
    for (size_t i = 0; i < count; i++)
        for (size_t later = i + 1; later < count && names[later].hash == names[i].hash; later++)
            if (bytes_equal(key_of(finder, names[i], &finder->keys[0]),
                            key_of(finder, names[later], &finder->keys[1]))) {
                hide(finder, names[i]);
                break;
            }
}

static void note_name(Finder *finder, const JsonToken *key) {
    Bytes text = json_token_text(key, &finder->keys[0]);
    uint32_t hash[crypto_shorthash_BYTES / sizeof(uint32_t)];
    crypto_shorthash((uint8_t *)hash, (const uint8_t *)text.data, text.size, finder->seed);
    Name name = {hash[0], (uint32_t)(key->text.data - finder->reader.text.data)};
    buffer_append(&finder->names, (Bytes){(const char *)&name, sizeof name});
    finder->names.overflowed |= finder->keys[0].overflowed;
}

static void search(Finder *finder) {
    JsonToken value, key;
    if (!json_read_value(&finder->reader, &value) || !json_token_is_container(&value))
        return;
    size_t first = finder->names.size;
    while (json_read_member(&finder->reader, &value, &key)) {
        if (key.type)
            note_name(finder, &key);
        search(finder);
    }
    size_t count = (finder->names.size - first) / sizeof(Name);
    if (count > 1 && !finder->names.overflowed)
        hide_repeats(finder, (Name *)(void *)(finder->names.data + first), count);
    finder->names.size = first;
}

Result repeats_find(Arena *arena, JsonReader reader, size_t room, Repeats *repeats) {
    *repeats = (Repeats){reader.text.data};
    size_t marks = reader.text.size / 8 + 1;
    if (marks > room || reader.text.size > UINT32_MAX)
        return fail_plainly(REASON_TOO_LARGE);
    /* Sorting takes as much again as the names. */
    size_t eighth = (room - marks) / 8;
    Finder finder = {
        arena, reader, repeats, buffer_new(3 * eighth), {buffer_new(eighth), buffer_new(eighth)}};
    random_fill(finder.seed, sizeof finder.seed);
    search(&finder);
    bool full = finder.names.overflowed;
    buffer_free(&finder.names);
    buffer_free(&finder.keys[0]);
    buffer_free(&finder.keys[1]);
    /* The reader's own message is not used: it may quote the text. */
    if (failed(json_read_end(&finder.reader)))
        return fail_plainly(REASON_INVALID_REPLY);
    return full ? fail_plainly(REASON_TOO_LARGE) : ok();
}

bool repeats_hide(const Repeats *repeats, const JsonToken *key) {
    size_t offset = (size_t)(key->text.data - repeats->text);
    return repeats->hidden && repeats->hidden[offset / 8] >> offset % 8 & 1;
}
