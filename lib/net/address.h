/* The address guard: which IP addresses a connection made for someone else may go to. Pure.
 * It judges resolved addresses, never names, so that no DNS answer gets around it. */
#pragma once

#include "lib/base/text.h"

#include <sys/socket.h>

/* IPv6, with IPv4 as ::ffff:a.b.c.d. */
typedef struct {
    uint8_t bytes[16];
} Address;

typedef struct {
    char text[48];
} AddressText;

typedef enum {
    ADDRESS_RESERVED, /* unspecified, multicast, broadcast, documentation, unassigned */
    ADDRESS_METADATA, /* where clouds hand out the host's own credentials */
    ADDRESS_LINK_LOCAL,
    ADDRESS_LOOPBACK,
    ADDRESS_PRIVATE,
    ADDRESS_PUBLIC,
} AddressKind;

typedef enum {
    REACH_PUBLIC,
    REACH_PRIVATE, /* private, loopback and link-local, but nothing public: for plain HTTP */
    REACH_ANY,     /* both; never metadata or reserved addresses */
} AddressReach;

MUST_USE bool address_parse(const char *text, Address *address); /* dotted quad or IPv6, no brackets */
MUST_USE bool address_from_socket(const struct sockaddr *socket_address, Address *address);
AddressText address_text(Address address);
/* An IPv4 address inside an IPv6 one (mapped, NAT64, 6to4) is judged as itself. */
AddressKind address_kind(Address address);
/* address_not_allowed, naming the address and its kind. */
MUST_USE Result address_check(Address address, AddressReach reach);

typedef struct {
    Address first;
    int prefix_bits; /* of the 128 */
} AddressRange;

MUST_USE bool address_range_parse(const char *text, AddressRange *range); /* "10.0.0.0/8", "fd00::/8" */
bool address_in_range(Address address, AddressRange range);
/* address_check(), with REACH_ANY for an address in one of these ranges. */
MUST_USE Result address_check_with(Address address, AddressReach reach, Texts private_ranges);
