#include "lib/ledger/file_list.h"

#include "lib/wire/canonical.h"

Bytes file_list_line(Arena *arena, const Json *reference) {
    Bytes line = {0};
    ignore(canonical_json(arena, reference, NUMBERS_AS_WRITTEN, &line));
    return line;
}

void file_list_add(Hasher *hasher, Bytes line) {
    hasher_add(hasher, line);
    hasher_add(hasher, BYTES("\n"));
}
