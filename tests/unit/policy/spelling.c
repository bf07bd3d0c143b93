/* Rules take the spellings of one text for the same. */
#include "policy/spelling.h"
#include "tests/unit/policy/support.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define COMPOSED "Geh\u00e4lter"
#define DECOMPOSED "Geha\u0308lter"
#define REFUND(input) "{'op':'tool_call','args':{'tool':'crm_refund','input':" input "}}"
#define GIT(argument) "{'op':'exec_argv','args':{'argv':['/usr/bin/git','" argument "']}}"
#define PICK(random, array) (array)[random_below(random, COUNT(array))]

static const char *normalised(const char *text, utf8proc_uint8_t *(*form)(const utf8proc_uint8_t *)) {
    char *made = (char *)form((const utf8proc_uint8_t *)text);
    cr_assert(made);
    const char *copy = text_copy(test_arena(), made);
    free(made);
    return copy;
}

static const char *with_name(const char *text, const char *name) {
    const char *place = strstr(text, "NAME");
    return place ? format("%.*s%s%s", (int)(place - text), text, name, with_name(place + 4, name)) : text;
}

/* Each text that a rule compares. */
static const char *const places[][2] = {
    {"{'path':'input/hr/NAME'}", "{'op':'artifact_read','args':{'path':'input/hr/NAME/a.csv'}}"},
    {"{'path':'input/hr/NAME/'}", "{'op':'artifact_list','args':{'path':'input/hr/NAME'}}"},
    {"{'path':'**/NAME/*.csv'}", "{'op':'artifact_write','args':{'path':'output/NAME/a.csv','content':''}}"},
    {"{'path':{'pattern':'/NAME$'}}", "{'op':'artifact_read','args':{'path':'input/NAME'}}"},
    {"{'executable':'/opt/NAME'}", "{'op':'exec_argv','args':{'argv':['/opt/NAME']}}"},
    {"{'argv':'NAME'}", GIT("NAME")},
    {"{'argv':{'/1':{'glob':'--to=NAME/*'}}}", GIT("--to=NAME/a")},
    {"{'input':{'/a':'NAME'}}", REFUND("{'a':'NAME'}")},
    {"{'input':{'/a':['b','NAME']}}", REFUND("{'a':'NAME'}")},
    {"{'input':{'/a':{'oneOf':[['NAME']]}}}", REFUND("{'a':['NAME']}")},
    {"{'input':{'/a':{'equals':{'NAME':['NAME']}}}}", REFUND("{'a':{'NAME':['NAME']}}")},
    {"{'input':{'/a':{'pattern':'^NAME$'}}}", REFUND("{'a':'NAME'}")},
    {"{'input':{'/NAME':{'present':true}}}", REFUND("{'NAME':1}")},
    {"{'urlPath':'/NAME/*'}", "{'op':'http_request','args':{'url':'https://a.example/ENCODED/7'}}"},
};

static Facts facts_naming(const char *op, const char *name) {
    const char *place = strstr(op, "ENCODED");
    if (!place)
        return facts_of(with_name(op, name));
    const char *encoded = "";
    for (const char *at = name; *at; at++)
        encoded = format("%s%%%02X", encoded, (unsigned char)*at);
    return facts_of(format("%.*s%s%s", (int)(place - op), op, encoded, place + strlen("ENCODED")));
}

static Truth truth_at(size_t place, const char *in_rule, const char *in_op) {
    const char *when = with_name(places[place][0], in_rule);
    Facts facts = facts_naming(places[place][1], in_op);
    Manifest manifest = *facts.manifest;
    manifest.allowed_executables = facts.op->kind == OP_EXEC_ARGV ? facts.op->argv : (Texts){0};
    facts.manifest = &manifest;
    return truth_of(when, facts);
}

/* Letters that compose, marks that must be put in order, Hangul, kana, twins, and letters that stay apart. */
static const char *random_name(Random *random) {
    static const char *const letters[] = {"a",      "s",      "\u00e4", "\u1e69", "\u212b",    "\u0439",
                                          "\uac01", "\u1100", "\u1161", "\u11a8", "\u304c",    "\u304b",
                                          "\u0958", "\uf900", "\u1f82", "\u4e2d", "\U0002f800"};
    static const char *const marks[] = {"\u0308", "\u0323", "\u0307", "\u3099", "\u0344", "\u093c"};
    const char *name = "";
    for (size_t count = 1 + random_below(random, 5); count > 0; count--) {
        name = format("%s%s", name, PICK(random, letters));
        while (random_below(random, 3) == 0)
            name = format("%s%s", name, PICK(random, marks));
    }
    return name;
}

Test(spelling, no_test_depends_on_how_a_name_is_spelt) {
    Random random = {21};
    size_t varied = 0;
    for (size_t round = 0; round < 20 * COUNT(places); round++) {
        const char *name = random_name(&random), *other = format("%sx", random_name(&random));
        const char *forms[] = {name, normalised(name, utf8proc_NFC), normalised(name, utf8proc_NFD)};
        varied += !text_equal(forms[1], forms[2]);
        size_t place = round % COUNT(places);
        for (size_t i = 0; i < COUNT(forms); i++) {
            for (size_t k = 0; k < COUNT(forms); k++)
                cr_assert_eq(truth_at(place, forms[i], forms[k]), TRUTH_YES, "%s %s", places[place][0], name);
            cr_assert_eq(truth_at(place, forms[i], other), TRUTH_NO, "%s %s", places[place][0], name);
        }
    }
    cr_assert_gt(varied, 200);
}

Test(spelling, composing_in_runs_agrees_with_composing_whole) {
    for (uint32_t code_point = 1; code_point < 0x30000; code_point++) {
        if (code_point >= 0xD800 && code_point <= 0xDFFF)
            continue;
        AUTO_ARENA Arena *arena = arena_new();
        char text[5] = {0};
        utf8_encode(code_point, text);
        char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
        char *apart = (char *)utf8proc_NFD((const utf8proc_uint8_t *)text);
        if (!text_equal(spelling_compose_text(arena, text), composed) ||
            !text_equal(spelling_compose_text(arena, apart), composed))
            cr_assert_fail("U+%04X", code_point);
        free(composed);
        free(apart);
    }
    Random random = {22};
    for (int round = 0; round < 2000; round++) {
        const char *left = random_name(&random), *right = random_name(&random);
        cr_assert_str_eq(spelling_compose_text(test_arena(), format("%s\xff%s", left, right)),
                         format("%s\xff%s", normalised(left, utf8proc_NFC), normalised(right, utf8proc_NFC)));
    }
}

Test(spelling, a_program_that_could_read_a_guarded_folder_is_caught) {
    const Policy *policy = policy_of("{'id':'all','effect':'allow','when':{}},"
                                     "{'id':'pay','effect':'deny','when':{'path':'input/hr/" COMPOSED "'}}");
    Facts facts = facts_of(GIT("log"));
    facts.read_paths = policy_telling_paths(test_arena(), policy, TEXTS("input/a", "input/hr/Gehalter/a"));
    assert_decides(decide(policy, facts), EFFECT_ALLOW, "all");
    facts.read_paths =
        policy_telling_paths(test_arena(), policy, TEXTS("input/a", "input/hr/" DECOMPOSED "/a"));
    assert_decides(decide(policy, facts), EFFECT_DENY, "pay");
}

Test(spelling, what_a_recipient_could_read_otherwise_is_in_doubt) {
    static const struct {
        const char *when, *op;
        Truth truth;
    } cases[] = {
        {"{'argv':{'glob':'Geh?lter'}}", GIT(DECOMPOSED), TRUTH_YES},
        {"{'argv':{'glob':'-c*'}}", GIT("-c\u0301x"), TRUTH_MAYBE},
        {"{'argv':{'glob':'-c*'}}", GIT("-\u0107x"), TRUTH_NO},
        {"{'argv':{'pattern':'^[^<>]*$'}}", GIT("b>\u0338"), TRUTH_MAYBE},
        {"{'argv':{'pattern':'^[^<>]*$'}}", GIT("b\u226f"), TRUTH_YES},
        {"{'argv':'Kim'}", GIT("\u212aim"), TRUTH_MAYBE},
        {"{'argv':'fin'}", GIT("\ufb01n"), TRUTH_NO},
        {"{'input':{'/" COMPOSED "':1}}", REFUND("{'" COMPOSED "':1,'" DECOMPOSED "':2}"), TRUTH_MAYBE},
        {"{'input':{'/" COMPOSED "':1}}", REFUND("{'" COMPOSED "':1,'geha\u0308lter':2}"), TRUTH_MAYBE},
        {"{'input':{'/" COMPOSED "':1}}", REFUND("{'" COMPOSED "':1,'GEHA\u0308LTER':2}"), TRUTH_MAYBE},
        {"{'input':{'/" COMPOSED "':1}}", REFUND("{'" COMPOSED "':1,'GEHALTER':2}"), TRUTH_YES},
        {"{'input':{'/sum':1}}", REFUND("{'sum':1,'\u017fum':2}"), TRUTH_MAYBE},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect_eq(truth_of(cases[i].when, facts_of(cases[i].op)), cases[i].truth, "%s", cases[i].op);

    Facts facts = facts_of("{'op':'http_request','args':{'url':'https://a.example/','method':'POST',"
                           "'body':{'" COMPOSED "':1}}}");
    cr_assert_eq(truth_of("{'input':{'/" COMPOSED "':1}}", facts), TRUTH_YES);
    facts.url_query = "GEHA%CC%88LTER=2";
    cr_assert_eq(truth_of("{'input':{'/" COMPOSED "':1}}", facts), TRUTH_MAYBE);
}

Test(spelling, a_url_path_may_be_written_with_its_escapes) {
    Facts facts = facts_of("{'op':'http_request','args':{'url':'https://a.example/Geh%C3%A4lter/a%20b'}}");
    cr_assert_eq(truth_of("{'urlPath':'/Geha%CC%88lter/*'}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'urlPath':'/*/a%20b'}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'urlPath':'/*/a%20c'}", facts), TRUTH_NO);
    cr_assert_eq(truth_of("{'urlPath':'/*/%2A'}", facts), TRUTH_NO);
}

Test(spelling, a_host_may_be_written_in_its_own_letters) {
    Facts facts = facts_of(REFUND("{}"));
    facts.host = "shop.xn--bcher-kva.example";
    cr_assert_eq(truth_of("{'host':'*.B\u00fccher.example.'}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'host':'shop.bu\u0308cher.example'}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'host':'shop.bucher.example'}", facts), TRUTH_NO);
}

static Spelling repeated(const char *first, const char *piece, size_t count) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&text, first);
    while (count-- > 0)
        buffer_append_text(&text, piece);
    return spelling_of(test_arena(), buffer_take(&text, test_arena()), &(int64_t){PATTERN_STEPS_MAX});
}

Test(spelling, composing_has_a_bounded_cost) {
    cr_assert(repeated("a", "\u0323\u0307", 15).composed.data);
    cr_assert_not(repeated("a\u0308", "\u0323\u0307", 15).composed.data);
    cr_assert_eq(repeated("", "a\u0308", 100000).composed.size, 200000);
    cr_assert_not(repeated("", "a\u0308", 1000000).composed.data);
    cr_assert_not(spelling_differs(repeated("", "\u4e2d\u304c\u0439\uac01", 500000)));
}
