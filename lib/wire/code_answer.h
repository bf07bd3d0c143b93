/* What a step of exec_code gives besides its output. The agent's code can write the interpreter's answer, so
 * the shell reads it with this, and so does the gateway with what the shell passes on. Pure. */
#pragma once

#include "lib/wire/image.h"
#include "lib/wire/shape.h"

#define CODE_IMAGES_MAX 8
#define CODE_IMAGE_BYTES_MAX (4 * MIB)  /* of a step's together */
#define CODE_TEXT_BYTES_MAX (256 * KIB) /* of the value, and of each part of an error */
/* JSON may spell a byte of text with six, and base64 three bytes with four. */
#define CODE_ANSWER_BYTES_MAX (4 * 6 * CODE_TEXT_BYTES_MAX + 2 * CODE_IMAGE_BYTES_MAX)

typedef struct {
    Bytes name;
    Bytes message;
    Bytes traceback;
} CodeError;

typedef struct {
    ImageType type;
    Bytes data;
} CodeImage;

typedef struct {
    Bytes value;
    CodeError *error;
    LIST(CodeImage) images;
    /* The shell sets these, whatever the interpreter said. */
    bool interpreter_ended;
    bool new_interpreter;
} CodeAnswer;

extern const Shape code_answer_shape;

/* The most bytes that each of an answer's texts may have. */
int64_t code_text_max(int64_t max_output_bytes);
/* Refuses one that is past a limit, or has an image that is not of its type, and then leaves *answer alone.
 */
MUST_USE Result code_answer_read(Arena *arena, Bytes text, int64_t max_output_bytes, CodeAnswer *answer);
