#include "gateway/tools/tools.h"

#include "lib/base/file.h"

enum { CACHED_SECRETS_MAX = 1024 };

static const Flag flags[] = {
    {"secrets-key", FLAG_TEXT, offsetof(ToolService, key_source), "FILE",
     "The master keys that seal secrets; the same on every gateway. Read again when it changes."},
    {"vendor-ca-file", FLAG_TEXT, offsetof(ToolService, authorities_file), "FILE",
     "The authorities that vendors' certificates must chain to, in place of the system's."},
    {0},
};

static Result start(Gateway *gateway, void *state) {
    ToolService *service = state;
    service->gateway = gateway;
    service->secrets = cache_new(gateway->arena, gateway->loop, sizeof(StoredSecret), CACHED_SECRETS_MAX);
    service->lanes = map_new_in(gateway->arena);
    TlsFiles tls = {0};
    if (service->authorities_file)
        TRY(in_context(file_read_text(gateway->arena, service->authorities_file, 16 * MIB, &tls.authorities),
                       "--vendor-ca-file"));
    if (service->key_source)
        TRY(in_context(vault_load_keys(service), "--secrets-key"));
    service->client = http_client_new(gateway->loop, tls);
    mcp_sessions_start(service);
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    ToolService *service = state;
    http_client_free(service->client);
    keyring_free(service->keyring);
}

/* Before a rekeying, this shows that each gateway has the new key. */
static Result readiness(Gateway *gateway, void *state, Json *report) {
    (void)gateway;
    ToolService *service = state;
    if (succeeded(vault_load_keys(service)))
        json_set(report, "masterKeys", json_new_texts(report->arena, keyring_ids(service->keyring)));
    return ok();
}

const Service tools_service = {"tools", sizeof(ToolService), flags, start, stop, readiness};
