/* Redaction of a profile's replies on their way to a program in a sandbox. */
#include "tests/support/world.h"
#include "tests/system/tools/rig.h"

Test(streams, patterns_are_masked_in_text_that_only_its_mark_calls_utf16) {
    Stack *stack = stack_empty_org();
    const Json *site =
        profile_at("site", mock_start("replies", CANARY, NO_FLAGS), "{'redact':{'patterns':['email']}}");
    stack_apply_tools(stack,
                      "{'allowedOps':['exec_argv','http_request'],'allowedExecutables':['/usr/bin/python3'],"
                      "'networkPolicy':'proxy-only','sandboxModes':['workspace-write','network-proxy-only']}",
                      (const Json *const[]){site, NULL});
    const char *program = "def said(body):\n"
                          "    reply = urllib.request.urlopen(BASE + '/profiles/site/say/' + body.hex() + "
                          "'?Content-Type=text/csv')\n"
                          "    return [reply.headers['Content-Type'], reply.read().decode()]\n"
                          "found['wide'] = said('to ada@example.com'.encode('utf-16'))\n"
                          "found['narrow'] = said(b'to ada@example.com')\n"
                          "found['short'] = said(b'x')\n";
    assert_json(world_found(agent_op(agent_start(stack), world_op("proxy-only", program))),
                "{'wide':['text/csv; charset=utf-8','to [redacted:email]'],"
                "'narrow':['text/csv','to [redacted:email]'],'short':['text/csv','x']}");
}
