/* Where output can be cut without parting anything that redactPatterns mask: the gateway sees one piece at a
 * time, and would recognise neither half of an address or a card number. Here such a thing, spaces and all,
 * is one word. Pure. */
#pragma once

#include "lib/base/text.h"

/* A run of this many bytes without a place to cut is no word, and is cut anywhere. */
#define WORD_MAX ((size_t)(4 * KIB))

/* The size of the longest start of the text that ends with no part of a word, whatever follows it. */
size_t words_whole_prefix(Bytes text);
/* The first place from `at` on that is inside no word, whatever came before the text; else `at`. */
size_t words_next_start(Bytes text, size_t at);
