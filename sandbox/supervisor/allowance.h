/* How much a session's volumes may hold: what the workspace has there already, and beyond that what one op
 * may write. */
#pragma once

#include "sandbox/supervisor/exchange.h"
#include "sandbox/supervisor/slot.h"

typedef struct {
    Slot *slot;
    struct {
        Room limit;   /* what one op may write */
        Room kept;    /* what the volume holds of the workspace */
        Room allowed; /* in all, as last set */
    } areas[AREA_TMP];
} Allowance;

/* Once the slot's volumes are mounted. */
Allowance allowance_new(Slot *slot);
/* `rooms` is what each volume held at a collection that the gateway has merged. */
void allowance_note_merged(Allowance *allowance, const Room *rooms);
/* Makes room for an exchange even in full volumes, and counts what it brings as the workspace's. */
MUST_USE Result allowance_lift(Allowance *allowance, const Exchange *exchange);
/* Before the session's processes run again. */
MUST_USE Result allowance_enforce(Allowance *allowance);
