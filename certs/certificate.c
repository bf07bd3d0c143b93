#include "certs/x509.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <time.h>

struct Trust {
    X509_STORE *store;
    LIST(Hash) fingerprints;
};

static Bytes string_view(const ASN1_STRING *string) {
    return (Bytes){(const char *)ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)};
}

static bool time_read(const ASN1_TIME *time, int64_t *ms) {
    struct tm parts = {0};
    if (!ASN1_TIME_to_tm(time, &parts))
        return false;
    *ms = (int64_t)timegm(&parts) * SECOND_MS;
    return true;
}

static void release_names(void *names) {
    GENERAL_NAMES_free(names);
}

static void host_read(Arena *arena, const GENERAL_NAME *name, Texts *hosts) {
    char text[INET6_ADDRSTRLEN];
    if (name->type == GEN_DNS) {
        PUSH(arena, hosts, text_from(arena, string_view(name->d.dNSName)));
    } else if (name->type == GEN_IPADD) {
        Bytes address = string_view(name->d.iPAddress);
        int family = address.size == sizeof(struct in_addr)    ? AF_INET
                     : address.size == sizeof(struct in6_addr) ? AF_INET6
                                                               : AF_UNSPEC;
        if (inet_ntop(family, address.data, text, sizeof text))
            PUSH(arena, hosts, text_copy(arena, text));
    }
}

static Result names_read(Arena *arena, X509 *x509, Certificate *certificate) {
    GENERAL_NAMES *names = X509_get_ext_d2i(x509, NID_subject_alt_name, NULL, NULL);
    arena_defer(arena, release_names, names);
    const char *person = NULL;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        host_read(arena, name, &certificate->hosts);
        Bytes uri = name->type == GEN_URI ? string_view(name->d.uniformResourceIdentifier) : BYTES("");
        if (bytes_starts_with(uri, PERSON_URI_PREFIX)) {
            if (person)
                return fail(REASON_CERTIFICATE_INVALID, "the certificate names two people");
            TRY(peer_person_parse(arena, uri, &person));
        }
        if (!bytes_starts_with(uri, "capgate:"))
            continue;
        if (certificate->identity.role != PEER_NONE)
            return fail(REASON_CERTIFICATE_INVALID, "the certificate has two capgate:// names");
        TRY(peer_identity_parse(arena, uri, &certificate->identity));
    }
    certificate->identity.on_behalf_of = person;
    return ok();
}

Result certificate_describe(Arena *arena, X509 *x509, Certificate *certificate) {
    *certificate = (Certificate){.serial = hex_encode(arena, string_view(X509_get0_serialNumber(x509)))};
    if (!X509_digest(x509, EVP_sha256(), certificate->fingerprint.bytes, NULL) ||
        !time_read(X509_get0_notBefore(x509), &certificate->not_before) ||
        !time_read(X509_get0_notAfter(x509), &certificate->not_after))
        return fail_openssl(REASON_CERTIFICATE_INVALID, "the certificate's dates cannot be read");
    return names_read(arena, x509, certificate);
}

Result certificate_parse(Arena *arena, Bytes pem_or_der, Certificate *certificate) {
    AUTO_ARENA Arena *scratch = arena_new();
    Chain *chain = chain_new(scratch);
    TRY(chain_read(scratch, pem_or_der, chain));
    return certificate_describe(arena, sk_X509_value(chain, 0), certificate);
}

int64_t certificate_renew_at(const Certificate *certificate) {
    int64_t life = certificate->not_after - certificate->not_before;
    if (life > BACKDATING_MS)
        life -= BACKDATING_MS;
    return certificate->not_after - life / 3;
}

static void release_store(void *store) {
    X509_STORE_free(store);
}

Result trust_new(Arena *arena, Bytes pem, Trust **trust) {
    Chain *roots = chain_new(arena);
    TRY(chain_read(arena, pem, roots));
    X509_STORE *store = X509_STORE_new();
    arena_defer(arena, release_store, store);
    Trust *made = NEW(arena, Trust);
    made->store = store;
    for (int i = 0; i < sk_X509_num(roots); i++) {
        X509 *root = sk_X509_value(roots, i);
        Hash fingerprint;
        if (!store || !X509_STORE_add_cert(store, root) ||
            !X509_digest(root, EVP_sha256(), fingerprint.bytes, NULL))
            return fail_openssl(REASON_INTERNAL, "cannot trust an authority");
        PUSH(arena, &made->fingerprints, fingerprint);
    }
    *trust = made;
    return ok();
}

bool trust_holds(const Trust *trust, Hash authority) {
    for (size_t i = 0; i < trust->fingerprints.count; i++)
        if (hash_equal(trust->fingerprints.items[i], authority))
            return true;
    return false;
}

/* Lowers *until to the certificate's end. */
static Result dates_check(X509 *x509, int64_t now, int64_t grace_ms, int64_t *until) {
    int64_t not_before = 0;
    int64_t not_after = 0;
    if (!time_read(X509_get0_notBefore(x509), &not_before) ||
        !time_read(X509_get0_notAfter(x509), &not_after))
        return fail_openssl(REASON_CERTIFICATE_INVALID, "a certificate's dates cannot be read");
    if (not_before > now + CERTIFICATE_SKEW_MS)
        return fail(REASON_CLOCK_SKEW,
                    "the certificate is valid from %s, but the time here is %s; check this host's clock and "
                    "the issuer's clock",
                    time_text(not_before).text, time_text(now).text);
    if (now - not_after >= grace_ms)
        return fail(REASON_CERTIFICATE_INVALID, "the certificate expired at %s", time_text(not_after).text);
    *until = not_after < *until ? not_after : *until;
    return ok();
}

static void release_verifier(void *verifier) {
    X509_STORE_CTX_free(verifier);
}

static Result chain_verify(const Trust *trust, Arena *arena, Chain *offered, int64_t now, int64_t grace_ms,
                           Hash *authority, int64_t *until) {
    X509_STORE_CTX *verifier = X509_STORE_CTX_new();
    arena_defer(arena, release_verifier, verifier);
    if (!verifier || !X509_STORE_CTX_init(verifier, trust->store, sk_X509_value(offered, 0), offered) ||
        !X509_STORE_CTX_set_purpose(verifier, X509_PURPOSE_SSL_CLIENT))
        return fail_openssl(REASON_INTERNAL, "cannot check a certificate");
    /* Dates are checked below, with an allowance for clocks. A partial chain lets an operator trust one
     * intermediate without trusting all that its root has signed. */
    X509_STORE_CTX_set_flags(verifier, X509_V_FLAG_NO_CHECK_TIME | X509_V_FLAG_PARTIAL_CHAIN);
    if (X509_verify_cert(verifier) != 1) {
        ERR_clear_error();
        return fail(REASON_CERTIFICATE_INVALID, "the certificate does not verify: %s",
                    X509_verify_cert_error_string(X509_STORE_CTX_get_error(verifier)));
    }
    Chain *verified = X509_STORE_CTX_get0_chain(verifier);
    *until = INT64_MAX;
    for (int i = 0; i < sk_X509_num(verified); i++)
        TRY(dates_check(sk_X509_value(verified, i), now, i == 0 ? grace_ms : 0, until));
    if (!X509_digest(sk_X509_value(verified, sk_X509_num(verified) - 1), EVP_sha256(), authority->bytes,
                     NULL))
        return fail_openssl(REASON_INTERNAL, "cannot check a certificate");
    return ok();
}

Result trust_verify_client(const Trust *trust, Arena *arena, const Bytes *chain, size_t count, int64_t now,
                           Certificate *leaf) {
    return trust_verify_lapsed_client(trust, arena, chain, count, now, 0, leaf);
}

Result trust_verify_lapsed_client(const Trust *trust, Arena *arena, const Bytes *chain, size_t count,
                                  int64_t now, int64_t grace_ms, Certificate *leaf) {
    if (count == 0)
        return fail(REASON_CERTIFICATE_INVALID, "no certificate was presented");
    AUTO_ARENA Arena *scratch = arena_new();
    Chain *offered = chain_new(scratch);
    for (size_t i = 0; i < count; i++)
        TRY(chain_read(scratch, chain[i], offered));
    Hash authority;
    int64_t until = 0;
    TRY(chain_verify(trust, scratch, offered, now, grace_ms, &authority, &until));
    TRY(certificate_describe(arena, sk_X509_value(offered, 0), leaf));
    leaf->authority = authority;
    leaf->trusted_until = until;
    return ok();
}
