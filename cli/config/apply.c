#include "cli/config/apply.h"

#include "cli/api.h"
#include "cli/config/authorship.h"
#include "cli/config/bundle.h"
#include "cli/config/trial.h"
#include "cli/print.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "policy/lifecycle.h"

typedef struct {
    const ApplyOrder *order;
    ConfigFolder folder;
    SigningKey key;
    Texts existing_orgs;
    Map *warned;
} Applying;

static Result check_org(Cli *cli, Applying *applying, const char *org) {
    CLI_SCRATCH(cli);
    Config config;
    Bundle bundle;
    TRY(config_for(cli->arena, &applying->folder, org, applying->order->specialist, &config));
    const Json *warnings = config_warnings(cli->arena, &config);
    for (size_t i = 0; i < json_count(warnings); i++) {
        const Json *row = json_at(warnings, i);
        if (!map_put(applying->warned, json_compact(cli->arena, row), applying))
            print_notice(cli, "warning: %s: rule \"%s\": %s", json_get_text(row, "place"),
                         json_get_text(row, "ruleId"), json_get_text(row, "message"));
    }
    TRY(bundle_make(cli->arena, &config, NULL, applying->order->lifetime_ms, &bundle));
    return source_blame(&applying->folder.manifest, NULL, lifecycle_admit(&bundle.manifest, wall_ms()));
}

static bool still_serves(const Applying *applying, const Config *config, const Bundle *published,
                         const Bundle *made, const Json *changes) {
    const Manifest *old = &published->manifest, *draft = &config->manifest;
    int64_t lifetime_ms = applying->order->lifetime_ms;
    if (!old->document || published->revoked || json_count(changes) ||
        !hash_equal(old->policy_hash, draft->policy_hash) ||
        (made->envelope.key_id && !text_equal(published->envelope.key_id, made->envelope.key_id)) ||
        (draft->created_at && draft->created_at != old->created_at))
        return false;
    if (draft->expires_at)
        return draft->expires_at == old->expires_at;
    /* A short lifetime that an earlier expiresAt set does not outlive that field. */
    return !manifest_is_due(old, wall_ms()) &&
           (draft->created_at ||
            old->expires_at - old->created_at == (lifetime_ms ? lifetime_ms : MANIFEST_LIFETIME_MS));
}

static Result build_runner(Cli *cli, const Bundle *bundle, const char **path) {
    *path = runner_build_reusable(cli, &bundle->manifest, &bundle->envelope);
    if (*path)
        return ok();
    RunnerBuild build;
    TRY(runner_build_make(
        cli, &(BuildOrder){bundle->manifest.org, bundle->manifest.specialist, bundle->envelope}, &build));
    *path = build.path;
    return ok();
}

static void print_dry_run(Cli *cli, const Bundle *bundle, bool unchanged, const Json *changes) {
    const char *verdict =
        json_count(changes) ? "would change:" : "would be signed again, with the same rules.";
    Json *row = bundle_summary(cli->arena, bundle, unchanged ? "unchanged" : "would_publish");
    json_set(row, "changes", changes);
    print_outcome(cli, row, "%s/%s %s%s", bundle->manifest.org, bundle->manifest.specialist,
                  unchanged ? "is up to date." : verdict, difference_text(cli->arena, changes));
}

static Result fetch_or_found(Cli *cli, const Applying *applying, const Manifest *draft, Bundle *published) {
    *published = (Bundle){0};
    if (texts_contain(applying->existing_orgs, draft->org)) {
        Result fetched = bundle_fetch(cli, draft->org, draft->specialist, published);
        return fetched.reason == REASON_NOT_FOUND ? ok() : fetched;
    }
    Json *body = JSON_OF(cli->arena, {"name", draft->org});
    return applying->order->dry_run ? ok()
                                    : in_context(api_post(cli, "/v1/orgs", body, NULL), "creating the org");
}

static Result apply_org(Cli *cli, Applying *applying, const char *org) {
    CLI_SCRATCH(cli);
    const ApplyOrder *order = applying->order;
    Config config;
    Bundle published, made;
    TRY(config_for(cli->arena, &applying->folder, org, order->specialist, &config));
    TRY(fetch_or_found(cli, applying, &config.manifest, &published));
    TRY(bundle_make(cli->arena, &config, order->dry_run ? NULL : &applying->key, order->lifetime_ms, &made));
    const Json *changes = bundle_difference(cli->arena, &published, &made);
    bool unchanged = still_serves(applying, &config, &published, &made, changes);
    const Bundle *bundle = unchanged ? &published : &made;
    if (order->dry_run) {
        print_dry_run(cli, bundle, unchanged, changes);
        return ok();
    }
    const char *runner = NULL;
    if (!unchanged)
        TRY(bundle_publish(cli, bundle));
    if (!order->no_build)
        TRY(in_context(build_runner(cli, bundle, &runner),
                       "the manifest is published, but its runner was not built"));
    Json *row = bundle_summary(cli->arena, bundle, unchanged ? "unchanged" : "published");
    json_set_text(row, "runner", runner);
    if (!order->quiet)
        print_outcome(cli, row, "%s/%s: manifest %.12s %s, good until %s.", org, bundle->manifest.specialist,
                      hash_hex(bundle->manifest.manifest_hash).text, unchanged ? "is unchanged" : "published",
                      time_text(bundle->manifest.expires_at).text);
    return ok();
}

static Result choose_orgs(Cli *cli, const Applying *applying, Texts *orgs) {
    if (!applying->order->all) {
        const char *org = cli->org;
        if (!org)
            TRY(api_org(cli, &org));
        PUSH(cli->arena, orgs, org);
        return ok();
    }
    for (size_t i = 0; i < applying->folder.orgs.count; i++)
        PUSH(cli->arena, orgs, applying->folder.orgs.items[i].org);
    if (orgs->count == 0)
        return fail(REASON_NOT_FOUND,
                    "--all applies every %s/orgs/NAME.json, and there is none; such a file may hold just {}",
                    applying->order->folder);
    return ok();
}

Result config_apply(Cli *cli, const ApplyOrder *order) {
    Applying applying = {order, .warned = map_new_in(cli->arena)};
    Texts orgs = {0};
    TRY(config_load(cli->arena, order->folder, &applying.folder));
    Texts edited = config_changed_by_agents(cli, order->folder);
    if (edited.count > 0)
        print_notice(cli,
                     "warning: an agent that shares this folder last changed %s; `capgate workdir undo` "
                     "takes that back",
                     text_printable(cli->arena, bytes_of(texts_join(cli->arena, edited, ", "))));
    TRY(choose_orgs(cli, &applying, &orgs));
    for (size_t i = 0; i < orgs.count; i++)
        TRY(check_org(cli, &applying, orgs.items[i]));
    if (!order->dry_run)
        TRY(manifest_key_load(cli, order->key, &applying.key));
    Json *reply = NULL;
    TRY(api_get(cli, "/v1/orgs", &reply));
    const Json *existing = json_get(reply, "orgs");
    for (size_t i = 0; i < json_count(existing); i++)
        PUSH(cli->arena, &applying.existing_orgs, json_get_text(json_at(existing, i), "name"));
    for (size_t i = 0; i < orgs.count; i++) {
        Result applied = in_context(apply_org(cli, &applying, orgs.items[i]), "%s", orgs.items[i]);
        if (failed(applied) && orgs.count == 1)
            return applied;
        if (failed(applied))
            print_failure(cli, applied);
    }
    return ok();
}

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
    CLI_SCRATCH(cli);
    Result renewed = in_context(renew(cli, renewing, org, specialist), "%s/%s", org, specialist);
    if (failed(renewed))
        print_failure(cli, renewed);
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
