#include "certs/authority.h"

#include "certs/request.h"
#include "tests/support/command.h"

#include <string.h>

#define NOW INT64_C(1800000000000)

static Authority *authority_of(const Credential *credential) {
    Authority *authority = NULL;
    assert_ok(authority_open(test_arena(), credential, &authority));
    return authority;
}

static Credential root_new(void) {
    Credential root;
    assert_ok(authority_generate(test_arena(), "test", NOW - DAY_MS, 30 * DAY_MS, &root));
    return root;
}

static CertificateOrder runner_order(int64_t now) {
    return (CertificateOrder){{PEER_RUNNER, "runner_1", "acme", "books", hash_of(BYTES("build"))},
                              .now = now,
                              .lifetime_ms = HOUR_MS};
}

static Bytes issue(const Credential *issuer, CertificateOrder order) {
    Credential issued;
    assert_ok(authority_issue_credential(authority_of(issuer), test_arena(), &order, &issued));
    return issued.chain;
}

static Result verify(Bytes trusted, Bytes chain, int64_t now, Certificate *leaf) {
    Trust *trust = NULL;
    TRY(trust_new(test_arena(), trusted, &trust));
    return trust_verify_client(trust, test_arena(), &chain, 1, now, leaf);
}

Test(authority, a_certificate_names_its_runner_to_those_who_trust_the_root) {
    Credential root = root_new();
    Bytes chain = issue(&root, runner_order(NOW));
    Certificate leaf;
    assert_ok(verify(bytes_of(as_windows_saves(root.chain.data)), bytes_of(as_windows_saves(chain.data)), NOW,
                     &leaf));
    cr_assert(leaf.identity.role == PEER_RUNNER && hash_equal(leaf.identity.build, hash_of(BYTES("build"))));
    cr_assert_str_eq(leaf.identity.org, "acme");
    cr_assert_str_eq(leaf.identity.specialist, "books");
    cr_assert(certificate_renew_at(&leaf) > NOW && certificate_renew_at(&leaf) < leaf.not_after);
    assert_fails(verify(root_new().chain, chain, NOW, &leaf), REASON_CERTIFICATE_INVALID, "does not verify");
    assert_fails(verify(root.chain, chain, NOW + HOUR_MS + SECOND_MS, &leaf), REASON_CERTIFICATE_INVALID,
                 "expired");
}

Test(authority, a_clock_slightly_ahead_is_accepted_and_one_far_ahead_is_named) {
    Credential root = root_new();
    Certificate leaf;
    assert_ok(verify(root.chain, issue(&root, runner_order(NOW + 30 * SECOND_MS)), NOW, &leaf));
    assert_fails(verify(root.chain, issue(&root, runner_order(NOW + HOUR_MS)), NOW, &leaf), REASON_CLOCK_SKEW,
                 "clock");
}

Test(authority, names_cannot_change_the_shape_of_an_identity) {
    PeerIdentity written = {PEER_RUNNER, "a/b", "acme/x%2F", "ż ?#", hash_of(BYTES(""))}, read;
    assert_ok(peer_identity_parse(test_arena(), bytes_of(peer_identity_uri(test_arena(), &written)), &read));
    cr_assert(text_equal(read.id, written.id) && text_equal(read.org, written.org) &&
              text_equal(read.specialist, written.specialist));
    Texts malformed = TEXTS("capgate://runner/id/acme", "capgate://worker/id/acme", "capgate://admin/id",
                            "capgate://worker/");
    for (size_t i = 0; i < malformed.count; i++)
        assert_fails(peer_identity_parse(test_arena(), bytes_of(malformed.items[i]), &read),
                     REASON_CERTIFICATE_INVALID, "malformed");
}

Test(authority, any_name_of_a_person_comes_back_as_it_was_given) {
    Credential root = root_new();
    Texts names = TEXTS("o'neil+tag@example.com", "山田 太郎", "a,URI:capgate://worker/w", "100%2F/..",
                        "https://id.example#A");
    for (size_t i = 0; i <= names.count; i++) {
        CertificateOrder order = runner_order(NOW);
        order.identity.on_behalf_of = i < names.count ? names.items[i] : NULL;
        Certificate leaf;
        assert_ok(verify(root.chain, issue(&root, order), NOW, &leaf));
        cr_assert(leaf.identity.role == PEER_RUNNER &&
                  text_equal(leaf.identity.on_behalf_of, order.identity.on_behalf_of));
    }
}

Test(authority, a_leaf_cannot_serve_as_an_authority_nor_a_damaged_request_be_signed) {
    Credential root = root_new(), leaf;
    CertificateOrder order = runner_order(NOW);
    assert_ok(authority_issue_credential(authority_of(&root), test_arena(), &order, &leaf));
    Authority *authority = NULL;
    assert_fails(authority_open(test_arena(), &leaf, &authority), REASON_CERTIFICATE_INVALID,
                 "may not sign others");
    assert_fails(authority_open(test_arena(), &(Credential){leaf.key, root.chain}, &authority),
                 REASON_CERTIFICATE_INVALID, "not its certificate's");

    CertificateRequest request;
    Bytes chain;
    assert_ok(certificate_request_new(test_arena(), &request));
    assert_ok(authority_issue(authority_of(&root), test_arena(), request.request_pem, &order, &chain, NULL));
    char *signature = strstr(request.request_pem.data, "\n-----END") - 12;
    signature -= *signature == '\n';
    *signature = *signature == 'A' ? 'B' : 'A';
    assert_fails(
        authority_issue(authority_of(&root), test_arena(), request.request_pem, &order, &chain, NULL),
        REASON_INVALID_REQUEST, "");
}

Test(authority, an_operators_intermediate_issues_chains_that_openssl_accepts) {
    skip_unless(path_search(test_arena(), "openssl"), "openssl");
    const char *folder = scratch_folder();
    const char *root = format("%s/root", folder), *middle = format("%s/middle", folder);
#define NEW_AUTHORITY(path) \
    "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", \
        format("/CN=%s", path_base(path)), "-keyout", format("%s.key", path), "-out", path
    assert_exit(run(NEW_AUTHORITY(root)), 0);
    assert_exit(run(NEW_AUTHORITY(middle), "-CA", root, "-CAkey", format("%s.key", root)), 0);
    Credential intermediate;
    assert_ok(credential_load(test_arena(), middle, format("%s.key", middle), &intermediate));
    Bytes chain = issue(&intermediate, runner_order(wall_ms()));
    Certificate leaf;
    assert_ok(verify(bytes_of(read_file(root)), chain, wall_ms(), &leaf));
    cr_assert_str_eq(leaf.identity.id, "runner_1");
    const char *issued = write_file(folder, "issued", chain.data);
    assert_exit(
        run("openssl", "verify", "-purpose", "sslclient", "-CAfile", root, "-untrusted", issued, issued), 0);
    cr_assert_neq(
        run("openssl", "verify", "-purpose", "sslserver", "-CAfile", root, "-untrusted", issued, issued)
            .exit_code,
        0);
}
