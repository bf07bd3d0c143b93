#include "proxy/redact.h"

#include "proxy/selector.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define SCRATCH_KEPT_MAX ((size_t)(16 * KIB))

static Result check_redaction(Arena *arena, void *value) {
    (void)arena;
    const Redaction *redaction = value;
    const Texts lists[] = {redaction->keep, redaction->drop, redaction->mask};
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list].count; i++)
            TRY(selector_check(lists[list].items[i]));
    return ok();
}

static const Field redaction_fields[] = {
    {TEXTS_FIELD("keep", Redaction, keep), .max = 500, .help = "Keep only these fields of the reply."},
    {TEXTS_FIELD("drop", Redaction, drop), .max = 500, .help = "Remove these fields."},
    {TEXTS_FIELD("mask", Redaction, mask), .max = 500,
     .help = "Replace these fields' values with [redacted]."},
    {ENUM_SET_FIELD("patterns", Redaction, patterns, redact_pattern_names),
     .help = "Mask these in any text."},
    {0},
};
const Shape redaction_shape = {sizeof(Redaction), redaction_fields, check_redaction, false};

bool redaction_names_fields(const Redaction *redaction) {
    return redaction->keep.count || redaction->drop.count || redaction->mask.count;
}

/* The members of JSON objects that a later member of the same name replaces, found with no tree. */
typedef struct {
    const char *text;
    uint8_t *hidden; /* a bit for each byte of the text; NULL if no key is repeated */
    size_t size;
} Repeats;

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
} RepeatFinder;

static int by_hash_then_place(const void *left_name, const void *right_name) {
    const Name *left = left_name, *right = right_name;
    if (left->hash != right->hash)
        return left->hash < right->hash ? -1 : 1;
    return left->offset < right->offset ? -1 : 1;
}

static Bytes key_of(const RepeatFinder *finder, Name name, Buffer *scratch) {
    JsonReader reader = {.text = finder->reader.text, .at = name.offset - 1, .lenient = true};
    JsonToken key;
    json_read_value(&reader, &key);
    return json_token_text(&key, scratch);
}

static void hide(RepeatFinder *finder, Name name) {
    Repeats *repeats = finder->repeats;
    if (!repeats->hidden) {
        repeats->size = finder->reader.text.size / 8 + 1;
        repeats->hidden = arena_alloc(finder->arena, repeats->size, 1);
    }
    repeats->hidden[name.offset / 8] |= (uint8_t)(1U << name.offset % 8);
}

static void hide_repeats(RepeatFinder *finder, Name *names, size_t count) {
    qsort(names, count, sizeof *names, by_hash_then_place);
    for (size_t i = 0; i < count; i++)
        for (size_t later = i + 1; later < count && names[later].hash == names[i].hash; later++)
            if (bytes_equal(key_of(finder, names[i], &finder->keys[0]),
                            key_of(finder, names[later], &finder->keys[1]))) {
                hide(finder, names[i]);
                break;
            }
}

static void note_name(RepeatFinder *finder, const JsonToken *key) {
    Bytes text = json_token_text(key, &finder->keys[0]);
    uint32_t hash[crypto_shorthash_BYTES / sizeof(uint32_t)];
    crypto_shorthash((uint8_t *)hash, (const uint8_t *)text.data, text.size, finder->seed);
    Name name = {hash[0], (uint32_t)(key->text.data - finder->reader.text.data)};
    buffer_append(&finder->names, (Bytes){(const char *)&name, sizeof name});
    finder->names.overflowed |= finder->keys[0].overflowed;
}

static void repeats_search(RepeatFinder *finder) {
    JsonToken value, key;
    if (!json_read_value(&finder->reader, &value) || !json_token_is_container(&value))
        return;
    size_t first = finder->names.size;
    while (json_read_member(&finder->reader, &value, &key)) {
        if (key.type)
            note_name(finder, &key);
        repeats_search(finder);
    }
    size_t count = (finder->names.size - first) / sizeof(Name);
    if (count > 1 && !finder->names.overflowed)
        hide_repeats(finder, (Name *)(void *)(finder->names.data + first), count);
    finder->names.size = first;
}

/* Reads all of the reader's text, in at most `room` bytes of memory. */
static Result repeats_find(Arena *arena, JsonReader reader, size_t room, Repeats *repeats) {
    *repeats = (Repeats){reader.text.data};
    size_t marks = reader.text.size / 8 + 1;
    if (marks > room || reader.text.size > UINT32_MAX)
        return fail_plainly(REASON_TOO_LARGE);
    /* Sorting takes as much again as the names. */
    size_t eighth = (room - marks) / 8;
    RepeatFinder finder = {
        arena, reader, repeats, buffer_new(3 * eighth), {buffer_new(eighth), buffer_new(eighth)}};
    random_fill(finder.seed, sizeof finder.seed);
    repeats_search(&finder);
    bool full = finder.names.overflowed;
    buffer_free(&finder.names);
    buffer_free(&finder.keys[0]);
    buffer_free(&finder.keys[1]);
    /* The reader's own message is not used: it may quote the text. */
    if (failed(json_read_end(&finder.reader)))
        return fail_plainly(REASON_INVALID_REPLY);
    return full ? fail_plainly(REASON_TOO_LARGE) : ok();
}

static bool repeats_hide(const Repeats *repeats, const JsonToken *key) {
    size_t offset = (size_t)(key->text.data - repeats->text);
    return repeats->hidden && repeats->hidden[offset / 8] >> offset % 8 & 1;
}

typedef enum { DECODED, SCRUBBED_TEXT, MASKED, WRITTEN, STAGES } Stage;

typedef struct {
    JsonReader reader;
    Repeats repeats;
    const Scrubber *scrubber;
    uint32_t patterns;
    Buffer buffers[STAGES];
    size_t room; /* for all of the buffers together */
    bool full;
} Rewriter;

/* The stage's buffer, limited to what the others leave. */
static Buffer *stage(Rewriter *rewriter, Stage wanted) {
    Buffer *buffer = &rewriter->buffers[wanted];
    buffer->limit = rewriter->room;
    for (Stage other = DECODED; other < STAGES; other++)
        buffer->limit -= other == wanted ? 0 : rewriter->buffers[other].size;
    return buffer;
}

static void end_token(Rewriter *rewriter) {
    for (Stage each = DECODED; each < WRITTEN; each++) {
        Buffer *buffer = &rewriter->buffers[each];
        rewriter->full |= buffer->overflowed;
        if (buffer->size > SCRATCH_KEPT_MAX)
            buffer_free(buffer);
        buffer->size = 0;
    }
    rewriter->full |= stage(rewriter, WRITTEN)->overflowed;
}

/* A scalar that stands for `text`, or with a `place` above 0 the key of the member in that place. */
static void write_token(Rewriter *rewriter, const JsonToken *token, Bytes text, size_t place) {
    bool changed = false;
    if (token->type == JSON_STRING || token->type == JSON_NUMBER) {
        Bytes given = text;
        if (scrub_into(rewriter->scrubber, text, stage(rewriter, SCRUBBED_TEXT)) > 0)
            text = buffer_bytes(&rewriter->buffers[SCRUBBED_TEXT]);
        if (rewriter->patterns && redact_into(rewriter->patterns, text, stage(rewriter, MASKED)))
            text = buffer_bytes(&rewriter->buffers[MASKED]);
        changed = text.data != given.data;
    }
    Buffer *out = stage(rewriter, WRITTEN);
    if (changed || token->type == JSON_STRING)
        buffer_append_quoted(out, text);
    else
        buffer_append(out, text);
    /* Two names may become the same, and no object may repeat one. */
    if (place > 0 && !out->overflowed && bytes_contains(text, BYTES("[redacted:"))) {
        out->size--;
        buffer_printf(out, "#%zu\"", place);
    }
    end_token(rewriter);
}

static void skip_value(JsonReader *reader) {
    JsonToken value;
    if (json_read_value(reader, &value))
        json_read_rest(reader, &value);
}

static void rewrite_value(Rewriter *rewriter, Selection mask, Selection drop);

static void rewrite_members(Rewriter *rewriter, JsonToken *container, Selection mask, Selection drop) {
    Buffer *out = &rewriter->buffers[WRITTEN];
    size_t written = 0;
    for (JsonToken key; !rewriter->full && json_read_member(&rewriter->reader, container, &key);) {
        Bytes name = key.plain || !key.type ? key.text : json_token_text(&key, stage(rewriter, DECODED));
        Selection masking = selection_enter(mask, name, container->count - 1),
                  dropping = selection_enter(drop, name, container->count - 1);
        if (selection_matches(dropping) || (key.type && repeats_hide(&rewriter->repeats, &key))) {
            end_token(rewriter);
            skip_value(&rewriter->reader);
            continue;
        }
        if (written++ > 0)
            buffer_append_byte(stage(rewriter, WRITTEN), ',');
        if (key.type) {
            write_token(rewriter, &key, name, container->count);
            buffer_append_byte(out, ':');
        }
        if (selection_matches(masking)) {
            skip_value(&rewriter->reader);
            buffer_append(out, BYTES("\"[redacted]\""));
        } else {
            rewrite_value(rewriter, masking, dropping);
        }
    }
}

static void rewrite_value(Rewriter *rewriter, Selection mask, Selection drop) {
    JsonToken value;
    if (!json_read_value(&rewriter->reader, &value))
        return;
    if (!json_token_is_container(&value)) {
        write_token(rewriter, &value, json_token_text(&value, stage(rewriter, DECODED)), 0);
        return;
    }
    buffer_append(&rewriter->buffers[WRITTEN], value.text);
    rewrite_members(rewriter, &value, mask, drop);
    buffer_append_byte(&rewriter->buffers[WRITTEN], value.type == JSON_OBJECT ? '}' : ']');
}

static Selection selection_of(Arena *arena, Texts selectors) {
    return selectors.count ? selection_at_root(arena, selectors)
                           : (Selection){.room = NEW(arena, SelectorState)};
}

Result redact_json(const Redaction *redaction, const Scrubber *scrubber, Bytes text, Buffer *out) {
    AUTO_ARENA Arena *scratch = arena_new();
    Rewriter rewriter = {.reader = json_reader(text, JSON_GIVEN_DEPTH_MAX),
                         .scrubber = scrubber,
                         .patterns = redaction->patterns};
    rewriter.reader.lenient = true;
    TRY(repeats_find(scratch, rewriter.reader, out->limit, &rewriter.repeats));
    rewriter.room = out->limit - rewriter.repeats.size;
    end_token(&rewriter);
    rewrite_value(&rewriter, selection_of(scratch, redaction->mask), selection_of(scratch, redaction->drop));
    end_token(&rewriter);
    *out = rewriter.buffers[WRITTEN];
    for (Stage each = DECODED; each < WRITTEN; each++)
        buffer_free(&rewriter.buffers[each]);
    return rewriter.full ? fail_plainly(REASON_TOO_LARGE) : ok();
}

/* It only removes, so it writes behind where it reads. */
typedef struct {
    JsonReader reader;
    Buffer key;
    char *end;
} Keeper;

static void keep_bytes(Keeper *keeper, Bytes bytes) {
    keeper->end = (char *)memmove(keeper->end, bytes.data, bytes.size) + bytes.size;
}

/* Says how many members are left. */
static size_t keep_members(Keeper *keeper, JsonToken *container, Selection keep) {
    size_t kept = 0;
    keep_bytes(keeper, container->text);
    for (JsonToken key, value;
         json_read_member(&keeper->reader, container, &key) && json_read_value(&keeper->reader, &value);) {
        Selection inside = selection_enter(keep, json_token_text(&key, &keeper->key), container->count - 1);
        bool whole = selection_matches(inside);
        if (!whole && (inside.count == 0 || !json_token_is_container(&value))) {
            json_read_rest(&keeper->reader, &value);
            continue;
        }
        char *start = keeper->end;
        if (kept++ > 0)
            keep_bytes(keeper, BYTES(","));
        if (key.type)
            keep_bytes(keeper, (Bytes){key.text.data - 1, key.text.size + strlen("\"\":")});
        if (whole) {
            keep_bytes(keeper, json_read_rest(&keeper->reader, &value));
        } else if (keep_members(keeper, &value, inside) == 0 && key.type) {
            /* An emptied member's name would leak. An emptied element stays, so a list keeps its length. */
            keeper->end = start;
            kept--;
        }
    }
    keep_bytes(keeper, container->type == JSON_OBJECT ? BYTES("}") : BYTES("]"));
    return kept;
}

void redact_keep(const Redaction *redaction, Buffer *json) {
    AUTO_ARENA Arena *scratch = arena_new();
    Selection keep = selection_of(scratch, redaction->keep);
    Keeper keeper = {json_reader(buffer_bytes(json), JSON_DEPTH_MAX), buffer_new(SIZE_MAX), json->data};
    JsonToken root;
    if (keep.count == 0 || selection_matches(keep) || !json_read_value(&keeper.reader, &root))
        return;
    bool has_fields = json_token_is_container(&root);
    if (has_fields)
        keep_members(&keeper, &root, keep);
    buffer_free(&keeper.key);
    json->size = (size_t)(keeper.end - json->data);
    buffer_advance(json, 0);
    if (has_fields)
        return;
    json->limit += strlen("null");
    buffer_append(json, BYTES("null"));
}
