/* From a config folder to a deployment: checking, signing and publishing a folder.
 * These are what `capgate apply` and `capgate manifest renew` do. */
#pragma once

#include "cli/command.h"
#include "lib/base/clock.h"

/* The manifest signing key in a deployment's directory, used when no other is named. */
#define MANIFEST_KEY_FILE "manifest.key"
#define MANIFEST_LIFETIME_MS (30 * DAY_MS)

typedef struct {
    const char *folder;
    const char *specialist; /* NULL: the manifest's, else the default one */
    const char *key;        /* what signing_key_load() takes; NULL for MANIFEST_KEY_FILE */
    int64_t lifetime_ms;    /* for a manifest without expiresAt; 0 for MANIFEST_LIFETIME_MS */
    bool all;               /* every org in orgs/, in place of api_org() */
    bool dry_run;
    bool no_build;
    bool quiet; /* print only warnings */
} ApplyOrder;

/* Nothing is published unless the folder is sound for every org. An org that does not exist is created. What
 * is published already, and not near its end, is left alone; so is a runner build that is sealed with it. */
MUST_USE Result config_apply(Cli *cli, const ApplyOrder *order);

typedef struct {
    const char *specialist; /* NULL: each of the org's */
    const char *key;
    int64_t lifetime_ms; /* 0: as long as the manifest it replaces */
    bool all;            /* every org that the token reaches */
    bool if_due;         /* leave those with more than half their lifetime left */
    Texts trusted;       /* files of public keys, besides the signing key's own, whose manifests to renew */
    bool quiet;
} RenewOrder;

/* Publishes each newest manifest again with new dates, also one that has expired. It needs no folder. */
MUST_USE Result manifests_renew(Cli *cli, const RenewOrder *order);
