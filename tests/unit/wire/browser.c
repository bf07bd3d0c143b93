#include "lib/wire/browser.h"

#include "lib/wire/keys.h"
#include "tests/support/check.h"

Test(browser, a_placeholder_is_the_whole_text) {
    cr_assert_str_eq(browser_placeholder_name(test_arena(), "{{secret:shop}}"), "shop");
    const char *const others[] = {"", "shop", " {{secret:shop}}", "{{secret:shop}}!", "{{secret:}", NULL};
    for (size_t i = 0; i < COUNT(others); i++)
        cr_assert_null(browser_placeholder_name(test_arena(), others[i]), "%s", others[i]);
}

Test(browser, a_sealed_secret_opens_only_for_its_key) {
    SigningKey key = signing_key_generate(test_arena()), other = signing_key_generate(test_arena());
    AUTO_SECRET Secret *plain = secret_new(BYTES("a password"));
    Bytes box = key_seal(test_arena(), key.public_key, plain);
    cr_assert_not(bytes_contains(box, BYTES("password")));
    AUTO_SECRET Secret *opened = key_unseal(&key, box);
    cr_assert(opened && secret_matches(opened, BYTES("a password")));
    cr_assert_null(key_unseal(&other, box));
    for (size_t size = 0; size < box.size; size++)
        cr_assert_null(key_unseal(&key, bytes_slice(box, 0, size)));
}
