#include "proxy/keyring.h"
#include "proxy/vendor.h"
#include "tests/support/mocks.h"

#include <string.h>

static const char *escaped_at_random(Random *random, const char *secret) {
    const char *forms[] = {"%c", "%%%02X", "%%25%02x", "\\u%04x", "\\\\u%04X", "&#%d;", "&#x%x;"}, *text = "";
    for (; *secret; secret++)
        text = format("%s%s", text, format(forms[random_below(random, COUNT(forms))], *secret));
    return text;
}

Test(cleaning, a_secret_is_found_however_it_is_escaped_or_cut_into_pieces) {
    Random random = {7};
    for (int round = 0; round < 500; round++) {
        char secret[41] = {0};
        for (size_t i = 0, size = 12 + random_below(&random, 28); i < size; i++)
            secret[i] = "abcXYZ019/+=_-~?\""[random_below(&random, 17)];
        Scrubber *scrubber = scrubber_new(test_arena());
        scrubber_add(scrubber, bytes_of(secret));
        const char *wrapped =
            base64_encode(test_arena(), bytes_of(format("%.*s%s!", round % 3, "<<", secret)));
        Bytes text =
            bytes_of(format("100%% \\ & (%s) (%s) (%s) %%4", secret, escaped_at_random(&random, secret),
                            escaped_at_random(&random, wrapped)));
        const char *whole_at_once = scrub_text(test_arena(), scrubber, text).data;
        cr_assert(text_starts_with(whole_at_once, "100% \\ & (" SCRUBBED ") (" SCRUBBED ") (") &&
                      text_ends_with(whole_at_once, ") %4"),
                  "%s", whole_at_once);
        cr_assert(mentions(strrchr(whole_at_once, '('), SCRUBBED), "%s", whole_at_once);

        AUTO_BUFFER Buffer out = buffer_new(MIB);
        size_t settled = 0;
        for (size_t arrived = 0; arrived < text.size; arrived += 1 + random_below(&random, 9))
            settled += scrub_some(scrubber, bytes_slice(text, settled, arrived - settled), false, &out);
        scrub_some(scrubber, bytes_slice(text, settled, text.size), true, &out);
        cr_assert_str_eq(out.data, whole_at_once);
    }
}

Test(cleaning, secrets_that_hold_escapes_or_are_numbers_are_found_too) {
    const char *cases[][2] = {{"a%41\\n&amp;z", "a%41\\n&amp;z"}, {"a%41\\n&z", "a%2541%5Cn%26z"},
                              {"a\\\\b\"c", "a\\\\\\\\b\\\"c"},   {"pass word", "pass+word"},
                              {"hasło1", "has\\u0142o1"},         {CANARY, "canary/7Qx+Vb2~kZ9?mW4&tR"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Scrubber *scrubber = scrubber_new(test_arena());
        scrubber_add(scrubber, bytes_of(cases[i][0]));
        cr_assert_str_eq(scrub_text(test_arena(), scrubber, bytes_of(cases[i][1])).data, SCRUBBED, "%s",
                         cases[i][1]);
    }
    Scrubber *scrubber = scrubber_new(test_arena());
    scrubber_add(scrubber, BYTES("12345678"));
    Json *reply = json("{'12345678':12345678,'x12345678':1234567.0}");
    scrub_json(test_arena(), scrubber, reply);
    cr_assert_str_eq(shown(reply), quoted("{'" SCRUBBED "#1':'" SCRUBBED "','x" SCRUBBED "#2':1234567.0}"));
}

Test(cleaning, patterns_take_personal_data_and_leave_its_lookalikes) {
    const char *cases[][2] = {
        {"Mail <ada.o'hara+x@mail.example.co.uk>.", "Mail <[redacted:email]>."},
        {"'żaneta@example.pl'", "'[redacted:email]'"},
        {"4111111111111111, 4111-1111-1111-1111 and 3782 822463 10005",
         "[redacted:card], [redacted:card] and [redacted:card]"},
        {"4111 1111 1111 1111 123", "[redacted:card] 123"},
        {"078-05-1120 QQ 12 34 56 C", "[redacted:nationalId] [redacted:nationalId]"},
        {"4111111111111112 0.4111111111111111 1798794000006 2027-01-05 555-123-4567 lodash@4.17.21 a@b",
         NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(redact_text(test_arena(), 7, bytes_of(cases[i][0])).data,
                         cases[i][1] ? cases[i][1] : cases[i][0]);
    cr_assert_str_eq(redact_text(test_arena(), 1 << PATTERN_CARD, BYTES("a@example.com")).data,
                     "a@example.com");
}

Test(cleaning, text_is_withheld_where_fields_should_have_been_redacted) {
    Tool tool;
    Call call;
    VendorReply reply = {.status = 200};
    assert_ok(tool_decode(test_arena(), tool_at("t", "https://a.example/", "{'redact':{'mask':['/email']}}"),
                          &tool, NULL));
    assert_ok(call_from_input(test_arena(), &tool, json("{}"), "1", &call));
    assert_fails(reply_read_body(test_arena(), &call, scrubber_new(test_arena()), "text/xml",
                                 BYTES("<email>a</email>"), MIB, &reply),
                 REASON_INVALID_REPLY, "not valid JSON");
    cr_assert_eq(reply.content.size, 0);
    cr_assert_eq(retry_after_ms("Thu, 01 Jan 1970 00:01:00 GMT", 15000), 45000);
    cr_assert_eq(retry_after_ms("soon", 0), -1);
}

typedef struct {
    const char *vendor;
    Buffer seen;
} Listener;

static Result on_begin(void *context, int status, HttpHeaders headers) {
    cr_assert_null(http_header(headers, "Transfer-Encoding"));
    buffer_printf(&((Listener *)context)->seen, "%d %s\n", status, http_header(headers, "Content-Type"));
    return ok();
}

/* The mock sends the rest only once the first event has come through. */
static Result on_piece(void *context, Bytes piece) {
    Listener *listener = context;
    buffer_append(&listener->seen, piece);
    if (text_ends_with(listener->seen.data, "data: first\n\n"))
        mock_get(listener->vendor, "/release");
    return ok();
}

Test(cleaning, a_stream_is_passed_on_as_it_arrives_and_cleaned_across_its_pieces) {
    Listener listener = {mock_start("vendor", CANARY, (Texts){0}), buffer_new(MIB)};
    Tool tool;
    Call call;
    assert_ok(
        tool_decode(test_arena(),
                    profile_at("p", listener.vendor,
                               "{'auth':{'type':'bearer','secret':'s'},'redact':{'patterns':['email']}}"),
                    &tool, NULL));
    assert_ok(call_from_profile(test_arena(), &tool, &(Op){.method = "GET", .url_path = "/events"}, &call));
    VendorContext vendor = {test_loop(),
                            http_client_new(test_loop(), (TlsFiles){0}),
                            &(HttpCancel){0},
                            monotonic_ms() + 30 * SECOND_MS,
                            MIB,
                            scrubber_new(test_arena()),
                            claim_new(budget_new(test_loop(), test_arena(), 16 * MIB), test_arena(), ""),
                            .sink = &(ReplySink){on_begin, on_piece, &listener}};
    assert_ok(vendor_secret_parse(test_arena(), &tool, BYTES(CANARY), vendor.scrubber, &vendor.secret));
    VendorOutcome called;
    assert_ok(vendor_call(test_arena(), &call, &vendor, &called));
    cr_assert_str_eq(listener.seen.data,
                     "200 text/event-stream\ndata: first\n\ndata: " SCRUBBED " for [redacted:email]\n\n");
    cr_assert(text_ends_with(listener.seen.data, called.reply.content.data));
    http_client_free(vendor.client);
    buffer_free(&listener.seen);
}

Test(cleaning, a_sealed_value_opens_only_under_its_key_and_binding) {
    const char *path = format("%s/keys", scratch_folder()), *first, *second;
    assert_ok(keyring_file_add(test_arena(), path, &first));
    Keyring *old, *both;
    assert_ok(keyring_load(path, &old));
    assert_ok(keyring_file_add(test_arena(), path, &second));
    assert_ok(keyring_load(path, &both));
    Sealed sealed;
    const Secret *plain;
    assert_ok(keyring_seal(both, test_arena(), second, BYTES("acme"), BYTES(CANARY), &sealed));
    assert_ok(keyring_open(both, test_arena(), sealed, BYTES("acme"), &plain));
    cr_assert(secret_matches(plain, BYTES(CANARY)));
    assert_fails(keyring_open(both, test_arena(), sealed, BYTES("zenith"), &plain), REASON_SECRET_UNAVAILABLE,
                 "altered or moved");
    assert_fails(keyring_open(both, test_arena(), (Sealed){first, sealed.box}, BYTES("acme"), &plain),
                 REASON_SECRET_UNAVAILABLE, "altered");
    assert_fails(keyring_open(old, test_arena(), sealed, BYTES("acme"), &plain), REASON_SECRET_UNAVAILABLE,
                 second);
    keyring_free(old);
    keyring_free(both);
    assert_fails(keyring_load(write_file(scratch_folder(), "keys", "# old\r\nshort\r\n"), &old), REASON_USAGE,
                 "line 2");
}
