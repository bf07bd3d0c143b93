#include "cli/import/openapi/openapi.h"

#include "proxy/call.h"
#include "proxy/paging.h"
#include "tests/support/check.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SERVER "'servers':[{'url':'https://api.example'}]"

static Result importing(const char *text, ImportOptions options, Import *import) {
    return openapi_import(test_arena(), bytes_of(text), &options, import);
}

/* `members` are those of a 3.0 description, with ' for ". */
static Import imported_with(ImportOptions options, const char *members) {
    Import import = {0};
    assert_ok(
        importing(quoted("{'openapi':'3.0.0','info':{'title':'My API'},%s}", members), options, &import));
    return import;
}

static Import imported(const char *members) {
    return imported_with((ImportOptions){0}, format(SERVER ",%s", members));
}

static Json *tool_named(Import import, const char *name) {
    for (size_t i = 0; i < import.tools.count; i++)
        if (text_equal(json_get_text(import.tools.items[i], "name"), name))
            return import.tools.items[i];
    cr_assert_fail("no tool %s; %s", name,
                   import.skipped.count ? import.skipped.items[0].cause : "none skipped");
    return NULL;
}

static Result calling(const Json *definition, const char *input, Call *call) {
    Tool *tool = NEW(test_arena(), Tool);
    assert_ok(tool_decode(test_arena(), definition, tool, NULL));
    return call_from_input(test_arena(), tool, json("%s", input), "id", call);
}

static void assert_sends(const Json *definition, const char *input, const char *wanted) {
    Call call = {0};
    assert_ok(calling(definition, input, &call));
    cr_assert_str_eq(format("%s %s%s%.*s", call.method, url_text(test_arena(), &call.url),
                            call.body.size ? " " : "", (int)call.body.size,
                            call.body.size ? call.body.data : ""),
                     quoted("%s", wanted));
}

static void assert_refuses(const Json *definition, const char *input, const char *field) {
    Call call = {0};
    assert_fails(calling(definition, input, &call), REASON_INVALID_REQUEST, field);
}

static void check_shelter(const char *file) {
    Import import = {0};
    assert_ok(importing(read_file(source_path(format("tests/fuzz/seeds/openapi/%s", file))),
                        (ImportOptions){0}, &import));
    cr_assert_eq(import.skipped.count, 0, "%s", import.skipped.items[0].cause);
    cr_assert_eq(import.tools.count, 8);
    cr_assert_str_eq(import.source, "Animal Shelter");

    Json *find = tool_named(import, "findAnimals"), *add = tool_named(import, "addAnimal");
    assert_json(find, "{'description':'Find animals.','effect':'read','request':{'paging':{'style':'page'}},"
                      "'auth':{'type':'header','name':'X-Key','secret':'animal_shelter'}}");
    assert_sends(find, "{'tags':['a b','c'],'ids':[1,2]}",
                 "GET https://eu.shelter.example/v1/animals?tags=a%20b&tags=c&ids=1%2C2");
    assert_refuses(find, "{'tag':['a']}", "tag");

    assert_json(add, "{'effect':'write'}");
    cr_assert_eq(json_count(json_find(add, "/input/$defs")), 1);
    assert_sends(add,
                 "{'body':{'name':'Rex','chipped':null,'weight':99.90,'mother':{'name':'Ada'},'more':1}}",
                 "POST https://eu.shelter.example/v1/animals "
                 "{'name':'Rex','chipped':null,'weight':99.90,'mother':{'name':'Ada'},'more':1}");
    assert_refuses(add, "{}", "body");
    assert_refuses(add, "{'body':{'name':'Rex','weight':0}}", "weight");
    assert_refuses(add, "{'body':{'name':'Rex','chipped':false}}", "chipped");
    assert_refuses(add, "{'body':{'name':'Rex','mother':{'name':'Ada','mother':{}}}}", "name");

    cr_assert_null(json_get(tool_named(import, "getAnimal"), "auth"));
    assert_sends(tool_named(import, "renameAnimal"), "{'id':7,'name':'a&b'}",
                 "POST https://eu.shelter.example/v1/animals/7 name=a%26b");
    cr_assert_str_eq(shown(json_find(tool_named(import, "removeAnimal"), "/request/headers")),
                     quoted("{'X-Reason':'{X-Reason}'}"));
    assert_json(tool_named(import, "getPhoto"),
                "{'reply':{'saveAs':'{saveAs}'},'input':{'required':['id']}}");
    assert_json(tool_named(import, "replacePhoto"),
                "{'request':{'bodyFile':'{file}','headers':{'Content-Type':'image/png'}}}");
    assert_json(
        tool_named(import, "addPhoto"),
        "{'request':{'multipart':[{'name':'caption','value':'{caption}'},{'name':'photo','file':'{photo}'}]},"
        "'input':{'required':['id','photo']}}");
}

Test(openapi, swagger_2_gives_each_kind_of_operation) {
    check_shelter("shelter-2.0.json");
}

Test(openapi, version_3_0_gives_each_kind_of_operation) {
    check_shelter("shelter-3.0.yaml");
}

Test(openapi, version_3_1_gives_each_kind_of_operation) {
    check_shelter("shelter-3.1.yaml");
}

Test(openapi, parameters_with_odd_or_equal_names_reach_their_places) {
    Json *tool = tool_named(
        imported(
            "'paths':{'/a b/{id}/{undeclared}{m}':{"
            "'parameters':[{'name':'vars.x','in':'query','schema':{'type':'integer'}}],"
            "'post':{'operationId':'t','parameters':["
            "{'name':'id','in':'query','schema':{'type':'string'}},{'name':'id','in':'path'},"
            "{'name':'m','in':'path','style':'matrix'},{'name':'vars.x','in':'query','schema':{'type':'"
            "string'}},"
            "{'name':'page[size]','in':'query'},{'name':'$top','in':'query'},{'name':'body','in':'query'},"
            "{'name':'f','in':'query','style':'deepObject','schema':{'type':'object'}},"
            "{'name':'p','in':'query','style':'pipeDelimited','schema':{'type':'array'}},"
            "{'name':'j','in':'query','content':{'application/json':{'schema':{'type':'array'}}}},"
            "{'name':'X-HTTP-Method-Override','in':'header'},{'name':'Host','in':'header'},{'name':'c','in':'"
            "cookie'}],"
            "'requestBody':{'content':{'text/plain':{}}}}}}"),
        "t");
    assert_sends(
        tool,
        "{'id':'a/b','undeclared':'u','m':3,'id_query':'q','vars.x':'v','page_size':2,'top':1,'body':'b',"
        "'f':{'k':'v'},'p':[1,2],'j':[1],'body_request':'{text}'}",
        "POST https://api.example/a%20b/a%2Fb/u;m=3?vars.x=v&id=q&page%5Bsize%5D=2&%24top=1&body=b"
        "&f%5Bk%5D=v&p=1%7C2&j=%5B1%5D {text}");
    cr_assert_str_eq(shown(json_find(tool, "/request/headers")), quoted("{'Content-Type':'text/plain'}"));
}

static Json *taking(const char *schema, const char *components) {
    return tool_named(imported(format("'paths':{'/':{'post':{'operationId':'t','requestBody':{'content':{"
                                      "'application/json':{'schema':%s}}}}}},'components':{'schemas':{%s}}",
                                      schema, components)),
                      "t");
}

Test(openapi, schemas_keep_their_meaning) {
    Json *nullable = taking("{'nullable':true,'allOf':[{'$ref':'#/components/schemas/a~1b%20c'}]}",
                            "'a/b c':{'type':'integer'}");
    assert_sends(nullable, "{'body':null}", "POST https://api.example/ null");
    assert_refuses(nullable, "{'body':'1'}", "body");

    Json *inherited =
        taking("{'allOf':[{'$ref':'#/components/schemas/Base'},{'required':['id','name']}]}",
               "'Base':{'properties':{'id':{'$ref':'#/components/schemas/Id'}}},'Id':{'readOnly':true}");
    assert_sends(inherited, "{'body':{'name':1}}", "POST https://api.example/ {'name':1}");
    assert_refuses(inherited, "{'body':{}}", "name");

    const char *branches = "'oneOf':[{'required':['a']},{'required':['b']}]";
    assert_refuses(taking(format("{%s}", branches), ""), "{'body':{'a':1,'b':1}}", "body");
    assert_sends(taking(format("{%s,'discriminator':{'propertyName':'a'}}", branches), ""),
                 "{'body':{'a':1,'b':1}}", "POST https://api.example/ {'a':1,'b':1}");

    Json *alike = taking("{'properties':{'nullable':{'$ref':'#/components/schemas/A/properties/x'},"
                         "'example':{'$ref':'#/components/schemas/x','maximum':1}}}",
                         "'A':{'properties':{'x':{'type':'string'}}},'x':{'type':'integer'}");
    assert_sends(alike, "{'body':{'nullable':'a','example':2}}",
                 "POST https://api.example/ {'nullable':'a','example':2}");
    assert_refuses(alike, "{'body':{'example':'a'}}", "example");
}

Test(openapi, an_operation_that_cannot_be_imported_is_named_and_the_rest_go_on) {
    const char *const cases[][2] = {
        {"'parameters':[{'$ref':'other.yaml#/p'}]", "is in another file"},
        {"'parameters':[{'$ref':'#/nowhere'}]", "\"#/nowhere\" names nothing"},
        {"'parameters':[{'$ref':'#/paths/~1bad/post/parameters/0'}]", "leads only to more"},
        {"'parameters':[{'name':'s','in':'cookie','required':true}]",
         "parameter s: a tool cannot send a cookie"},
        {"'parameters':[{'name':'q','in':'query','schema':{'pattern':'('}}]", "pattern"},
        {"'parameters':[{'name':'q','in':'query','style':'odd'}]", "the style \"odd\""},
        {"'parameters':[3]", "lacks its \"name\""},
        {"'requestBody':{'content':{'multipart/mixed':{}}}", "its body: its media type"},
        {"'security':[{'a':[],'b':[]}]", "several credentials"},
        {"'security':[{'digest':[]}]", "scheme \"digest\" is not supported"},
        {"'servers':[{'url':'https://user@api.example'}]", "its server's URL"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Import import = imported(format("'paths':{'/bad':{'post':{%s}},'/good':{'get':{}}}", cases[i][0]));
        cr_assert(import.tools.count == 1 && import.skipped.count == 1, "%s", cases[i][0]);
        tool_named(import, "get_good");
        cr_assert_str_eq(import.skipped.items[0].name, "post_bad");
        assert_mentions(import.skipped.items[0].cause, "POST /bad: ");
        assert_mentions(import.skipped.items[0].cause, cases[i][1]);
    }
}

Test(openapi, references_cannot_multiply_the_work) {
    const char *schemas = "'s30':{}";
    for (int i = 0; i < 30; i++)
        schemas = format("%s,'s%d':{'required':['a'],'allOf':[{'$ref':'#/s/s%d'},{'$ref':'#/s/s%d'}]}",
                         schemas, i, i + 1, i + 1);
    Import import = imported(format(
        "'s':{%s},'paths':{'/':{'get':{'parameters':[{'name':'q','in':'query','schema':{'$ref':'#/s/s0'}}]},"
        "'put':{'parameters':[{'name':'q','in':'query','schema':{'$ref':'#/s/s26'}}]}}}",
        schemas));
    tool_named(import, "put");
    assert_mentions(import.skipped.items[0].cause, "more than 4 MiB");
}

Test(openapi, names_are_valid_distinct_and_independent_of_order) {
    const char *wordy = with_each_replaced(format("%70s", ""), " ", "x");
    Texts paths = TEXTS(
              "'/a':{'get':{'operationId':'same'}}", "'/b':{'get':{'operationId':'Same'}}",
              "'/c':{'get':{'operationId':'../repos/get.one'}}", "'/d':{'get':{'operationId':'exec_argv'}}",
              format("'/e':{'get':{'operationId':'%s1'}}", wordy),
              format("'/f':{'get':{'operationId':'%s2'}}", wordy), "'/g/{id}':{'get':{'operationId':'ż'}}"),
          reversed = {0};
    for (size_t i = paths.count; i > 0; i--)
        PUSH(test_arena(), &reversed, paths.items[i - 1]);
    Import import = imported(format("'paths':{%s}", texts_join(test_arena(), paths, ",")));
    Import again = imported(format("'paths':{%s}", texts_join(test_arena(), reversed, ",")));
    cr_assert_eq(import.tools.count, paths.count);
    for (size_t i = 0; i < paths.count; i++)
        cr_assert(
            json_same(import.tools.items[i], tool_named(again, text_at(import.tools.items[i], "/name"))));
    tool_named(import, "repos_get_one");
    tool_named(import, "get_g_id");
    cr_assert_eq(strlen(text_at(import.tools.items[0], "/name")), strlen("same_12345678"));
}

Test(openapi, only_and_prefix_choose_and_name) {
    const char *members = SERVER ",'paths':{'/':{'get':{'operationId':'a/"
                                 "one'},'put':{'operationId':'two'},'post':{'operationId':'three'}}}";
    Import import = imported_with((ImportOptions){.prefix = "p", .only = TEXTS("a/one", "p_two")}, members);
    cr_assert(import.tools.count == 2 && import.partial);
    tool_named(import, "p_a_one");
    assert_fails(
        importing(quoted("{'openapi':'3.0.0',%s}", members), (ImportOptions){.only = TEXTS("thre")}, &import),
        REASON_NOT_FOUND, "did you mean \"three\"?");
}

Test(openapi, a_base_url_wins_everywhere_and_is_needed_without_a_host) {
    const char *members = "'servers':[{'url':'/api/v3'}],'paths':{'/"
                          "a':{'get':{},'put':{'servers':[{'url':'https://other.example'}]}}}";
    Import import = imported_with((ImportOptions){.base_url = "https://mine.example/x/"}, members);
    assert_sends(tool_named(import, "get_a"), "{}", "GET https://mine.example/x/a");
    assert_sends(tool_named(import, "put_a"), "{}", "PUT https://mine.example/x/a");
    assert_mentions(texts_join(test_arena(), import.notes, " "), "whose path is /api/v3");
    const char *text = quoted("{'openapi':'3.0.0',%s}", members);
    assert_fails(importing(text, (ImportOptions){0}, &import), REASON_USAGE,
                 "--base-url https://HOST/api/v3");
    assert_fails(importing(text, (ImportOptions){.base_url = "mine.example"}, &import), REASON_USAGE,
                 "--base-url: ");
    assert_fails(importing("openapi: 4.0.0", (ImportOptions){0}, &import), REASON_INVALID_REQUEST,
                 "version is 4.0.0");
    assert_fails(importing("<html>", (ImportOptions){0}, &import), REASON_INVALID_REQUEST,
                 "not an API's description");
}

Test(openapi, the_security_scheme_gives_auth) {
    const char *members = SERVER
        ",'components':{'securitySchemes':{'q':{'type':'apiKey','in':'query','name':'key'},"
        "'b':{'type':'http','scheme':'Bearer'},"
        "'machine':{'type':'oauth2','flows':{'clientCredentials':{'tokenUrl':'/token'}}},"
        "'person':{'type':'oauth2','flows':{'authorizationCode':{'authorizationUrl':'https://id.example/"
        "a','tokenUrl':'https://id.example/t'}}}}},"
        "'paths':{'/':{'get':{'security':[{},{'q':[]},{'b':[]}]},'put':{'security':[{'machine':['r','w']}]},"
        "'post':{'security':[{'person':['w']}]},'head':{'security':[]}}}";
    Import import = imported_with((ImportOptions){0}, members);
    assert_json(tool_named(import, "get"), "{'auth':{'type':'bearer','secret':'my_api_b'}}");
    assert_json(tool_named(import, "put"),
                "{'auth':{'type':'oauth2-client-credentials','secret':'my_api_machine',"
                "'tokenUrl':'https://api.example/token','scope':'r w'}}");
    assert_json(tool_named(import, "post"),
                "{'auth':{'type':'oauth2-authorization-code','scope':'w',"
                "'authorizeUrl':'https://id.example/a','clientId':'{vars.clientId}','per':'person'}}");
    import = imported_with(
        (ImportOptions){.client_id = "me", .client_secret_name = "app", .shared_account = true}, members);
    assert_json(tool_named(import, "post"), "{'auth':{'clientId':'me','clientSecret':'app'}}");
    cr_assert_null(json_find(tool_named(import, "post"), "/auth/per"));
    import = imported_with((ImportOptions){.auth = "q", .secret = "mine"}, members);
    assert_json(tool_named(import, "put"), "{'auth':{'type':'query','name':'key','secret':'mine'}}");
    cr_assert_null(json_get(tool_named(import, "head"), "auth"));
    cr_assert_null(
        json_get(tool_named(imported_with((ImportOptions){.auth = "none"}, members), "put"), "auth"));
    assert_fails(importing(quoted("{'openapi':'3.0.0',%s}", members), (ImportOptions){.auth = "x"}, &import),
                 REASON_USAGE, "q, b, machine, person, bearer, basic");
}

static Json *paged(const char *parameter, const char *schema, const char *headers, const char *reply) {
    return tool_named(
        imported(format(
            "'paths':{'/':{'get':{'parameters':[{'name':'%s','in':'query','schema':%s}],'responses':{'200':{"
            "'headers':{%s},'content':{'application/json':{'schema':%s}}}}}}}",
            parameter, schema, headers, reply)),
        "get");
}

static const char *page_after(const Json *tool, const char *input, int64_t rows) {
    Call call = {0};
    Json *next = NULL;
    assert_ok(calling(tool, input, &call));
    assert_ok(paging_next(test_arena(), &call, &(PageEnd){.rows = rows}, &next));
    return shown(next);
}

Test(openapi, paging_is_found_from_parameters_and_replies) {
    const char *number = "{'type':'integer'}", *text = "{'type':'string'}", *list = "{'type':'array'}";
    assert_json(paged("page", number, "'Link':{}", list),
                "{'request':{'paging':{'style':'link','start':'page'}}}");
    assert_json(
        paged("pageToken", text, "", "{'properties':{'meta':{'properties':{'next_page_token':{}}}}}"),
        "{'request':{'paging':{'style':'cursor','start':'pageToken','next':'/meta/next_page_token'}}}");
    assert_json(paged("page[number]", number, "",
                      "{'properties':{'links':{'properties':{'next':{'type':'string'}}}}}"),
                "{'request':{'paging':{'style':'link','start':'page_number','next':'/links/next'}}}");
    assert_json(paged("starting_after", text, "",
                      "{'properties':{'data':{'type':'array'},'has_more':{'type':'boolean'}}}"),
                "{'request':{'paging':{'next':'/data/*/id','more':'/has_more'}}}");
    cr_assert_null(json_find(paged("page", number, "", "{'type':'object'}"), "/request/paging"));

    cr_assert_str_eq(page_after(paged("page", number, "", list), "{}", 3), quoted("{'page':2}"));
    cr_assert_str_eq(page_after(paged("page", "{'type':'integer','minimum':0}", "", list), "{}", 3),
                     quoted("{'page':1}"));
    cr_assert_str_eq(page_after(paged("offset", number, "", list), "{'offset':10}", 3),
                     quoted("{'offset':13}"));
    cr_assert_str_eq(page_after(paged("page", number, "", list), "{'page':4}", 0), "(nothing)");
}

static Json *posting(const char *content) {
    return tool_named(imported(format("'paths':{'/':{'post':{'requestBody':{'content':{%s}}}}}", content)),
                      "post");
}

Test(openapi, an_optional_body_that_is_left_out_is_not_sent) {
    Json *tool = posting("'application/json':{'schema':{'type':'object'}}");
    assert_sends(tool, "{}", "POST https://api.example/");
    assert_sends(tool, "{'body':{}}", "POST https://api.example/ {}");
}

Test(openapi, of_several_media_types_one_that_can_work_is_chosen) {
    assert_json(posting("'application/json-patch+json':{},'application/merge-patch+json':{}"),
                "{'request':{'headers':{'Content-Type':'application/merge-patch+json'}}}");
    const char *upload = "{'schema':{'properties':{'f':{'type':'string','format':'binary'}}}}";
    assert_json(posting(format("'multipart/form-data':%s,'application/json':%s", upload, upload)),
                "{'request':{'multipart':[{'name':'f','file':'{f}'}]}}");
    assert_json(posting("'multipart/form-data':{'schema':{'properties':{'a':{}}}},'application/json':{}"),
                "{'request':{'body':'{body}'}}");
    assert_json(posting("'multipart/form-data':{'schema':{'type':'string','format':'binary'}}"),
                "{'request':{'multipart':[{'name':'file','file':'{file}'}]}}");
    Import import = imported("'paths':{'/':{'get':{'responses':{'200':{'content':{"
                             "'application/json':{},'application/json;stream=watch':{}}}}}}}");
    cr_assert_null(json_find(tool_named(import, "get"), "/request/headers"));
}

Test(openapi, a_form_takes_the_fields_of_each_branch) {
    Json *tool =
        posting("'application/x-www-form-urlencoded':{'schema':{'required':['a'],'properties':{'a':{}},"
                "'oneOf':[{'required':['b'],'properties':{'b':{}}},{'properties':{'c':{}}}]}}");
    assert_sends(tool, "{'a':1,'c':2}", "POST https://api.example/ a=1&c=2");
    assert_refuses(tool, "{'b':1}", "a");
}

Test(openapi, an_enum_that_contradicts_its_type_can_still_be_met) {
    Json *list = taking("{'type':'array','items':{'type':'string'},'enum':['a','b']}", "");
    assert_sends(list, "{'body':['b']}", "POST https://api.example/ ['b']");
    assert_refuses(list, "{'body':['c']}", "body");
    Json *one = taking("{'type':'string','enum':[1,2]}", "");
    assert_sends(one, "{'body':2}", "POST https://api.example/ 2");
    assert_refuses(one, "{'body':3}", "body");
}

Test(openapi, a_path_variable_spans_segments_only_if_the_description_says_so) {
    const char *const ways[][2] = {{"{+p}", ""},
                                   {"{p+}", ""},
                                   {"{p=shelves/*}", ""},
                                   {"{p}", ",'allowReserved':true"},
                                   {"{p}", ",'x-ms-skip-url-encoding':true"}};
    for (size_t i = 0; i < COUNT(ways); i++) {
        Json *tool =
            tool_named(imported(format("'paths':{'/{one}/%s:go':{'get':{'operationId':'t','parameters':["
                                       "{'name':'p','in':'path'%s}]}}}",
                                       ways[i][0], ways[i][1])),
                       "t");
        assert_sends(tool, "{'one':'a/b','p':'c d/e?#/%'}",
                     "GET https://api.example/a%2Fb/c%20d/e%3F%23/%25:go");
        Texts refused = TEXTS("../a", "a/../b", "a/./b", "/a", "a//b", "a/%2e%2e/b", "a/..;/b");
        for (size_t k = 0; k < refused.count; k++)
            assert_refuses(tool, format("{'one':'a','p':'%s'}", refused.items[k]), "path step");
    }
}

Test(openapi, an_agent_is_not_asked_for_the_credential) {
    const char *members =
        SERVER ",'paths':{'/':{'get':{'parameters':[{'name':'token','in':'query','required':true},"
               "{'name':'_method','in':'query'}]}}}";
    assert_refuses(tool_named(imported_with((ImportOptions){0}, members), "get"), "{}", "token");
    Json *tool = tool_named(imported_with((ImportOptions){.auth = "bearer"}, members), "get");
    assert_sends(tool, "{}", "GET https://api.example/");
    assert_refuses(tool, "{'_method':'DELETE'}", "_method");
    tool = tool_named(imported_with((ImportOptions){.auth = "query:token"}, members), "get");
    assert_json(tool, "{'auth':{'type':'query','name':'token'}}");
    assert_refuses(tool, "{'token':'mine'}", "token");
    assert_json(tool_named(imported_with((ImportOptions){.auth = "header:X-Key"}, members), "get"),
                "{'auth':{'type':'header','name':'X-Key'}}");
}

Test(openapi, two_flows_that_are_required_together_are_one_token) {
    Import import = imported(
        "'components':{'securitySchemes':{'i':{'type':'oauth2','flows':{'implicit':{}}},"
        "'c':{'type':'oauth2','flows':{'authorizationCode':{'authorizationUrl':'/a','tokenUrl':'/t'}}},"
        "'k':{'type':'apiKey','in':'header','name':'K'}}},"
        "'paths':{'/':{'get':{'security':[{'i':['x'],'c':['y']}]},'put':{'security':[{'k':[],'c':[]}]}}}");
    assert_json(tool_named(import, "get"), "{'auth':{'type':'oauth2-authorization-code','scope':'y'}}");
    assert_mentions(import.skipped.items[0].cause, "several credentials");
}

Test(openapi, a_page_token_wins_over_a_page_number) {
    Import import = imported(
        "'paths':{'/':{'get':{'parameters':[{'name':'Page','in':'query','schema':{'type':'integer'}},"
        "{'name':'PageToken','in':'query'}],'responses':{'200':{'content':{'application/json':{'schema':{"
        "'properties':{'rows':{'type':'array'},'next_page_uri':{'type':'string'}}}}}}}}}}");
    assert_json(tool_named(import, "get"), "{'request':{'paging':{'style':'link','start':'PageToken'}}}");
}

static Import imported_from(const char *path, const char *root) {
    Import import = {0};
    assert_ok(importing(read_file(path), (ImportOptions){.openapi = path, .ref_root = root}, &import));
    return import;
}

Test(openapi, a_description_may_be_split_over_files) {
    const char *folder = scratch_folder();
    write_file(folder, "info.yaml", "title: Split");
    write_file(folder, "paths/all.yaml", "/a: {$ref: a.yaml}");
    write_file(folder, "paths/a.yaml", "post: {$ref: './my%20op.yml#/op'}");
    write_file(folder, "paths/my op.yml",
               "\xef\xbb\xbfop:\r\n  operationId: t\r\n  requestBody:\r\n    content:\r\n"
               "      application/json: {schema: &s {$ref: ../schemas/node.json}}\r\n      text/plain: "
               "{schema: *s}\r\n");
    write_file(
        folder, "schemas/node.json",
        quoted("{'properties':{'next':{'$ref':'#'},'own':{'$ref':'#/Id'},'first':{'$ref':'../api.yaml#/Id'}},"
               "'Id':{'type':'string'}}"));
    Import import = imported_from(
        write_file(folder, "api.yaml",
                   "openapi: 3.0.3\ninfo: {$ref: info.yaml}\nservers: [url: 'https://api.example']\n"
                   "paths: {$ref: paths/all.yaml}\nId: {type: integer}"),
        NULL);
    cr_assert_str_eq(import.source, "Split");
    Json *tool = tool_named(import, "t");
    assert_sends(tool, "{'body':{'next':{'own':'a','first':1}}}",
                 "POST https://api.example/a {'next':{'own':'a','first':1}}");
    assert_refuses(tool, "{'body':{'next':{'next':{'own':1}}}}", "own");
    assert_refuses(tool, "{'body':{'first':'a'}}", "first");
}

Test(openapi, a_description_reads_only_its_own_files) {
    const char *folder = scratch_folder(), *outside = write_file(folder, "outside.json", "{\"get\":{}}");
    write_file(folder, "api/.hidden/a.json", "{\"get\":{}}");
    write_file(folder, "api/token.txt", "{\"get\":{}}");
    write_file(folder, "api/broken.yaml", "a: [");
    cr_assert_eq(symlink("../outside.json", format("%s/api/link.json", folder)), 0);
    cr_assert_eq(mkfifo(format("%s/api/pipe.json", folder), 0600), 0);
    const char *const cases[][2] = {
        {outside, "only a relative path"}, {"https://api.example/a.json", "nothing is fetched"},
        {".hidden/a.json", "hidden"},      {"%2ehidden/a.json", "hidden"},
        {"token.txt", "only .json"},       {"pipe.json", "not a regular file"},
        {"absent.json", "cannot read it"}, {"broken.yaml", "\"broken.yaml\": line"},
        {"link.json", "--ref-root"},       {"%2e%2e%2foutside.json", "--ref-root"},
        {"../outside.json", "--ref-root"}};
    const char *path = NULL;
    for (size_t i = 0; i < COUNT(cases); i++) {
        path = write_file(folder, "api/api.json",
                          quoted("{'openapi':'3.0.0'," SERVER ",'paths':{'/':{'$ref':'%s'}}}", cases[i][0]));
        Import import = imported_from(path, NULL);
        cr_assert(import.tools.count == 0 && import.skipped.count == 1, "%s", cases[i][0]);
        assert_mentions(import.skipped.items[0].cause, cases[i][1]);
    }
    tool_named(imported_from(path, folder), "get");
}
