#include "proxy/redact.h"
#include "tests/support/check.h"

#include <string.h>

static const char *masked(const char *text) {
    return redact_text(test_arena(), 7, bytes_of(text)).data;
}

Test(patterns, other_data_is_left_alone) {
    Texts kept = TEXTS("41552087-1204-4332-a1bc-0de2f3a4b5c6", "{0de2f3a4-4111-1111-1111-1111a3a4b5c6}",
                       "order 402-4222222-222222", "20270105123452", "logo@2x.png", "part 123-456-789",
                       "1-800-046-454-286");
    for (size_t i = 0; i < kept.count; i++)
        cr_assert_str_eq(masked(kept.items[i]), kept.items[i]);
    cr_assert_str_eq(masked("41552087-1204-4332-a1bc-0de2f3a4b5c6@example.com"), "[redacted:email]");
    cr_assert_str_eq(masked("046-454-286"), "[redacted:nationalId]");
}

Test(patterns, each_networks_published_test_card_is_masked) {
    Texts cards = TEXTS("4222222222222", "4242 4242 4242 4242", "42424242 42424242", "5555-5555-5555-4444",
                        "2223003122003222", "378282246310005", "3622 720627 1667", "3056930009020004",
                        "3566002020360505", "6011111111111117", "6205500000000000004", "620550 0000000000004",
                        "6205 5000 0000 0000 004", "6759649826438453");
    for (size_t i = 0; i < cards.count; i++)
        cr_assert_str_eq(masked(format("card-%s-12/27", cards.items[i])), "card-[redacted:card]-12/27", "%s",
                         cards.items[i]);
}

Test(patterns, an_escape_ends_the_word_before_a_number) {
    Texts escapes = TEXTS("\\n", "\\r", "\\t", "\\xa0", "\\ufeff");
    for (size_t i = 0; i < escapes.count; i++) {
        const char *escape = escapes.items[i];
        cr_assert_str_eq(masked(format("'card%s4242424242424242%s123-45-6789'", escape, escape)),
                         format("'card%s[redacted:card]%s[redacted:nationalId]'", escape, escape));
    }
    cr_assert_str_eq(masked("n4242424242424242 \\d4242424242424242"),
                     "n4242424242424242 \\d4242424242424242");
}

Test(patterns, no_uuid_is_masked) {
    Random random = {16};
    for (int round = 0; round < 20000; round++) {
        char id[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
        for (char *at = id; (at = strchr(at, 'x'));)
            *at = "0123456789a"[random_below(&random, 11)];
        if (masked(id) != id)
            cr_assert_fail("%s became %s", id, masked(id));
    }
}
