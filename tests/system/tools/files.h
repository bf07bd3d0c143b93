/* What the tests of uploads and downloads share. */
#pragma once

#include "tests/support/approvals.h"
#include "tests/system/tools/rig.h"

#define FILE_OPS \
    "'allowedOps':['artifact_read','artifact_write','exec_argv','tool_call','http_request']," \
    "'allowedExecutables':['/usr/bin/python3']"
#define ALLOW_ALL "{'id':'all','effect':'allow','when':{}}"

/* POSTs the file at `path` as it is. */
static inline Json *upload_tool(const char *name, const char *url, const char *more) {
    Json *tool = tool_at(name, url,
                         "{'effect':'write','request':{'method':'POST','bodyFile':'{path}'},"
                         "'input':{'type':'object','properties':{'path':{},'key':{'default':'1'},'to':{}}}}");
    lay_over(tool, json("%s", more ? more : "{}"));
    return tool;
}

/* GETs the vendor's file `what` of `size` bytes, and saves it as `to`. */
static inline Json *download_tool(const char *name, const char *vendor, const char *more) {
    Json *tool = tool_at(name, format("%s/{from}/{what}", vendor),
                         "{'input':{'type':'object','properties':{'from':{'default':'files'},"
                         "'what':{'default':'plain'},'size':{},'to':{}}},"
                         "'request':{'query':{'size':'{size}'}},'reply':{'saveAs':'{to}'}}");
    lay_over(tool, json("%s", more ? more : "{}"));
    return tool;
}

/* `manifest` has further members, each after a comma. */
static inline void apply_with_rules(Stack *stack, const char *manifest, const char *rules,
                                    const Json *const *tools) {
    Json *names = json_new_array(test_arena());
    for (; *tools; tools++) {
        json_append(names, json_get(*tools, "name"));
        write_file(stack->config, format("tools/%s.json", text_at(*tools, "/name")), shown(*tools));
    }
    stack_apply(stack, format("{" FILE_OPS ",'allowedTools':%s%s}", shown(names), manifest),
                format("{'rules':[%s]}", rules));
}
#define TOOLS(...) ((const Json *const[]){__VA_ARGS__, NULL})

static inline const char *hash_of_text(const char *text) {
    return format("%s", hash_text(hash_of(bytes_of(text))).text);
}

static inline const char *hash_of_noise(const char *vendor, int size) {
    return text_at(mock_get(vendor, format("/files/about?size=%d", size)), "/hash");
}

static inline void put(const Agent *agent, const char *path, const char *query, const char *content) {
    Json *stored = agent_upload(agent, path, query, content);
    cr_assert_null(json_get(stored, "problem"), "%s", shown(stored));
}

static inline const char *python_says(const Agent *agent, const char *code) {
    Json *line = agent_op(agent, python_op(format("import os, hashlib; os.chdir('/workspace')\n%s", code)));
    assert_json(line, "{'status':'ok','result':{'exitCode':0}}");
    return text_at(line, "/result/stdout");
}

static inline void assert_denied(const Json *line, const char *reason, const char *part) {
    assert_json(line, "{'status':'%s','reason':'%s'}", text_equal(reason, "not_found") ? "failed" : "denied",
                reason);
    assert_mentions(text_at(line, "/message"), part);
}
