#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "tests/support/check.h"

#include <sodium.h>

static Bytes random_bytes(Random *random, size_t longest) {
    size_t size = random_below(random, longest + 1);
    char *data = arena_alloc(test_arena(), size, 1);
    for (size_t i = 0; i < size; i++)
        data[i] = (char)random_next(random);
    return (Bytes){data, size};
}

Test(text, every_encoding_comes_back_and_base64_agrees_with_libsodium) {
    Random random = {1};
    Arena *arena = test_arena();
    for (int round = 0; round < 2000; round++) {
        Bytes bytes = random_bytes(&random, 40), back;
        char theirs[64], raw[40];
        sodium_bin2base64(theirs, sizeof theirs, (const uint8_t *)bytes.data, bytes.size,
                          sodium_base64_VARIANT_ORIGINAL);
        cr_assert_str_eq(base64_encode(arena, bytes), theirs);
        cr_assert(base64_decode(arena, bytes_of(theirs), &back) && bytes_equal(back, bytes));
        cr_assert(base64url_decode(arena, bytes_of(base64url_encode(arena, bytes)), &back) &&
                  bytes_equal(back, bytes));
        cr_assert(percent_decode(arena, bytes_of(percent_encode(arena, bytes)), &back) &&
                  bytes_equal(back, bytes));
        cr_assert(hex_decode(bytes_of(hex_encode(arena, bytes)), raw, bytes.size) &&
                  bytes_equal((Bytes){raw, bytes.size}, bytes));
        cr_assert(utf8_valid(utf8_repair(arena, bytes)));
    }
}

Test(text, base64_has_one_spelling) {
    const char *wrong[] = {"QQ",   "QR==", "Q===",     "QQ==\n",   "====",     "QQ==QQ==", "-_-_",
                           "QUF=", "Q=Q=", "    QQ==", "QUFB    ", "QUFB----", "QUF\xff"};
    Bytes decoded;
    for (size_t i = 0; i < COUNT(wrong); i++)
        cr_assert_not(base64_decode(test_arena(), bytes_of(wrong[i]), &decoded), "%s", wrong[i]);
    const char *wrong_in_urls[] = {"QQ==", "QR", "Q", "+/+/", "QUF\xff", "QQ\n"};
    for (size_t i = 0; i < COUNT(wrong_in_urls); i++)
        cr_assert_not(base64url_decode(test_arena(), bytes_of(wrong_in_urls[i]), &decoded), "%s",
                      wrong_in_urls[i]);
}

Test(text, hex_is_lower_case_and_a_percent_escape_is_either) {
    char byte = 0;
    Bytes decoded;
    cr_assert(hex_decode(BYTES("4a"), &byte, 1) && byte == 'J');
    cr_assert_not(hex_decode(BYTES("4A"), &byte, 1) || hex_decode(BYTES("4g"), &byte, 1));
    cr_assert(percent_decode(test_arena(), BYTES("%4a%4A"), &decoded) && bytes_is(decoded, "JJ"));
    cr_assert_not(percent_decode(test_arena(), BYTES("%4"), &decoded) ||
                  percent_decode(test_arena(), BYTES("%4g"), &decoded));
}

Test(text, every_scalar_value_round_trips_and_no_other_form_decodes) {
    for (uint32_t code_point = 0; code_point <= 0x110000; code_point++) {
        char encoded[4];
        uint32_t back = 0;
        size_t length = utf8_encode(code_point, encoded);
        bool scalar = code_point < 0xD800 || (code_point > 0xDFFF && code_point < 0x110000);
        if (scalar ? utf8_decode((Bytes){encoded, length}, &back) != length || back != code_point
                   : length != 0)
            cr_assert_fail("U+%X", code_point);
    }
    const char *wrong[] = {"\xC0\xAF",         "\xE0\x80\xAF", "\xED\xA0\x80",
                           "\xF4\x90\x80\x80", "\x80",         "\xE2\x82"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        cr_assert_not(utf8_valid(bytes_of(wrong[i])), "case %zu", i);
    cr_assert_eq(utf8_whole_prefix(BYTES("a\xF0\x9F\x90")), 1);
    cr_assert_eq(utf8_whole_prefix(BYTES("a\xF0\x9F\x90\xA2")), 5);
}

Test(text, a_terminal_sees_no_control_or_override) {
    cr_assert_str_eq(text_printable(test_arena(), BYTES("é\x1b[2J\n\xe2\x80\x8f\xff")),
                     "é\\u001b[2J\\n\\u200f\\xff");
}

Test(text, files_load_as_editors_save_them) {
    Bytes forms[] = {BYTES("\xEF\xBB\xBFh\xF0\x9F\x90\xA2"), BYTES("\xFF\xFEh\0\x3D\xD8\x22\xDC"),
                     BYTES("\xFE\xFF\0h\xD8\x3D\xDC\x22"), BYTES("h\0\x3D\xD8\x22\xDC")};
    Bytes text;
    for (size_t i = 0; i < COUNT(forms); i++) {
        assert_ok(text_from_saved(test_arena(), forms[i], &text));
        cr_assert(bytes_is(text, "h🐢"), "form %zu", i);
    }
    assert_fails(text_from_saved(test_arena(), BYTES("a\ncaf\xE9"), &text), REASON_INVALID_REQUEST, "line 2");
    assert_fails(text_from_saved(test_arena(), BYTES("\xFF\xFEh\0\x3D\xD8"), &text), REASON_INVALID_REQUEST,
                 "broken character");
}

Test(text, near_misses_are_found_and_strangers_are_not) {
    Texts names = TEXTS("pidsMax", "memoryMaxBytes", "id");
    cr_assert_str_eq(texts_nearest(names, "pidMax"), "pidsMax");
    cr_assert_str_eq(texts_nearest(names, "memory_max_bytes"), "memoryMaxBytes");
    cr_assert_null(texts_nearest(names, "env"));
}

Test(result, a_long_message_is_cut_between_characters) {
    AUTO_BUFFER Buffer turtles = buffer_new(MIB);
    for (int i = 0; i < 300; i++)
        buffer_append_text(&turtles, "🐢");
    Result result = in_context(fail(REASON_TIMEOUT, "%s", turtles.data), "a");
    cr_assert(text_starts_with(result.message, "a: 🐢") && text_ends_with(result.message, "🐢..."));
    cr_assert(failed((Result){0}));
}

Test(result, each_reason_has_its_own_name_and_none_means_success) {
    for (Reason reason = REASON_OK + 1; reason < REASON_COUNT; reason++)
        cr_assert_eq(reason_from_name(reason_name(reason)), reason, "%s", reason_name(reason));
    cr_assert_eq(reason_from_name("ok"), REASON_UNSET);
}

Test(buffer, an_append_past_the_cap_is_remembered) {
    AUTO_BUFFER Buffer buffer = buffer_new(4);
    buffer_append_text(&buffer, "abcd");
    assert_ok(buffer_check(&buffer, "it"));
    buffer_append_byte(&buffer, 'e');
    assert_fails(buffer_check(&buffer, "the body"), REASON_TOO_LARGE,
                 "the body is larger than the limit of 4");
    cr_assert_str_eq(buffer.data, "abcd");
}

Test(map, behaves_as_an_array_does) {
    Random random = {2};
    Map *map = map_new_in(test_arena());
    void *model[500] = {0};
    for (int round = 0; round < 20000; round++) {
        size_t key = random_below(&random, COUNT(model));
        Bytes name = {(const char *)&key, sizeof key};
        void *value = random_below(&random, 3) ? &model[random_below(&random, COUNT(model))] : NULL;
        cr_assert_eq(map_get(map, name), model[key]);
        cr_assert_eq(value ? map_put(map, name, value) : map_remove(map, name), model[key]);
        model[key] = value;
    }
    for (MapCursor at = {0}; map_next(map, &at);)
        cr_assert_not_null(map_remove(map, at.key));
    cr_assert_eq(map_count(map), 0);
}

Test(clock, times_come_in_at_any_offset_and_go_out_in_utc) {
    int64_t ms;
    assert_ok(time_parse("2024-02-29T23:59:59.98765-05:30", &ms));
    cr_assert_str_eq(time_text(ms).text, "2024-03-01T05:29:59.987Z");
    cr_assert_str_eq(time_text(-1).text, "1969-12-31T23:59:59.999Z");
    assert_fails(time_parse("2025-02-29T00:00:00Z", &ms), REASON_INVALID_REQUEST, "not a day");
    const char *wrong[] = {"", "2025-01-01", "2025-01-01T00:00:00", "2025-01-01T24:00:00Z",
                           "2025-01-01T00:00:00.Z"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_fails(time_parse(wrong[i], &ms), REASON_INVALID_REQUEST, "RFC 3339");
}
