#include "lib/ledger/merkle.h"

#include <string.h>

Hash merkle_leaf(Bytes data) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, BYTES("\x00"));
    hasher_add(&hasher, data);
    return hasher_finish(&hasher);
}

static Hash merkle_node(Hash left, Hash right) {
    char joined[1 + 2 * HASH_SIZE] = {1};
    memcpy(joined + 1, left.bytes, HASH_SIZE);
    memcpy(joined + 1 + HASH_SIZE, right.bytes, HASH_SIZE);
    return hash_of((Bytes){joined, sizeof joined});
}

int frontier_push(Frontier *frontier, Hash leaf, Hash *completed) {
    Hash carried = leaf;
    int height = 0;
    for (;; height++) {
        if (completed)
            completed[height] = carried;
        if (!(frontier->size >> height & 1))
            break;
        carried = merkle_node(frontier->peaks[height], carried);
    }
    frontier->peaks[height] = carried;
    frontier->size++;
    return height;
}

Hash frontier_root(const Frontier *frontier) {
    if (!frontier->size)
        return hash_of(BYTES(""));
    int height = __builtin_ctzll((uint64_t)frontier->size);
    Hash root = frontier->peaks[height];
    while (frontier->size >> ++height)
        if (frontier->size >> height & 1)
            root = merkle_node(frontier->peaks[height], root);
    return root;
}

/* Of the leaves [first, first + size), where `first` is a multiple of the largest power of two in `size`. */
static Result load_range(MerkleStore store, int64_t first, int64_t size, Frontier *frontier) {
    frontier->size = size;
    for (int height = MERKLE_HEIGHT_MAX - 1; height >= 0; height--) {
        if (!(size >> height & 1))
            continue;
        TRY(store.subtree(store.context, height, first >> height, &frontier->peaks[height]));
        first += INT64_C(1) << height;
    }
    return ok();
}

Result frontier_load(MerkleStore store, int64_t size, Frontier *frontier) {
    return load_range(store, 0, size, frontier);
}

static Result push_root(Arena *arena, MerkleStore store, int64_t first, int64_t end, MerkleProof *proof) {
    Frontier range = {0};
    TRY(load_range(store, first, end - first, &range));
    PUSH(arena, proof, frontier_root(&range));
    return ok();
}

/* Both proofs walk down to the leaf before `boundary`, noting each sibling. A consistency proof stops at the
 * first subtree that ends at the boundary, and notes that too unless it is the old tree itself. */
static Result prove(Arena *arena, MerkleStore store, int64_t boundary, int64_t size, bool to_leaf,
                    MerkleProof *proof) {
    int64_t first = 0, end = size;
    while (to_leaf ? end - first > 1 : end != boundary) {
        int64_t split = first + (INT64_C(1) << (63 - __builtin_clzll((uint64_t)(end - first - 1))));
        if (boundary <= split) {
            TRY(push_root(arena, store, split, end, proof));
            end = split;
        } else {
            TRY(push_root(arena, store, first, split, proof));
            first = split;
        }
    }
    if (!to_leaf && first)
        TRY(push_root(arena, store, first, end, proof));
    for (size_t i = 0; i < proof->count / 2; i++) {
        Hash upper = proof->items[i];
        proof->items[i] = proof->items[proof->count - 1 - i];
        proof->items[proof->count - 1 - i] = upper;
    }
    return ok();
}

Result merkle_prove_inclusion(Arena *arena, MerkleStore store, int64_t index, int64_t size,
                              MerkleProof *proof) {
    *proof = (MerkleProof){0};
    if (index < 0 || index >= size)
        return fail(REASON_INVALID_REQUEST, "a tree of %ld events has no position %ld", size, index + 1);
    return prove(arena, store, index + 1, size, true, proof);
}

Result merkle_prove_consistency(Arena *arena, MerkleStore store, int64_t old_size, int64_t size,
                                MerkleProof *proof) {
    *proof = (MerkleProof){0};
    if (old_size < 0 || old_size > size)
        return fail(REASON_INVALID_REQUEST, "a tree of %ld events cannot extend one of %ld", size, old_size);
    return old_size ? prove(arena, store, old_size, size, false, proof) : ok();
}

/* Climbs from node `at` of a row whose last node is `last`. `left` takes only the siblings on the left. */
static bool climb(int64_t at, int64_t last, const Hash *path, size_t count, Hash *whole, Hash *left) {
    for (size_t i = 0; i < count; i++, at >>= 1, last >>= 1) {
        if (!last)
            return false;
        if (!(at & 1) && at != last) {
            *whole = merkle_node(*whole, path[i]);
            continue;
        }
        *whole = merkle_node(path[i], *whole);
        *left = merkle_node(path[i], *left);
        for (; at && !(at & 1); at >>= 1)
            last >>= 1;
    }
    return !last;
}

bool merkle_includes(Hash root, int64_t size, Hash leaf, int64_t index, MerkleProof proof) {
    Hash whole = leaf, left = leaf;
    return index >= 0 && index < size && climb(index, size - 1, proof.items, proof.count, &whole, &left) &&
           hash_equal(whole, root);
}

bool merkle_extends(Hash root, int64_t size, Hash old_root, int64_t old_size, MerkleProof proof) {
    if (old_size < 0 || old_size > size)
        return false;
    if (!old_size || old_size == size)
        return !proof.count && hash_equal(old_root, old_size ? root : hash_of(BYTES("")));
    if (!proof.count)
        return false;
    size_t taken = (old_size & (old_size - 1)) ? 1 : 0;
    Hash whole = taken ? proof.items[0] : old_root, left = whole;
    int64_t at = old_size - 1, last = size - 1;
    for (; at & 1; at >>= 1)
        last >>= 1;
    return climb(at, last, proof.items + taken, proof.count - taken, &whole, &left) &&
           hash_equal(left, old_root) && hash_equal(whole, root);
}

Texts merkle_proof_texts(Arena *arena, MerkleProof proof) {
    Texts texts = {0};
    for (size_t i = 0; i < proof.count; i++)
        PUSH(arena, &texts, base64_encode(arena, hash_bytes(&proof.items[i])));
    return texts;
}

bool hash_from_base64(Arena *arena, Bytes text, Hash *hash) {
    Bytes decoded;
    if (!base64_decode(arena, text, &decoded) || decoded.size != HASH_SIZE)
        return false;
    memcpy(hash->bytes, decoded.data, HASH_SIZE);
    return true;
}

Result merkle_proof_decode(Arena *arena, Texts texts, MerkleProof *proof) {
    *proof = (MerkleProof){0};
    for (size_t i = 0; i < texts.count; i++) {
        Hash hash;
        if (!hash_from_base64(arena, bytes_of(texts.items[i]), &hash))
            return fail(REASON_LEDGER_INVALID, "step %zu of a proof is not a base64 hash", i + 1);
        PUSH(arena, proof, hash);
    }
    return ok();
}
