/* Reading by line, and artifact_edit, through a real sandbox. */
#include "lib/wire/hash.h"
#include "tests/support/stack.h"

#define OPS "{'allowedOps':['artifact_read','artifact_write','artifact_edit','exec_argv']}"
#define READ(args) "{'op':'artifact_read','args':{'path':'output/a'," args "}}"
#define EDIT(path, edits) "{'op':'artifact_edit','args':{'path':'" path "','edits':[" edits "]}}"
#define ONE_TO_TWO "{'old':'one','new':'two'}"

Test(edits, a_file_is_read_by_line) {
    Json *results = run_ops(
        stack_org(NULL, NULL),
        "{'op':'artifact_write','args':{'path':'output/a','content':'one\\ntwo\\r\\nthree\\nfour'}}",
        READ("'startLine':2,'lineCount':2"), READ("'startLine':4,'lineCount':9"), READ("'startLine':5"),
        READ("'startLine':1,'maxBytes':11"), READ("'startLine':3,'maxBytes':2"),
        READ("'offset':5,'lineCount':1"), READ("'offset':1,'startLine':1"));
    assert_json(
        results,
        "[{},{'result':{'content':'two\\r\\nthree\\n','totalLines':4,'nextLine':4,'truncated':false}},"
        "{'result':{'content':'four','truncated':false}},{'result':{'content':'','totalLines':4}},"
        "{'result':{'content':'one\\ntwo\\r\\n','nextLine':3,'nextOffset':9,'truncated':true}},"
        "{'result':{'content':'th','nextOffset':11,'truncated':true}},"
        "{'result':{'content':'wo\\r\\n','nextLine':3}},{'reason':'invalid_request'}]");
    cr_assert(!json_find(results, "/2/result/nextLine") && !json_find(results, "/5/result/nextLine"));
}

Test(edits, all_apply_or_none_and_the_file_keeps_its_mode) {
    Stack *stack =
        stack_org(OPS, "{'rules':[{'id':'all','effect':'allow','when':{}},{'id':'closed','effect':'deny',"
                       "'when':{'op':'artifact_read','path':'output/closed'}}]}");
    Json *results = run_ops(
        stack,
        python_op("import os\nfor name, mode in ('a', 0o750), ('fixed', 0o444), ('closed', 0o644):\n"
                  "    open('output/' + name, 'wb').write(b'one\\r\\nK\\xf6ln\\r\\n'); os.chmod('output/' + "
                  "name, mode)\n"
                  "os.symlink('a', 'output/link'); os.symlink('closed', 'output/way')"),
        EDIT("output/a", ONE_TO_TWO ",{'old':'absent','new':''}"),
        EDIT("output/link", ONE_TO_TWO ",{'old':'two\\n','new':'2\\n3\\n'}"),
        EDIT("output/fixed", ONE_TO_TWO), EDIT("output/way", ONE_TO_TWO), EDIT("output/none", ONE_TO_TWO),
        READ("'maxBytes':99"),
        python_op("import os; print(oct(os.stat('output/a').st_mode), os.path.islink('output/link'))"));
    Bytes expected = BYTES("2\r\n3\r\nK\xf6ln\r\n");
    assert_json(
        results,
        "[{'result':{'exitCode':0}},{'reason':'invalid_request'},"
        "{'result':{'path':'output/a','size':12,'contentHash':'%s'}},{'reason':'path_not_writable'},"
        "{'reason':'policy_denied','ruleId':'closed'},{'reason':'not_found'},"
        "{'result':{'contentBase64':'%s','contentHash':'%s'}},{'result':{'stdout':'0o100750 True\\n'}}]",
        hash_text(hash_of(expected)).text, base64_encode(test_arena(), expected),
        hash_text(hash_of(expected)).text);
    assert_mentions(text_at(results, "/1/message"), "Nothing was changed. edits[1]");
}

Test(edits, of_two_at_once_none_that_succeeds_is_lost) {
    Background *runner = stack_background(stack_org(OPS, NULL), TEXTS("run", "--parallel", "6"));
    background_send(runner, quoted("{'op':'artifact_write','args':{'path':'output/a','content':'012345'}}"));
    assert_json(background_json(runner), "{'status':'ok'}");
    for (int i = 0; i < 6; i++)
        background_send(runner, quoted("{'id':'%d','op':'artifact_edit','args':{'path':'output/"
                                       "a','edits':[{'old':'%d','new':'x'}]}}",
                                       i, i));
    char expected[] = "012345";
    for (int i = 0; i < 6; i++) {
        Json *result = background_json(runner);
        if (json_get(result, "reason"))
            assert_json(result, "{'reason':'workspace_conflict'}");
        else
            expected[*text_at(result, "/id") - '0'] = 'x';
    }
    assert_mentions(expected, "x");
    background_send(runner, quoted(READ("'startLine':1")));
    assert_json(background_json(runner), "{'result':{'content':'%s'}}", expected);
    background_finish(runner, 0);
}

Test(edits, one_of_a_sensitive_file_counts_as_reading_it) {
    Stack *stack = stack_org(
        OPS, "{'rules':[{'id':'all','effect':'allow','when':{}},"
             "{'id':'mark','effect':'none','markSensitive':true,'when':{'op':'artifact_write','path':'output/"
             "secret'},'unless':{'op':'artifact_edit'}},"
             "{'id':'guard','effect':'deny','when':{'op':'artifact_read','redactionLevel':'sensitive'}}]}");
    assert_json(
        run_ops(stack, "{'op':'artifact_write','args':{'path':'output/secret','content':'one'}}",
                "{'op':'artifact_write','args':{'path':'output/plain','content':'one'}}",
                EDIT("output/secret", ONE_TO_TWO), EDIT("output/plain", ONE_TO_TWO)),
        "[{'status':'ok'},{'status':'ok'},{'reason':'policy_denied','ruleId':'guard'},{'status':'ok'}]");
}
