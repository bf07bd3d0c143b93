#include "lib/wire/envelope.h"
#include "tests/support/command.h"

typedef enum { COLOUR_NONE, COLOUR_RED, COLOUR_GREEN } Colour;
static const char *const colours[] = {"", "red", "green", NULL};

typedef struct {
    int64_t count;
    Colour colour;
} Part;

static const Field part_fields[] = {
    {INT_FIELD("count", Part, count), .min = 1, .max = 9, .fallback = 3},
    {ENUM_FIELD("colour", Part, colour, colours)},
    {0},
};
static const Shape part_shape = {sizeof(Part), part_fields};

typedef struct {
    const char *name;
    Part first;
    LIST(Part) parts;
    TextPairs labels;
    Bytes blob;
    int64_t time;
} Whole;

static const Field whole_fields[] = {
    {TEXT_FIELD("name", Whole, name), .required = true, .max = 4},
    {OBJECT_FIELD("first", Whole, first, &part_shape)},
    {OBJECTS_FIELD("parts", Whole, parts, &part_shape)},
    {TEXT_MAP_FIELD("labels", Whole, labels)},
    {BASE64_FIELD("blob", Whole, blob)},
    {TIME_FIELD("time", Whole, time)},
    {0},
};
static const Shape whole_shape = {sizeof(Whole), whole_fields};

Test(shape, what_is_decoded_encodes_the_same) {
    const Json *document = json("{'name':'a','parts':[{'colour':'green'},{'count':9},{},{},{'count':1}],"
                                "'labels':{'k':'v'},'blob':'AP8=','time':'2026-01-31T09:30:00.000Z'}");
    Whole whole;
    assert_ok(shape_decode(test_arena(), &whole_shape, document, &whole));
    cr_assert(whole.first.count == 3 && whole.parts.items[0].colour == COLOUR_GREEN && whole.blob.size == 2);
    cr_assert_str_eq(shape_write(test_arena(), &whole_shape, &whole).data, shown(document));
}

Test(shape, a_refusal_names_the_field_and_the_fix) {
    const char *cases[][2] = {
        {"{}", "name: missing required field"},
        {"{'name':null}", "name: must be a string, not null"},
        {"{'name':'a\\u0000'}", "name: must not contain U+0000"},
        {"{'Name':'a'}", "Name: unknown field; did you mean \"name\"?"},
        {"{'name':'a','parts':[{},{'count':10}]}", "parts[1].count: must be at most 9"},
        {"{'name':'a','first':{'colour':''}}", "first.colour: \"\" is not one of red, green"},
        {"{'name':'a','labels':{'k':1}}", "labels.k: must be a string"},
    };
    Whole whole;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(shape_decode(test_arena(), &whole_shape, json("%s", cases[i][0]), &whole),
                     REASON_INVALID_REQUEST, cases[i][1]);
    assert_fails(shape_decode(test_arena(), &whole_shape, json("{'name':'12345'}"), &whole), REASON_TOO_LARGE,
                 "4");
}

Test(envelope, opens_only_as_its_own_kind_under_a_trusted_key) {
    Arena *arena = test_arena();
    SigningKey key = signing_key_generate(arena), other = signing_key_generate(arena);
    PublicKeys trusted = {&key.public_key, 1};
    Part part;
    Bytes text = envelope_seal(arena, &key, "part", 1, &part_shape, &(Part){7});
    assert_ok(envelope_open(arena, text, "part", 1, trusted, &part_shape, &part));
    cr_assert_eq(part.count, 7);
    assert_fails(
        envelope_open(arena, text, "part", 1, (PublicKeys){&other.public_key, 1}, &part_shape, &part),
        REASON_SIGNATURE_INVALID, "not trusted");
    Envelope envelope = envelope_sign(arena, &key, "part", 1, BYTES("{}"));
    envelope.kind = "grant";
    assert_fails(envelope_verify(&envelope, "grant", 1, trusted), REASON_SIGNATURE_INVALID, "does not match");
}

Test(keys, are_the_files_that_openssl_writes) {
    skip_unless(path_search(test_arena(), "openssl"), "openssl");
    const char *path = format("%s/key", scratch_folder());
    assert_exit(run("openssl", "genpkey", "-algorithm", "ed25519", "-out", path), 0);
    SigningKey key;
    assert_ok(signing_key_load(test_arena(), path, &key));
    cr_assert_str_eq(secret_reveal(signing_key_pem(test_arena(), &key)).data, read_file(path));
    cr_assert_str_eq(public_key_pem(test_arena(), key.public_key),
                     run("openssl", "pkey", "-pubout", "-in", path).out);
    PublicKey unused;
    assert_fails(public_key_load(path, &unused), REASON_INVALID_REQUEST, "private key");
}
