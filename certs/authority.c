#include "certs/authority.h"

#include "certs/x509.h"
#include "lib/base/file.h"

enum { SERIAL_BITS = 127, KEY_STRENGTH_MIN = 112, COMMON_NAME_MAX = 64 };

struct Authority {
    EVP_PKEY *key;
    X509 *certificate;
    Bytes intermediates;
    int64_t not_after;
};

static bool extension_add(X509 *certificate, X509 *issuer, int name, const char *value) {
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, name, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool serial_randomise(X509 *certificate) {
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

static X509 *certificate_draft(Arena *arena, const char *name, EVP_PKEY *key, int64_t now, int64_t end) {
    X509 *draft = own_certificate(arena, X509_new());
    int name_size = (int)utf8_whole_prefix(bytes_slice(bytes_of(name), 0, COMMON_NAME_MAX));
    bool made = draft && X509_set_version(draft, X509_VERSION_3) && serial_randomise(draft) &&
                X509_NAME_add_entry_by_NID(X509_get_subject_name(draft), NID_commonName, MBSTRING_UTF8,
                                           (const unsigned char *)name, name_size, -1, 0) &&
                ASN1_TIME_set(X509_getm_notBefore(draft), (now - BACKDATING_MS) / SECOND_MS) &&
                ASN1_TIME_set(X509_getm_notAfter(draft), (end + SECOND_MS - 1) / SECOND_MS) &&
                X509_set_pubkey(draft, key) &&
                extension_add(draft, draft, NID_subject_key_identifier, "hash");
    return made ? draft : NULL;
}

static bool certificate_sign(X509 *draft, X509 *issuer, EVP_PKEY *key) {
    /* The Edwards keys hash for themselves. */
    bool self_hashing = EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448");
    return X509_set_issuer_name(draft, X509_get_subject_name(issuer)) &&
           extension_add(draft, issuer, NID_authority_key_identifier, "keyid,issuer") &&
           X509_sign(draft, key, self_hashing ? NULL : EVP_sha256());
}

Result authority_generate(Arena *arena, const char *name, int64_t now, int64_t lifetime_ms,
                          Credential *root) {
    EVP_PKEY *key = NULL;
    TRY(key_generate(arena, &key, &root->key));
    X509 *draft = certificate_draft(arena, name, key, now, now + lifetime_ms);
    BIO *sink = pem_sink(arena);
    if (!draft || !extension_add(draft, draft, NID_basic_constraints, "critical,CA:TRUE") ||
        !extension_add(draft, draft, NID_key_usage, "critical,keyCertSign,cRLSign") ||
        !certificate_sign(draft, draft, key) || !PEM_write_bio_X509(sink, draft))
        return fail_openssl(REASON_INTERNAL, "cannot make the authority's certificate");
    root->chain = pem_written(arena, sink);
    return ok();
}

static Result intermediates_write(Arena *arena, Chain *chain, Bytes *pem) {
    BIO *sink = pem_sink(arena);
    for (int i = 0; i < sk_X509_num(chain); i++) {
        X509 *link = sk_X509_value(chain, i);
        if (!(X509_get_extension_flags(link) & EXFLAG_SS) && !PEM_write_bio_X509(sink, link))
            return fail_openssl(REASON_INTERNAL, "cannot write the authority's chain");
    }
    *pem = pem_written(arena, sink);
    return ok();
}

Result authority_open(Arena *arena, const Credential *credential, Authority **authority) {
    Chain *chain = chain_new(arena);
    TRY(chain_read(arena, credential->chain, chain));
    Authority *opened = NEW(arena, Authority);
    opened->certificate = sk_X509_value(chain, 0);
    /* An empty passphrase, or OpenSSL would prompt on a daemon's terminal. */
    char passphrase[] = "";
    BIO *source = pem_source(arena, secret_reveal(credential->key));
    opened->key = own_key(arena, PEM_read_bio_PrivateKey(source, NULL, NULL, passphrase));
    if (!opened->key)
        return fail_openssl(REASON_CERTIFICATE_INVALID, "the authority's key is not an unencrypted PEM key");
    if (X509_check_ca(opened->certificate) != 1)
        return fail(REASON_CERTIFICATE_INVALID,
                    "the authority's certificate may not sign others: it needs CA:TRUE and keyCertSign");
    if (!X509_check_private_key(opened->certificate, opened->key))
        return fail_openssl(REASON_CERTIFICATE_INVALID, "the authority's key is not its certificate's");
    Certificate described;
    TRY(certificate_describe(arena, opened->certificate, &described));
    opened->not_after = described.not_after;
    TRY(intermediates_write(arena, chain, &opened->intermediates));
    *authority = opened;
    return ok();
}

/* Names are added as values, never as OpenSSL's configuration text, where a comma would start another. */
static bool name_add(GENERAL_NAMES *names, int type, const char *value) {
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, value, 0);
    if (name && sk_GENERAL_NAME_push(names, name))
        return true;
    GENERAL_NAME_free(name);
    return false;
}

static bool is_address(const char *host) {
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool parsed = address != NULL;
    ASN1_OCTET_STRING_free(address);
    return parsed;
}

static bool names_add(Arena *arena, X509 *draft, const CertificateOrder *order) {
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool added = names && name_add(names, GEN_URI, peer_identity_uri(arena, &order->identity));
    if (added && order->identity.on_behalf_of)
        added = name_add(names, GEN_URI, peer_person_uri(arena, order->identity.on_behalf_of));
    for (size_t i = 0; added && i < order->hosts.count; i++)
        added =
            name_add(names, is_address(order->hosts.items[i]) ? GEN_IPADD : GEN_DNS, order->hosts.items[i]);
    added = added && X509_add1_ext_i2d(draft, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(names);
    return added;
}

static Result order_check(const Authority *authority, Arena *arena, const CertificateOrder *order) {

    if (order->now >= authority->not_after)
        return fail(REASON_CERTIFICATE_INVALID, "the authority's own certificate expired at %s",
                    time_text(authority->not_after).text);
    PeerIdentity parsed;
    if (failed(peer_identity_parse(arena, bytes_of(peer_identity_uri(arena, &order->identity)), &parsed)))
        return fail(REASON_INVALID_REQUEST, "a certificate needs a role and an id, and a runner's an org and "
                                            "a specialist");
    for (size_t i = 0; i < order->hosts.count; i++) {
        const char *host = order->hosts.items[i];
        if (!is_address(host) && !name_is_plain(host, SIZE_MAX, "-_."))
            return fail(REASON_INVALID_REQUEST, "\"%s\" is neither a host name nor an IP address", host);
    }
    return ok();
}

static Result issue_for_key(const Authority *authority, Arena *arena, EVP_PKEY *key,
                            const CertificateOrder *order, Bytes *chain, Certificate *issued) {
    TRY(order_check(authority, arena, order));
    int64_t remaining = authority->not_after - order->now;
    int64_t end = order->now + (order->lifetime_ms < remaining ? order->lifetime_ms : remaining);
    const char *purposes = order->identity.role == PEER_RUNNER ? "clientAuth" : "clientAuth,serverAuth";
    X509 *issuer = authority->certificate;
    X509 *draft = certificate_draft(arena, order->identity.id, key, order->now, end);
    BIO *sink = pem_sink(arena);
    if (!draft || !extension_add(draft, issuer, NID_basic_constraints, "critical,CA:FALSE") ||
        !extension_add(draft, issuer, NID_key_usage, "critical,digitalSignature") ||
        !extension_add(draft, issuer, NID_ext_key_usage, purposes) || !names_add(arena, draft, order) ||
        !certificate_sign(draft, issuer, authority->key) || !PEM_write_bio_X509(sink, draft))
        return fail_openssl(REASON_INTERNAL, "cannot issue a certificate");
    *chain = bytes_of(
        text_format(arena, "%s%.*s", pem_written(arena, sink).data, BYTES_FORMAT(authority->intermediates)));
    return issued ? certificate_describe(arena, draft, issued) : ok();
}

Result authority_issue(const Authority *authority, Arena *arena, Bytes request_pem,
                       const CertificateOrder *order, Bytes *chain, Certificate *issued) {
    char passphrase[] = "";
    BIO *source = pem_source(arena, request_pem);
    X509_REQ *request = own_request(arena, PEM_read_bio_X509_REQ(source, NULL, NULL, passphrase));
    EVP_PKEY *key = request ? X509_REQ_get0_pubkey(request) : NULL;
    if (!key)
        return fail_openssl(REASON_INVALID_REQUEST, "csr: not a PEM certificate request");
    if (EVP_PKEY_get_security_bits(key) < KEY_STRENGTH_MIN)
        return fail(REASON_INVALID_REQUEST,
                    "csr: the key is too weak; use P-256, or RSA of 2048 bits or more");
    if (X509_REQ_verify(request, key) != 1)
        return fail_openssl(REASON_INVALID_REQUEST, "csr: its signature is not by its own key");
    return issue_for_key(authority, arena, key, order, chain, issued);
}

Result authority_issue_credential(const Authority *authority, Arena *arena, const CertificateOrder *order,
                                  Credential *credential) {
    EVP_PKEY *key = NULL;
    TRY(key_generate(arena, &key, &credential->key));
    return issue_for_key(authority, arena, key, order, &credential->chain, NULL);
}

Result credential_load(Arena *arena, const char *chain_path, const char *key_source, Credential *credential) {
    Certificate leaf;
    TRY(file_read_text(arena, chain_path, MIB, &credential->chain));
    TRY(in_context(certificate_parse(arena, credential->chain, &leaf), "%s", chain_path));
    TRY(secret_read(key_source, &credential->key));
    secret_tie(arena, credential->key);
    return ok();
}

Result credential_save(const Credential *credential, const char *chain_path, const char *key_path) {
    TRY(file_replace(key_path, secret_reveal(credential->key), 0600));
    return file_replace(chain_path, credential->chain, 0644);
}
