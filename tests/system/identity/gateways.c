/* What takes a second gateway, or one that is set up differently: revocation across gateways, key rotation,
 * an operator's own authority, reloading and shutting down. */
#include "certs/request.h"
#include "tests/support/visitor.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

/* No worker dials the second gateway, so this is an op that its manifest decides alone. */
#define PROBE "{'op':'exec_argv','args':{'argv':['/usr/bin/id']}}"
#define DECIDED "{'reason':'executable_not_allowed'}"

typedef struct {
    Visitor *runner;
    Json *token, *report;
    const char *ops; /* the path */
} Busy;

static Busy busy_runner(const Stack *stack) {
    Busy busy = {.token = bootstrap_token(stack, "")};
    busy.runner = visitor_enrol(stack, text_at(busy.token, "/token"));
    busy.report = registration_of(busy.runner);
    answer_with(visit(busy.runner, "POST", "/v1/registrations", busy.report), 200);
    Json *run = answer_with(
        visit_post(busy.runner, "/v1/runs", "{'manifestHash':'%s'}", text_at(busy.report, "/manifestHash")),
        201);
    busy.ops = format("/v1/runs/%s/ops", text_at(run, "/id"));
    assert_json(visit_post(busy.runner, busy.ops, PROBE).json, DECIDED);
    return busy;
}

static void revoke_and_see(const Stack *here, Busy busy, const char *kind, const char *subject) {
    answer_with(
        visit_post(visitor_admin(here), "/v1/revocations", "{'kind':'%s','subject':'%s'}", kind, subject),
        201);
    assert_json(visit_post(busy.runner, busy.ops, PROBE).json, "{'reason':'revoked'}");
    assert_refused(
        visit_post(busy.runner, "/v1/runs", "{'manifestHash':'%s'}", text_at(busy.report, "/manifestHash")),
        "revoked", kind);
    stack_await_event(here, "{'type':'admin.revoked','kind':'%s'}", kind);
}

static Answer renew(const Visitor *machine, Credential *renewed) {
    CertificateRequest request;
    assert_ok(certificate_request_new(test_arena(), &request));
    Json *body = json("{}");
    json_set_bytes(body, "csr", request.request_pem);
    Answer answer = visit(machine, "POST", "/v1/certificates", body);
    *renewed = (Credential){request.key, json_bytes(json_get(answer.json, "certificate"))};
    return answer;
}

static void a_revoked_worker_stays_out(const Stack *here, const Stack *there) {
    CertificateRequest request;
    assert_ok(certificate_request_new(test_arena(), &request));
    Json *body = json("{'name':'worker-7'}");
    json_set_bytes(body, "csr", request.request_pem);
    Json *issued = answer_with(visit(visitor_admin(here), "POST", "/v1/worker-certificates", body), 201);
    Visitor *worker =
        visitor_machine(there, (Credential){request.key, bytes_of(text_at(issued, "/certificate"))});
    Credential renewed;
    assert_json(answer_with(renew(worker, &renewed), 201), "{'worker':'worker-7'}");
    assert_refused(visit_get(worker, "/v1/manifest"), "forbidden", "worker");
    const char *file = write_file(scratch_folder(), "worker.pem", text_at(issued, "/certificate"));
    assert_exit(capgate(here, "revoke", "certificate", file, "--all-orgs"), 0);
    assert_refused(renew(visitor_machine(there, renewed), &renewed), "revoked", "certificate");
    assert_refused(visit(visitor_admin(here), "POST", "/v1/worker-certificates", body), "revoked",
                   "another name");
}

Test(revocation, of_each_kind_refuses_the_next_request_on_another_gateways_open_connection) {
    Stack *here = stack_private((Texts){0});
    stack_apply(here, NULL, NULL);
    Stack *there = stack_second_gateway(here, (Texts){0});

    Busy busy = busy_runner(there), bystander = busy_runner(there);
    Credential renewed;
    answer_with(renew(busy.runner, &renewed), 201);
    revoke_and_see(here, busy, "certificate", text_at(busy.runner->enrolment, "/fingerprint"));
    assert_refused(visit_get(visitor_machine(there, renewed), "/v1/manifest"), "revoked", "certificate");
    busy = busy_runner(there);
    revoke_and_see(here, busy, "token", text_at(busy.token, "/id"));
    assert_json(visit_post(bystander.runner, bystander.ops, PROBE).json, DECIDED);
    revoke_and_see(here, bystander, "build", text_at(bystander.report, "/runnerHash"));

    assert_exit(capgate(here, "runner", "build"), 0);
    busy = busy_runner(there);
    revoke_and_see(here, busy, "manifest", text_at(busy.report, "/manifestHash"));
    stack_apply(here, "{'maxOutputBytes':1000}", NULL);
    busy = busy_runner(there);
    revoke_and_see(here, busy, "key", text_at(busy.report, "/manifest/keyId"));
    assert_mentions(capgate(here, "manifest", "renew").err, "revoked");

    Visitor *person = visitor_as(there, "auditor");
    answer_with(visit_get(person, "/v1/me"), 200);
    assert_exit(capgate(here, "revoke", "token", person->id), 0);
    assert_refused(visit_get(person, "/v1/me"), "revoked", "token");
    assert_mentions(capgate(here, "revoke", "certificate", "runner_typo").err,
                    "has no certificate runner_typo");
    a_revoked_worker_stays_out(here, there);
    cr_assert_eq(json_count(capgate(here, "revoke", "list").lines), 7);
    assert_exit(capgate(there, "ledger", "verify"), 0);
}

static void openssl(const char *folder, const char *arguments) {
    assert_exit(run("/bin/sh", "-c", format("cd '%s' && openssl %s", folder, arguments)), 0);
}

/* An RSA root, and an intermediate that the gateway signs with; only the root is trusted. */
static void make_corporate_authority(const Stack *stack, const char *folder) {
    openssl(folder,
            "req -x509 -newkey rsa:2048 -nodes -keyout root.key -out root.pem -subj /CN=Root -days 30");
    openssl(
        folder,
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -keyout issuing.key -out issuing.pem "
        "-subj /CN=Issuing -days 20 -CA root.pem -CAkey root.key "
        "-addext basicConstraints=critical,CA:true,pathlen:0 -addext keyUsage=keyCertSign");
    const char *root = read_file(format("%s/root.pem", folder));
    const char *own = read_file(text_at(stack->context, "/caFile"));
    write_file(folder, "trusted.pem", as_windows_saves(format("%s%s", root, own)));
    write_file(folder, "issuing.key", as_windows_saves(read_file(format("%s/issuing.key", folder))));
    write_file(folder, "issuing.pem",
               as_windows_saves(format("%s%s", read_file(format("%s/issuing.pem", folder)), root)));
}

static Credential issued_at(const char *folder, const Visitor *like, int64_t now) {
    Credential issuing, made;
    Authority *authority = NULL;
    Certificate certificate;
    assert_ok(credential_load(test_arena(), format("%s/issuing.pem", folder),
                              format("%s/issuing.key", folder), &issuing));
    assert_ok(authority_open(test_arena(), &issuing, &authority));
    assert_ok(certificate_parse(test_arena(), like->credential.chain, &certificate));
    assert_ok(authority_issue_credential(authority, test_arena(),
                                         &(CertificateOrder){certificate.identity, {0}, now, DAY_MS}, &made));
    return made;
}

static void rotate_the_manifest_key(const Stack *there, const char *folder, Busy busy) {
    const char *key = format("%s/new.key", folder), *old = format("%s/keys/old.pub", folder);
    assert_exit(capgate(there, "keygen", key), 0);
    assert_mentions(capgate(there, "manifest", "renew", "--key", key, "--trust", old).err, "trusted");
    write_file(folder, "keys/new.pub", as_windows_saves(read_file(format("%s.pub", key))));
    Visitor *admin = visitor_admin(there);
    assert_eventually(json_count(json_get(visit_get(admin, "/v1/keys").json, "keys")) == 2);
    assert_exit(capgate(there, "manifest", "renew", "--key", key, "--trust", old), 0);
    assert_json(visit_post(busy.runner, busy.ops, PROBE).json, DECIDED);

    cr_assert_eq(unlink(old), 0);
    assert_eventually(json_count(json_get(visit_get(admin, "/v1/keys").json, "keys")) == 1);
    assert_refused(visit(busy.runner, "POST", "/v1/registrations", busy.report), "signature_invalid", "");
    answer_with(visit(busy.runner, "POST", "/v1/registrations", registration_of(busy.runner)), 200);
}

Test(credentials, may_be_an_operators_own_and_change_without_a_restart) {
    skip_unless(path_search(test_arena(), "openssl"), "openssl");
    Stack *here = stack_private((Texts){0});
    stack_apply(here, NULL, NULL);
    const char *folder = scratch_folder();
    make_corporate_authority(here, folder);
    write_file(folder, "keys/old.pub", read_file(format("%s/manifest.key.pub", here->directory)));
    Stack *there = stack_second_gateway(here, TEXTS(format("--ca-certificate=%s/issuing.pem", folder),
                                                    format("--ca-key=%s/issuing.key", folder),
                                                    format("--client-authorities=%s/trusted.pem", folder),
                                                    format("--manifest-key=%s/keys", folder)));
    Busy busy = busy_runner(there);
    assert_refused(visit_get(visitor_machine(here, busy.runner->credential), "/v1/manifest"),
                   "certificate_invalid", "");
    answer_with(visit_get(visitor_machine(there, issued_at(folder, busy.runner, wall_ms() + 30 * SECOND_MS)),
                          "/v1/manifest"),
                200);
    assert_refused(visit_get(visitor_machine(there, issued_at(folder, busy.runner, wall_ms() + HOUR_MS)),
                             "/v1/manifest"),
                   "clock_skew", "clock");
    rotate_the_manifest_key(there, folder, busy);

    /* A broken file changes nothing; a sound one takes effect, on open connections too. */
    write_file(folder, "trusted.pem", "half a fi");
    assert_eventually(
        mentions(read_file(format("%s/logs/gateway.log", there->directory)), "keeping the certificates"));
    answer_with(visit_get(visitor_machine(there, busy.runner->credential), "/v1/manifest"), 200);
    write_file(folder, "trusted.pem", read_file(text_at(here->context, "/caFile")));
    assert_eventually(visit_get(visitor_machine(there, busy.runner->credential), "/v1/manifest").status !=
                      200);
    assert_refused(visit_get(busy.runner, "/v1/manifest"), "certificate_invalid", "does not verify");
}

static const char *log_of(const Stack *stack, const char *daemon) {
    return read_file(format("%s/logs/%s.log", stack->directory, daemon));
}

Test(credentials, a_workers_line_ends_with_its_authority) {
    const char *folder = scratch_folder();
    Stack *stack = stack_private((Texts){0});
    const char *own = stack_file(stack, "/caFile"), *trusted = write_file(folder, "trusted.pem", own);
    stack_stop(stack, SIGTERM);
    stack_start(stack, TEXTS(format("--gateway-flag=--client-authorities=%s", trusted)));
    stack_apply(stack, NULL, NULL);
    Bytes other;
    credential_of_new_authority("other", (PeerIdentity){PEER_WORKER, "w"}, (Texts){0}, &other);
    size_t logged = strlen(log_of(stack, "worker"));

    write_file(folder, "trusted.pem", other.data);
    assert_eventually(mentions(log_of(stack, "worker") + logged, "lost gateway"));
    assert_eventually(mentions(log_of(stack, "worker") + logged, "does not verify"));
    write_file(folder, "trusted.pem", format("%s%s", other.data, own));
    assert_eventually(mentions(log_of(stack, "worker") + logged, "connected to gateway"));
    assert_json(run_ops(stack, TRUE_OP), "[{'status':'ok'}]");
}

Test(credentials, the_built_in_authority_is_made_once_and_renews_the_gateways_certificate) {
    skip_unless(path_search(test_arena(), "openssl"), "openssl");
    const char *folder = format("%s/tls", scratch_folder()), *command = build_path("cmd/capgate");
    assert_exit(run(command, "authority", folder, "--host", "old.example"), 0);
    write_file(folder, "first.pem", read_file(format("%s/ca.pem", folder)));
    assert_exit(run(command, "authority", folder, "--host", "new.example", "--host", "127.0.0.1"), 0);
    openssl(folder, "verify -CAfile first.pem -purpose sslserver -verify_hostname new.example gateway.pem");
    cr_assert_eq(unlink(format("%s/ca.key", folder)), 0);
    assert_mentions(run(command, "authority", folder, "--host", "new.example").err, "ca.key");
}

Test(shutdown, lets_a_running_op_finish_and_turns_new_work_away) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Visitor *monitor = visitor_person(stack, NULL);
    assert_json(answer_with(visit_get(monitor, "/readyz"), 200), "{'ready':true,'failing':[]}");
    answer_with(visit_get(monitor, "/healthz"), 200);
    Busy busy = busy_runner(stack);
    const char *metrics = visit_get(monitor, "/metrics").text;
    assert_mentions(metrics, "capgate_http_requests_total{listener=\"machine\",method=\"POST\",route=\"/v1/"
                             "runs\",code=\"201\"} 1\n");
    cr_assert_not(mentions(metrics, "demo"));

    assert_json(visit_post(busy.runner, format("%s?id=slow&waitMs=0", busy.ops), "%s",
                           python_op("import time; time.sleep(2)"))
                    .json,
                "{'status':'running'}");
    stack_signal(stack, "gateway", SIGTERM);
    assert_eventually(visit_get(busy.runner, "/v1/manifest").status != 200);
    assert_eventually(
        text_equal(stack_sql(stack, "select status, attempt from ops where id = 'slow'"), "ok|1"));
}
