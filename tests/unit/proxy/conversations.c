/* What is new in a model's request, and what is kept of its reply. */
#include "proxy/answer.h"
#include "proxy/conversation.h"
#include "proxy/redact.h"
#include "tests/support/check.h"

#define ASKED "{'role':'user','content':[{'type':'text','text':'yes'%s}]}"
#define MARK ",'cache_control':{'type':'ephemeral'}"

/* The texts of the parts of `later` that `earlier` lacks, with | between them. */
static const char *news(const Json *earlier, const Json *later, bool continues) {
    Conversation before = conversation_read(test_arena(), earlier),
                 now = conversation_read(test_arena(), later);
    cr_assert_eq(conversation_compare(&now, &before), continues);
    Texts texts = {0};
    for (size_t i = 0; i < now.parts.count; i++)
        if (!now.parts.items[i].sent_before)
            PUSH(test_arena(), &texts, conversation_part_text(test_arena(), &now.parts.items[i]).data);
    return texts_join(test_arena(), texts, "|");
}

Test(conversations, only_the_very_same_part_counts_as_sent) {
    const Json *first = json("{'model':'m','system':'Monday','messages':[" ASKED "]}", MARK);
    cr_assert_str_eq(news(first,
                          json("{'model':'m','system':'Tuesday','messages':[" ASKED "," ASKED "]}", "", MARK),
                          true),
                     "Tuesday|yes");
    cr_assert_str_eq(
        news(first, json("{'model':'other','system':'Monday','messages':[" ASKED "]}", MARK), false),
        "other|Monday|yes");
    const char *stuffed = ",'cache_control':{'type':'ephemeral','ttl':'a secret'}";
    cr_assert_str_eq(
        news(first, json("{'model':'m','system':'Monday','messages':[" ASKED "]}", stuffed), false),
        "yes\ncache_control: {\"type\":\"ephemeral\",\"ttl\":\"a secret\"}");
}

Test(conversations, a_name_that_only_begins_as_a_known_one_is_shown) {
    Conversation now = conversation_read(test_arena(), json("{'messages':[{'text\\u0000a secret':'yes'}]}"));
    cr_assert(bytes_contains(conversation_part_text(test_arena(), &now.parts.items[0]), BYTES("a secret")));
}

Test(conversations, a_sentence_names_the_model_and_starts_the_last_message) {
    const char *const cases[][2] = {
        {"{'model':'m','input':'two\\nlines'}", "Ask m at p: two lines"},
        {"{'model':'m','input':[{'type':'function_call_output','call_id':'c','output':'42'}]}",
         "Give a tool's result to m at p: 42"},
        {"{'messages':[]}", "Ask a model at p"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(conversation_sentence(test_arena(), json("%s", cases[i][0]), "p"), cases[i][1]);
}

static Json *answer_of(const char *reply, size_t most) {
    Scrubber *scrubber = scrubber_new(test_arena());
    scrubber_add(scrubber, BYTES("the-providers-key"));
    return answer_read(test_arena(), bytes_of(quoted("%s", reply)), scrubber, 1U << PATTERN_EMAIL, most);
}

#define EVENT(data) "event: any\r\ndata: " data "\r\n\r\n"
#define CHAT(delta) EVENT("{'choices':[{'index':0,'delta':" delta "}]}")
#define SAID "{'type':'message','content':[{'type':'output_text','text':'Hello'}]}"
#define CALLED "{'type':'function_call','name':'look','arguments':'[1]'}"

Test(answers, every_form_of_reply_gives_the_same) {
    const char *const replies[] = {
        "{'choices':[{'message':{'content':'Hello','tool_calls':[{'function':" CALLED "}]}}]}",
        CHAT("{'content':'Hel'}") CHAT("{'content':'lo'}")
            CHAT("{'tool_calls':[{'index':0,'function':{'name':'look','arguments':'['}}]}")
                CHAT("{'tool_calls':[{'index':0,'function':{'arguments':'1]'}}]}") EVENT("[DONE]"),
        "{'error':null,'output':[" SAID "," CALLED "]}",
        EVENT("{'type':'response.output_text.delta','delta':'Hello'}")
            EVENT("{'type':'response.output_item.done','item':" SAID "}")
                EVENT("{'type':'response.output_item.done','item':" CALLED "}")
                    EVENT("{'type':'response.completed','response':{'output':[" SAID "]}}"),
        "{'content':[{'type':'text','text':'Hello'},{'type':'tool_use','name':'look','input':[1]}]}",
        EVENT("{'type':'content_block_start','index':0,'content_block':{'type':'text','text':''}}")
            EVENT("{'type':'content_block_delta','index':0,'delta':{'text':'Hello'}}")
                EVENT("{'type':'content_block_start','index':1,'content_block':{'name':'look','input':{}}}")
                    EVENT("{'type':'content_block_delta','index':1,'delta':{'partial_json':'[1]'}}"),
    };
    for (size_t i = 0; i < COUNT(replies); i++) {
        assert_json(answer_of(replies[i], 12),
                    "{'text':'Hello','toolCalls':[{'name':'look','arguments':'[1]'}]}");
        cr_assert_null(answer_of(replies[i], 11));
    }
}

Test(answers, what_tokens_spell_together_is_cleaned) {
    assert_json(answer_of(CHAT("{'content':'the-prov'}") CHAT("{'content':'iders-key ana@exa'}")
                              CHAT("{'content':'mple.com'}"),
                          KIB),
                "{'text':'" SCRUBBED " [redacted:email]'}");
}

Test(answers, a_reply_that_is_not_wholly_understood_gives_none) {
    cr_assert_not_null(answer_of(CHAT("{'content':'a'}"), KIB));
    cr_assert_null(answer_of(CHAT("{'content':'a'}") EVENT("{'cut"), KIB));
    cr_assert_null(answer_of(CHAT("{'content':'a'}") EVENT("{'type':'error'}"), KIB));
    cr_assert_null(answer_of("{'data':[{'id':'a-model'}]}", KIB));
}
