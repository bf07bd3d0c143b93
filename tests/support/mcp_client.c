#include "tests/support/mcp_client.h"

#include <string.h>

Json *exchange(Background *server, const char *message) {
    background_send(server, quoted("%s", message));
    return background_json(server);
}

const char *call_message(int id, const char *tool, const char *arguments) {
    return quoted("{'jsonrpc':'2.0','id':%d,'method':'tools/call','params':{'name':'%s','arguments':%s}}", id,
                  tool, arguments);
}

Json *call(Background *server, const char *tool, const char *arguments) {
    Json *response = exchange(server, call_message(1, tool, arguments));
    cr_assert(json_get(response, "result"), "%s", shown(response));
    return json_get(response, "result");
}

Json *await_call(Background *server, const char *tool, const char *arguments) {
    Json *result = NULL;
    assert_eventually(!json_matches(result = call(server, tool, arguments),
                                    json("{'structuredContent':{'status':'pending'}}")));
    return result;
}

const char *python_arguments(const char *code) {
    const char *arguments = strstr(python_op(code), "{\"argv\"");
    return format("%.*s", (int)strlen(arguments) - 1, arguments);
}
