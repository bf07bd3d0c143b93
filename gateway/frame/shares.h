/* A limit that orgs share. One may hold at most four times what is still free, so alone it gets four fifths,
 * and however hard it pushes there is room for the next. */
#pragma once

#include "lib/base/map.h"

/* Zeroed but for `limit` is ready. */
typedef struct {
    int64_t limit;
    int64_t held;
    Map *holders; /* while anything is held */
} Shares;

/* rate_limited if the org has its share, and overloaded if nothing is free. `what` is a plural, for the
 * message. */
MUST_USE Result shares_check(const Shares *shares, const char *org, const char *what);
void shares_take(Shares *shares, const char *org);
void shares_return(Shares *shares, const char *org);
/* For what is still held when the gateway gives up draining. */
void shares_free(Shares *shares);
