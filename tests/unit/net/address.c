#include "lib/net/address.h"
#include "lib/wire/url.h"
#include "tests/support/check.h"

static Address address(const char *text) {
    Address parsed;
    cr_assert(address_parse(text, &parsed), "%s", text);
    return parsed;
}

Test(address, kinds_at_the_edges_of_each_range) {
    static const char *const samples[] = {
        [ADDRESS_RESERVED] =
            "0.0.0.0 0.255.0.1 :: 224.0.0.1 255.255.255.255 192.0.2.1 ff02::1 2001:db8::1 2001::1 ::7f00:1",
        [ADDRESS_METADATA] = "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254 "
                             "::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::1",
        [ADDRESS_LINK_LOCAL] = "169.254.0.1 169.254.168.255 169.254.171.0 fe80::1 febf::1",
        [ADDRESS_LOOPBACK] = "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
        [ADDRESS_PRIVATE] = "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 "
                            "100.127.255.255 fc00::1 fdff::1",
        [ADDRESS_PUBLIC] = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 "
                           "223.255.255.255 2600::1",
    };
    for (AddressKind kind = 0; kind < COUNT(samples); kind++) {
        bool inside = kind == ADDRESS_LINK_LOCAL || kind == ADDRESS_LOOPBACK || kind == ADDRESS_PRIVATE;
        Bytes rest = bytes_of(samples[kind]);
        for (Bytes word; bytes_split(&rest, ' ', &word);) {
            const char *text = text_from(test_arena(), word);
            cr_assert_eq(address_kind(address(text)), kind, "%s", text);
            cr_assert_eq(succeeded(address_check(address(text), REACH_PUBLIC)), kind == ADDRESS_PUBLIC, "%s",
                         text);
            cr_assert_eq(succeeded(address_check(address(text), REACH_PRIVATE)), inside, "%s", text);
            cr_assert_eq(succeeded(address_check(address(text), REACH_ANY)), inside || kind == ADDRESS_PUBLIC,
                         "%s", text);
        }
    }
}

Test(address, a_listed_range_opens_private_addresses_but_never_metadata) {
    Texts ranges = TEXTS("10.1.0.0/17", "169.254.0.0/16");
    assert_ok(address_check_with(address("10.1.127.255"), REACH_PUBLIC, ranges));
    assert_fails(address_check_with(address("10.1.128.0"), REACH_PUBLIC, ranges), REASON_ADDRESS_NOT_ALLOWED,
                 "private");
    assert_fails(address_check_with(address("169.254.169.254"), REACH_PUBLIC, ranges),
                 REASON_ADDRESS_NOT_ALLOWED, "cloud metadata");
    AddressRange range;
    cr_assert_not(address_range_parse("10.0.0.0/33", &range));
}

Test(address, urls_that_parsers_disagree_on_are_refused) {
    const char *refused[] = {"ftp://a.example/",
                             "https://a.example@b.example/",
                             "https://a.example\\@b.example/",
                             "https://a%2eexample/",
                             "https://a.example:0/",
                             "https://a.example/ b",
                             "https://a.example/#b",
                             "https:///a",
                             "https://[::1/"};
    Url url, next;
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_fails(url_parse(test_arena(), refused[i], &url), REASON_INVALID_REQUEST, "The URL");
    assert_ok(url_parse(test_arena(), "HTTPS://A.Example:443/b/c?d", &url));
    cr_assert_str_eq(url.origin, "https://a.example");
    assert_ok(url_resolve(test_arena(), &url, "../e?f#g", &next));
    cr_assert_str_eq(url_text(test_arena(), &next), "https://a.example/e?f");
    assert_ok(url_resolve(test_arena(), &url, "//b.example", &next));
    cr_assert_str_eq(next.origin, "https://b.example");
}
