/* An interpreter's answer that the shell accepts is within its limits, and the gateway reads it the same. */
#include "lib/wire/code_answer.h"
#include "tests/fuzz/fuzz.h"

enum { OUTPUT_MAX = 100 };

static void fuzz(Arena *arena, Bytes input) {
    require(image_longer_side(input) >= 0);
    CodeAnswer answer, again;
    if (refused(code_answer_read(arena, input, OUTPUT_MAX, &answer)))
        return;
    require(answer.value.size <= OUTPUT_MAX && (!answer.error || answer.error->traceback.size <= OUTPUT_MAX));
    require(answer.images.count <= CODE_IMAGES_MAX);
    for (size_t i = 0; i < answer.images.count; i++)
        require(image_type_of(answer.images.items[i].data) != IMAGE_NONE);
    Bytes passed_on = shape_write(arena, &code_answer_shape, &answer);
    require(utf8_valid(passed_on) && succeeded(code_answer_read(arena, passed_on, OUTPUT_MAX, &again)));
    require(bytes_equal(passed_on, shape_write(arena, &code_answer_shape, &again)));
}
