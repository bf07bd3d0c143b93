#include "lib/net/address.h"

#include <arpa/inet.h>
#include <string.h>

#define V4(a, b, c, d, bits) \
    { {{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits) }
#define V6(bits, ...) \
    { {{__VA_ARGS__}}, bits }

/* From IANA's special-purpose registries. The first match decides. */
static const struct {
    AddressRange range;
    AddressKind kind;
} ranges[] = {
    {V4(169, 254, 169, 0, 24), ADDRESS_METADATA},
    {V4(169, 254, 170, 0, 24), ADDRESS_METADATA},   /* container credentials on AWS */
    {V4(169, 254, 0, 23, 32), ADDRESS_METADATA},    /* Tencent */
    {V4(100, 100, 100, 200, 32), ADDRESS_METADATA}, /* Alibaba */
    {V4(168, 63, 129, 16, 32), ADDRESS_METADATA},   /* Azure's host agent */
    {V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK},
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE},
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE},
    {V4(0, 0, 0, 0, 8), ADDRESS_RESERVED},
    {V4(192, 0, 0, 0, 24), ADDRESS_RESERVED},
    {V4(192, 0, 2, 0, 24), ADDRESS_RESERVED},
    {V4(192, 88, 99, 0, 24), ADDRESS_RESERVED},
    {V4(198, 51, 100, 0, 24), ADDRESS_RESERVED},
    {V4(203, 0, 113, 0, 24), ADDRESS_RESERVED},
    {V4(224, 0, 0, 0, 3), ADDRESS_RESERVED},
    {V4(0, 0, 0, 0, 0), ADDRESS_PUBLIC},
    {V6(128, [15] = 1), ADDRESS_LOOPBACK},
    {V6(32, 0xfd, 0x00, 0x0e, 0xc2), ADDRESS_METADATA},                     /* AWS */
    {V6(32, 0xfd, 0x20, 0x00, 0xce), ADDRESS_METADATA},                     /* Google */
    {V6(128, 0xfe, 0x80, [12] = 0xa9, 0xfe, 0xa9, 0xfe), ADDRESS_METADATA}, /* OpenStack */
    {V6(7, 0xfc), ADDRESS_PRIVATE},
    {V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {V6(23, 0x20, 0x01), ADDRESS_RESERVED}, /* Teredo and other protocol assignments */
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), ADDRESS_RESERVED},
    {V6(20, 0x3f, 0xff), ADDRESS_RESERVED},
    {V6(3, 0x20), ADDRESS_PUBLIC},
};

static Address from_four(const void *four) {
    Address address = {{[10] = 0xff, 0xff}};
    memcpy(address.bytes + 12, four, 4);
    return address;
}

static bool is_four(Address address) {
    return address_in_range(address, (AddressRange)V4(0, 0, 0, 0, 0));
}

bool address_parse(const char *text, Address *address) {
    struct in_addr four;
    if (inet_pton(AF_INET, text, &four) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = from_four(&four);
    return true;
}

bool address_from_socket(const struct sockaddr *socket_address, Address *address) {
    const void *any = socket_address;
    if (socket_address->sa_family == AF_INET)
        *address = from_four((const char *)any + offsetof(struct sockaddr_in, sin_addr));
    else if (socket_address->sa_family == AF_INET6)
        memcpy(address->bytes, (const char *)any + offsetof(struct sockaddr_in6, sin6_addr), 16);
    else
        return false;
    return true;
}

AddressText address_text(Address address) {
    AddressText shown = {0};
    if (is_four(address))
        inet_ntop(AF_INET, address.bytes + 12, shown.text, sizeof shown.text);
    else
        inet_ntop(AF_INET6, address.bytes, shown.text, sizeof shown.text);
    return shown;
}

AddressKind address_kind(Address address) {
    if (address_in_range(address, (AddressRange)V6(96, 0x00, 0x64, 0xff, 0x9b)))
        address = from_four(address.bytes + 12);
    else if (address_in_range(address, (AddressRange)V6(16, 0x20, 0x02)))
        address = from_four(address.bytes + 2);
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (address_in_range(address, ranges[i].range))
            return ranges[i].kind;
    return ADDRESS_RESERVED;
}

Result address_check(Address address, AddressReach reach) {
    static const char *const names[] = {"reserved", "cloud metadata", "link-local",
                                        "loopback", "private",        "public"};
    AddressKind kind = address_kind(address);
    bool inside = kind == ADDRESS_LINK_LOCAL || kind == ADDRESS_LOOPBACK || kind == ADDRESS_PRIVATE;
    if ((kind == ADDRESS_PUBLIC && reach != REACH_PRIVATE) || (inside && reach != REACH_PUBLIC))
        return ok();
    return fail(REASON_ADDRESS_NOT_ALLOWED, "%s is a %s address, which %s.", address_text(address).text,
                names[kind], kind == ADDRESS_PUBLIC ? "needs https" : "may not be reached");
}

bool address_range_parse(const char *text, AddressRange *range) {
    char first[INET6_ADDRSTRLEN] = {0};
    size_t size = strcspn(text, "/");
    if (size >= sizeof first)
        return false;
    memcpy(first, text, size);
    int64_t width = strchr(first, ':') ? 128 : 32;
    int64_t bits = width;
    if (!address_parse(first, &range->first) || (text[size] && !text_to_int(text + size + 1, &bits)))
        return false;
    if (bits < 0 || bits > width)
        return false;
    range->prefix_bits = (int)(128 - width + bits);
    return true;
}

bool address_in_range(Address address, AddressRange range) {
    size_t whole = (size_t)range.prefix_bits / 8;
    int rest = range.prefix_bits % 8;
    return memcmp(address.bytes, range.first.bytes, whole) == 0 &&
           (rest == 0 || (address.bytes[whole] ^ range.first.bytes[whole]) >> (8 - rest) == 0);
}

Result address_check_with(Address address, AddressReach reach, Texts private_ranges) {
    AddressRange range;
    for (size_t i = 0; i < private_ranges.count; i++)
        if (address_range_parse(private_ranges.items[i], &range) && address_in_range(address, range))
            reach = REACH_ANY;
    return address_check(address, reach);
}
