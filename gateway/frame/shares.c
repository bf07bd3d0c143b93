#include "gateway/frame/shares.h"

#include <stdlib.h>

enum { HELD_FOR_EACH_FREE = 4 };

static int64_t *held_by(const Shares *shares, const char *org) {
    return shares->holders ? map_get(shares->holders, bytes_of(org)) : NULL;
}

Result shares_check(const Shares *shares, const char *org, const char *what) {
    const int64_t *own = held_by(shares, org);
    int64_t left = shares->limit - shares->held;
    if (left <= 0)
        return fail(REASON_OVERLOADED, "This gateway has %ld %s, its limit; try again.", shares->held, what);
    if (own && *own / HELD_FOR_EACH_FREE >= left)
        return fail(REASON_RATE_LIMITED, "This org has %ld %s on this gateway, its share; try again.", *own,
                    what);
    return ok();
}

void shares_take(Shares *shares, const char *org) {
    if (!shares->holders)
        shares->holders = map_new();
    int64_t *own = held_by(shares, org);
    if (!own) {
        own = allocate(sizeof *own);
        map_put(shares->holders, bytes_of(org), own);
    }
    ++*own;
    shares->held++;
}

void shares_return(Shares *shares, const char *org) {
    int64_t *own = held_by(shares, org);
    if (own && --*own == 0)
        free(map_remove(shares->holders, bytes_of(org)));
    if (--shares->held == 0)
        shares_free(shares);
}

void shares_free(Shares *shares) {
    for (MapCursor at = {0}; shares->holders && map_next(shares->holders, &at);)
        free(at.value);
    map_free(shares->holders);
    shares->holders = NULL;
}
