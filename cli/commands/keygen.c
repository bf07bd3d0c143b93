/* capgate keygen: every signing key is of one kind, whatever it will sign. */
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/wire/keys.h"

static Result keygen(Cli *cli) {
    const char *path = cli->words.items[0], *public_path = text_format(cli->arena, "%s.pub", path);
    if (file_exists(path) || file_exists(public_path))
        return fail(REASON_CONFLICT, "%s exists already; choose another name",
                    file_exists(path) ? path : public_path);
    SigningKey key = signing_key_generate(cli->arena);
    TRY(signing_key_save(&key, path));
    Json *outcome = JSON_OF(cli->arena, {"keyId", key_id(key.public_key).text},
                            {"publicKey", public_key_text(cli->arena, key.public_key)}, {"keyFile", path},
                            {"publicKeyFile", public_path});
    print_outcome(cli, outcome, "Wrote key %s to %s, and its public half to %s.", key_id(key.public_key).text,
                  path, public_path);
    return ok();
}

const Command keygen_command = {
    "keygen",
    "Make an Ed25519 signing key, and FILE.pub beside it.",
    keygen,
    "FILE",
    .details = "For manifests, grants, the ledger, cosigners and attestations. Give each a key of its own.",
    .examples = "capgate keygen manifest.key",
};
