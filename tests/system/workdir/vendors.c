#include "tests/support/vendors.h"
#include "tests/system/workdir/folder.h"

Test(vendors, a_call_sends_the_persons_newest_file_and_saves_into_their_folder) {
    const char *vendor = mock_start("vendor", CANARY, (Texts){0}), *folder = scratch_folder();
    Stack *stack = stack_empty_org();
    apply_tools(stack, profile_at("api", vendor, "{'profile':{'methods':['POST']}}"),
                tool_at("convert", format("%s/files/echo", vendor),
                        "{'input':{'type':'object','properties':{'from':{},'to':{}}},"
                        "'request':{'method':'POST','bodyFile':'{from}'},'reply':{'saveAs':'{to}'}}"));
    Background *server = serve(stack, folder);
    const char *calls[][2] = {{"convert", "{'from':'output/draft','to':'output/final'}"},
                              {"http_request", "{'profile':'api','method':'POST','path':'/files/echo',"
                                               "'bodyFile':'output/draft','saveAs':'output/final'}"},
                              {"convert", "{'from':'output/draft','to':'output/final'}"}};
    for (size_t i = 0; i < COUNT(calls); i++) {
        const char *draft = format("%.*s", (int)i + 1, "abc");
        write_file(folder, "draft", draft);
        assert_json(await_call(server, calls[i][0], calls[i][1]), "{'structuredContent':{'status':'ok'}}");
        cr_assert_str_eq(read_file(in(folder, "final")), draft);
    }
}
