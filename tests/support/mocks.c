#include "tests/support/mocks.h"

#include "lib/net/client.h"

#include <string.h>

const char *mock_start(const char *name, const char *secret, Texts flags) {
    Texts argv = texts_then(
        TEXTS("/usr/bin/python3", "-B", source_path(format("tests/mocks/%s.py", name)), secret), flags);
    return background_line(background_start(argv, (Texts){0}));
}

static Json *ask(const char *url, const char *path, Bytes body) {
    HttpClient *client = http_client_new(test_loop(), (TlsFiles){0});
    HttpReply reply;
    assert_ok(http_send(client, test_arena(),
                        &(HttpCall){.url = format("%s%s", url, path), .body = body, .reach = REACH_PRIVATE},
                        &reply));
    http_client_free(client);
    Json *answer = NULL;
    if (reply.body.size > 0)
        assert_ok(json_parse(test_arena(), reply.body, &answer));
    return answer;
}

void mock_script(const char *url, Texts quirks) {
    ask(url, "/_script", json_compact(test_arena(), json_new_texts(test_arena(), quirks)));
}

Json *mock_get(const char *url, const char *path) {
    return ask(url, path, (Bytes){0});
}

Json *mock_requests(const char *url) {
    return mock_get(url, "/_requests");
}

void lay_over(Json *under, const Json *over) {
    for (size_t i = 0; i < over->count; i++) {
        JsonMember member = over->items[i];
        Json *present = json_get(under, member.key.data);
        if (json_type(present) == JSON_OBJECT && member.value->type == JSON_OBJECT)
            lay_over(present, member.value);
        else
            json_set(under, member.key.data, member.value);
    }
}

Json *tool_at(const char *name, const char *url, const char *more) {
    Json *tool =
        json("{'name':'%s','effect':'read','request':{'method':'GET','url':'%s'},'allowPrivateAddress':true}",
             name, url);
    lay_over(tool, json("%s", more ? more : "{}"));
    return tool;
}

const Tool *tool_decoded(const Json *definition) {
    Tool *tool = NEW(test_arena(), Tool);
    assert_ok(tool_decode(test_arena(), definition, tool, NULL));
    return tool;
}

Json *profile_at(const char *name, const char *url, const char *more) {
    Json *tool = json("{'name':'%s','profile':{'baseUrl':'%s'},'allowPrivateAddress':true}", name, url);
    lay_over(tool, json("%s", more ? more : "{}"));
    return tool;
}

Json *shipped_tool(const char *name, const char *from, const char *to) {
    const char *text = read_file(source_path(format("examples/tools/%s.json", name)));
    Json *tool;
    assert_ok(json_parse(test_arena(), bytes_of(with_each_replaced(text, from, to)), &tool));
    json_set_bool(tool, "allowPrivateAddress", true);
    return tool;
}
