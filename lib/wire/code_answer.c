#include "lib/wire/code_answer.h"

#include "lib/wire/json_reader.h"

#define VALUES_MAX 100 /* a tree of many small ones would be far larger than its text */

static const Shape error_shape = SHAPE(CodeError, {BYTES_FIELD("name", CodeError, name), .required = true},
                                       {BYTES_FIELD("message", CodeError, message), .required = true},
                                       {BYTES_FIELD("traceback", CodeError, traceback), .required = true});
static const Shape image_shape =
    SHAPE(CodeImage, {ENUM_FIELD("mimeType", CodeImage, type, image_type_names), .required = true},
          {BASE64_FIELD("data", CodeImage, data), .required = true});
const Shape code_answer_shape =
    SHAPE(CodeAnswer, {BYTES_FIELD("value", CodeAnswer, value)},
          {POINTER_FIELD("error", CodeAnswer, error, &error_shape)},
          {OBJECTS_FIELD("images", CodeAnswer, images, &image_shape), .max = CODE_IMAGES_MAX, .always = true},
          {BOOL_FIELD("interpreterEnded", CodeAnswer, interpreter_ended)},
          {BOOL_FIELD("newInterpreter", CodeAnswer, new_interpreter)});

int64_t code_text_max(int64_t max_output_bytes) {
    return max_output_bytes < CODE_TEXT_BYTES_MAX ? max_output_bytes : CODE_TEXT_BYTES_MAX;
}

Result code_answer_read(Arena *arena, Bytes text, int64_t max_output_bytes, CodeAnswer *answer) {
    if (json_count_values(text) > VALUES_MAX)
        return fail(REASON_TOO_LARGE, "it has too many values");
    CodeAnswer read;
    TRY(shape_parse(arena, &code_answer_shape, text, &read));
    CodeError error = read.error ? *read.error : (CodeError){0};
    const Bytes texts[] = {read.value, error.name, error.message, error.traceback};
    for (size_t i = 0; i < COUNT(texts); i++)
        if ((int64_t)texts[i].size > code_text_max(max_output_bytes))
            return fail(REASON_TOO_LARGE, "a text is longer than maxOutputBytes");
    int64_t total = 0;
    for (size_t i = 0; i < read.images.count; i++) {
        const CodeImage *image = &read.images.items[i];
        total += (int64_t)image->data.size;
        if (total > CODE_IMAGE_BYTES_MAX || image_type_of(image->data) != image->type)
            return fail(REASON_INVALID_REPLY, "an image is too large, or not of its type");
    }
    *answer = read;
    return ok();
}
