/* Finds the few keys that matter to the runner in what a terminal sends, in whichever keyboard protocol the
 * agent has chosen. Pasted text holds no keys. Pure. */
#pragma once

#include "lib/base/text.h"

typedef enum {
    KEY_NONE,
    KEY_SUBMIT,  /* Enter */
    KEY_SUSPEND, /* Ctrl-Z */
    KEY_LEAVE,   /* Ctrl-\ for the third time in a row */
} Key;

/* Zeroed is ready for use. */
typedef struct {
    char sequence[32]; /* the unfinished one, from its ESC */
    size_t size;
    bool pasting;
    unsigned quits;
    size_t status_answers; /* how often ESC [ 0 n has come */
} Keys;

/* The key that this byte completes, and how many bytes it had. */
Key keys_take(Keys *keys, char byte, size_t *size);
