#include "sandbox/link/leases.h"

#include "lib/base/text.h"

#include <arpa/inet.h>
#include <string.h>

#define RANGE_START UINT32_C(0xa9fe8000)
enum { RANGE_BITS = 17, LEASE_BITS = 30, LEASE_SIZE = 4 };

uint32_t lease_far_address(uint32_t lease) {
    return RANGE_START + lease * LEASE_SIZE + 1;
}

uint32_t lease_sandbox_address(uint32_t lease) {
    return lease_far_address(lease) + 1;
}

DottedQuad dotted_quad(uint32_t address) {
    DottedQuad quad = {{0}};
    inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, quad.text, sizeof quad.text);
    return quad;
}

/* Clouds serve metadata and credentials from the first two; RFC 3927 reserves the last. */
static bool is_reserved(uint32_t lease) {
    uint32_t third_byte = lease_far_address(lease) >> 8 & 0xff;
    return third_byte == 169 || third_byte == 170 || third_byte == 255;
}

Result leases_init(Leases *leases, const char *range) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *slash = strchr(range, '/');
    struct in_addr parsed = {0};
    int64_t bits = 0;
    bool valid = slash && text_to_int(slash + 1, &bits) && bits >= RANGE_BITS && bits <= LEASE_BITS &&
                 inet_pton(AF_INET, text_from(arena, (Bytes){range, (size_t)(slash - range)}), &parsed) == 1;
    uint32_t offset = ntohl(parsed.s_addr) - RANGE_START, size = valid ? UINT32_C(1) << (32 - bits) : 1;
    if (!valid || offset >= LEASE_COUNT * LEASE_SIZE || offset % size)
        return fail(REASON_USAGE, "%s is not a network inside " LEASE_RANGE " of at least four addresses",
                    range);
    *leases = (Leases){.first = offset / LEASE_SIZE, .count = size / LEASE_SIZE};
    return ok();
}

bool lease_take(Leases *leases, uint32_t *lease) {
    for (uint32_t tried = 0; tried < leases->count; tried++) {
        *lease = leases->first + leases->next;
        leases->next = (leases->next + 1) % leases->count;
        if (!leases->held[*lease] && !is_reserved(*lease)) {
            leases->held[*lease] = true;
            return true;
        }
    }
    return false;
}

void lease_return(Leases *leases, uint32_t lease) {
    leases->held[lease] = false;
}

size_t leases_free(const Leases *leases) {
    size_t count = 0;
    for (uint32_t lease = leases->first; lease < leases->first + leases->count; lease++)
        count += !leases->held[lease] && !is_reserved(lease);
    return count;
}
