#include "tests/support/agent.h"

static Build *build_from(const char *path) {
    Arena *arena = test_arena();
    AUTO_ARENA Arena *scratch = arena_new();
    Build *build = NEW(arena, Build);
    Bytes program;
    assert_ok(file_read(scratch, path, RUNNER_PROGRAM_MAX, &program));
    build->hash = hash_of(program);
    assert_ok(seal_read(arena, program, &build->seal));
    assert_ok(seal_keys(arena, &build->seal, &build->trusted));
    assert_ok(manifest_open(arena, &build->seal.manifest, build->trusted, &build->manifest));
    return build;
}

static const char *mint_token(const Stack *stack, const Build *build, const char *person, Bytes authorities) {
    Bytes token = bytes_trim(bytes_of(stack_file(stack, "/tokenFile")));
    Remote people = {test_loop(), http_client_new(test_loop(), (TlsFiles){.authorities = authorities}),
                     text_at(stack->context, "/apiUrl"),
                     HTTP_HEADERS({"Authorization", format("Bearer %.*s", BYTES_FORMAT(token))})};
    Json *order = JSON_OF(test_arena(), {"onBehalfOf", person});
    json_set_hash(order, "runnerHash", build->hash);
    RemoteCall call = {"POST", format("/v1/bootstrap-tokens?org=%s", stack->org),
                       json_compact(test_arena(), order)};
    Json *reply = NULL;
    assert_ok(remote_call(&people, test_arena(), &call, &reply));
    http_client_free(people.client);
    return text_at(reply, "/token");
}

Agent *agent_enrol(const Stack *stack, const char *specialist) {
    return agent_enrol_for(stack, specialist, NULL);
}

Agent *agent_enrol_for(const Stack *stack, const char *specialist, const char *person) {
    const Build *build = build_from(format("%s/runners/%s/%s/current", stack->directory, stack->org,
                                           specialist ? specialist : DEFAULT_SPECIALIST));
    Bytes authorities = bytes_of(stack_file(stack, "/caFile"));
    AUTO_SECRET Secret *token = secret_new(bytes_of(mint_token(stack, build, person, authorities)));
    RunnerSettings settings = {text_at(stack->context, "/runnerUrl"), authorities, token,
                               .patience_ms = MINUTE_MS};
    Agent *agent = NEW(test_arena(), Agent);
    agent->stack = stack;
    assert_ok(runner_start(test_loop(), test_arena(), build, &settings, &agent->runner));
    return agent;
}

Agent *agent_start(const Stack *stack) {
    return agent_start_for(stack, NULL);
}

Agent *agent_start_for(const Stack *stack, const char *person) {
    Agent *agent = agent_enrol_for(stack, NULL, person);
    assert_json(agent_claim(agent, NULL), "{'state':'active'}");
    return agent;
}

Json *agent_claim(Agent *agent, const char *more) {
    Json *claim = json("{%s}", more ? more : "");
    if (!json_get(claim, "manifestHash"))
        json_set_hash(claim, "manifestHash", agent->runner->held.manifest.manifest_hash);
    Json *reply = agent_call(agent, "POST", "/v1/runs", shown(claim));
    if (json_get(reply, "id"))
        agent->run = text_at(reply, "/id");
    return reply;
}

static Json *as_reply(Result result, Json *reply) {
    if (succeeded(result) && reply)
        return reply;
    reply = json_new_object(test_arena());
    json_set_text(reply, "problem", failed(result) ? reason_name(result.reason) : NULL);
    json_set_text(reply, "detail", failed(result) ? result.message : NULL);
    return reply;
}

Json *reply_or_problem(Remote *remote, const RemoteCall *call) {
    Json *reply = NULL;
    Result result = remote_call(remote, test_arena(), call, &reply);
    return as_reply(result, reply);
}

Json *agent_call(const Agent *agent, const char *method, const char *path, const char *body) {
    RemoteCall call = {method,
                       text_starts_with(path, "/v1") ? path : format("/v1/runs/%s%s", agent->run, path),
                       bytes_of(body), .wait_ms = 5 * MINUTE_MS};
    if (!agent->renews)
        return reply_or_problem(&agent->runner->remote, &call);
    Json *reply = NULL;
    Result result = runner_call(agent->runner, test_arena(), &call, &reply);
    return as_reply(result, reply);
}

Json *agent_op(const Agent *agent, const char *op) {
    return agent_call(agent, "POST", "/ops?waitMs=300000", quoted("%s", op));
}

Json *agent_send(const Agent *agent, const char *id, const char *op) {
    return agent_call(agent, "POST", format("/ops?waitMs=0&id=%s", id), quoted("%s", op));
}

Json *agent_await(const Agent *agent, const char *id) {
    return agent_call(agent, "GET", format("/ops/%s?waitMs=300000", id), NULL);
}

Json *agent_upload(const Agent *agent, const char *path, const char *query, const char *content) {
    return agent_call(agent, "PUT",
                      format("/files?path=%s%s", percent_encode(test_arena(), bytes_of(path)), query),
                      content);
}
