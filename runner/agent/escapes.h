/* What stands between an agent's output and a person's terminal. Text passes, and so do the escape sequences
 * on a list: those that draw, and those that a full-screen program needs for its input. All else is dropped.
 *
 * - What comes out is valid UTF-8 and whole sequences, written anew from what was parsed. So the terminal
 *   never has to parse anything as this filter did, and more may be written between two calls.
 * - The output does not depend on how the input was cut into pieces.
 * - The modes that the agent has set are remembered, so that they can be undone.
 *
 * Pure. */
#pragma once

#include "lib/base/buffer.h"

enum { ESCAPE_BODY_MAX = 128, KEYBOARD_DEPTH_MAX = 8, ESCAPES_UNDO_MAX = 512 };

typedef enum {
    IN_TEXT,
    IN_CHARACTER,
    IN_ESCAPE,
    IN_CONTROL_SEQUENCE, /* CSI */
    IN_COMMAND,          /* OSC */
    IN_OTHER_STRING,     /* DCS, APC, PM and SOS */
} EscapeState;

/* The agent's part of one screen's stack of kitty keyboard flags. */
typedef struct {
    unsigned flags[KEYBOARD_DEPTH_MAX];
    size_t depth;
} KeyboardStack;

/* Zeroed is ready for use. */
typedef struct {
    /* The agent reads this terminal. If not, nothing passes that would make the terminal send anything. */
    bool interactive;

    EscapeState state;
    char body[ESCAPE_BODY_MAX]; /* of the unfinished character or sequence */
    size_t size;
    bool spoiled; /* it will be dropped */

    uint64_t modes_changed; /* a bit for each private mode that is not as a shell has it */
    unsigned alternate;     /* the mode by which the alternate screen is shown, or 0 */
    KeyboardStack keyboards[2];
    unsigned other_keys; /* the level of xterm's modifyOtherKeys */
    unsigned cursor_style;
    bool keypad, inserting, margins;
    bool styled;                       /* ever: a saved cursor can bring a style back */
    bool graphics, shifts_to_graphics; /* the line-drawing characters */

    bool solicited;        /* the terminal has been given cause to send more than keys */
    size_t status_queries; /* each is answered with ESC [ 0 n */
} Escapes;

/* Appends to `out` what may be shown. */
void escapes_filter(Escapes *escapes, Bytes input, Buffer *out);
/* Appends what puts the terminal back as a shell needs it, and what sets the agent's modes again after that.
 */
void escapes_undo(const Escapes *escapes, Buffer *out);
void escapes_redo(const Escapes *escapes, Buffer *out);
