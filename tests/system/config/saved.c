/* What the command is given, as people and their editors write it. */
#include "tests/support/stack.h"

Test(saved, the_gateways_address_may_end_in_a_slash) {
    Stack *stack = stack_org(NULL, NULL);
    Stack copy = {scratch_folder(), stack->org};
    const char *url = text_at(stack->context, "/apiUrl");
    Json *context = json_clone(test_arena(), stack->context);
    json_set_text(context, "apiUrl", format("%s/", url));
    write_file(copy.directory, "context.json", shown(context));
    assert_exit(capgate(&copy, "ledger", "verify"), 0);
    assert_mentions(capgate(&copy, "inspector").out, format("%s/#", url));
    assert_json(background_json(stack_background(&copy, TEXTS("events", "--follow"))), "{'position':1}");
}

/* As the > of Windows PowerShell saves it. */
static const char *in_utf16(const char *text) {
    const char *folder = scratch_folder(), *path = format("%s/saved", folder);
    assert_exit(run("iconv", "-f", "UTF-8", "-t", "UTF-16", "-o", path, write_file(folder, "plain", text)),
                0);
    return path;
}

Test(saved, a_key_to_revoke_and_a_piped_receipt_may_be_in_utf16) {
    Stack *stack = stack_org(NULL, NULL);
    const char *key = format("%s/old.key", scratch_folder());
    Ran made = capgate(stack, "keygen", key, "--json");
    assert_json(capgate(stack, "revoke", "key", in_utf16(read_file(format("%s.pub", key))), "--json").lines,
                "[{'org':'system','subject':'%s'}]", text_at(made.lines, "/0/keyId"));

    const Json *line = run_op(stack, "{'id':'a','op':'artifact_list'}");
    const char *receipt = in_utf16(capgate(stack, "receipt", text_at(line, "/runId"), "a").out);
    assert_exit(run("sh", "-c", "\"$0\" receipt verify --dir \"$1\" < \"$2\"", build_path("cmd/capgate"),
                    stack->directory, receipt),
                0);
}
