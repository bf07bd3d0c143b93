/* The /30 networks that links are given. Pure. Addresses are in host order. */
#pragma once

#include "lib/base/result.h"

#define LEASE_RANGE "169.254.128.0/17"
#define LEASE_COUNT 8192

typedef struct {
    uint32_t first; /* the range in use, as lease numbers */
    uint32_t count;
    uint32_t next;
    bool held[LEASE_COUNT];
} Leases;

/* `range` is LEASE_RANGE or a part of it, down to one /30. */
MUST_USE Result leases_init(Leases *leases, const char *range);
/* False if all are held. Goes round the range, so that a lease rests as long as it can before its next use.
 */
MUST_USE bool lease_take(Leases *leases, uint32_t *lease);
void lease_return(Leases *leases, uint32_t lease);
size_t leases_free(const Leases *leases);

uint32_t lease_far_address(uint32_t lease); /* where the egress process listens */
uint32_t lease_sandbox_address(uint32_t lease);

typedef struct {
    char text[16];
} DottedQuad;
DottedQuad dotted_quad(uint32_t address);
