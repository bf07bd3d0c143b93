/* What must end with the sign-in or the token that began it. */
#include "tests/support/visitor.h"

#include <string.h>

static HttpStream *open_call(const Visitor *visitor, const char *path, HttpCall call) {
    HttpStream *stream = NULL;
    call.url = format("%s%s?org=%s", visitor->url, path, visitor->org);
    call.reach = REACH_ANY;
    call.timeout_ms = 5 * MINUTE_MS;
    assert_ok(http_open(visitor->client, test_arena(), &call, &stream));
    return stream;
}

static Json *rest_of(HttpStream *stream) {
    HttpReply reply;
    Bytes body;
    Json *parsed = NULL;
    assert_ok(http_await_reply(stream, &reply));
    assert_ok(http_read_rest(stream, MIB, &body));
    assert_ok(json_parse(test_arena(), body.size ? body : BYTES("{}"), &parsed));
    return parsed;
}

#define BROWSER(cookie) HTTP_HEADERS({"Cookie", cookie}, {"X-Capgate-Request", "1"})

static const char *sign_in(const Visitor *person) {
    AUTO_HTTP_STREAM HttpStream *stream = open_call(
        person, "/v1/session",
        (HttpCall){.headers = BROWSER("a=b"), .body = bytes_of(quoted("{'token':'%s'}", person->token))});
    HttpReply reply;
    assert_ok(http_await_reply(stream, &reply));
    cr_assert_eq(reply.status, 204);
    return text_before(test_arena(), http_header(reply.headers, "Set-Cookie"), ";");
}

static Json *browse(const Visitor *person, const char *cookie, const char *method, const char *path,
                    const char *body) {
    AUTO_HTTP_STREAM HttpStream *stream =
        open_call(person, path, (HttpCall){method, .headers = BROWSER(cookie), .body = bytes_of(body)});
    return rest_of(stream);
}

static int64_t ms_left(const Json *token) {
    int64_t expires_at;
    assert_ok(time_parse(text_at(token, "/expiresAt"), &expires_at));
    return expires_at - wall_ms();
}

#define ORDER(more) "{" more "'person':'p','roles':[{'org':'%s','role':'admin'}]}"
#define FOR_A_DAY "'lifetimeMs':86400000,"

Test(sign_ins, make_no_token_that_outlives_them_and_nor_do_their_tokens) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *admin = visitor_as(stack, "admin");
    const char *cookie = sign_in(admin), *elsewhere = sign_in(admin), *usual = quoted(ORDER(""), stack->org),
               *bootstrap = quoted("{" FOR_A_DAY "'runnerHash':'%s'}",
                                   text_at(capgate(stack, "runner", "builds").lines, "/0/runnerHash"));
    Json *refusal = browse(admin, cookie, "POST", "/v1/tokens", quoted(ORDER(FOR_A_DAY), stack->org));
    assert_json(refusal, "{'reason':'forbidden'}");
    assert_mentions(text_at(refusal, "/detail"), "cannot outlive the sign-in");
    Json *made = browse(admin, cookie, "POST", "/v1/tokens", usual),
         *other = browse(admin, elsewhere, "POST", "/v1/tokens", usual),
         *for_runner = browse(admin, cookie, "POST", "/v1/bootstrap-tokens", bootstrap);
    cr_assert_leq(ms_left(made), 12 * HOUR_MS);
    cr_assert_str_eq(text_at(for_runner, "/expiresAt"), text_at(made, "/expiresAt"));

    Visitor *child = visitor_person(stack, text_at(made, "/token"));
    assert_refused(visit_post(child, "/v1/tokens", ORDER(FOR_A_DAY), stack->org), "forbidden",
                   "cannot outlive");
    answer_with(visit_post(child, "/v1/tokens", ORDER("'lifetimeMs':60000,"), stack->org), 201);
    Ran command = run_program(
        TEXTS(build_path("cmd/capgate"), "token", "create", "p", "--role", format("%s:ops", stack->org),
              "--json", "--dir", stack->directory),
        TEXTS(format("CAPGATE_TOKEN_FILE=%s", write_file(scratch_folder(), "token", child->token))), NULL);
    assert_json(command.lines, "[{'expiresAt':'%s'}]", text_at(made, "/expiresAt"));
    /* Signing in again with such a token gains no time. */
    assert_json(browse(child, sign_in(child), "POST", "/v1/tokens", usual), "{'expiresAt':'%s'}",
                text_at(made, "/expiresAt"));

    browse(admin, cookie, "DELETE", "/v1/session", NULL);
    assert_refused(visit_get(child, "/v1/me"), "unauthenticated", "expired");
    assert_refused(visit_get(visitor_person(stack, text_at(command.lines, "/0/token")), "/v1/me"),
                   "unauthenticated", "expired");
    assert_mentions(shown(visitor_enrol(stack, text_at(for_runner, "/token"))->enrolment), "expired");
    answer_with(visit_get(visitor_person(stack, text_at(other, "/token")), "/v1/me"), 200);

    /* A token that no sign-in made can still make its own successor. */
    Json *successor =
        answer_with(visit_post(admin, "/v1/tokens", ORDER("'lifetimeMs':31622400000,"), stack->org), 201);
    cr_assert_gt(ms_left(successor), 365 * DAY_MS);
}

Test(sign_ins, end_their_event_streams) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *auditor = visitor_as(stack, "auditor");
    const char *cookie = sign_in(auditor);
    AUTO_HTTP_STREAM HttpStream *events =
        open_call(auditor, "/v1/events/stream", (HttpCall){.headers = BROWSER(cookie)});
    HttpReply reply;
    assert_ok(http_await_reply(events, &reply));
    cr_assert_eq(reply.status, 200);

    browse(auditor, cookie, "DELETE", "/v1/session", NULL);
    const char *later = visitor_as(stack, "ops")->id;
    for (Bytes piece = {.size = 1}; piece.size > 0;) {
        assert_ok(http_read(events, &piece));
        cr_assert_not(bytes_contains(piece, bytes_of(later)));
    }
}

/* A first piece is taken only once the request has been let in, since the client waits for 100 Continue. */
static Json *send_slowly(const Stack *stack, const char *method, const char *path, const char *body,
                         bool revoking) {
    Visitor *admin = visitor_as(stack, "admin");
    HttpCall call = {method,
                     .headers = HTTP_HEADERS({"Authorization", format("Bearer %s", admin->token)},
                                             {"Expect", "100-continue"}),
                     .upload = true};
    AUTO_HTTP_STREAM HttpStream *stream = open_call(admin, path, call);
    assert_ok(http_write(stream, (Bytes){body, 1}));
    if (revoking)
        assert_exit(capgate(stack, "revoke", "token", admin->id), 0);
    assert_ok(http_write(stream, bytes_of(body + 1)));
    return rest_of(stream);
}

Test(slow_requests, do_nothing_once_their_token_is_revoked) {
    Stack *stack = stack_org(NULL, NULL);
    const char *hook = quoted("{'url':'https://hooks.example/','types':['approval.denied']}"),
               *tar = "stands for an image",
               *image = format("/v1/images/%s", hash_text(hash_of(bytes_of(tar))).text);
    assert_json(send_slowly(stack, "PUT", "/v1/webhooks/late", hook, true), "{'reason':'revoked'}");
    assert_json(send_slowly(stack, "PUT", "/v1/webhooks/timely", hook, false), "{'name':'timely'}");
    assert_json(visit_get(visitor_admin(stack), "/v1/webhooks").json, "{'webhooks':[{'name':'timely'}]}");
    assert_json(send_slowly(stack, "PUT", image, tar, true), "{'reason':'revoked'}");
    assert_json(visit_get(visitor_admin(stack), "/v1/images").json, "{'images':[]}");
}
