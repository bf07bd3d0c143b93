/* Views of bytes, and what is done to text everywhere: copying, comparing, encoding, making it safe to show.
 * Names are C strings; content that may hold a NUL is Bytes. Copies made here always end in an uncounted NUL.
 */
#pragma once

#include "lib/base/arena.h"

typedef struct {
    const char *data; /* NULL means absent, which differs from empty */
    size_t size;
} Bytes;

typedef LIST(const char *) Texts;

#define BYTES(literal) ((Bytes){"" literal, sizeof(literal) - 1})
/* For "%.*s". */
#define BYTES_FORMAT(bytes) (int)(bytes).size, (bytes).data

Bytes bytes_of(const char *text); /* NULL gives absent */
Bytes bytes_copy(Arena *arena, Bytes bytes);
Bytes bytes_slice(Bytes bytes, size_t offset, size_t size); /* clamped to what is there */
Bytes bytes_trim(Bytes bytes);                              /* of ASCII white space */
bool bytes_equal(Bytes left, Bytes right);
/* Whether two structs are one and the same copy. Padding counts, and texts count by address, so false proves
 * nothing. */
#define IDENTICAL(left, right) \
    bytes_equal((Bytes){(const char *)(left), sizeof *(left)}, \
                (Bytes){(const char *)(right), sizeof *(right)})
bool bytes_is(Bytes bytes, const char *text);
bool bytes_is_any_case(Bytes bytes, const char *text); /* of ASCII letters */
bool bytes_starts_with(Bytes bytes, const char *prefix);
bool bytes_contains(Bytes bytes, Bytes part);
/* Takes the part before the next separator off `rest`; false when nothing is left. */
bool bytes_split(Bytes *rest, char separator, Bytes *part);

char *text_copy(Arena *arena, const char *text); /* NULL gives NULL */
char *text_from(Arena *arena, Bytes bytes);
char *text_format(Arena *arena, const char *format, ...) PRINTF(2);
/* A copy of what precedes the first of the characters in `stops`; all of it if there is none. */
char *text_before(Arena *arena, const char *text, const char *stops);
/* Copies with the ASCII letters changed. NULL gives NULL. */
char *text_lower(Arena *arena, const char *text);
char *text_upper(Arena *arena, const char *text);
bool text_equal(const char *left, const char *right); /* NULL equals only NULL */
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* A whole decimal integer, with nothing around it. */
MUST_USE bool text_to_int(const char *text, int64_t *number);

/* Whether `name` has 1 to `limit` letters, digits and characters of `extra`. */
bool name_is_plain(const char *name, size_t limit, const char *extra);
/* The index of `name` in an array that ends with NULL; -1 if it is not there, NULL or empty. */
int name_index(const char *const *names, const char *name);

bool texts_contain(Texts texts, const char *text);
bool texts_contain_any_case(Texts texts, const char *text); /* skips NULL entries */
Texts texts_copy(Arena *arena, Texts texts);                /* of each text too */
void texts_append(Arena *arena, Texts *texts, Texts more);  /* the texts are shared */
void texts_sort(Texts texts);                               /* in place, by bytes */
char *texts_join(Arena *arena, Texts texts, const char *separator);
/* The candidate that `word` most likely misspells, or NULL. */
const char *texts_nearest(Texts candidates, const char *word);
/* A view of a NULL-terminated array. */
Texts texts_of(const char *const *array);
#define TEXTS(...) texts_of((const char *const[]){__VA_ARGS__, NULL})

/* Lengths and values of UTF-8: 0 for an ill-formed or cut-off sequence. */
size_t utf8_decode(Bytes bytes, uint32_t *code_point);
size_t utf8_encode(uint32_t code_point, char encoded[4]);
bool utf8_valid(Bytes bytes);
size_t utf8_length(Bytes bytes); /* in characters */
/* The bytes themselves if valid, else a copy with U+FFFD for each ill-formed byte. */
Bytes utf8_repair(Arena *arena, Bytes bytes);
/* How many of the bytes to keep so that they do not end inside a character. */
size_t utf8_whole_prefix(Bytes bytes);
/* For a terminal: controls, direction overrides, invisible characters and ill-formed bytes become escapes. */
char *text_printable(Arena *arena, Bytes bytes);
/* A text file as editors save it (a byte-order mark, UTF-16) as plain UTF-8. Line ends stay. */
MUST_USE Result text_from_saved(Arena *arena, Bytes saved, Bytes *text);

char *hex_encode(Arena *arena, Bytes bytes);
void hex_write(Bytes bytes, char *hex);                          /* two digits a byte, then a NUL */
MUST_USE bool hex_decode(Bytes hex, void *decoded, size_t size); /* lower case, exactly `size` bytes */
char *base64_encode(Arena *arena, Bytes bytes);                  /* standard, padded; of 1 GiB at most */
char *base64url_encode(Arena *arena, Bytes bytes);               /* unpadded */
/* Each value has one spelling: white space and spare bits are refused. */
MUST_USE bool base64_decode(Arena *arena, Bytes text, Bytes *decoded);
MUST_USE bool base64url_decode(Arena *arena, Bytes text, Bytes *decoded);
/* Escapes everything but A-Z a-z 0-9 - . _ ~ */
char *percent_encode(Arena *arena, Bytes bytes);
MUST_USE bool percent_decode(Arena *arena, Bytes text, Bytes *decoded); /* '+' stays '+' */

void random_fill(void *memory, size_t size);
char *random_hex(Arena *arena, size_t size); /* of `size` random bytes */
/* "run_" and 26 lower-case characters: 48 bits of time, so ids sort by age, then 80 random bits. */
char *new_id(Arena *arena, const char *prefix);
