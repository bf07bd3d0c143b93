/* What a model gets over MCP: results of a size that it can read, and the way to the rest. */
#include "tests/support/approvals.h"
#include "tests/support/mcp_client.h"

#include <string.h>

#define SESSIONS "{'allowedOps':['exec_argv','session_step']}"
#define ALLOW_ALL "{'rules':[{'id':'all','effect':'allow','when':{}}]}"

static Json *small(Background *server, const char *tool, const char *arguments) {
    Json *result = await_call(server, tool, arguments);
    cr_assert_lt(strlen(text_at(result, "/content/0/text")), 20 * KIB, "%s %s", tool, arguments);
    return json_get(result, "structuredContent");
}

Test(sizes, reads_listings_and_output_are_small_and_say_how_to_go_on) {
    Stack *stack = stack_org(NULL, NULL);
    Background *server = stack_background(stack, TEXTS("mcp"));
    Json *ran =
        small(server, "exec_argv",
              python_arguments("import os, sys\n"
                               "text = ''.join('line %d\\n' % n for n in range(1, 50001))\n"
                               "open('output/script', 'w').write(text)\n"
                               "open('output/latin.csv', 'wb').write(b'M\\xfcller;K\\xf6ln\\n' * 50000)\n"
                               "open('output/wide.csv', 'w', encoding='utf-16').write('a;b')\n"
                               "open('output/zeros', 'wb').write(bytes(100000))\n"
                               "open('output/false.png', 'wb').write(b'\\xff\\0' * 50000)\n"
                               "open('output/true.png', 'wb').write(b'\\x89PNG\\r\\n' + bytes(100000))\n"
                               "for n in range(300): os.makedirs('output/node_modules/package-%d' % n); "
                               "open('output/node_modules/package-%d/a' % n, 'w')\n"
                               "print(text[:30000], end='the end'); print('short', file=sys.stderr)"));
    assert_json(
        ran, "{'result':{'exitCode':0,'stderr':'short\\n','stdoutTruncated':true,'stderrTruncated':false}}");
    assert_json(ran, "{'moreArtifacts':300}");
    cr_assert(find_match(json_get(ran, "artifacts"), "{'path':'output/zeros'}"));
    const char *ends = text_at(ran, "/result/stdout");
    cr_assert(text_starts_with(ends, "line 1\n") && text_ends_with(ends, "the end"));
    /* The note's own words lead to the next byte. */
    const char *next = text_before(test_arena(), strchr(text_at(ran, "/notes/0"), '{'), "}");
    Json *page = small(server, "op_wait", format("%s}", next));
    const char *head = text_before(test_arena(), ends, "[");
    int64_t shown_lines = -1;
    for (const char *at = head; (at = strchr(at, '\n')); at++)
        shown_lines++;
    cr_assert(text_starts_with(text_at(page, "/result/text"), format("line %ld\n", shown_lines + 1)));
    assert_json(page, "{'result':{'size':30007}}");

    Json *read = small(server, "artifact_read", "{'path':'output/script','offset':null}");
    int64_t line = int_at(read, "/result/nextLine");
    assert_json(read, "{'result':{'totalLines':50000,'truncated':true}}");
    cr_assert(text_ends_with(text_at(read, "/result/content"), format("line %ld\n", line - 1)));
    assert_mentions(text_at(read, "/notes/0"), format("startLine %ld", line));
    assert_json(small(server, "artifact_read",
                      format("{'path':'output/script','startLine':'%ld','lineCount':1}", line)),
                "{'result':{'content':'line %ld\\n'}}", line);
    cr_assert_eq(strlen(text_at(call(server, "artifact_read", "{'path':'output/script','maxBytes':400000}"),
                                "/structuredContent/result/content")),
                 400000);
    read = small(server, "artifact_read", "{'path':'output/latin.csv'}");
    cr_assert(text_starts_with(text_at(read, "/result/content"), "Müller;Köln\n"));
    assert_json(read, "{'result':{'nextLine':1025,'nextOffset':12288}}");
    assert_mentions(text_at(small(server, "artifact_read", "{'path':'output/wide.csv'}"), "/notes/0"),
                    "UTF-16");
    assert_json(small(server, "artifact_read", "{'path':'output/zeros'}"), "{'result':{'nextOffset':3072}}");
    assert_json(small(server, "artifact_read", "{'path':'output/false.png'}"),
                "{'result':{'nextOffset':1536}}");
    Json *image = call(server, "artifact_read", "{'path':'output/true.png'}");
    assert_json(image, "{'content':[{'type':'text'},{'type':'image'}]}");
    cr_assert_null(json_get(image, "structuredContent"));

    Json *top = json_find(small(server, "artifact_list", "{}"), "/result/entries");
    cr_assert(find_match(top, "{'path':'output/node_modules','kind':'folder'}") &&
              find_match(top, "{'path':'output/zeros'}"));
    Json *listed = small(server, "artifact_list", "{'path':'output/node_modules'}");
    assert_mentions(shown(json_get(listed, "notes")), "depth 1, and cursor");
    size_t count = json_count(json_find(listed, "/result/entries"));
    for (const char *cursor; (cursor = json_find_text(listed, "/result/nextCursor"));) {
        listed = small(server, "artifact_list",
                       format("{'path':'output/node_modules','depth':1,'cursor':'%s'}", cursor));
        count += json_count(json_find(listed, "/result/entries"));
    }
    cr_assert_eq(count, 300);

    Ran served = background_finish(server, 0);
    assert_mentions(served.err, format("serving org %s", stack->org));
    assert_mentions(served.err, stack->directory);
    server = stack_background(stack, TEXTS("mcp", "--result-max", "0"));
    cr_assert_eq(strlen(text_at(await_call(server, "exec_argv", python_arguments("print(end='x' * 99999)")),
                                "/structuredContent/result/stdout")),
                 99999);
    assert_exit(background_finish(server, 0), 0);
    assert_mentions(capgate(stack, "mcp", "--token-file", "/nonexistent/token").err, "/nonexistent/token");
}

/* Colour codes are dear in JSON, so a page of them is cut again. A mask changes a log's length, and needs the
 * whole of what it hides. */
Test(sizes, pages_add_up_to_the_whole_with_its_masks) {
    Background *server =
        stack_background(stack_org("{'redactPatterns':['email']}", NULL), TEXTS("mcp", "--result-max", "1K"));
    small(server, "exec_argv",
          python_arguments(
              "for name in 'output', 'logs':\n"
              "    open(name + '/a', 'w').writelines(chr(27) * 9 + ' ana@example.com %d\\n' % n for n in "
              "range(60))\n"
              "open('logs/line', 'w').write('ana.maria@example.com or 4111 1111 1111 1111, ' * 150)"));
    const char *const ways[][3] = {{"output/a", "startLine", "/result/nextLine"},
                                   {"logs/a", "offset", "/result/nextOffset"},
                                   {"logs/line", "offset", "/result/nextOffset"}};
    for (size_t i = 0; i < COUNT(ways); i++) {
        const char *path = ways[i][0], *joined = "";
        for (const char *more = ""; more;) {
            Json *page = small(server, "artifact_read", format("{'path':'%s'%s}", path, more));
            joined = format("%s%s", joined, text_at(page, "/result/content"));
            more = json_truth(json_find(page, "/result/truncated"))
                       ? format(",'%s':%ld", ways[i][1], int_at(page, ways[i][2]))
                       : NULL;
        }
        cr_assert_str_eq(
            joined, text_at(small(server, "artifact_read", format("{'path':'%s','maxBytes':9999}", path)),
                            "/result/content"));
    }
    assert_mentions(text_at(small(server, "op_wait", "{'id':'op_1','offset':9}"), "/message"),
                    "offset needs part");
    assert_exit(background_finish(server, 0), 0);
}

static void reply_at_length(HttpRequest *request, void *requests) {
    ++*(int *)requests;
    http_reply(request, 200, "application/json",
               bytes_of(quoted("{'rows':['%020000d'],'next':'page-2'}", 0)));
}

Test(sizes, a_tools_input_is_judged_as_taken_and_its_long_reply_is_fetched_once) {
    int requests = 0;
    HttpServer *vendor = NULL;
    assert_ok(http_server_start(
        test_loop(),
        &(HttpServerOptions){"127.0.0.1:0", .plain = true, .handler = reply_at_length, .context = &requests},
        &vendor));
    Stack *stack = stack_empty_org();
    apply_with_tools(
        stack, &(Receiver){format("http://127.0.0.1:%d", http_server_port(vendor))}, NULL,
        "{'id':'small','effect':'allow','when':{'tool':'crm_refund','input':{'/amount':{'lt':100}}}}");
    Background *server = stack_background(stack, TEXTS("mcp"));
    assert_json(small(server, "crm_refund", "{'amount':'100'}"), "{'reason':'policy_denied'}");
    Json *paid = small(server, "crm_refund", "{'amount':'99.50','note':null}");
    assert_json(paid, "{'status':'ok','result':{'status':200,'bodyTruncated':true}}");
    assert_mentions(text_at(paid, "/result/body"), "page-2");
    Json *recorded =
        capgate(stack, "ops", "show", text_at(paid, "/runId"), text_at(paid, "/id"), "--json").lines;
    assert_mentions(shown(recorded), "\"input\":{\"amount\":99.50}");
    const char *body = "";
    for (int64_t offset = 0; offset >= 0;) {
        Json *page = small(server, "op_wait",
                           format("{'id':'%s','part':'body','offset':%ld}", text_at(paid, "/id"), offset));
        body = format("%s%s", body, text_at(page, "/result/text"));
        offset = json_int_or(json_find(page, "/result/nextOffset"), -1);
    }
    cr_assert_str_eq(body, quoted("{'rows':['%020000d'],'next':'page-2'}", 0));
    cr_assert_eq(requests, 1);
    assert_exit(background_finish(server, 0), 0);
    http_server_stop(vendor);
}

static Json *await_id(Background *server, const Json *result) {
    if (!text_equal(json_find_text(result, "/structuredContent/status"), "pending"))
        return (Json *)result;
    return await_call(server, "op_wait", format("{'id':'%s'}", text_at(result, "/structuredContent/id")));
}

Test(sizes, a_pending_step_shows_its_output_and_is_joined_only_until_it_is_left_behind) {
    Stack *stack = stack_org(SESSIONS, ALLOW_ALL);
    Background *server = stack_background(stack, TEXTS("mcp", "--answer-within", "200ms"));
    const char *code = gate_code("print('x' * 99999); print('so far', flush=True)", "print('done')");
    const char *step = format("{'sessionId':'s',%s", python_arguments(code) + 1);
    const char *id = text_at(call(server, "exec_argv", step), "/structuredContent/id");
    Json *pending = NULL;
    assert_eventually(mentions(
        json_find_text(pending = call(server, "exec_argv", step), "/structuredContent/outputSoFar/stdout"),
        "so far"));
    assert_json(pending, "{'structuredContent':{'id':'%s','status':'pending'}}", id);
    cr_assert_lt(strlen(text_at(pending, "/content/0/text")), 8 * KIB);

    gate_open(code, 1);
    /* Steps take turns, so the first has ended once this one has. */
    assert_json(await_id(server, call(server, "session_step", "{'sessionId':'s','action':'list'}")),
                "{'isError':false}");
    const char *second = text_at(call(server, "exec_argv", step), "/structuredContent/id");
    cr_assert_str_neq(second, id);
    gate_open(code, 1);
    Texts both = TEXTS(id, second);
    for (size_t i = 0; i < both.count; i++)
        cr_assert(text_ends_with(text_at(await_call(server, "op_wait", format("{'id':'%s'}", both.items[i])),
                                         "/structuredContent/result/stdout"),
                                 "done\n"));

    /* A wait shows a process's output without using it up. */
    Json *started = await_id(server, call(server, "exec_argv", format("{'background':true,%s", step + 1)));
    const char *wait = format("{'sessionId':'s','action':'wait','timeoutMs':600000,'processId':'%s'}",
                              text_at(started, "/structuredContent/result/processId"));
    assert_eventually(mentions(
        json_find_text(pending = call(server, "session_step", wait), "/structuredContent/outputSoFar/stdout"),
        "so far"));
    gate_open(code, 1);
    cr_assert(text_ends_with(text_at(await_id(server, pending), "/structuredContent/result/stdout"),
                             "so far\ndone\n"));
    assert_exit(background_finish(server, 0), 0);
}

Test(sizes, edits_of_one_file_that_are_sent_together_take_turns) {
    Background *server =
        stack_background(stack_org("{'allowedOps':['artifact_read','artifact_write','artifact_edit']}", NULL),
                         TEXTS("mcp", "--answer-within", "10m"));
    background_send(server, call_message(1, "artifact_write", "{'path':'output/a','content':'0'}"));
    for (int i = 0; i < 4; i++)
        background_send(server, call_message(2 + i, "artifact_edit",
                                             format("{'path':'output/a','edits':[{'old':'%d','new':'%d%d'}]}",
                                                    i, i, i + 1)));
    for (int i = 0; i < 5; i++)
        assert_json(background_json(server), "{'result':{'isError':false}}");
    assert_json(small(server, "artifact_read", "{'path':'output/a'}"), "{'result':{'content':'01234'}}");
    assert_exit(background_finish(server, 0), 0);
}
