/* The RFC 6962 Merkle tree: growing it in constant memory, and making and checking its proofs.
 * Leaves are counted from 0, so the event at position p is leaf p - 1. */
#pragma once

#include "lib/wire/hash.h"

#define MERKLE_HEIGHT_MAX 63

typedef LIST(Hash) MerkleProof;

Hash merkle_leaf(Bytes data);

/* All that is needed to go on: the root of one perfect subtree for each set bit of the size. Zeroed is empty.
 */
typedef struct {
    int64_t size;
    Hash peaks[MERKLE_HEIGHT_MAX]; /* by height */
} Frontier;

/* `completed`, unless NULL, gets the root of each subtree that this leaf completes, by height, from the leaf
 * itself up to the height returned. */
int frontier_push(Frontier *frontier, Hash leaf, Hash *completed);
Hash frontier_root(const Frontier *frontier);

/* Where a stored tree's hashes come from: the root of leaves [index << height, (index + 1) << height). */
typedef struct {
    Result (*subtree)(void *context, int height, int64_t index, Hash *root);
    void *context;
} MerkleStore;

MUST_USE Result frontier_load(MerkleStore store, int64_t size, Frontier *frontier);
/* For 0 <= index < size. */
MUST_USE Result merkle_prove_inclusion(Arena *arena, MerkleStore store, int64_t index, int64_t size,
                                       MerkleProof *proof);
/* For 0 <= old_size <= size. */
MUST_USE Result merkle_prove_consistency(Arena *arena, MerkleStore store, int64_t old_size, int64_t size,
                                         MerkleProof *proof);

MUST_USE bool merkle_includes(Hash root, int64_t size, Hash leaf, int64_t index, MerkleProof proof);
MUST_USE bool merkle_extends(Hash root, int64_t size, Hash old_root, int64_t old_size, MerkleProof proof);

/* In JSON a proof is an array of base64 hashes. */
Texts merkle_proof_texts(Arena *arena, MerkleProof proof);
MUST_USE Result merkle_proof_decode(Arena *arena, Texts texts, MerkleProof *proof);
/* False unless the text is the base64 of exactly one hash. */
MUST_USE bool hash_from_base64(Arena *arena, Bytes text, Hash *hash);
