/* Publishing the newest manifests again with new dates. */
#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/config/bundle.h"
#include "cli/print.h"

typedef struct {
    const RenewOrder *order;
    SigningKey key;
    PublicKeys trusted;
    size_t seen;
} Renewing;

static Result redate(Cli *cli, const Renewing *renewing, Bundle *bundle) {
    int64_t now = wall_ms(), lifetime_ms = renewing->order->lifetime_ms;
    if (!lifetime_ms)
        lifetime_ms = bundle->manifest.expires_at - bundle->manifest.created_at;
    if (now <= bundle->manifest.created_at)
        now = bundle->manifest.created_at + 1; /* the last signer's clock was ahead */
    Json *document = json_clone(cli->arena, bundle->manifest.document);
    json_set_time(document, "createdAt", now);
    json_set_time(document, "expiresAt", now + lifetime_ms);
    TRY(manifest_finish(cli->arena, document, &bundle->manifest));
    bundle->envelope = manifest_sign(cli->arena, &renewing->key, &bundle->manifest);
    return bundle_publish(cli, bundle);
}

static Result renew(Cli *cli, const Renewing *renewing, const char *org, const char *specialist) {
    Bundle bundle;
    TRY(bundle_fetch(cli, org, specialist, &bundle));
    if (bundle.revoked)
        return fail(REASON_REVOKED,
                    "its manifest or key was revoked; publish a new one with `capgate apply`");
    /* The key is kept from the gateway, so it must not sign whatever the gateway hands over. */
    if (failed(envelope_verify(&bundle.envelope, MANIFEST_KIND, MANIFEST_VERSION, renewing->trusted)))
        return fail(
            REASON_SIGNATURE_INVALID,
            "another key (%s) signed its manifest; to take it over, give --trust with that public key",
            bundle.envelope.key_id);
    bool due = !renewing->order->if_due || manifest_is_due(&bundle.manifest, wall_ms()) ||
               !text_equal(bundle.envelope.key_id, key_id(renewing->key.public_key).text);
    if (due)
        TRY(redate(cli, renewing, &bundle));
    if (!renewing->order->quiet)
        print_outcome(cli, bundle_summary(cli->arena, &bundle, due ? "renewed" : "unchanged"),
                      "%s/%s: %s until %s.", org, specialist, due ? "renewed" : "still good",
                      time_text(bundle.manifest.expires_at).text);
    return ok();
}

static Result renew_row(Cli *cli, const Json *row, void *context) {
    Renewing *renewing = context;
    const char *org = json_get_text(row, "org"), *specialist = json_get_text(row, "specialist");
    if (!org || !specialist)
        return fail_plainly(REASON_INVALID_REPLY);
    AUTO_ARENA Arena *arena = arena_new();
    Arena *page = cli->arena;
    cli->arena = arena;
    Result renewed = in_context(renew(cli, renewing, org, specialist), "%s/%s", org, specialist);
    if (failed(renewed))
        print_failure(cli, renewed);
    cli->arena = page;
    renewing->seen++;
    return ok();
}

Result manifests_renew(Cli *cli, const RenewOrder *order) {
    Renewing renewing = {order};
    TRY(manifest_key_load(cli, order->key, &renewing.key));
    TRY(public_keys_load(cli->arena, order->trusted, &renewing.trusted));
    PUSH(cli->arena, &renewing.trusted, renewing.key.public_key);
    const char *org = NULL, *path = api_query(cli, "/v1/manifests", "specialist", order->specialist);
    if (!order->all)
        TRY(api_org(cli, &org));
    path = org ? api_query(cli, path, "org", org) : api_every_org(cli, path);
    TRY(api_each(cli, path, "manifests", 0, renew_row, &renewing));
    return renewing.seen
               ? ok()
               : fail(REASON_NOT_FOUND, "there is no manifest to renew; publish one with `capgate apply`");
}
