/* A secret on its way to a browser's shell. */
#pragma once

#include "gateway/ops/permit.h"
#include "lib/wire/browser.h"

/* Fills in the secret and its origins. It is sealed to the key that an operator pinned, so the worker that
 * carries it cannot read it. */
MUST_USE Result secret_seal_for_typing(Gateway *gateway, Arena *arena, const AttemptKey *key,
                                       const char *name, PublicKey supervisor, SessionTerms *session);
