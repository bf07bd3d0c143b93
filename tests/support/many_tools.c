#include "tests/support/many_tools.h"

#include "tests/support/mocks.h"

Json *numbered_tool(size_t number, const char *url) {
    static const char *const verbs[] = {"create", "get", "update", "delete", "list"};
    static const char *const things[] = {"issue",   "invoice", "order", "artifact",
                                         "account", "upload",  "alert", "app"};
    static const char *const parts[] = {"", "comment", "label", "event", "reaction"};
    size_t verb = number % COUNT(verbs), thing = number / COUNT(verbs) % COUNT(things);
    size_t kind = number / COUNT(verbs) / COUNT(things), edition = kind / COUNT(parts);
    const char *part = parts[kind % COUNT(parts)];
    const char *name = format("%ss_%s%s%s%s", things[thing], verbs[verb], *part ? "-" : "", part,
                              edition ? format("_v%zu", edition) : "");
    return tool_at(
        name, url,
        format("{'description':'%c%s an %s %s\\n\\nAnyone who may read the %s may do this, with a token of "
               "any kind.',"
               "'inputDialect':'json-schema','request':{'query':{'title':'{title}'}},"
               "'input':{'type':'object','required':['title'],'properties':{'title':{'$ref':'#/$defs/Title'},"
               "'page':{'type':'integer','description':'The number of the page to fetch.'}},"
               "'$defs':{'Title':{'type':'string','description':'What people call it.'}}}}",
               verbs[verb][0] - 'a' + 'A', verbs[verb] + 1, things[thing], part, things[thing]));
}

void stack_apply_many_tools(Stack *stack, size_t count, const char *url, const char *manifest) {
    Json *fields = json("%s", manifest), *names = json_set_array(fields, "allowedTools");
    for (size_t i = 0; i < count; i++) {
        Json *tool = numbered_tool(i, url);
        json_append(names, json_get(tool, "name"));
        write_file(stack->config, format("tools/%s.json", text_at(tool, "/name")), shown(tool));
    }
    stack_apply(stack, shown(fields), "{'rules':[{'id':'all','effect':'allow','when':{}}]}");
}
