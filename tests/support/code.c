#include "tests/support/code.h"

const char *code_arguments(const char *code, const char *more) {
    const char *text = with_each_replaced(shown(json_new_text(test_arena(), code)), "'", "\\u0027");
    return format("{'code':%s%s%s}", text, more ? "," : "", more ? more : "");
}

const char *code_op(const char *code, const char *more) {
    return format("{'op':'exec_code','args':%s}", code_arguments(code, more));
}

int64_t png_width(const char *base64) {
    Bytes png;
    cr_assert(base64_decode(test_arena(), bytes_of(base64), &png) && png.size > 32);
    cr_assert(bytes_starts_with(png, "\x89PNG\r\n") && bytes_is(bytes_slice(png, png.size - 8, 4), "IEND"));
    return (unsigned char)png.data[18] << 8 | (unsigned char)png.data[19];
}
