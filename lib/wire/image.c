#include "lib/wire/image.h"

const char *const image_type_names[] = {"", "image/png", "image/jpeg", NULL};

ImageType image_type_of(Bytes image) {
    return bytes_starts_with(image, "\x89PNG\r\n")    ? IMAGE_PNG
           : bytes_starts_with(image, "\xff\xd8\xff") ? IMAGE_JPEG
                                                      : IMAGE_NONE;
}

/* Big-endian; 0 if the image ends first. */
static int64_t number_at(Bytes image, size_t at, size_t size) {
    int64_t number = 0;
    for (size_t i = 0; i < size && at + size <= image.size; i++)
        number = number << 8 | (unsigned char)image.data[at + i];
    return number;
}

static int64_t greater_of_two_at(Bytes image, size_t at, size_t size) {
    int64_t first = number_at(image, at, size), second = number_at(image, at + size, size);
    return first > second ? first : second;
}

/* A segment is 0xff, a marker and its length. A frame's header goes on with its precision, height and width.
 */
static int64_t jpeg_longer_side(Bytes image) {
    enum { FRAME_FIRST = 0xc0, HUFFMAN_TABLE = 0xc4, CONDITIONING = 0xcc, FRAME_LAST = 0xcf, FILL = 0xff };
    for (size_t at = 2; number_at(image, at, 1) == FILL;) {
        int64_t marker = number_at(image, at + 1, 1);
        if (marker >= FRAME_FIRST && marker <= FRAME_LAST && marker != HUFFMAN_TABLE &&
            marker != CONDITIONING)
            return greater_of_two_at(image, at + 5, 2);
        at += marker == FILL ? 1 : 2 + (size_t)number_at(image, at + 2, 2);
    }
    return 0;
}

int64_t image_longer_side(Bytes image) {
    enum { PNG_WIDTH_AT = 16 };
    ImageType type = image_type_of(image);
    return type == IMAGE_PNG    ? greater_of_two_at(image, PNG_WIDTH_AT, 4)
           : type == IMAGE_JPEG ? jpeg_longer_side(image)
                                : 0;
}
