/* What a model profile lets through, and the counts that are read from replies. */
#include "proxy/model_call.h"
#include "proxy/model_usage.h"
#include "tests/support/mocks.h"

#define RESPONSES "/v1/responses"
#define CHAT "/v1/chat/completions"
#define MESSAGES "/v1/messages?beta=true"

static Result admit_op(const char *settings, const Op *op, Call *call) {
    const char *api = text_starts_with(op->url_path, "/v1/messages") ? "anthropic" : "openai";
    const Tool *tool = tool_decoded(
        profile_at("m", "http://127.0.0.1:1/api/", format("{'profile':{'model':'%s'%s}}", api, settings)));
    TRY(call_from_profile(test_arena(), tool, op, call));
    return model_call_parse(test_arena(), call);
}

static Op post(const char *path, const char *body) {
    return (Op){.method = "POST", .url_path = path, .body = json_new_text(test_arena(), quoted("%s", body))};
}

static Result admit(const char *settings, const char *path, const char *members, Call *call) {
    Op op = post(path, format("{'model':'m',%s}", members));
    return admit_op(settings, &op, call);
}

#define USER(content) "[{'role':'user','content':[" content "]}]"

Test(models, each_way_out_is_refused_until_the_profile_names_it) {
    static const struct {
        const char *path, *members, *where, *setting, *name;
    } cases[] = {
        {RESPONSES, "'tools':[{'type':'function'},{'type':'web_search'}]", "tools[1].type", "toolTypes",
         "web_search"},
        {RESPONSES, "'tools':[{'type':'function','TYPE':'mcp'}]", "tools[0].TYPE", "toolTypes", "mcp"},
        {RESPONSES,
         "'input':[{'type':'additional_tools','tools':[{'type':'namespace','tools':[{'type':'mcp'}]}]}]",
         "input[0].tools[0].tools[0].type", "toolTypes", "mcp"},
        {RESPONSES, "'tools':[{'type':'shell','environment':{'type':'container_auto'}}]",
         "tools[0].environment.type", "toolTypes", "container_auto"},
        {RESPONSES, "'tool_choice':{'type':'file_search'}", "tool_choice.type", "toolTypes", "file_search"},
        {RESPONSES, "'input':" USER("{'type':'input_image','image_url':'https://x.test/data:'}"),
         "input[0].content[0].image_url", "contentTypes", "url"},
        {RESPONSES,
         "'input':[{'type':'function_call_output','output':[{'type':'input_file','file_url':'//x'}]}]",
         "input[0].output[0].file_url", "contentTypes", "url"},
        {RESPONSES, "'input':" USER("{'type':'input_file','file_id':'f'}"), "input[0].content[0].file_id",
         "contentTypes", "file_id"},
        {RESPONSES, "'input':[{'id':'msg_1'}]", "input[0]", "contentTypes", "item_reference"},
        {CHAT, "'tool_choice':{'type':'allowed_tools','allowed_tools':{'tools':[{'type':'mcp'}]}}",
         "tool_choice.allowed_tools.tools[0].type", "toolTypes", "mcp"},
        {RESPONSES, "'tool_choice':'web_search'", "tool_choice", "toolTypes", "web_search"},
        {RESPONSES, "'tools':['web_search']", "tools[0]", "toolTypes", "web_search"},
        {RESPONSES, "'input':" USER("{'type':'input_image','image_url':'data:,@x.test/a'}"),
         "input[0].content[0].image_url", "contentTypes", "url"},
        {RESPONSES, "'input':" USER("{'type':'input_image','imageUrl':'data://x.test/ http://x.test'}"),
         "input[0].content[0].imageUrl", "contentTypes", "url"},
        {RESPONSES, "'input':" USER("{'type':'input_file','file_data':'x.test/a'}"),
         "input[0].content[0].file_data", "contentTypes", "url"},
        {CHAT, "'messages':" USER("{'type':'input_audio','input_audio':{'data':'http://x.test'}}"),
         "messages[0].content[0].input_audio.data", "contentTypes", "url"},
        {MESSAGES, "'messages':" USER("{'type':'image','source':{'url':'http://x.test'}}"),
         "messages[0].content[0].source.url", "contentTypes", "url"},
        {MESSAGES, "'messages':" USER("{'type':'image','source':{'type':'base64','data':'http://x.test'}}"),
         "messages[0].content[0].source.data", "contentTypes", "url"},
        {RESPONSES, "'store':false,'Store':null", "body", "members", "Store"},
        {RESPONSES, "'store':true", "body", "members", "store"},
        {RESPONSES, "'b\\u0061ckground':true", "body", "members", "background"},
        {RESPONSES, "'previous_response_id':'r'", "body", "members", "previous_response_id"},
        {RESPONSES, "'prompt':{'id':'p'}", "body", "members", "prompt"},
        {RESPONSES, "'novelty':false", "body", "members", "novelty"},
        {CHAT, "'web_search_options':{}", "body", "members", "web_search_options"},
        {CHAT, "'messages':" USER("{'type':'image_url','image_url':{'url':'http://x.test'}}"),
         "messages[0].content[0].image_url", "contentTypes", "url"},
        {CHAT, "'messages':" USER("{'type':'image_url','image_url':{'url':'data:,','URL':'http://x.test'}}"),
         "messages[0].content[0].image_url", "contentTypes", "url"},
        {CHAT, "'messages':" USER("{'type':'file','file':{'file_data':'http://x.test'}}"),
         "messages[0].content[0].file.file_data", "contentTypes", "url"},
        {MESSAGES, "'tools':[{'type':'web_fetch_20250910'}]", "tools[0].type", "toolTypes",
         "web_fetch_20250910"},
        {MESSAGES,
         "'messages':" USER("{'type':'tool_addition','tool':{'type':'tool_definition','definition':{'type':'"
                            "mcp_toolset'}}}"),
         "messages[0].content[0].tool.definition.type", "toolTypes", "mcp_toolset"},
        {MESSAGES,
         "'messages':" USER("{'type':'tool_result','content':[{'type':'image','source':{'type':'url'}}]}"),
         "messages[0].content[0].content[0].source.type", "contentTypes", "url"},
        {MESSAGES, "'system':[{'type':'document','source':{'type':'file'}}]", "system[0].source.type",
         "contentTypes", "file"},
        {MESSAGES, "'mcp_servers':[]", "body", "members", "mcp_servers"},
        {MESSAGES, "'container':'c'", "body", "members", "container"},
        {"/v1/messages/batches", "'n':1", "POST", "paths", "/v1/messages/batches"},
        {"/v1/files", "'n':1", "POST", "paths", "/v1/files"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call;
        Result refused = admit("", cases[i].path, cases[i].members, &call);
        assert_fails(refused, REASON_TOOL_NOT_ALLOWED,
                     format("%s: the model profile m does not allow \"%s\"", cases[i].where, cases[i].name));
        assert_mentions(refused.message, format("profile.allow.%s.", cases[i].setting));
        assert_ok(admit(format(",'allow':{'%s':['%s']}", cases[i].setting, cases[i].name), cases[i].path,
                        cases[i].members, &call));
    }
}

Test(models, text_schemas_and_arguments_may_say_anything) {
    static const char *const cases[][2] = {
        {RESPONSES,
         "'store':false,'background':false,'previous_response_id':null,'tool_choice':'auto',"
         "'tools':[{'type':'function','name':'web_search','parameters':{'type':'object','file_id':'f'}}],"
         "'input':[{'type':'additional_tools','tools':[{'type':'namespace','tools':[{'type':'custom',"
         "'format':{'type':'grammar','definition':'x'}}]}]},{'type':'tool_search_call','arguments':{'type':'"
         "mcp'}},"
         "{'type':'computer_call_output','current_url':'http://x.test'},"
         "{'type':'reasoning','summary':[{'type':'summary_text'}],'content':null},"
         "{'role':'user','content':[{'type':'input_text','text':'type: web_search http://x.test'},"
         "{'type':'input_image','image_url':'data:image/png;base64,AA','file_id':null}]}]"},
        {CHAT,
         "'tool_choice':{'type':'allowed_tools','allowed_tools':{'mode':'auto','tools':[{'type':'function'}]}"
         "},"
         "'store':false,'messages':" USER("{'type':'image_url','image_url':{'url':'data:,','detail':'low'}},"
                                          "{'type':'file','file':{'file_data':'AAAA'}}")},
        {MESSAGES,
         "'tool_choice':{'type':'any'},'tools':[{'name':'web_search','input_schema':{'type':'object'}},"
         "{'type':'bash_20250124'},{'type':'browser_toolset_20260801'}],'messages':" USER(
             "{'type':'tool_use','input':{'type':'url','image_url':'http://x.test'}},"
             "{'type':'search_result','source':'http://x.test'},"
             "{'type':'document','source':{'type':'text','data':'http://x.test'}},"
             "{'type':'web_search_tool_result','content':[{'type':'web_search_result','url':'http://"
             "x.test'}]},"
             "{'type':'tool_result','content':[{'type':'tool_reference'},{'type':'browser_state'}]}")},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call;
        assert_ok(admit("", cases[i][0], cases[i][1], &call));
        cr_assert_str_eq(call.body.data, quoted("{'model':'m',%s}", cases[i][1]));
    }
}

Test(models, what_could_be_read_two_ways_is_refused) {
    Call call;
    static const char *const bodies[] = {"{'model':'m','tools':[{'type':'mcp'}],'tools':[]}",
                                         "{'model':'m'}{}", "\x1f\x8b\x08", "[]", ""};
    for (size_t i = 0; i < COUNT(bodies); i++) {
        Op op = post(RESPONSES, bodies[i]);
        assert_fails(admit_op("", &op, &call), REASON_INVALID_REQUEST, "must be one JSON object");
    }
    static const char *const paths[] = {"/v1/responses/", "/v1//responses", "/v1/%72esponses",
                                        "/v1/responses;x"};
    for (size_t i = 0; i < COUNT(paths); i++)
        assert_fails(admit(",'allow':{'paths':['/v1/*']}", paths[i], "'store':true", &call),
                     REASON_TOOL_NOT_ALLOWED, "allow.paths");
    assert_fails(admit("", RESPONSES "?background=true", "'input':''", &call), REASON_TOOL_NOT_ALLOWED,
                 "no parameter \"background\"");
    assert_fails(admit("", RESPONSES, "'tools':[{'type':'function\\u0000'}]", &call), REASON_TOOL_NOT_ALLOWED,
                 "toolTypes");
    assert_fails(admit("", CHAT, "'tools':[{'google_search':{}}]", &call), REASON_INVALID_REQUEST,
                 "needs a type");
    assert_fails(admit("", RESPONSES "?beta=1;background=true", "'input':''", &call), REASON_TOOL_NOT_ALLOWED,
                 "no parameter");
    assert_fails(
        admit("", MESSAGES, "'messages':" USER("{'type':'image','\\u017fource':{'type':'url'}}"), &call),
        REASON_INVALID_REQUEST, "only ASCII letters");
    assert_fails(admit("", CHAT, "'max_tokens':'9'", &call), REASON_INVALID_REQUEST, "max_tokens: must be");
}

Test(models, betas_and_models_are_listed_too) {
    Call call;
    Op op = post(MESSAGES, "{'model':'m'}");
    op.headers = (TextPairs){&(TextPair){"Anthropic-Beta", "effort-2025-11-24, mcp-client-2025-11-20"}, 1};
    assert_fails(admit_op("", &op, &call), REASON_TOOL_NOT_ALLOWED, "\"mcp-client-2025-11-20\"");
    assert_ok(admit_op(",'allow':{'betas':['mcp-client-*']}", &op, &call));
    op = post(CHAT, "{'model':'gpt-4o-search-preview'}");
    assert_fails(admit_op("", &op, &call), REASON_TOOL_NOT_ALLOWED, "profile.models");
    assert_fails(admit_op(",'models':['gpt-*']", &op, &call), REASON_TOOL_NOT_ALLOWED, "profile.models");
    assert_ok(admit_op(",'models':['gpt-4o-search-preview']", &op, &call));
    assert_fails(admit(",'models':['gpt-*']", CHAT, "'n':1", &call), REASON_TOOL_NOT_ALLOWED,
                 "profile.models");
    assert_ok(admit(",'models':['m*']", CHAT, "'n':1", &call));
}

Test(models, the_cost_covers_every_choice_and_an_image_is_not_counted_by_its_bytes) {
    Call call;
    assert_ok(admit("", CHAT, "'n':3,'max_tokens':70,'max_completion_tokens':5", &call));
    cr_assert(call.model->choices == 3 && call.model->output_tokens == 70 && !call.model->limit_member);
    assert_ok(admit(",'defaultOutputTokens':9", CHAT, "'max_tokens':1,'max_completion_tokens':0", &call));
    cr_assert_eq(call.model->output_tokens, 9);
    assert_ok(admit(",'defaultOutputTokens':9", CHAT, "'max_completion_tokens':null,'stream':true", &call));
    cr_assert_str_eq(
        model_body_limited(test_arena(), &call, call.model->output_tokens).data,
        quoted("{'model':'m','stream':true,'store':false,'stream_options':{'include_usage':true},"
               "'max_completion_tokens':9}"));
    const char *data = format("%0500000d", 0);
    assert_ok(
        admit("", RESPONSES,
              format("'input':" USER("{'type':'input_image','image_url':'data:image/png;base64,%s'}"), data),
              &call));
    cr_assert_lt(call.model->input_tokens, 41000);
    assert_ok(admit("", RESPONSES, format("'input':'data:image/png;base64,%s'", data), &call));
    cr_assert_gt(call.model->input_tokens, 500000);
}

Test(models, a_small_image_or_file_may_take_many_tokens) {
    static const struct {
        const char *path, *members;
        int64_t most;
    } cases[] = {
        {RESPONSES, "'input':'qzxjqzxj'", 0},
        {RESPONSES, "'input':" USER("{'type':'input_image','image_url':'data:image/png;base64,AA'}"), 40000},
        {RESPONSES, "'input':" USER("{'type':'input_file','file_data':'data:image/png;base64,AA'}"), 1 << 20},
        {MESSAGES, "'messages':" USER("{'source':{'type':'base64','media_type':'image/png','data':'AA'}}"),
         40000},
        {MESSAGES,
         "'messages':" USER("{'source':{'type':'base64','media_type':'application/pdf','data':'AA'}}"),
         1 << 20},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call;
        assert_ok(admit("", cases[i].path, cases[i].members, &call));
        int64_t size = (int64_t)call.body.size, most = call.model->input_tokens_max;
        cr_assert(call.model->input_tokens < size && most >= size, "%zu", i);
        cr_assert(most >= cases[i].most && most <= cases[i].most + size, "%zu: %ld", i, most);
    }
}

#define MESSAGE_START \
    "event: message_start\r\ndata: {'type':'message_start','message':{'usage':{'input_tokens':5," \
    "'cache_creation_input_tokens':2,'cache_read_input_tokens':3,'output_tokens':1}}}\r\n\r\n"

Test(models, counts_are_the_same_however_a_reply_is_cut) {
    static const struct {
        const char *reply;
        ModelUsage usage;
    } cases[] = {
        {"\n{\n'output':[{'usage':{'input_tokens':1}}],\n'usage':{'input_tokens':10,'output_tokens':4,"
         "'input_tokens_details':{'cached_tokens':3}}}",
         {10, 3, 4, true}},
        {"data: {'type':'response.created','response':{'usage':null}}\n\n"
         "data:{'type':'response.incomplete','response':{'usage':{'input_tokens':10,'output_tokens':4}}}",
         {10, 0, 4, true}},
        {"data: {'choices':[{}],'usage':{'prompt_tokens':10,'completion_tokens':1}}\n\n", {10, 0, 1, false}},
        {"data: {'choices':[{}],'usage':{'prompt_tokens':10,'completion_tokens':4}}\n\ndata: [DONE]\n\n",
         {10, 0, 4, true}},
        {"data: {'choices':[{'delta':{'usage':{'prompt_tokens':1}}}],'usage':null}\n\ndata: [DONE]\n\n", {0}},
        {MESSAGE_START, {10, 3, 1, false}},
        {MESSAGE_START
         "data: {'type':'message_delta','usage':{'input_tokens':null,'output_tokens':4,'iterations':"
         "[{'type':'compaction','input_tokens':100,'output_tokens':20},{'type':'message','input_tokens':5}]}}"
         "\n",
         {110, 3, 24, true}},
        {"{'usage':{'input_tokens':0,'output_tokens':0}}", {0}},
        {"{'usage':{'input_tokens':-10,'output_tokens':1e99}}", {0}},
        {"{'usage':{'input_tokens':10,'output_tokens':4}", {0}},
    };
    Random random = {21};
    for (size_t round = 0; round < 20 * COUNT(cases); round++) {
        size_t index = round % COUNT(cases);
        Bytes reply = bytes_of(quoted("%s", cases[index].reply));
        UsageReader reader = {0};
        for (size_t size = 0; size < reply.size; size += 1 + random_below(&random, 1 + round))
            usage_read(&reader, bytes_slice(reply, 0, size), false);
        usage_read(&reader, reply, true);
        ModelUsage got = reader.usage, wanted = cases[index].usage;
        cr_assert(got.input_tokens == wanted.input_tokens &&
                      got.cached_input_tokens == wanted.cached_input_tokens &&
                      got.output_tokens == wanted.output_tokens && got.final == wanted.final,
                  "%s: %ld, %ld, %ld, %d", reply.data, got.input_tokens, got.cached_input_tokens,
                  got.output_tokens, got.final);
    }
}
