/* What the commands that check proofs share: whose signature to believe, and how an op's story is told. */
#pragma once

#include "cli/command.h"
#include "lib/wire/keys.h"

#define LEDGER_KEY_FLAG(Options) \
    { \
        "trust", FLAG_TEXTS, offsetof(Options, keys), "FILE", \
            "The ledger's public key (default: the deployment's)." \
    }

/* The keys in `files`; without any, context.json's ledgerKeyFile, or else those that the gateway names. */
MUST_USE Result ledger_keys(Cli *cli, Texts files, PublicKeys *keys);

/* An op_story() as lines for a person. `request` may be absent. */
const char *story_text(Arena *arena, const Json *story, Bytes request);
