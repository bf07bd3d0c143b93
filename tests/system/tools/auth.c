#include "tests/system/tools/rig.h"

#include "certs/authority.h"
#include "tests/support/visitor.h"

#include <signal.h>

static Json *signed_tool(const char *vendor, const char *kind, const char *auth) {
    return tool_at(
        kind, format("%s/auth/%s/{id}?z=1&a=b%%20c", vendor, kind),
        format("{'input':{'type':'object','properties':{'id':{'type':'string'}},'required':['id']},"
               "'request':{'method':'POST','body':'{input}'},'auth':%s}",
               auth));
}

Test(auth, the_vendor_accepts_each_kind_of_credential) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_org(NULL, NULL);
    apply_tools(
        stack, signed_tool(vendor, "bearer", "{'type':'bearer','secret':'key'}"),
        signed_tool(vendor, "header", "{'type':'header','secret':'key','name':'X-Api-Key','prefix':'Key '}"),
        signed_tool(vendor, "basic", "{'type':'basic','secret':'pair'}"),
        signed_tool(vendor, "query", "{'type':'query','secret':'key','name':'key'}"),
        signed_tool(vendor, "hmac",
                    "{'type':'hmac','secret':'key','name':'X-Signature','prefix':'v1=','digest':'sha512',"
                    "'encoding':'base64','timestampHeader':'X-Timestamp',"
                    "'message':'{call.timestamp}.{call.method}.{call.target}.{call.body}'}"),
        signed_tool(vendor, "aws",
                    "{'type':'aws-sigv4','secret':'aws','region':'eu-west-1','service':'sqs'}"),
        tool_at("s3", format("%s/auth/aws/{id}?acl&a=b%%20c", vendor),
                "{'input':{'type':'object','properties':{'id':{'type':'string'}},'required':['id']},"
                "'request':{'method':'PUT','form':{'id':'{id}'}},"
                "'auth':{'type':'aws-sigv4','secret':'aws','region':'eu-west-1','service':'s3'}}"),
        signed_tool(
            vendor, "oauth",
            format("{'type':'oauth2-client-credentials','secret':'pair','tokenUrl':'%s/token'}", vendor)));
    stack_set_secret(stack, "key", CANARY);
    stack_set_secret(stack, "pair", "ada:" CANARY);
    stack_set_secret(
        stack, "aws",
        quoted("{'accessKeyId':'AKID','secretAccessKey':'" CANARY "','sessionToken':'session-token'}"));
    Agent *agent = agent_start(stack);
    Texts kinds = TEXTS("bearer", "header", "basic", "query", "hmac", "aws", "s3", "oauth");
    for (size_t i = 0; i < kinds.count; i++) {
        Json *line = call(agent, kinds.items[i], "{'id':'a b/ż'}");
        assert_json(line, "{'status':'ok','result':{'status':200}}");
        cr_assert_not(mentions(shown(line), "kZ9") || mentions(shown(line), "access-") ||
                          mentions(shown(line), "session-token"),
                      "%s", shown(line));
    }
    stack_set_secret(stack, "key", "another-secret");
    stack_set_secret(stack, "aws", "AKID:another-secret");
    stack_set_secret(stack, "pair", "ada:another-secret");
    for (size_t i = 0; i < kinds.count - 1; i++)
        assert_json(call(agent, kinds.items[i], "{'id':'1'}"), "{'result':{'status':401}}");
    Json *refused = call(agent, "oauth", "{'id':'1'}");
    assert_json(refused, "{'status':'failed','reason':'vendor_auth_failed'}");
    assert_mentions(text_at(refused, "/message"), "invalid_client");
    cr_assert_not(mentions(shown(refused), "another-secret"));
}

Test(auth, aws_services_get_the_signature_that_each_wants) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    const char *services[] = {"aoss", "glacier", "s3express", "s3-object-lambda", "vpc-lattice-svcs"};
    const Json *tools[COUNT(services) + 1] = {0};
    for (size_t i = 0; i < COUNT(services); i++)
        tools[i] = set_members(
            signed_tool(vendor, "aws",
                        format("{'type':'aws-sigv4','secret':'aws','region':'eu-west-1','service':'%s'}",
                               services[i])),
            json("{'name':'%s'}", services[i]));
    Stack *stack = stack_empty_org();
    stack_apply_tools(stack, NULL, tools);
    stack_set_secret(stack, "aws", "AKID:" CANARY);
    Agent *agent = agent_start(stack);
    for (size_t i = 0; i < COUNT(services); i++)
        assert_json(call(agent, services[i], "{'id':'a b'}"), "{'result':{'status':200}}");
}

static Json *client_tool(const char *name, const char *vendor, const char *endpoint, const char *params) {
    return tool_at(
        name, format("%s/auth/oauth", vendor),
        format("{'vars':{'api':'api.example'},'auth':{'type':'oauth2-client-credentials','secret':'pair',"
               "'tokenUrl':'%s/token/%s','tokenParams':%s}}",
               vendor, endpoint, params));
}

Test(auth, a_token_endpoint_gets_the_fields_that_it_wants) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, client_tool("right", vendor, "auth0", "{'audience':'https://{vars.api}/'}"),
                client_tool("other", vendor, "auth0", "{'audience':'https://other.example/'}"),
                client_tool("zoom", vendor, "zoom", "{'grant_type':'account_credentials','account_id':'7'}"));
    stack_set_secret(stack, "pair", "ada:" CANARY);
    Agent *agent = agent_start(stack);
    assert_json(call(agent, "right", "{}"), "{'result':{'status':200}}");
    assert_json(call(agent, "other", "{}"), "{'reason':'vendor_auth_failed'}");
    assert_json(call(agent, "zoom", "{}"), "{'result':{'status':200}}");
}

Test(auth, a_badly_pasted_secret_is_refused_with_its_cause) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("person", vendor, "{" BEARER "}"),
                client_tool("client", vendor, "auth0", "{}"),
                tool_at("basic", vendor, "{'auth':{'type':'basic','secret':'login'}}"));
    const char *cases[][3] = {
        {"key", " " CANARY, "starts with a space"},
        {"key", CANARY " \n", "ends with a space"},
        {"key", CANARY "\t", "ends with a tab"},
        {"key", CANARY "\u00a0", "ends with a no-break space"},
        {"key", "\u200b" CANARY, "starts with an invisible character"},
        {"key", "Bearer " CANARY, "adds itself"},
        {"pair", "ada: " CANARY, "clientSecret starts with a space"},
        {"pair", quoted("{'clientId':'ada ','clientSecret':'" CANARY "'}"), "clientId ends with a space"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Ran ran = capgate_with_input(stack, cases[i][1], "secret", "set", cases[i][0]);
        assert_exit(ran, 1);
        assert_mentions(ran.err, cases[i][2]);
        cr_assert_not(mentions(ran.err, "kZ9"));
    }
    cr_assert_eq(json_count(capgate(stack, "secret", "list", "--json").lines), 0);
    stack_set_secret(stack, "key", "two words");
    stack_set_secret(stack, "login", quoted(" {'username':'ada','password':'ends in a space '} "));
}

static Json *refreshing_tool(const char *vendor) {
    return tool_at("oauth", format("%s/auth/oauth", vendor),
                   format("{'auth':{'type':'oauth2-refresh-token','secret':'grant','tokenUrl':'%s/"
                          "token','clientAuth':'body'}}",
                          vendor));
}

static const char *const grant =
    "{'clientId':'ada','clientSecret':'" CANARY "','refreshToken':'refresh-token-number-0'}";

/* The same deployment, reached through one more gateway. */
static Stack *second_gateway(const Stack *stack) {
    Background *gateway = stack_background(stack, TEXTS("dev", "gateway", "--json"));
    Json *ready = background_json(gateway);
    Stack *second = NEW(test_arena(), Stack);
    *second = *stack;
    second->context = json_clone(test_arena(), stack->context);
    json_set_text(second->context, "runnerUrl", text_at(ready, "/runnerUrl"));
    return second;
}

Test(auth, two_gateways_refresh_one_at_a_time_and_survive_a_new_master_key) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_private(NO_FLAGS);
    apply_tools(stack, refreshing_tool(vendor),
                tool_at("person", format("%s/people", vendor), "{" BEARER "}"));
    stack_set_secret(stack, "grant", quoted("%s", grant));
    stack_set_secret(stack, "key", CANARY);
    Agent *agents[] = {agent_start(stack), agent_start(second_gateway(stack))};
    for (size_t round = 1; round <= 2; round++) {
        for (int i = 0; i < 12; i++)
            agent_send(agents[i % 2], format("op-%zu-%d", round, i), tool_op("oauth", "{}"));
        for (int i = 0; i < 12; i++)
            assert_json(agent_await(agents[i % 2], format("op-%zu-%d", round, i)),
                        "{'result':{'status':200}}");
        cr_assert_eq(count_matches(mock_requests(vendor), "{'target':'/token'}"), round);
        stack_sql(stack, "update oauth_tokens set renew_at = 0, expires_at = 0");
    }

    const char *key_file = format("%s/keys/secrets.key", stack->directory);
    size_t old_size = bytes_trim(bytes_of(read_file(key_file))).size;
    const char *key_id =
        text_at(json_at(capgate(stack, "secret", "add-key", key_file, "--json").lines, 0), "/keyId");
    Background *rekeying = stack_background(stack, TEXTS("secret", "rekey", "--json"));
    for (int i = 0; i < 20; i++)
        assert_json(call(agents[i % 2], "person", "{}"), "{'result':{'status':200}}");
    assert_json(background_json(rekeying), "{'keyId':'%s','secrets':2,'tokens':1,'unopened':[]}", key_id);
    write_file(stack->directory, "keys/secrets.key", read_file(key_file) + old_size);
    for (int i = 0; i < 2; i++) {
        assert_json(call(agents[i], "person", "{}"), "{'result':{'status':200}}");
        assert_json(call(agents[i], "oauth", "{}"), "{'result':{'status':200}}");
    }
    mock_script(vendor, TEXTS("revoke"));
    assert_json(call(agents[0], "oauth", "{}"), "{'result':{'status':200}}");
    cr_assert_eq(count_matches(mock_requests(vendor), "{'target':'/token'}"), 4);
    cr_assert_str_eq(
        stack_sql(stack, "select count(*) from oauth_tokens where position('refresh-token' in sealed) = 0"),
        "1");
}

static const char *lease_end(const Stack *stack) {
    return stack_sql(stack, format("select leased_until from oauth_tokens where org = '%s'", stack->org));
}

Test(auth, a_rotation_that_outlasts_its_call_is_stored) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, refreshing_tool(vendor),
                set_members(refreshing_tool(vendor), json("{'name':'hasty','timeoutMs':500}")));
    stack_set_secret(stack, "grant", quoted("%s", grant));
    Agent *agent = agent_start(stack);
    mock_script(vendor, TEXTS("slow-token"));
    assert_json(call(agent, "hasty", "{}"), "{'status':'timeout','reason':'vendor_timeout'}");
    const char *first = lease_end(stack);
    assert_eventually(!text_equal(lease_end(stack), first));
    assert_json(call(agent, "hasty", "{}"), "{'reason':'vendor_timeout'}");
    mock_get(vendor, "/release");
    assert_json(call(agent, "oauth", "{}"), "{'result':{'status':200}}");
    cr_assert_eq(count_matches(mock_requests(vendor), "{'target':'/token'}"), 1);
    mock_script(vendor, TEXTS("revoke"));
    assert_json(call(agent, "oauth", "{}"), "{'result':{'status':200}}");
}

Test(auth, a_secret_is_bound_to_its_owner_name_and_origins) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS),
               *elsewhere = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_org(NULL, NULL), *other = stack_org(NULL, NULL);
    Json *tool = tool_at("person", format("%s/people", vendor), "{" BEARER "}");
    Ran early = capgate_with_input(stack, CANARY, "secret", "set", "key");
    assert_exit(early, 1);
    assert_mentions(early.err, "--origin");
    apply_tools(stack, tool);
    apply_tools(other, tool);
    assert_mentions(capgate_with_input(stack, "two\nlines", "secret", "set", "key").err, "one line of text");
    stack_set_secret(stack, "key", "the-org's-own");
    Agent *agent = agent_start(stack), *stranger = agent_start(other);
    assert_json(call(stranger, "person", "{}"), "{'status':'failed','reason':'secret_unavailable'}");

    assert_exit(capgate_with_input(stack, "not-theirs", "secret", "set", "key", "--specialist", "clerk",
                                   "--origin", vendor),
                0);
    assert_json(call(agent, "person", "{}"), "{'result':{'status':401}}");
    assert_json(last_request(vendor), "{'headers':{'authorization':'Bearer the-org\\'s-own'}}");
    assert_exit(capgate_with_input(stack, CANARY, "secret", "set", "key", "--specialist", "default"), 0);
    assert_json(call(agent, "person", "{}"), "{'result':{'status':200}}");
    assert_exit(capgate(stack, "secret", "remove", "key", "--specialist", "default"), 0);
    assert_json(call(agent, "person", "{}"), "{'result':{'status':401}}");
    stack_set_secret(stack, "key", CANARY);
    assert_json(call(agent, "person", "{}"), "{'result':{'status':200}}");
    stack_await_event(stack, "{'type':'tool.finished','secretVersion':2,'httpStatus':200,'origin':'%s'}",
                      vendor);
    stack_await_event(stack, "{'type':'admin.secret.set','secret':'key','secretVersion':2,'origins':['%s']}",
                      vendor);
    cr_assert_eq(json_count(capgate(stack, "secret", "list", "key", "--json").lines), 4);
    cr_assert_str_eq(
        stack_sql(stack, format("select count(sealed) from secrets where org = '%s'", stack->org)), "2");

    stack_sql(stack, format("insert into secrets select '%s', name, specialist, version, origins, key_id, "
                            "sealed, created_at, created_by "
                            "from secrets where org = '%s' and sealed is not null",
                            other->org, stack->org));
    assert_mentions(text_at(call(stranger, "person", "{}"), "/message"), "altered or moved");

    apply_tools(stack, tool_at("person", format("%s/people", elsewhere), "{" BEARER "}"));
    agent = agent_start(stack);
    assert_mentions(text_at(call(agent, "person", "{}"), "/message"),
                    format("was not set for %s", elsewhere));
    stack_sql(stack, format("update secrets set origins = '{%s}' where org = '%s'", elsewhere, stack->org));
    assert_mentions(text_at(call(agent, "person", "{}"), "/message"), "altered or moved");
    cr_assert_eq(requests_seen(elsewhere), 0);
}

Test(auth, tool_test_tries_a_file_over_tls_or_a_published_tool) {
    Bytes root;
    Credential leaf = credential_of_new_authority("vendor authority", (PeerIdentity){PEER_GATEWAY, "vendor"},
                                                  TEXTS("127.0.0.1"), &root);
    const char *folder = scratch_folder(), *ca = write_file(folder, "ca.pem", root.data);
    const char *secure =
        mock_start("vendor", CANARY,
                   TEXTS("--tls", write_file(folder, "tls.pem",
                                             format("%s%s", leaf.chain.data, secret_reveal(leaf.key).data))));
    const char *more = "{" BEARER ",'redact':{'mask':['/email']}}";
    const char *file =
        write_file(folder, "person.json",
                   format("\xef\xbb\xbf%s\r\n", shown(tool_at("person", "{vars.base}/people", more))));
    Stack *stack = stack_org(NULL, NULL);
    const char *base = format("base=%s", secure);

    Ran ran = capgate(stack, "tool", "test", file);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "person.json:1:");
    assert_mentions(ran.err, "{vars.base} has no value");
    assert_json(json_at(capgate(stack, "tool", "test", file, "--var", base, "--dry-run").lines, 0),
                "{'method':'GET','url':'%s/people'}", secure);
    ran = capgate_with_input(stack, CANARY, "tool", "test", file, "--var", base, "--secret-file", "-");
    assert_exit(ran, 1);
    assert_json(json_at(ran.lines, 0), "{'reason':'tls_failed'}");
    ran = capgate_with_input(stack, CANARY, "tool", "test", file, "--var", base, "--secret-file", "-",
                             "--ca-file", ca);
    assert_exit(ran, 0);
    assert_json(json_at(ran.lines, 0), "{'status':'ok','result':{'body':{'email':'[redacted]'}}}");

    file = write_file(folder, "profile.json",
                      shown(profile_at("all", secure, "{'profile':{'methods':['GET','POST']}}")));
    ran = capgate(stack, "tool", "test", file, "--ca-file", ca, "--input", quoted("{'path':'/leak/large'}"));
    cr_assert(json_bytes(json_find(ran.lines, "/0/result/body")).size > 2000000, "%.500s", ran.out);
    assert_mentions(capgate(stack, "tool", "test", file, "--input", quoted("{'method':'POST'}")).err,
                    "--write");

    apply_tools(stack, tool_at("person", format("%s/people", mock_start("vendor", CANARY, NO_FLAGS)), more));
    assert_exit(capgate(stack, "tool", "test", "person"), 1);
    stack_set_secret(stack, "key", CANARY);
    ran = capgate(stack, "tool", "test", "person");
    assert_exit(ran, 0);
    assert_json(json_at(ran.lines, 0), "{'status':'ok','result':{'body':{'email':'[redacted]'}}}");
}
