/* Images, kept unpacked under their digests. One is read as an archive only once a private copy of it has
 * been found to have the digest that a grant names, and then by capgate-archive. Both functions yield. */
#pragma once

#include "lib/base/map.h"
#include "sandbox/supervisor/host.h"
#include "sandbox/supervisor/peer.h"

typedef struct {
    Host *host;
    Map *arriving; /* by digest */
    Signal arrived;
} Images;

/* Asks the worker for it unless it is here. Fails with image_invalid. */
MUST_USE Result images_ensure(Images *images, Hash digest, Peer peer);
/* Removes those that no root has been built from for a month. */
void images_sweep(Images *images);
