#include "sandbox/worker/identity.h"

#include "certs/certificate.h"
#include "certs/request.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/worker/lines.h"

#include <string.h>

#define PEM_MAX ((size_t)MIB)
#define CERTIFICATE_MARK "-----BEGIN CERTIFICATE-----"
enum { RETRY_MS = 5000 };

/* The key and then the chain, in one file so that they are replaced together. */
static const char *renewed_path(const Worker *worker, Arena *arena) {
    return path_join(arena, worker->options.state_directory, "identity.pem");
}

static Result read_renewed(const Worker *worker, Arena *arena, TlsFiles *tls, Certificate *leaf) {
    AUTO_SECRET Secret *whole = NULL;
    TRY(secret_read(renewed_path(worker, arena), &whole));
    Bytes pem = secret_reveal(whole);
    const char *chain = strstr(pem.data, CERTIFICATE_MARK);
    if (!chain)
        return fail(REASON_CERTIFICATE_INVALID, "%s holds no certificate.", renewed_path(worker, arena));
    tls->key = secret_tie(arena, secret_new(bytes_slice(pem, 0, (size_t)(chain - pem.data))));
    tls->certificate = bytes_of(text_copy(arena, chain));
    return certificate_parse(arena, tls->certificate, leaf);
}

Result identity_load(Worker *worker) {
    Arena *arena = worker->arena;
    TlsFiles *tls = &worker->tls;
    Secret *key = NULL;
    Certificate given, renewed_leaf = {0};
    TRY(file_read_text(arena, worker->options.ca_file, PEM_MAX, &tls->authorities));
    TRY(file_read_text(arena, worker->options.certificate_file, PEM_MAX, &tls->certificate));
    TRY(in_context(certificate_parse(arena, tls->certificate, &given), "--tls-certificate"));
    if (given.identity.role != PEER_WORKER)
        return fail(REASON_CERTIFICATE_INVALID, "%s is not a worker's certificate.",
                    worker->options.certificate_file);
    TRY(secret_read(worker->options.key_source, &key));
    tls->key = secret_tie(arena, key);
    worker->renew_at = certificate_renew_at(&given);

    TlsFiles renewed = *tls;
    if (file_exists(renewed_path(worker, arena)) &&
        !log_failure(read_renewed(worker, arena, &renewed, &renewed_leaf),
                     "reading the renewed certificate") &&
        text_equal(renewed_leaf.identity.id, given.identity.id) &&
        renewed_leaf.not_before >= given.not_before) {
        *tls = renewed;
        worker->renew_at = certificate_renew_at(&renewed_leaf);
    }
    log_info("starting as worker %s", given.identity.id);
    return ok();
}

static Result save(const Worker *worker, Arena *arena, TlsFiles tls) {
    Bytes key = secret_reveal(tls.key);
    void *joined = NULL;
    AUTO_SECRET Secret *whole = secret_blank(key.size + tls.certificate.size, &joined);
    memcpy(mempcpy(joined, key.data, key.size), tls.certificate.data, tls.certificate.size);
    return file_replace(renewed_path(worker, arena), secret_reveal(whole), 0600);
}

static Result renew(Worker *worker) {
    AUTO_ARENA Arena *arena = arena_new();
    CertificateRequest request;
    TRY(certificate_request_new(arena, &request));
    Json *body = json_new_object(arena), *reply = NULL;
    json_set_bytes(body, "csr", request.request_pem);
    Bytes answer;
    TRY(gateway_send(
        worker, arena,
        &(GatewayCall){.path = "/v1/certificates", .body = json_compact(arena, body), .json = true},
        &answer));
    TRY(json_parse(arena, answer, &reply));

    TlsFiles tls = {json_bytes(json_get(reply, "certificate")), request.key, worker->tls.authorities};
    Certificate leaf;
    TRY(certificate_parse(arena, tls.certificate, &leaf));
    log_failure(save(worker, arena, tls), "saving the renewed certificate");
    arena_free(worker->identity_arena);
    worker->identity_arena = arena;
    arena = NULL;
    worker->tls = tls;
    worker->renew_at = certificate_renew_at(&leaf);
    lines_take_identity(worker);
    log_info("renewed the certificate until %s", time_text(leaf.not_after).text);
    return ok();
}

void identity_keep(void *context) {
    Worker *worker = context;
    for (int64_t pause = SECOND_MS; task_sleep(worker->loop, pause);) {
        bool due = wall_ms() >= worker->renew_at && map_count(worker->lines);
        pause = due && log_failure(renew(worker), "renewing the certificate") ? RETRY_MS : SECOND_MS;
    }
}
