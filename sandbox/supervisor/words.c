#include "sandbox/supervisor/words.h"

#include <ctype.h>
#include <string.h>

/* Numbers are written with spaces after digits, or after two capitals. */
static bool parts_words(Bytes text, size_t at) {
    const unsigned char *byte = (const unsigned char *)text.data + at;
    if (*byte == ' ')
        return !(at >= 1 && isdigit(byte[-1])) && !(at >= 2 && isupper(byte[-1]) && isupper(byte[-2]));
    return *byte < 0x80 && !isalnum(*byte) && !(*byte && strchr("._%+-'@", *byte));
}

size_t words_whole_prefix(Bytes text) {
    size_t size = text.size;
    for (; size > 0 && !parts_words(text, size - 1); size--)
        if (text.size - size >= WORD_MAX)
            return text.size;
    return size;
}

size_t words_next_start(Bytes text, size_t at) {
    for (size_t end = at > 2 ? at - 1 : 2; end < text.size && end < at + WORD_MAX; end++)
        if (parts_words(text, end))
            return end + 1;
    return at;
}
