#include "lib/ledger/merkle.h"
#include "tests/support/check.h"

typedef LIST(Hash) Leaves;

static Result subtree(void *context, int height, int64_t index, Hash *root) {
    const Leaves *leaves = context;
    Frontier part = {0};
    cr_assert((size_t)((index + 1) << height) <= leaves->count);
    for (int64_t i = index << height; i < (index + 1) << height; i++)
        frontier_push(&part, leaves->items[i], NULL);
    *root = frontier_root(&part);
    return ok();
}

static Json *vector(const char *name) {
    Json *parsed = NULL;
    assert_ok(
        json_parse(test_arena(), bytes_of(read_file(vectors_path(format("merkle/%s.json", name)))), &parsed));
    return parsed;
}

static Leaves published_leaves(void) {
    Leaves leaves = {0};
    const Json *all = json_get(vector("roots"), "leaves_hex");
    for (size_t i = 0; i < json_count(all); i++) {
        char data[64];
        Bytes hex = json_bytes(json_at(all, i));
        cr_assert(hex_decode(hex, data, hex.size / 2));
        PUSH(test_arena(), &leaves, merkle_leaf((Bytes){data, hex.size / 2}));
    }
    return leaves;
}

static Hash hash_at(const Json *root, const char *pointer) {
    Hash hash;
    cr_assert(hash_from_base64(test_arena(), bytes_of(text_at(root, pointer)), &hash));
    return hash;
}

static void assert_proof(MerkleProof proof, const Json *known) {
    const Json *wanted = json_get(known, "proof");
    cr_assert_eq(proof.count, json_count(wanted));
    cr_assert(!proof.count ||
              json_same(json_new_texts(test_arena(), merkle_proof_texts(test_arena(), proof)), wanted));
}

Test(merkle, gives_the_published_roots) {
    Leaves leaves = published_leaves();
    const Json *roots = json_get(vector("roots"), "roots_hex_by_size");
    Frontier tree = {0};
    for (size_t size = 0; size <= leaves.count; size++) {
        HashText root = hash_hex(frontier_root(&tree));
        cr_assert_str_eq(root.text, json_text(json_at(roots, size)));
        if (size < leaves.count)
            frontier_push(&tree, leaves.items[size], NULL);
    }
}

Test(merkle, gives_and_accepts_the_published_proofs) {
    Leaves leaves = published_leaves();
    MerkleStore store = {subtree, &leaves};
    for (int i = 0; i < 5; i++) {
        MerkleProof proof;
        const Json *known = vector(format("inclusion-%d", i));
        int64_t index = int_at(known, "/leafIdx"), size = int_at(known, "/treeSize");
        assert_ok(merkle_prove_inclusion(test_arena(), store, index, size, &proof));
        assert_proof(proof, known);
        cr_assert(merkle_includes(hash_at(known, "/root"), size, hash_at(known, "/leafHash"), index, proof));

        known = vector(format("consistency-%d", i));
        int64_t old_size = int_at(known, "/size1");
        size = int_at(known, "/size2");
        assert_ok(merkle_prove_consistency(test_arena(), store, old_size, size, &proof));
        assert_proof(proof, known);
        cr_assert(merkle_extends(hash_at(known, "/root2"), size, hash_at(known, "/root1"), old_size, proof));
    }
}

/* With one step changed, dropped or added. */
static MerkleProof spoiled(Random *random, MerkleProof proof) {
    MerkleProof copy = {0};
    for (size_t i = 0; i < proof.count; i++)
        PUSH(test_arena(), &copy, proof.items[i]);
    size_t way = copy.count ? random_below(random, 3) : 2;
    if (way == 0)
        copy.items[random_below(random, copy.count)].bytes[random_below(random, HASH_SIZE)] ^= 1;
    else if (way == 1)
        copy.count--;
    else
        PUSH(test_arena(), &copy, hash_of(BYTES("more")));
    return copy;
}

Test(merkle, every_proof_of_every_small_tree_holds_and_no_spoiled_one) {
    enum { SIZE = 40 };
    Random random = {8};
    Leaves leaves = {0};
    MerkleStore store = {subtree, &leaves};
    Hash roots[SIZE + 1] = {hash_of(BYTES(""))};
    Frontier tree = {0}, loaded = {0};
    for (int64_t size = 1; size <= SIZE; size++) {
        PUSH(test_arena(), &leaves, merkle_leaf(bytes_of(format("%ld", size))));
        frontier_push(&tree, leaves.items[size - 1], NULL);
        Hash root = roots[size] = frontier_root(&tree);
        assert_ok(frontier_load(store, size, &loaded));
        cr_assert(hash_equal(frontier_root(&loaded), root));
        for (int64_t i = 0; i < size; i++) {
            MerkleProof proof;
            assert_ok(merkle_prove_inclusion(test_arena(), store, i, size, &proof));
            cr_assert(merkle_includes(root, size, leaves.items[i], i, proof));
            cr_assert_not(merkle_includes(root, size, leaves.items[i], i + 1, proof));
            cr_assert_not(merkle_includes(root, size, leaves.items[i], i, spoiled(&random, proof)));
            assert_ok(merkle_prove_consistency(test_arena(), store, i, size, &proof));
            cr_assert(merkle_extends(root, size, roots[i], i, proof));
            cr_assert_not(merkle_extends(root, size, roots[i + 1], i, proof));
            cr_assert_not(merkle_extends(root, size, roots[i], i, spoiled(&random, proof)));
        }
    }
    MerkleProof none;
    assert_fails(merkle_prove_inclusion(test_arena(), store, SIZE, SIZE, &none), REASON_INVALID_REQUEST,
                 "no position 41");
}
