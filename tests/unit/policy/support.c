#include "tests/unit/policy/support.h"

Manifest *manifest_with(const char *fields) {
    Json *document = json("{'runnerVersion':'1.0.0','environment':'development','eventSchemaVersion':'v1','"
                          "maxRuntimeMs':3600000,"
                          "'maxOutputBytes':1000,'allowedOps':['artifact_read','artifact_write','artifact_"
                          "list','exec_argv','tool_call',"
                          "'http_request','browser_step'],'allowedTools':['crm_lookup','crm_refund','api'],"
                          "'allowedExecutables':['/usr/bin/python3','/usr/bin/"
                          "git'],'sandboxModes':['workspace-write','network-proxy-only'],"
                          "'networkPolicy':'allowlist','allowedDomains':['a.example','b.example']}");
    set_members(document, json("%s", fields));
    Manifest *manifest = NEW(test_arena(), Manifest);
    assert_ok(manifest_decode_draft(test_arena(), document, manifest, NULL));
    return manifest;
}

const Policy *policy_of(const char *rules) {
    const Policy *policy = NULL;
    assert_ok(policy_compile(test_arena(), json("{'rules':[%s]}", rules), &policy, NULL));
    return policy;
}

Facts facts_of(const char *written) {
    Op *op = NEW(test_arena(), Op);
    assert_ok(op_decode(test_arena(), json("%s", written), op));
    return (Facts){op, manifest_with("{}"), SANDBOX_WORKSPACE_WRITE};
}

Decision decide(const Policy *policy, Facts facts) {
    return policy_decide(test_arena(), policy, &facts);
}

Truth truth_of(const char *when, Facts facts) {
    bool allows =
        decide(policy_of(format("{'id':'r','effect':'allow','when':%s}", when)), facts).effect != EFFECT_DENY;
    bool denies =
        decide(policy_of(format(ALLOW_ALL ",{'id':'r','effect':'deny','when':%s}", when)), facts).effect ==
        EFFECT_DENY;
    bool excepts =
        decide(policy_of(format(ALLOW_ALL ",{'id':'r','effect':'deny','when':{},'unless':%s}", when)), facts)
            .effect != EFFECT_DENY;
    cr_assert(allows == excepts && (denies || !allows), "%s", when);
    return allows ? TRUTH_YES : denies ? TRUTH_MAYBE : TRUTH_NO;
}
