#include "runner/agent/escapes.h"

#include "runner/agent/keys.h"
#include "tests/support/check.h"

#include <regex.h>
#include <string.h>

static const char *through(Escapes *escapes, const char *input) {
    AUTO_BUFFER Buffer out = buffer_new(MIB);
    escapes_filter(escapes, bytes_of(input), &out);
    return text_from(test_arena(), buffer_bytes(&out));
}

static const char *written_by(void (*write)(const Escapes *, Buffer *), const Escapes *escapes) {
    AUTO_BUFFER Buffer out = buffer_new(MIB);
    write(escapes, &out);
    return text_from(test_arena(), buffer_bytes(&out));
}

static void assert_same(const char *got, const char *wanted) {
    cr_assert(text_equal(got, wanted), "wanted %s, got %s", text_printable(test_arena(), bytes_of(wanted)),
              text_printable(test_arena(), bytes_of(got)));
}

static const char *const drawing[] = {"żółw 🐢\a\b\t\r\n",
                                      "\033[1;38;5;11;48;2;12;11;12m",
                                      "\033[4:3;58:2::1:11:3m",
                                      "\033[m",
                                      "\033[;5H",
                                      "\033[2J\033[K",
                                      "\033[2;20r",
                                      "\033[3b",
                                      "\0337\0338\033M",
                                      "\033(0q\033(B",
                                      "\033[5 q",
                                      "\033[?1049h",
                                      "\033[?25l",
                                      "\033[?2026h",
                                      "\033[4h"};
static const char *const for_input[] = {"\033[6n",      "\033[5n",     "\033[c",          "\033[>c",
                                        "\033[>q",      "\033[?u",     "\033[>7u",        "\033[>4;2m",
                                        "\033[?2026$p", "\033[?1000h", "\033[?1004h",     "\033[?2004h",
                                        "\033=",        "\033]11;?\a", "\033]10;?\033\\", "\033[3J"};
static const char *const never[] = {"\033]52;c;aGk=\a",
                                    "\033]52;c;?\033\\",
                                    "\033]0;title\a",
                                    "\033ktitle\033\\",
                                    "\033[21t",
                                    "\033[8;1;1t",
                                    "\033]8;;https://example.com\033\\",
                                    "\033]1337;File=name=eA==:eA==\a",
                                    "\033]11;red\a",
                                    "\033]7;file:///etc\a",
                                    "\033P$qm\033\\",
                                    "\033Ptmux;\033\033]52;c;aGk=\a\033\\",
                                    "\033_Gt=f;L2V0Yw==\033\\",
                                    "\005",
                                    "\033Z",
                                    "\030",
                                    "\033c",
                                    "\033%@",
                                    "\033 G",
                                    "\033[5i",
                                    "\033[?3h",
                                    "\033[?5522h",
                                    "\033[?5522$p",
                                    "\033[12l",
                                    "\033[1;1;1;1;1;1*y",
                                    "\033[?1;2c",
                                    "\033[0;11m",
                                    "\033[<u",
                                    "\033[1;2;3;4;5T",
                                    "\302\233",
                                    "\302\235",
                                    "\016"};

Test(escapes, only_the_listed_sequences_pass) {
    for (size_t i = 0; i < COUNT(drawing); i++)
        assert_same(through(&(Escapes){0}, drawing[i]), drawing[i]);
    for (size_t i = 0; i < COUNT(for_input); i++) {
        assert_same(through(&(Escapes){.interactive = true}, for_input[i]), for_input[i]);
        assert_same(through(&(Escapes){0}, for_input[i]), "");
    }
    for (size_t i = 0; i < COUNT(never); i++)
        assert_same(through(&(Escapes){.interactive = true}, format("a%sb", never[i])), "ab");
}

Test(escapes, what_passes_is_written_anew) {
    assert_same(through(&(Escapes){0}, "\033[?25;3;7l\033[0099999999999C"), "\033[?25l\033[?7l\033[9999C");
    assert_same(through(&(Escapes){0}, "\23321t \300\233 \303"
                                       "a"),
                "\uFFFD21t \uFFFD \uFFFDa");
    assert_same(through(&(Escapes){0}, "\033)0\016q\017\017"), "\033(0q\033(B");
    assert_same(through(&(Escapes){0}, format("\033[%0500dmx", 1)), "x");
}

Test(escapes, the_agents_modes_are_undone_and_redone) {
    Escapes escapes = {.interactive = true};
    through(&escapes, "plain \033[?2004h\033[?2004l\033[>1u\033[<u");
    assert_same(written_by(escapes_undo, &escapes), "");
    through(&escapes, "\033[>1u\033[?1049h\033[=3u\033[?25l\033[?1000;2004h\033[>4;2m\033[2;9r\033[8m");
    assert_same(written_by(escapes_undo, &escapes),
                "\033[<1u\033[?1049l\033[<1u\033[?25h\033[?1000l\033[?2004l"
                "\0337\033[r\0338\033[>4m\033[m\033(B");
    assert_same(written_by(escapes_redo, &escapes),
                "\033[>1u\033[?1049h\033[>3u\033[?25l\033[?1000h\033[?2004h\033[>4;2m");
    assert_same(through(&escapes, "\033[<9u\033[<9u"), "\033[<1u");
}

static Bytes random_output(Random *random) {
    AUTO_BUFFER Buffer text = buffer_new(MIB);
    for (int i = 0; i < 40; i++) {
        size_t kind = random_below(random, 4), pick = random_below(random, 1000);
        Bytes piece = bytes_of(kind == 0   ? drawing[pick % COUNT(drawing)]
                               : kind == 1 ? for_input[pick % COUNT(for_input)]
                                           : never[pick % COUNT(never)]);
        if (random_below(random, 2))
            piece = bytes_slice(piece, random_below(random, 3), 1 + random_below(random, piece.size));
        buffer_append(&text, piece);
        if (random_below(random, 4) == 0)
            buffer_append_byte(&text, (char)random_below(random, 256));
    }
    return buffer_take(&text, test_arena());
}

Test(escapes, any_output_in_any_pieces_gives_the_same_whole_and_harmless_sequences) {
    regex_t harmless;
    cr_assert_eq(regcomp(&harmless,
                         "^([^\001-\006\016-\037\177]|\033[78DEM=>]|\033\\([0B]|\033]1[01];\\?(\a|\033\\\\)|"
                         "\033\\[[<=>?]?[0-9;:]*([@A-MPSTXZ`a-fhlmnqrsu]| q|\\$p))*$",
                         REG_EXTENDED | REG_NOSUB),
                 0);
    for (uint64_t seed = 1; seed <= 500; seed++) {
        Random random = {seed};
        Bytes input = random_output(&random);
        Escapes at_once = {.interactive = seed % 2}, in_pieces = at_once;
        AUTO_BUFFER Buffer whole = buffer_new(MIB), joined = buffer_new(MIB);
        escapes_filter(&at_once, input, &whole);
        for (size_t at = 0, size; at < input.size; at += size) {
            size = 1 + random_below(&random, 12);
            size_t before = joined.size;
            escapes_filter(&in_pieces, bytes_slice(input, at, size), &joined);
            Bytes piece = bytes_slice(buffer_bytes(&joined), before, SIZE_MAX);
            cr_assert(utf8_valid(piece) && strlen(piece.data) == piece.size &&
                          regexec(&harmless, piece.data, 0, NULL, 0) == 0,
                      "seed %lu: %s", seed, text_printable(test_arena(), piece));
        }
        cr_assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&joined)), "seed %lu", seed);
    }
    regfree(&harmless);
}

static Key last_key(const char *typed) {
    Keys keys = {0};
    Key key = KEY_NONE;
    for (size_t size = 0; *typed; typed++)
        key = keys_take(&keys, *typed, &size);
    return key;
}

Test(keys, the_runners_keys_are_found_in_every_protocol_and_not_in_a_paste) {
    const struct {
        const char *typed;
        Key key;
    } cases[] = {
        {"a\r", KEY_SUBMIT},
        {"\033[13u", KEY_SUBMIT},
        {"\033[13;2u", KEY_NONE},
        {"\032", KEY_SUSPEND},
        {"\033[122;133u", KEY_SUSPEND},
        {"\033[27;5;122~", KEY_SUSPEND},
        {"\033[122;5:3u", KEY_NONE},
        {"\033[122;6u", KEY_NONE},
        {"\034\034\034", KEY_LEAVE},
        {"\034\034a\034", KEY_NONE},
        {"\033[92;5u\033[92;5:3u\033[57442;5u\033[92:124;5:1u\033[<35;1;1M\033[27;5;92~", KEY_LEAVE},
        {"\033[200~\034\034\034", KEY_NONE},
        {"\033[200~\032", KEY_NONE},
        {"\033[200~text\033[201~\032", KEY_SUSPEND},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_eq(last_key(cases[i].typed), cases[i].key, "case %zu", i);
}
