#include "lib/store/pieces.h"

#include "lib/base/chunker.h"

static const ChunkSizes request_sizes = {
    .least = KIB, .usual = 2 * KIB, .most = 7 * KIB, .bits_early = 12, .bits_late = 9};
static const ChunkSizes list_sizes = {
    .least = 256, .usual = 512, .most = 2 * KIB, .bits_early = 10, .bits_late = 7};

STATEMENT(add_pieces,
          "INSERT INTO request_pieces (run_id, hash, content) SELECT $1, *"
          " FROM unnest($2::bytea[], $3::bytea[]) WHERE current_org() <> '' ON CONFLICT DO NOTHING",
          .idle_without_org = true);

/* Gives the list of their hashes. */
static Bytes add_cut(Arena *arena, RequestPieces *pieces, Bytes rest, const ChunkSizes *sizes) {
    AUTO_BUFFER Buffer list = buffer_new(BUFFER_ROOMY);
    while (rest.size > 0) {
        Bytes content = bytes_slice(rest, 0, chunk_cut_to(sizes, rest));
        Hash hash = hash_of(content);
        ARRAY_ADD(arena, &pieces->hashes, hash);
        ARRAY_ADD(arena, &pieces->contents, content);
        buffer_append(&list, hash_bytes(&hash));
        rest = bytes_slice(rest, content.size, SIZE_MAX);
    }
    return buffer_take(&list, arena);
}

RequestPieces pieces_cut(Arena *arena, Bytes request) {
    RequestPieces pieces = {0};
    Bytes list = add_cut(arena, &pieces, request, &request_sizes);
    pieces.root = add_cut(arena, &pieces, list, &list_sizes);
    return pieces;
}

void pieces_put(Tx *tx, const char *run_id, const RequestPieces *pieces) {
    tx_queue(tx, &add_pieces, PARAMS(run_id, pieces->hashes, pieces->contents), NULL);
}
