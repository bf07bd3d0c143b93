#include "proxy/selector.h"

#include "policy/spelling.h"

#include <string.h>

#define STEPS_MAX 30

Result selector_check(const char *selector) {
    size_t steps = 0;
    bool valid = *selector == '/';
    for (const char *at = selector; *at; at++) {
        steps += *at == '/';
        valid &= *at != '~' || at[1] == '0' || at[1] == '1';
    }
    if (!valid || steps > STEPS_MAX)
        return fail(REASON_INVALID_REQUEST,
                    "\"%s\" is not a selector such as \"/email\" or \"/people/*/email\"", selector);
    return ok();
}

static const Texts *steps_of(Arena *arena, const char *selector) {
    Texts *steps = NEW(arena, Texts);
    while (*selector == '/') {
        size_t size = strcspn(++selector, "/");
        char *step = arena_alloc(arena, size + 1, 1), *out = step;
        for (size_t i = 0; i < size; i++)
            *out++ = (char)(selector[i] != '~' ? selector[i] : selector[++i] == '0' ? '~' : '/');
        PUSH(arena, steps, spelling_compose_text(arena, step));
        selector += size;
    }
    return steps;
}

static bool is_any_depth(const char *step) {
    return step[0] == '*' && step[1] == '*' && !step[2];
}

/* Any depth includes none. */
static uint32_t with_skips(const Texts *steps, uint32_t reached) {
    for (size_t i = 0; i < steps->count; i++)
        if (reached >> i & 1 && is_any_depth(steps->items[i]))
            reached |= UINT32_C(2) << i;
    return reached;
}

Selection selection_at_root(Arena *arena, Texts selectors) {
    SelectorState *levels = NEW_ARRAY(arena, SelectorState, (selectors.count + 1) * (JSON_DEPTH_MAX + 8));
    for (size_t i = 0; i < selectors.count; i++) {
        const Texts *steps = steps_of(arena, selectors.items[i]);
        levels[i] = (SelectorState){steps, with_skips(steps, 1)};
    }
    return (Selection){levels, selectors.count, levels + selectors.count, selectors.count};
}

/* In any of Unicode's spellings, or a vendor's other one would escape redaction. */
static bool names_key(const char *step, Bytes key) {
    if (bytes_is(key, step))
        return true;
    return !spelling_is_ascii(step) &&
           spelling_equals(bytes_of(step), key, &(int64_t){INT64_MAX}) != TRUTH_NO;
}

static uint32_t advance(SelectorState state, Bytes key, size_t index) {
    uint32_t next = 0;
    for (size_t i = 0; i < state.steps->count; i++) {
        if (!(state.reached >> i & 1))
            continue;
        const char *step = state.steps->items[i];
        int64_t position = 0;
        bool any = text_equal(step, "*"), in_array = !key.data;
        bool indexed = in_array && text_to_int(step, &position);
        if (is_any_depth(step) || (in_array && !any && !indexed))
            next |= UINT32_C(1) << i;
        else if (any || (indexed ? (size_t)position == index : names_key(step, key)))
            next |= UINT32_C(2) << i;
    }
    return with_skips(state.steps, next);
}

Selection selection_enter(Selection parent, Bytes key, size_t index) {
    Selection child = {parent.room, 0, parent.room + parent.width, parent.width};
    for (size_t i = 0; i < parent.count; i++) {
        uint32_t reached = advance(parent.items[i], key, index);
        if (reached)
            child.items[child.count++] = (SelectorState){parent.items[i].steps, reached};
    }
    return child;
}

bool selection_matches(Selection selection) {
    for (size_t i = 0; i < selection.count; i++)
        if (selection.items[i].reached >> selection.items[i].steps->count & 1)
            return true;
    return false;
}

typedef struct {
    JsonReader reader;
    Buffer key;
    SelectorVisit *visit;
    void *context;
} Search;

static bool search_value(Search *search, Selection selection) {
    JsonToken value, key;
    if (!json_read_value(&search->reader, &value))
        return false;
    if (selection.count == 0 || selection_matches(selection)) {
        Bytes text = json_read_rest(&search->reader, &value);
        return selection.count == 0 || search->visit(search->context, text);
    }
    while (json_token_is_container(&value) && json_read_member(&search->reader, &value, &key))
        if (!search_value(search,
                          selection_enter(selection, json_token_text(&key, &search->key), value.count - 1)))
            return false;
    return true;
}

void selection_visit(Selection selection, Bytes json, SelectorVisit *visit, void *context) {
    Search search = {json_reader(json, JSON_DEPTH_MAX), buffer_new(SIZE_MAX), visit, context};
    search.reader.lenient = true;
    if (json.data && selection.count > 0)
        search_value(&search, selection);
    buffer_free(&search.key);
}

typedef struct {
    JsonType type;
    Bytes found;
} Wanted;

static bool take_if_wanted(void *context, Bytes value) {
    Wanted *wanted = context;
    if (!wanted->type || json_first_token(value).type == wanted->type)
        wanted->found = value;
    return !wanted->found.data;
}

Bytes selector_first(const char *selector, Bytes json, JsonType type) {
    AUTO_ARENA Arena *scratch = arena_new();
    Wanted wanted = {type};
    selection_visit(selection_at_root(scratch, TEXTS(selector)), json, take_if_wanted, &wanted);
    return wanted.found;
}
