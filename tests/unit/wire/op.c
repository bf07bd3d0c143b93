#include "lib/wire/op.h"

#include "tests/support/check.h"

static Result decode(const char *text, Op *op) {
    return op_parse(test_arena(), bytes_of(quoted("%s", text)), op);
}

Test(op, refusals_say_what_to_send_instead) {
    static const struct {
        const char *text;
        Reason reason;
        const char *advice;
    } cases[] = {
        {"ls -la", REASON_INVALID_REQUEST, "one JSON object"},
        {"[]", REASON_INVALID_REQUEST, "an op is an object"},
        {"{'op':'shell','args':{'command':'ls'}}", REASON_RAW_SHELL_UNSUPPORTED, "exec_argv"},
        {"{'op':'exec_argv','args':{'argv':'ls -la'}}", REASON_RAW_SHELL_UNSUPPORTED, "each argument apart"},
        {"{'op':'artifact_raed'}", REASON_UNKNOWN_OP, "did you mean \"artifact_read\""},
        {"{'op':'exec_argv','args':{'argv':['/a'],'env':{}}}", REASON_INVALID_REQUEST, "the manifest alone"},
        {"{'op':'exec_argv','args':{'argv':['/a'],'timeout':1}}", REASON_INVALID_REQUEST, "timeoutMs"},
        {"{'op':'exec_argv','args':{'argv':[]}}", REASON_INVALID_REQUEST, "argv"},
        {"{'op':'exec_argv','args':{'argv':['/a\\u0000b']}}", REASON_INVALID_REQUEST, "argv"},
        {"{'op':'exec_argv','args':{'argv':['/a'],'cwd':'/etc'}}", REASON_PATH_OUTSIDE_WORKSPACE,
         "outside /workspace"},
        {"{'op':'artifact_read','args':{'path':'input/../../etc/passwd'}}", REASON_PATH_OUTSIDE_WORKSPACE,
         "\"..\""},
        {"{'op':'artifact_read','args':{'path':'/etc/passwd'}}", REASON_PATH_OUTSIDE_WORKSPACE, "input/"},
        {"{'op':'artifact_read','args':{'path':'/workspacex/input/a'}}", REASON_PATH_OUTSIDE_WORKSPACE,
         "input/"},
        {"{'op':'artifact_read','args':{'path':'tmp/a'}}", REASON_PATH_OUTSIDE_WORKSPACE,
         "only while a program runs"},
        {"{'op':'artifact_read','args':{'path':'input/'}}", REASON_INVALID_REQUEST, "is a folder"},
        {"{'op':'artifact_write','args':{'path':'output/a'}}", REASON_INVALID_REQUEST, "exactly one of"},
        {"{'op':'artifact_write','args':{'path':'output/a','content':'ab','maxBytes':1}}", REASON_TOO_LARGE,
         "maxBytes"},
        {"{'op':'tool_call','args':{'tool':'a','input':'{}'}}", REASON_INVALID_REQUEST, "must be an object"},
        {"{'op':'http_request','args':{'url':'https://a@b.example/'}}", REASON_INVALID_REQUEST, "user name"},
        {"{'op':'browser_step','args':{'action':'click'}}", REASON_INVALID_REQUEST, "needs a selector"},
        {"{'op':'artifact_list','id':'../a'}", REASON_INVALID_REQUEST, "id: must have"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(decode(cases[i].text, &(Op){0}), cases[i].reason, cases[i].advice);
}

Test(op, paths_have_one_spelling) {
    static const char *const spellings[] = {"input/Q3 報告 🐢.txt", "inputs//./Q3 報告 🐢.txt",
                                            "/workspace/inputs/Q3 報告 🐢.txt"};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        Op op;
        assert_ok(decode(format("{'op':'artifact_read','args':{'path':'%s'}}", spellings[i]), &op));
        cr_assert_str_eq(op.path, spellings[0]);
    }
}

Test(op, the_request_hash_keeps_digits_and_drops_ids) {
    Op first, retry, other;
    assert_ok(
        decode("{'op':'tool_call','id':'a','args':{'tool':'t','input':{'n':9007199254740993}}}", &first));
    assert_ok(decode("{'args':{'input':{'n':9007199254740993},'tool':'t'},'op':'tool_call'}", &retry));
    assert_ok(decode("{'op':'tool_call','args':{'tool':'t','input':{'n':9007199254740992}}}", &other));
    cr_assert(hash_equal(op_request_hash(&first), op_request_hash(&retry)));
    cr_assert(!hash_equal(op_request_hash(&first), op_request_hash(&other)));
}

#define AS_AGENT "'sessionId':'agent','background':true,'agent':"

Test(op, an_agent_has_its_own_session_folder_and_a_plain_terminal_name) {
    static const char *const refused[][2] = {
        {"'sessionId':'agent','agent':{}", "needs background"},
        {"'background':true,'agent':{}", "the sessionId \"agent\""},
        {AS_AGENT "{},'cwd':'output'", "no cwd or stdin"},
        {AS_AGENT "{},'stdin':'x'", "no cwd or stdin"},
        {AS_AGENT "{'terminal':{'rows':65536,'columns':80}}", "rows"},
        {AS_AGENT "{'terminal':{'rows':24,'columns':80,'term':'a/b'}}", "term is a name"},
        {AS_AGENT "{'terminal':{'rows':24,'columns':80,'term':'..'}}", "term is a name"},
    };
    Op op;
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_fails(decode(format("{'op':'exec_argv','args':{'argv':['/a'],%s}}", refused[i][0]), &op),
                     REASON_INVALID_REQUEST, refused[i][1]);
    assert_ok(decode("{'op':'exec_argv','args':{'argv':['/a']," AS_AGENT
                     "{'ownTools':true,'terminal':{'rows':0,'columns':0,'term':'screen.xterm-256color'}}}}",
                     &op));
    cr_assert_str_eq(op.cwd, "/workspace/output");
}

Test(op, argv_has_limits) {
    Json *line = json("{'op':'exec_argv','id':'kept','args':{'argv':[]}}"),
         *argv = json_find(line, "/args/argv");
    Op op;
    while (json_count(argv) < OP_ARGV_ENTRIES_MAX)
        json_append(argv, json("'a'"));
    assert_ok(op_decode(test_arena(), line, &op));
    json_append(argv, json("'a'"));
    assert_fails(op_decode(test_arena(), line, &op), REASON_TOO_LARGE, "argv");
    cr_assert_str_eq(op.id, "kept");
    while (json_count(argv) < (size_t)10 * OP_ARGV_ENTRIES_MAX)
        json_append(argv, json_at(argv, 0));
    assert_fails(op_decode(test_arena(), line, &op), REASON_TOO_LARGE, "argv");
}

Test(op, argv_holds_what_linux_can_start_and_no_more) {
    Json *line = json("{'op':'exec_argv','args':{'argv':[]}}"), *argv = json_find(line, "/args/argv");
    Json *sixteenth = json_new_text(test_arena(), format("%*s", (int)(OP_ARGV_BYTES_MAX / 16), ""));
    Op op;
    while (json_count(argv) < 16)
        json_append(argv, sixteenth);
    assert_ok(op_decode(test_arena(), line, &op));
    json_append(argv, json("'a'"));
    assert_fails(op_decode(test_arena(), line, &op), REASON_TOO_LARGE, "any gateway");
    while (json_count(argv) < 120)
        json_append(argv, sixteenth);
    assert_fails(op_decode(test_arena(), line, &op), REASON_TOO_LARGE, "any gateway");
}

/* A gateway refuses the evidence of a supervisor whose table differs, so a change stops a rolling upgrade. */
Test(op, the_table_has_the_hash_that_was_released) {
    cr_assert_str_eq(hash_text(op_table_hash()).text,
                     "sha256:4ed412a64aff5344fd5c97111eb0c5e2fcb9a8b6338a8353612856eb7f8b3d51");
}
