#include "tests/support/vendors.h"

void stack_apply_tools(Stack *stack, const char *manifest, const Json *const *tools) {
    Json *changes = json("{'allowedOps':['artifact_read','artifact_write','tool_call','http_request'],'"
                         "allowedExecutables':[]}");
    Json *names = json_set_array(changes, "allowedTools");
    for (; *tools; tools++) {
        json_append(names, json_get(*tools, "name"));
        write_file(stack->config, format("tools/%s.json", text_at(*tools, "/name")), shown(*tools));
    }
    lay_over(changes, json("%s", manifest ? manifest : "{}"));
    stack_apply(stack, shown(changes), NULL);
}

void stack_set_secret(const Stack *stack, const char *name, const char *value) {
    assert_exit(capgate_with_input(stack, format("%s\r\n", value), "secret", "set", name), 0);
}

const char *tool_op(const char *name, const char *input) {
    return format("{'op':'tool_call','args':{'tool':'%s','input':%s}}", name, input);
}
