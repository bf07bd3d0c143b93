#include "runner/mcp/advice.h"

#include "tests/support/check.h"

#define ONLINE "'networkPolicy':'allowlist','allowedDomains':['127.0.0.1:4873']"
#define OFFLINE "'networkPolicy':'off'"

enum { KILLED = 137 };

Test(advice, a_failed_program_is_told_what_its_sandbox_lacked) {
    static const struct {
        const char *manifest, *args;
        int exit_code;
        const char *said, *advice;
    } cases[] = {
        {ONLINE, "", 1, "getaddrinfo ENOTFOUND registry.example", "again with network \"allowlist\""},
        {ONLINE, "", 1, "connect ECONNREFUSED 127.0.0.1:4873", "again with network \"allowlist\""},
        {ONLINE, ",'sessionId':'a'", 6, "Could not resolve host: a.example", "a new sessionId"},
        {OFFLINE, "", 1, "Name or service not known", "This run has no network"},
        {ONLINE, "", 7, "Failed to connect to localhost port 3000", "give its sessionId"},
        {ONLINE, "", 134, "AddressSanitizer failed to allocate", "Build without"},
        {ONLINE, "", KILLED, "", "set network \"allowlist\". For a server"},
        {ONLINE, ",'network':'allowlist'", 1, "ENOTFOUND"},
        {ONLINE, ",'sessionId':'a'", 7, "Connection refused"},
        {ONLINE, "", 0, "ENOTFOUND"},
        {ONLINE, "", 1, "1 test failed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Manifest manifest;
        Op op;
        assert_ok(manifest_decode_draft(
            test_arena(),
            json("{'runnerVersion':'1.0.0','environment':'development','eventSchemaVersion':'v1',"
                 "'maxRuntimeMs':1000,'maxOutputBytes':1000,'allowedOps':['exec_argv','session_step'],"
                 "'sandboxModes':['workspace-write','network-proxy-only'],%s}",
                 cases[i].manifest),
            &manifest, NULL));
        assert_ok(op_parse(test_arena(),
                           bytes_of(quoted("{'op':'exec_argv','args':{'argv':['/a']%s}}", cases[i].args)),
                           &op));
        const char *advice = advice_after_failure(
            test_arena(), &manifest, SANDBOX_WORKSPACE_WRITE, &op,
            json("{'status':'%s','result':{'exitCode':%d,'stderr':'%s'}}",
                 cases[i].exit_code == KILLED ? "timeout" : "ok", cases[i].exit_code, cases[i].said));
        cr_assert(cases[i].advice ? advice && mentions(advice, cases[i].advice) : !advice, "case %zu", i);
    }
}
