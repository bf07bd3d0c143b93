#include "tests/support/visitor.h"

#include "certs/request.h"

#include <string.h>

static void release_client(void *client) {
    http_client_free(client);
}

static Visitor *visitor_new(const Stack *stack, const char *url_pointer, Credential credential) {
    Visitor *visitor = NEW(test_arena(), Visitor);
    TlsFiles tls = {credential.chain, credential.key, bytes_of(stack_file(stack, "/caFile"))};
    *visitor = (Visitor){http_client_new(test_loop(), tls), text_at(stack->context, url_pointer),
                         .credential = credential};
    arena_defer(test_arena(), release_client, visitor->client);
    return visitor;
}

Visitor *visitor_person(const Stack *stack, const char *token) {
    Visitor *person = visitor_new(stack, "/apiUrl", (Credential){0});
    person->org = stack->org;
    person->token = token;
    return person;
}

Visitor *visitor_admin(const Stack *stack) {
    return visitor_person(stack,
                          text_from(test_arena(), bytes_trim(bytes_of(stack_file(stack, "/tokenFile")))));
}

Visitor *visitor_as(const Stack *stack, const char *role) {
    Json *made = answer_with(visit_post(visitor_admin(stack), "/v1/tokens",
                                        "{'person':'%s@example.com','roles':[{'org':'%s','role':'%s'}]}",
                                        role, stack->org, role),
                             201);
    Visitor *person = visitor_person(stack, text_at(made, "/token"));
    person->id = text_at(made, "/id");
    return person;
}

Visitor *visitor_machine(const Stack *stack, Credential credential) {
    return visitor_new(stack, "/runnerUrl", credential);
}

Json *bootstrap_token(const Stack *stack, const char *more) {
    Visitor *admin = visitor_admin(stack);
    const char *build = text_at(answer_with(visit_get(admin, "/v1/builds"), 200), "/builds/0/runnerHash");
    return answer_with(visit_post(admin, "/v1/bootstrap-tokens", "{%s'runnerHash':'%s'}", more, build), 201);
}

Visitor *visitor_enrol(const Stack *stack, const char *token) {
    CertificateRequest request;
    assert_ok(certificate_request_new(test_arena(), &request));
    Json *body = json("{'token':'%s'}", token);
    json_set_bytes(body, "csr", request.request_pem);
    Visitor *runner = visitor_machine(stack, (Credential){0});
    runner->enrolment = visit(runner, "POST", "/v1/enrolments", body).json;
    runner->id = json_get_text(runner->enrolment, "runnerId");
    if (runner->id) {
        runner->credential =
            (Credential){request.key, json_bytes(json_get(runner->enrolment, "certificate"))};
        http_client_set_tls(runner->client, (TlsFiles){runner->credential.chain, request.key,
                                                       bytes_of(stack_file(stack, "/caFile"))});
    }
    return runner;
}

Visitor *visitor_runner(const Stack *stack) {
    Visitor *runner = visitor_enrol(stack, text_at(bootstrap_token(stack, ""), "/token"));
    cr_assert(runner->id, "%s", shown(runner->enrolment));
    return runner;
}

Answer visit(const Visitor *visitor, const char *method, const char *path, const Json *body) {
    Arena *arena = test_arena();
    if (visitor->org && !strstr(path, "org="))
        path = format("%s%corg=%s", path, strchr(path, '?') ? '&' : '?', visitor->org);
    HttpCall call = {method, format("%s%s", visitor->url, path), .timeout_ms = MINUTE_MS, .reach = REACH_ANY};
    if (visitor->token)
        PUSH(arena, &call.headers, (HttpHeader){"Authorization", format("Bearer %s", visitor->token)});
    if (body) {
        call.content_type = "application/json";
        call.body = json_compact(arena, body);
    }
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply reply;
    assert_ok(http_open(visitor->client, arena, &call, &stream));
    Result answered = http_await_reply(stream, &reply);
    if (failed(answered))
        return (Answer){0, text_copy(arena, answered.message)};
    Bytes text = BYTES("");
    if (!text_starts_with(http_header(reply.headers, "Content-Type"), "text/event-stream"))
        assert_ok(http_read_rest(stream, (size_t)GIB, &text));
    Answer answer = {reply.status, text.data};
    if (failed(json_parse(arena, text, &answer.json)))
        answer.json = NULL;
    return answer;
}

Json *registration_of(const Visitor *runner) {
    Certificate certificate;
    assert_ok(certificate_parse(test_arena(), runner->credential.chain, &certificate));
    const Json *newest = answer_with(visit_get(runner, "/v1/manifest"), 200);
    Json *report =
        json("{'manifestHash':'%s','policyHash':'%s','runnerVersion':'1.0.0','environment':'development',"
             "'supportedOps':['artifact_list'],'bootedAt':'%s'}",
             text_at(newest, "/manifestHash"), text_at(newest, "/policyHash"), time_text(wall_ms()).text);
    json_set_hash(report, "runnerHash", certificate.identity.build);
    json_set(report, "manifest", json_get(newest, "manifest"));
    return report;
}

Json *answer_with(Answer answer, int status) {
    cr_assert_eq(answer.status, status, "HTTP %d, wanted %d: %.2000s", answer.status, status, answer.text);
    return answer.json;
}

void assert_refused(Answer answer, const char *reason, const char *part) {
    cr_assert(text_equal(json_get_text(answer.json, "reason"), reason) && mentions(answer.text, part) &&
                  answer.status == reason_status(reason_from_name(reason)),
              "wanted %s with \"%s\", got HTTP %d: %.2000s", reason, part, answer.status, answer.text);
}

Credential credential_of_new_authority(const char *name, PeerIdentity identity, Texts hosts, Bytes *root) {
    Credential own, issued;
    Authority *authority = NULL;
    assert_ok(authority_generate(test_arena(), name, wall_ms(), DAY_MS, &own));
    assert_ok(authority_open(test_arena(), &own, &authority));
    CertificateOrder order = {identity, hosts, wall_ms(), DAY_MS};
    assert_ok(authority_issue_credential(authority, test_arena(), &order, &issued));
    *root = own.chain;
    return issued;
}
