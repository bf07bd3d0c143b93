#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/config/bundle.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "policy/lifecycle.h"

#define KEY_HELP "The signing key; by default manifest.key in --dir."

typedef struct {
    const char *key;
    const char *specialist;
    const char *out;
    int64_t lifetime_ms;
    Texts trusted;
} Options;

static const Flag sign_flags[] = {
    {"key", FLAG_TEXT, offsetof(Options, key), "FILE", KEY_HELP},
    {"specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", "The agent role that it is for."},
    {"lifetime", FLAG_DURATION, offsetof(Options, lifetime_ms), "TIME", "For a manifest without expiresAt.",
     "30d"},
    {"out", FLAG_TEXT, offsetof(Options, out), "FILE", "Where to write it, in place of stdout."},
    {0},
};

static Result sign(Cli *cli) {
    const Options *options = cli->options;
    ConfigFolder folder;
    Config config;
    SigningKey key;
    Bundle bundle;
    TRY(config_load(cli->arena, cli->words.items[0], &folder));
    const char *org = cli->org ? cli->org : json_get_text(folder.manifest.json, "org");
    if (!org && failed(api_org(cli, &org)))
        return fail(REASON_USAGE, "say which org the manifest is for, with --org");
    TRY(config_for(cli->arena, &folder, org, options->specialist, &config));
    TRY(manifest_key_load(cli, options->key, &key));
    TRY(bundle_make(cli->arena, &config, &key, options->lifetime_ms, &bundle));
    if (!options->out) {
        print_object(cli, bundle_encode(cli->arena, &bundle));
        return ok();
    }
    TRY(file_replace(options->out, json_line(cli->arena, bundle_encode(cli->arena, &bundle)), 0644));
    print_outcome(cli, bundle_summary(cli->arena, &bundle, "signed"),
                  "Signed. Next: capgate manifest publish %s", options->out);
    return ok();
}

static Result read_bundle(Cli *cli, Bundle *bundle) {
    Source source;
    TRY(source_load(cli->arena, cli->words.items[0], &source));
    return source_blame(&source, NULL, bundle_decode(cli->arena, source.json, bundle));
}

static const Flag verify_flags[] = {
    {"trust", FLAG_TEXTS, offsetof(Options, trusted), "FILE",
     "A public key; by default those of the gateway."},
    {0},
};

static Result verify(Cli *cli) {
    const Options *options = cli->options;
    Bundle bundle;
    PublicKeys keys = {0};
    TRY(read_bundle(cli, &bundle));
    TRY(options->trusted.count ? public_keys_load(cli->arena, options->trusted, &keys)
                               : in_context(api_keys(cli, "/v1/keys", &keys),
                                            "without --trust, the keys come from the gateway"));
    TRY(envelope_verify(&bundle.envelope, MANIFEST_KIND, MANIFEST_VERSION, keys));
    TRY(lifecycle_admit(&bundle.manifest, wall_ms()));
    print_outcome(cli, bundle_summary(cli->arena, &bundle, "valid"),
                  "Valid: signed by %s for %s/%s, until %s.", bundle.envelope.key_id, bundle.manifest.org,
                  bundle.manifest.specialist, time_text(bundle.manifest.expires_at).text);
    return ok();
}

static Result publish(Cli *cli) {
    Bundle bundle;
    TRY(read_bundle(cli, &bundle));
    if (!bundle.policy)
        return fail(REASON_INVALID_REQUEST,
                    "the policy is missing; give the whole file that `capgate manifest sign` wrote");
    if (cli->org && !text_equal(cli->org, bundle.manifest.org))
        return fail(REASON_INVALID_REQUEST, "it is signed for org %s, not %s", bundle.manifest.org, cli->org);
    TRY(bundle_publish(cli, &bundle));
    print_outcome(cli, bundle_summary(cli->arena, &bundle, "published"), "%s/%s: published, good until %s.",
                  bundle.manifest.org, bundle.manifest.specialist,
                  time_text(bundle.manifest.expires_at).text);
    return ok();
}

static const Flag renew_flags[] = {
    {"all-orgs", FLAG_SWITCH, offsetof(RenewOrder, all), NULL, "Every org that your token reaches."},
    {"if-due", FLAG_SWITCH, offsetof(RenewOrder, if_due), NULL, "Only those past half of their lifetime."},
    {"specialist", FLAG_TEXT, offsetof(RenewOrder, specialist), "NAME", "Only this agent role."},
    {"key", FLAG_TEXT, offsetof(RenewOrder, key), "FILE", KEY_HELP},
    {"trust", FLAG_TEXTS, offsetof(RenewOrder, trusted), "FILE",
     "An earlier public key, whose manifests to take over."},
    {"lifetime", FLAG_DURATION, offsetof(RenewOrder, lifetime_ms), "TIME", "By default, as long as before."},
    {"quiet", FLAG_SWITCH, offsetof(RenewOrder, quiet), NULL, "Print only failures."},
    {0},
};

static Result renew(Cli *cli) {
    return manifests_renew(cli, cli->options);
}

static const Flag list_flags[] = {
    {"specialist", FLAG_TEXT, offsetof(ViewOptions, specialist), "NAME", "Only this agent role."},
    {"history", FLAG_SWITCH, offsetof(ViewOptions, history), NULL, "Earlier manifests too."},
    LIMIT_FLAG(ViewOptions),
    {0},
};

static const TableColumn columns[] = {{"ORG", "/org"},
                                      {"SPECIALIST", "/specialist"},
                                      {"MANIFEST", "/manifestHash"},
                                      {"KEY", "/keyId"},
                                      {"EXPIRES", "/expiresAt"},
                                      {"CURRENT", "/current"},
                                      {"REVOKED", "/revoked"},
                                      {0}};
static const View list_view = {"/v1/manifests", "manifests", columns, "No manifests."};

static const Flag show_flags[] = {
    {"specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", "The agent role.", DEFAULT_SPECIALIST},
    {0},
};

static Result show(Cli *cli) {
    const char *org = NULL;
    Bundle bundle;
    TRY(api_org(cli, &org));
    TRY(bundle_fetch(cli, org, ((const Options *)cli->options)->specialist, &bundle));
    Json *shown = bundle_encode(cli->arena, &bundle);
    json_set(shown, "manifest", bundle.manifest.document);
    print_object(cli, shown);
    return ok();
}

const Command manifest_command = {
    "manifest",
    "Sign, verify, publish and renew manifests.",
    SHOWS(list_view),
    FLAGS(list_flags, ViewOptions),
    .subcommands =
        (const Command[]){
            {"sign", "Check and sign a config folder, without a gateway.", sign, "FOLDER",
             FLAGS(sign_flags, Options),
             .examples = "capgate manifest sign config --org acme --key signing.key --out acme.signed.json"},
            {"verify", "Check a signed file's signature, hashes and dates.", verify, "FILE",
             FLAGS(verify_flags, Options),
             .examples = "capgate manifest verify acme.signed.json --trust signing.key.pub"},
            {"publish", "Give a signed file to the gateway.", publish, "FILE",
             .examples = "capgate manifest publish acme.signed.json"},
            {"renew", "Publish the newest manifests again, with new dates.", renew,
             FLAGS(renew_flags, RenewOrder),
             .examples = "capgate manifest renew --all-orgs --if-due --quiet\n"
                         "capgate manifest renew --all-orgs --key new.key --trust old.key.pub"},
            {"list", "List the published manifests.", SHOWS(list_view), FLAGS(list_flags, ViewOptions),
             .examples = "capgate manifest list --history"},
            {"show", "Print the newest manifest, with its policy and tools.", show,
             FLAGS(show_flags, Options), .examples = "capgate manifest show --org acme"},
            {0}},
};
