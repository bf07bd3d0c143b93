#include "sandbox/supervisor/unread.h"
#include "tests/support/check.h"

#include <string.h>

static Bytes some_text(Random *random, size_t size, bool with_lines) {
    static const char *const characters[] = {"a", "ż", "€", "𝄞"};
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    while (text.size < size)
        buffer_append_text(&text, with_lines && random_below(random, 30) == 0
                                      ? "\n"
                                      : characters[random_below(random, COUNT(characters))]);
    return buffer_take(&text, test_arena());
}

/* However it is written and read, the pieces and the drops add up to the text. */
Test(unread, every_byte_is_returned_in_order_or_counted) {
    for (uint64_t seed = 1; seed <= 4; seed++) {
        Random random = {seed};
        bool with_lines = seed % 2;
        Bytes text = some_text(&random, 3 * UNREAD_MAX, with_lines);
        Unread unread = unread_new(false);
        size_t written = 0, accounted = 0, drops = 0;
        while (accounted < text.size) {
            Bytes chunk = bytes_slice(text, written, random_below(&random, 64 * KIB));
            unread_add(&unread, chunk);
            written += chunk.size;
            cr_assert_leq(unread.bytes.size, UNREAD_MAX);
            size_t most = 1 + random_below(&random, random_below(&random, 4) ? 16 * KIB : 4);
            int64_t dropped = 0;
            bool ended = written == text.size;
            Bytes piece = unread_take(&unread, test_arena(), most, ended, &dropped);
            accounted += (size_t)dropped;
            drops += dropped > 0;
            cr_assert(!dropped || !with_lines || text.data[accounted - 1] == '\n');
            cr_assert(bytes_equal(piece, bytes_slice(text, accounted, piece.size)) && utf8_valid(piece));
            cr_assert(piece.size <= most || utf8_length(piece) == 1);
            if (unread_ready(&unread, ended) && bytes_contains(piece, BYTES("\n")))
                cr_assert_eq(piece.data[piece.size - 1], '\n');
            accounted += piece.size;
        }
        cr_assert(drops > 0 && accounted == text.size);
        unread_free(&unread);
    }
}

Test(unread, the_start_of_a_character_waits_for_its_end_or_the_streams) {
    Unread unread = unread_new(false);
    int64_t dropped = 0;
    unread_add(&unread, BYTES("> \xc5"));
    cr_assert(bytes_is(unread_take(&unread, test_arena(), KIB, false, &dropped), "> "));
    cr_assert(!unread_ready(&unread, false) && unread_ready(&unread, true));
    cr_assert(bytes_is(unread_take(&unread, test_arena(), KIB, true, &dropped), "\xc5"));
    unread_free(&unread);
}

/* However it is written and read, what redactPatterns look for comes in one piece. */
Test(unread, with_whole_words_no_piece_parts_an_address_or_a_number) {
    static const char *const secrets[] = {"ana.lima+x@example.com", "żaneta@example.pl",
                                          "4111 1111 1111 1111",    "078-05-1120",
                                          "AB 12 34 56 C",          "123.456.789-09"};
    static const char *const gaps[] = {", ", "\n", "\": \"", " or ", "\t"};
    for (uint64_t seed = 1; seed <= 20; seed++) {
        Random random = {seed};
        AUTO_BUFFER Buffer buffer = buffer_new(BUFFER_ROOMY);
        bool inside[8 * KIB] = {0};
        while (buffer.size < sizeof inside - 100) {
            const char *secret = secrets[random_below(&random, COUNT(secrets))];
            memset(inside + buffer.size + 1, true, strlen(secret) - 1);
            buffer_printf(&buffer, "%s%s", secret, gaps[random_below(&random, COUNT(gaps))]);
        }
        Bytes text = buffer_bytes(&buffer);
        Unread unread = unread_new(true);
        for (size_t written = 0, accounted = 0; accounted < text.size;) {
            Bytes chunk = bytes_slice(text, written, random_below(&random, 120));
            unread_add(&unread, chunk);
            written += chunk.size;
            if (unread.bytes.size > 300)
                unread_shed(&unread);
            int64_t dropped = 0;
            Bytes piece = unread_take(&unread, test_arena(), 32 + random_below(&random, 40),
                                      written == text.size, &dropped);
            accounted += (size_t)dropped;
            cr_assert(!inside[accounted] && !inside[accounted + piece.size], "%s", piece.data);
            cr_assert(bytes_equal(piece, bytes_slice(text, accounted, piece.size)));
            accounted += piece.size;
        }
        unread_free(&unread);
    }
}
