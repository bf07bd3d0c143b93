#include "tests/system/runs/common.h"

#include "tests/support/person.h"
#include "tests/support/visitor.h"

#include <stdlib.h>
#include <string.h>

const char *write_op(const char *path, const char *content) {
    return format("{'op':'artifact_write','args':{'path':'%s','content':'%s'}}", path, content);
}

const char *read_op(const char *path) {
    return format("{'op':'artifact_read','args':{'path':'%s'}}", path);
}

void start_sleeper(const Agent *agent, const char *id) {
    const char *op =
        python_op("import time; open('output/late', 'w'); print('up', flush=True); time.sleep(60)");
    assert_json(agent_call(agent, "POST", format("/ops?waitMs=0&live=true&id=%s", id), quoted("%s", op)),
                "{'id':'%s'}", id);
    assert_mentions(shown(agent_call(agent, "GET", format("/ops/%s/output?waitMs=60000", id), NULL)), "up");
}

const char *event_types(const Json *events, const char *op_id) {
    Texts types = {0};
    for (size_t i = 0; i < json_count(events); i++)
        if (text_equal(json_get_text(json_at(events, i), "opId"), op_id))
            PUSH(test_arena(), &types, text_at(json_at(events, i), "/type"));
    return texts_join(test_arena(), types, " ");
}

Json *agent_run(const Agent *agent) {
    return agent_call(agent, "GET", "", NULL);
}

void approve(const Stack *stack, const Json *line) {
    assert_exit(capgate(stack, "approvals", "approve", text_at(line, "/approvalId")), 0);
}

Ran capgate_as(const Stack *stack, const char *role, Texts arguments) {
    return person_command(person_new(stack, role, TEXTS(role)), NULL, arguments);
}

int64_t gateway_metric(const Stack *stack, const char *name) {
    const char *metrics = visit_get(visitor_person(stack, NULL), "/metrics").text;
    const char *start = format("\ncapgate_%s ", name);
    assert_mentions(metrics, start);
    return strtoll(strstr(metrics, start) + strlen(start), NULL, 10);
}
