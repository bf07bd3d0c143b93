#include "tests/support/supervised.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(grants, .fini = supervised_finish);

#define RUN_TRUE exec_op(TEXTS("/usr/bin/true"))

static Result outcome_of(Exchange *exchange) {
    exchange_send(exchange);
    return exchange_finish(exchange).outcome;
}

Test(grants, work_once_and_only_on_this_start) {
    Supervised *rig = supervised_start((Texts){0}, false);
    Exchange *exchange = exchange_prepare(rig, RUN_TRUE), *held_back = exchange_prepare(rig, RUN_TRUE);
    assert_ok(outcome_of(exchange));
    assert_fails(outcome_of(exchange), REASON_GRANT_REPLAYED, "once");
    supervised_restart(rig, SIGTERM);
    assert_fails(outcome_of(exchange), REASON_GRANT_INVALID, "earlier start");
    assert_fails(outcome_of(held_back), REASON_GRANT_INVALID, "earlier start");
    assert_ok(supervised_op(rig, RUN_TRUE).outcome);
}

Test(grants, altered_or_expired_are_refused) {
    Supervised *rig = supervised_start((Texts){0}, false);
    Exchange *exchange = exchange_prepare(rig, RUN_TRUE);
    Frame genuine = exchange->frame;

    Envelope envelope;
    assert_ok(shape_parse(test_arena(), &envelope_shape, genuine.parts[0], &envelope));
    Grant widened = exchange->grant;
    widened.mode = SANDBOX_DANGER_FULL_ACCESS;
    envelope.payload = shape_write(test_arena(), &grant_shape, &widened);
    exchange->frame.parts[0] = shape_write(test_arena(), &envelope_shape, &envelope);
    assert_fails(outcome_of(exchange), REASON_SIGNATURE_INVALID, "");

    SigningKey stranger = signing_key_generate(test_arena());
    exchange->frame.parts[0] = grant_seal(test_arena(), &stranger, &exchange->grant);
    assert_fails(outcome_of(exchange), REASON_SIGNATURE_INVALID, "");

    exchange->frame = genuine;
    exchange->frame.parts[1] = exchange_prepare(rig, PYTHON("print(1)"))->frame.parts[1];
    assert_fails(outcome_of(exchange), REASON_GRANT_INVALID, "another request");

    exchange->frame = genuine;
    WorkspaceEntry planted = {"input/a", hash_of(BYTES("a")), 1, WORKSPACE_MODE_FILE};
    exchange->frame.parts[2] = workspace_delta_write(test_arena(), (WorkspaceDelta){&planted, 1});
    assert_fails(outcome_of(exchange), REASON_GRANT_INVALID, "another workspace delta");

    exchange->frame = genuine;
    assert_ok(outcome_of(exchange));
    rig->grant.expires_at = wall_ms() - 1;
    assert_fails(supervised_op(rig, RUN_TRUE).outcome, REASON_GRANT_EXPIRED, "check both clocks");
}

static Result call_server(Supervised *rig, const char *session, ServerReach *reach) {
    Json *op = RUN_TRUE;
    json_set_text(json_get(op, "args"), "stdin", "{}");
    rig->grant.session =
        &(SessionTerms){.kind = SESSION_PROCESS, .id = session, .opens = true, .server = reach};
    Result outcome = supervised_op(rig, op).outcome;
    rig->grant.session = NULL;
    return outcome;
}

Test(grants, a_servers_session_takes_only_its_calls_and_its_files) {
    Supervised *rig = supervised_start((Texts){0}, false);
    ServerReach reach = {"a", TEXTS("input", "output")};
    assert_fails(call_server(rig, "mcp~a", NULL), REASON_GRANT_INVALID, "nothing else");
    assert_fails(call_server(rig, "work", &reach), REASON_GRANT_INVALID, "nothing else");
    reach.writable = TEXTS("input");
    assert_fails(call_server(rig, "mcp~a", &reach), REASON_GRANT_INVALID, "cannot write input");
    reach.writable = TEXTS("state");
    assert_fails(call_server(rig, "mcp~a", &reach), REASON_GRANT_INVALID, "cannot write state");
    reach.writable = TEXTS("output");
    assert_fails(call_server(rig, "mcp~a", &reach), REASON_SERVER_ENDED, "exited with code 0");
    supervised_put(rig, "state/other", BYTES("a"));
    assert_fails(call_server(rig, "mcp~a", &reach), REASON_GRANT_INVALID, "outside the server's folders");
}

Test(grants, production_is_refused_without_the_gate) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.environment = ENVIRONMENT_PRODUCTION;
    rig->grant.image = hash_of(BYTES("image"));
    assert_fails(supervised_op(rig, RUN_TRUE).outcome, REASON_NOT_READY, "adr_cosign_pending");
}

Test(grants, the_shell_holds_the_request_to_the_grant_too) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.helper_executables = TEXTS("/usr/bin/wc");
    assert_fails(supervised_op(rig, exec_op(TEXTS("/usr/bin/wc"))).outcome, REASON_EXECUTABLE_NOT_ALLOWED,
                 "allowedExecutables");
    rig->grant.allowed_executables = (Texts){0};
    assert_fails(supervised_op(rig, RUN_TRUE).outcome, REASON_EXECUTABLE_NOT_ALLOWED, "allowedExecutables");
}

Test(grants, nonsense_is_refused_and_the_supervisor_goes_on) {
    Supervised *rig = supervised_start(TEXTS("--capacity", "1"), false);
    Exchange *exchange = exchange_prepare(rig, RUN_TRUE);
    exchange->frame.type = FRAME_CANCEL;
    assert_fails(outcome_of(exchange), REASON_INVALID_REQUEST, "does not open");
    exchange->frame = (Frame){FRAME_RUN, {BYTES("\xff{[")}};
    assert_fails(outcome_of(exchange), REASON_SIGNATURE_INVALID, "not a signed grant");

    rig->grant.live = true;
    Exchange *running =
        exchange_prepare(rig, PYTHON("import time; print('up', flush=True); time.sleep(100)"));
    exchange_send(running);
    exchange_await_output(running, "up");
    assert_fails(supervised_op(rig, RUN_TRUE).outcome, REASON_OVERLOADED, "try again");
}

Test(grants, only_the_worker_may_connect) {
    skip_unless(geteuid() == 0, "root");
    Supervised *rig = supervised_start((Texts){0}, true);
    AUTO_CLOSE int socket = -1;
    struct stat status;
    cr_assert(stat(format("%s/socket", rig->folder), &status) == 0 && (status.st_mode & 0777) == 0600);
    rig->flags = TEXTS("--worker-user", "nobody");
    rig->unprivileged = false;

    supervised_restart(rig, SIGTERM);

    Frame frame = {.type = FRAME_HELLO};
    assert_ok(frame_connect(test_loop(), format("%s/socket", rig->folder), &socket));
    ignore(frame_send(test_loop(), socket, &frame, MINUTE_MS));
    assert_fails(frame_receive(test_loop(), test_arena(), socket, MIB, MINUTE_MS, &frame),
                 REASON_CONNECTION_RESET, "");
    assert_ok(supervised_op(rig, RUN_TRUE).outcome);
}
