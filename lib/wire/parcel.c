#include "lib/wire/parcel.h"

#include <endian.h>
#include <string.h>

typedef struct {
    uint32_t type;
    uint32_t sizes[PARCEL_PARTS];
} Head;

void parcel_write(Buffer *out, const Parcel *parcel) {
    Head head = {.type = htobe32(parcel->type)};
    for (size_t i = 0; i < PARCEL_PARTS; i++)
        head.sizes[i] = htobe32((uint32_t)parcel->parts[i].size);
    buffer_append(out, (Bytes){(const char *)&head, sizeof head});
    for (size_t i = 0; i < PARCEL_PARTS; i++)
        if (parcel->parts[i].size)
            buffer_append(out, parcel->parts[i]);
}

Bytes parcel_bytes(Arena *arena, const Parcel *parcel) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    parcel_write(&out, parcel);
    return buffer_take(&out, arena);
}

Result parcel_read_some(ParcelReader *reader, size_t at_most, Bytes *piece) {
    if (reader->rest.size == 0)
        TRY(reader->next(reader->source, &reader->rest));
    if (reader->rest.size == 0)
        return fail(REASON_CONNECTION_RESET, "The body ended early.");
    *piece = bytes_slice(reader->rest, 0, at_most);
    reader->rest = bytes_slice(reader->rest, piece->size, SIZE_MAX);
    return ok();
}

static Result fill(ParcelReader *reader, char *memory, size_t size) {
    for (size_t done = 0; done < size;) {
        Bytes piece = {0};
        TRY(parcel_read_some(reader, size - done, &piece));
        memcpy(memory + done, piece.data, piece.size); // NOLINT(clang-analyzer-core.NonNullParamChecker)
        done += piece.size;
    }
    return ok();
}

Result parcel_read_exactly(ParcelReader *reader, Arena *arena, size_t size, Bytes *bytes) {
    char *memory = arena_alloc(arena, size + 1, 1);
    *bytes = (Bytes){memory, size};
    return fill(reader, memory, size);
}

Result parcel_read_first(ParcelReader *reader, Arena *arena, size_t limit, Parcel *parcel) {
    Head head = {0};
    TRY(fill(reader, (char *)&head, sizeof head));
    uint64_t total = 0;
    for (size_t i = 0; i < PARCEL_PARTS; i++)
        total += be32toh(head.sizes[i]);
    if (total > limit)
        return fail(REASON_TOO_LARGE, "A parcel may have %zu bytes at most.", limit);
    parcel->type = be32toh(head.type);
    for (size_t i = 0; i < PARCEL_PARTS; i++)
        parcel->parts[i] = (Bytes){.size = be32toh(head.sizes[i])};
    return parcel_read_exactly(reader, arena, parcel->parts[0].size, &parcel->parts[0]);
}

Result parcel_read_rest(ParcelReader *reader, Arena *arena, Parcel *parcel) {
    for (size_t i = 1; i < PARCEL_PARTS; i++)
        TRY(parcel_read_exactly(reader, arena, parcel->parts[i].size, &parcel->parts[i]));
    return ok();
}

Result parcel_read(ParcelReader *reader, Arena *arena, size_t limit, Parcel *parcel) {
    TRY(parcel_read_first(reader, arena, limit, parcel));
    return parcel_read_rest(reader, arena, parcel);
}
