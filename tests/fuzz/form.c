/* A content type on the first line, then a body. */
#include "lib/net/form.h"

#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    Bytes type;
    FormFields fields;
    if (!bytes_split(&input, '\n', &type) || !form_parse(arena, text_from(arena, type), input, 8, &fields))
        return;
    size_t size = 0;
    for (size_t i = 0; i < fields.count; i++) {
        require(utf8_valid(bytes_of(fields.items[i].name)));
        size += fields.items[i].value.size;
    }
    require(fields.count <= 8 && size <= input.size);
}
