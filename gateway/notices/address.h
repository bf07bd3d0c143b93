/* A webhook's URL and signing secret. Either is a credential, so both are kept among the org's sealed
 * secrets, under a specialist's name that no run can have. All three functions yield. */
#pragma once

#include "gateway/frame/gateway.h"

typedef struct {
    const char *url;
    const char *secret; /* NULL for Slack */
} WebhookAddress;

MUST_USE Result webhook_address_save(Gateway *gateway, Tx *tx, const char *name, const char *origin,
                                     WebhookAddress address, const char *person);
MUST_USE Result webhook_address_erase(Tx *tx, const char *name);
/* The texts are wiped with the arena. */
MUST_USE Result webhook_address_open(Gateway *gateway, Arena *arena, const char *org, const char *name,
                                     WebhookAddress *address);
