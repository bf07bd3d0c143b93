#include "tests/support/name_server.h"
#include "tests/unit/net/rig.h"

static HttpCall call_by_name(const HttpServer *server, int64_t timeout_ms) {
    return (HttpCall){.url = format("http://db.test:%d/", http_server_port(server)),
                      .timeout_ms = timeout_ms};
}

Test(names, the_loop_runs_while_a_hosts_name_is_looked_up) {
    name_server_start(0);
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    HttpReply reply;
    assert_ok(fetch(client_with((TlsFiles){0}), call_by_name(server, MINUTE_MS), &reply));
    cr_assert_gt(name_server_answers(), 0);
}

static size_t threads(void) {
    return entries_of("/proc/self/task").count;
}

/* Left to itself, libcurl joins the look-up's thread when a call is dropped. */
Test(names, a_call_that_is_given_up_does_not_wait_for_its_look_up) {
    name_server_start(MINUTE_MS);
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    HttpReply reply;
    size_t before = threads();
    assert_fails(fetch(client_with((TlsFiles){0}), call_by_name(server, 200), &reply), REASON_TIMEOUT, "");
    cr_assert_gt(threads(), before, "the loop stood still until the look-up ended");
    name_server_hurry();
    assert_eventually(threads() == before);
}
