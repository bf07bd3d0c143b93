/* Redaction of JSON as text, against the plain meaning of each rule on a tree. */
#include "proxy/redact.h"
#include "proxy/selector.h"
#include "tests/support/check.h"

static Result redact_within(const Redaction *redaction, const char *secret, const char *text, size_t room,
                            const char **written) {
    Scrubber *scrubber = scrubber_new(test_arena());
    scrubber_add(scrubber, bytes_of(secret));
    AUTO_BUFFER Buffer out = buffer_new(room);
    TRY(redact_json(redaction, scrubber, bytes_of(text), &out));
    redact_keep(redaction, &out);
    *written = buffer_take(&out, test_arena()).data;
    return ok();
}

static const char *redacted(const char *rules, const char *secret, const char *text) {
    Redaction redaction;
    const char *written = NULL;
    assert_ok(shape_decode(test_arena(), &redaction_shape, json("%s", rules), &redaction));
    assert_ok(redact_within(&redaction, secret, text, MIB, &written));
    return written;
}

Test(fields, are_kept_dropped_or_masked) {
    const char *cases[][2] = {
        {"{'mask':['/people/mail']}",
         "{'n':1.10,'a/b':2,'people':[{'id':1,'mail':'[redacted]'},{'id':2,'home':{'mail':'y'}}]}"},
        {"{'drop':['/**/mail','/a~1b']}", "{'n':1.10,'people':[{'id':1},{'id':2,'home':{}}]}"},
        {"{'drop':['/people/0'],'mask':['/people/1/*']}",
         "{'n':1.10,'a/b':2,'people':[{'id':'[redacted]','home':'[redacted]'}]}"},
        {"{'keep':['/n','/people/*/home']}", "{'n':1.10,'people':[{},{'home':{'mail':'y'}}]}"},
        {"{'keep':['/**/id']}", "{'people':[{'id':1},{'id':2}]}"},
    };
    const char *reply =
        quoted("{'n':1.10,'a/b':2,'people':[{'id':1,'mail':'x'},{'id':2,'home':{'mail':'y'}}]}");
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(redacted(cases[i][0], NULL, reply), quoted("%s", cases[i][1]));
}

Test(fields, sloppy_json_is_read_and_redacted_all_the_same) {
    const char *cases[][2] = {
        {"{'total':2,'total':3}", "{'total':3}"},
        {"{'mail':'a','m\\u0061il':'b','x':{'mail':1,'mail':2}}", "{'mail':'[redacted]','x':{'mail':2}}"},
        {"{'a':{'b':1},'c':0,'a':[],'a':null}", "{'c':0,'a':null}"},
        {"\xEF\xBB\xBF [NaN, -Infinity, 'a\tb', '\\ud83d', '\xff']\r\n",
         "['NaN','-Infinity','a\\tb','\xEF\xBF\xBD','\xEF\xBF\xBD']"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(redacted("{'mask':['/mail']}", NULL, quoted("%s", cases[i][0])),
                         quoted("%s", cases[i][1]));
    const char *written = NULL;
    assert_fails(redact_within(&(Redaction){0}, NULL, "{\"a\":1,}", MIB, &written), REASON_INVALID_REPLY, "");
}

Test(fields, keys_and_numbers_are_cleaned_and_no_key_repeats) {
    cr_assert_str_eq(redacted("{}", "12345678", quoted("{'12345678':12345678,'x1234567\\u0038':1234567.0}")),
                     quoted("{'" SCRUBBED "#1':'" SCRUBBED "','x" SCRUBBED "#2':1234567.0}"));
    cr_assert_str_eq(redacted("{'patterns':['email']}", NULL,
                              quoted("{'a@b.example':1,'c@b.example':2,'[redacted:email]#1':3}")),
                     quoted("{'[redacted:email]#1':1,'[redacted:email]#2':2,'[redacted:email]#1#3':3}"));
}

static const char *const names[] = {"a", "b", "c", "a/b", "é\""};

/* Writes a value with spaces and repeated keys, and gives what it means. */
static Json *random_value(Random *random, int depth, Buffer *text) {
    size_t kind = random_below(random, depth > 0 ? 6 : 3);
    if (kind < 3) {
        const char *scalars[] = {"1.10", "true", "null", "\"\"", "\"x\\n\\u00e9\"", "\"ada@example.com\""};
        const char *scalar = scalars[random_below(random, COUNT(scalars))];
        buffer_printf(text, " %s", scalar);
        return json("%s", scalar);
    }
    bool object = kind > 3;
    Json *container = object ? json_new_object(test_arena()) : json_new_array(test_arena());
    buffer_append_byte(text, object ? '{' : '[');
    for (size_t i = 0, count = random_below(random, 5); i < count; i++) {
        const char *name = names[random_below(random, COUNT(names))];
        buffer_append_text(text, i > 0 ? ",\n" : "");
        if (!object) {
            json_append(container, random_value(random, depth - 1, text));
            continue;
        }
        buffer_append_quoted(text, bytes_of(name));
        buffer_append_byte(text, ':');
        json_remove(container, name);
        json_set(container, name, random_value(random, depth - 1, text));
    }
    buffer_append_byte(text, object ? '}' : ']');
    return container;
}

static Texts random_selectors(Random *random) {
    const char *steps[] = {"a", "b", "a~1b", "é\"", "0", "1", "*", "**"};
    Texts selectors = {0};
    for (size_t left = random_below(random, 3); left > 0; left--) {
        const char *selector = "";
        for (size_t size = 1 + random_below(random, 3); size > 0; size--)
            selector = format("%s/%s", selector, steps[random_below(random, COUNT(steps))]);
        PUSH(test_arena(), &selectors, selector);
    }
    return selectors;
}

typedef enum { MASK, DROP, KEEP } Rule;

static void apply(Rule rule, Selection selection, Json *value) {
    size_t kept = 0, count = json_count(value);
    for (size_t i = 0; i < count; i++) {
        JsonMember member = value->items[i];
        Selection inside = selection_enter(selection, member.key, i);
        bool named = selection_matches(inside), nests = member.value->type >= JSON_ARRAY;
        if (!named)
            apply(rule, inside, member.value);
        if (named && rule == MASK)
            member.value = json("'[redacted]'");
        bool leads_on = nests && inside.count > 0 && (value->type == JSON_ARRAY || member.value->count > 0);
        if (rule == MASK || (rule == DROP ? !named : named || leads_on))
            value->items[kept++] = member;
    }
    if (count > 0)
        value->count = kept;
}

Test(fields, text_is_redacted_as_its_tree_would_be_or_refused_for_want_of_room) {
    Random random = {16};
    size_t refused = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER Buffer text = buffer_new(MIB);
        Json *tree = random_value(&random, 4, &text);
        Redaction redaction = {random_selectors(&random), random_selectors(&random),
                               random_selectors(&random), 1 << PATTERN_EMAIL};
        apply(MASK, selection_at_root(test_arena(), redaction.mask), tree);
        apply(DROP, selection_at_root(test_arena(), redaction.drop), tree);
        Selection keep = selection_at_root(test_arena(), redaction.keep);
        if (keep.count > 0 && !selection_matches(keep)) {
            apply(KEEP, keep, tree);
            tree = tree->type >= JSON_ARRAY ? tree : json("null");
        }
        const char *wanted = with_each_replaced(shown(tree), "ada@example.com", "[redacted:email]"),
                   *written = NULL;
        assert_ok(redact_within(&redaction, NULL, text.data, MIB, &written));
        cr_assert_str_eq(written, wanted, "%s\ngave %s\nfor %s", text.data, written, wanted);
        Result cramped =
            redact_within(&redaction, NULL, text.data, random_below(&random, 2 * text.size), &written);
        refused += cramped.reason == REASON_TOO_LARGE;
        cr_assert(cramped.reason == REASON_TOO_LARGE || (succeeded(cramped) && text_equal(written, wanted)),
                  "%s", text.data);
    }
    cr_assert(refused > 300 && refused < 2900, "%zu", refused);
}
