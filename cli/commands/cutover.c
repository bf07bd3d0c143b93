/* capgate cutover: the signatures and the attestation that let a build take production ops. */
#include "cli/cutover/github.h"
#include "cli/cutover/verdict.h"
#include "cli/print.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "sandbox/readiness/gate.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *key, *out;
    const char *smoke_test;
    Texts cosignatures, cosigner_keys;
    GitHub github;
} Options;

#define KEY_FLAG(help) \
    { "key", FLAG_TEXT, offsetof(Options, key), "FILE", help, .required = true }
#define OUT_FLAG \
    { "out", FLAG_TEXT, offsetof(Options, out), "FILE", "Where to write it.", .required = true }

static const Flag cosign_flags[] = {KEY_FLAG("Your own Ed25519 private key."), OUT_FLAG, {0}};

static const Flag attest_flags[] = {
    KEY_FLAG("The Ed25519 attestation key, kept outside the repository."),
    {"cosignature", FLAG_TEXTS, offsetof(Options, cosignatures), "FILE", "What a cosigner wrote."},
    COSIGNER_FLAG(offsetof(Options, cosigner_keys)),
    {"smoke-test", FLAG_TEXT, offsetof(Options, smoke_test), "FILE",
     "`capgate doctor --json` from a sandbox host.", .required = true},
    {"repository", FLAG_TEXT, offsetof(Options, github.repository), "OWNER/NAME",
     "Your repository or fork, where CI ran on this build's commit.", .required = true},
    {"github-token-file", FLAG_TEXT, offsetof(Options, github.token_file), "FILE",
     "A token that may read its checks."},
    {"github-url", FLAG_TEXT, offsetof(Options, github.api_url), "URL",
     "For GitHub Enterprise, https://HOST/api/v3.", .fallback = "https://api.github.com"},
    {"github-ca-file", FLAG_TEXT, offsetof(Options, github.ca_file), "FILE",
     "That server's certificate authority."},
    OUT_FLAG,
    {0},
};

static const Flag verify_flags[] = {GATE_FLAGS(0), {0}};

static Result show_record(Cli *cli) {
    if (!cli->json)
        return fd_write_all(STDOUT_FILENO, decision_record());
    Json *record = JSON_OF(cli->arena, {"commit", this_build().commit});
    json_set_hash(record, "recordHash", this_build().record_hash);
    json_set_bytes(record, "text", decision_record());
    print_object(cli, record);
    return ok();
}

static Result write_sealed(Cli *cli, const char *path, Bytes sealed) {
    return file_replace(path, bytes_of(text_format(cli->arena, "%s\n", sealed.data)), 0644);
}

static Result cosign(Cli *cli) {
    const Options *options = cli->options;
    SigningKey key;
    TRY(signing_key_load(cli->arena, options->key, &key));
    Cosignature cosignature = {this_build().record_hash, wall_ms()};
    TRY(write_sealed(cli, options->out,
                     envelope_seal(cli->arena, &key, COSIGNATURE_KIND, CUTOVER_VERSION, &cosignature_shape,
                                   &cosignature)));
    Json *outcome = shape_encode(cli->arena, &cosignature_shape, &cosignature);
    json_set_text(outcome, "keyId", key_id(key.public_key).text);
    print_outcome(cli, outcome, "Key %s signed docs/security.md (%s) in %s.", key_id(key.public_key).text,
                  hash_text(cosignature.record_hash).text, options->out);
    return ok();
}

/* Whoever can change the repository must not thereby hold the key that vouches for it. */
static Result refuse_key_in_checkout(Arena *arena, const char *key) {
    char *resolved = realpath(key, NULL);
    if (!resolved)
        return ok(); /* a descriptor, or a mistake that loading it will name */
    arena_defer(arena, free, resolved);
    for (const char *folder = resolved; !text_equal(folder, "/");) {
        folder = path_directory(arena, folder);
        if (file_exists(path_join(arena, folder, ".git")) &&
            file_exists(path_join(arena, folder, "docs/security.md")))
            return fail(REASON_FORBIDDEN,
                        "the attestation key lies in the repository at %s; keep it elsewhere", folder);
    }
    return ok();
}

static Result read_document(Arena *arena, const char *path, const char *pointer, const Shape *shape,
                            void *value) {
    Bytes text;
    Json *document = NULL;
    TRY(file_read_text(arena, path, MIB, &text));
    TRY(in_context(json_parse(arena, text, &document), "%s", path));
    if (!json_find(document, pointer))
        return fail(REASON_INVALID_REQUEST, "%s: there is no \"%s\" in it", path, pointer + 1);
    return in_context(shape_decode(arena, shape, json_find(document, pointer), value), "%s", path);
}

static Result gather(Cli *cli, const Options *options, Attestation *attestation) {
    BuildIdentity build = this_build();
    *attestation = (Attestation){.commit = build.commit,
                                 .api_url = options->github.api_url,
                                 .repository = options->github.repository,
                                 .record_hash = build.record_hash,
                                 .attested_at = wall_ms()};
    for (size_t i = 0; i < options->cosignatures.count; i++) {
        Envelope envelope;
        TRY(read_document(cli->arena, options->cosignatures.items[i], "", &envelope_shape, &envelope));
        PUSH(cli->arena, &attestation->cosignatures, envelope);
    }
    TRY(read_document(cli->arena, options->smoke_test, "/smokeTest", &smoke_test_shape, &attestation->smoke));
    if (!commit_valid(build.commit))
        return ok(); /* the gate says so */
    return github_check_runs(cli->loop, cli->arena, &options->github, build.commit, &attestation->checks);
}

static Result attest(Cli *cli) {
    const Options *options = cli->options;
    SigningKey key;
    PublicKeys cosigners = {0};
    Attestation attestation;
    TRY(refuse_key_in_checkout(cli->arena, options->key));
    TRY(signing_key_load(cli->arena, options->key, &key));
    TRY(public_keys_load(cli->arena, options->cosigner_keys, &cosigners));
    TRY(gather(cli, options, &attestation));
    Shortfalls shortfalls = {0};
    gate_assess_contents(cli->arena, &attestation, cosigners, this_build(), &shortfalls);
    if (shortfalls.count == 0)
        TRY(write_sealed(cli, options->out,
                         envelope_seal(cli->arena, &key, ATTESTATION_KIND, CUTOVER_VERSION,
                                       &attestation_shape, &attestation)));
    verdict_print(cli, shortfalls,
                  text_format(cli->arena, "%s attests commit %s.", options->out, attestation.commit));
    return ok();
}

static Result verify(Cli *cli) {
    Shortfalls shortfalls = {0};
    gate_assess(cli->arena, cli->options, this_build(), &shortfalls);
    verdict_print(cli, shortfalls, "this build is attested. Each host must also pass `capgate doctor`.");
    return ok();
}

const Command cutover_command = {
    "cutover",
    "Cosign, attest and verify a build for production.",
    .subcommands =
        (const Command[]){
            {"record", "Print the sandbox decision (docs/security.md) that this build holds.", show_record,
             .examples = "capgate cutover record"},
            {"cosign", "Sign this build's sandbox decision.", cosign, FLAGS(cosign_flags, Options),
             .examples = "capgate cutover record | less\n"
                         "capgate cutover cosign --key ~/cosigner.key --out security.cosignature"},
            {"attest", "Check cosignatures, smoke test and CI, and sign that they hold.", attest,
             FLAGS(attest_flags, Options), .details = "Writes nothing unless the verdict is GO.",
             .examples =
                 "capgate cutover attest --key attestation.key --smoke-test smoke.json --repository "
                 "acme/capgate \\\n"
                 "    --cosignature a.json --cosignature b.json --cosignature c.json \\\n"
                 "    --cosigner-key a.pub --cosigner-key b.pub --cosigner-key c.pub --out attestation.json"},
            {"verify", "Judge an attestation as a supervisor of this build would.", verify,
             FLAGS(verify_flags, GateOptions), .flags_from_environment = true,
             .examples = "capgate cutover verify --attestation attestation.json --attestation-key "
                         "attestation.key.pub \\\n"
                         "    --cosigner-key a.pub --cosigner-key b.pub --cosigner-key c.pub"},
            {0},
        },
};
