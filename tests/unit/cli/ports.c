#include "cli/dev/ports.h"

#include "lib/net/server.h"
#include "tests/support/check.h"

static void never_asked(HttpRequest *request, void *context) {
    (void)context;
    http_reply(request, 500, NULL, (Bytes){0});
}

/* Among 800 draws from 20,000, some sixteen would be repeats. */
Test(ports, one_that_was_chosen_is_not_chosen_again_before_its_server_is_up) {
    static bool chosen[UINT16_MAX + 1];
    for (int i = 0; i < 800; i++) {
        int64_t port = 0;
        assert_ok(port_choose(&port));
        cr_assert_not(chosen[port], "%ld", port);
        chosen[port] = true;
    }
}

Test(ports, a_server_can_take_a_chosen_port_which_is_kept_only_while_nothing_listens) {
    int64_t port = 0;
    assert_ok(port_choose(&port));
    int64_t kept = port;
    assert_ok(port_choose(&kept));
    cr_assert_eq(kept, port);

    HttpServer *server = NULL;
    HttpServerOptions options = {format("127.0.0.1:%ld", port), .plain = true, .handler = never_asked};
    assert_ok(http_server_start(test_loop(), &options, &server));
    assert_ok(port_choose(&kept));
    cr_assert_neq(kept, port);
    http_server_stop(server);
}
