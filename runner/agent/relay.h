/* Passes an agent's streams between the console and the attachment, with the window's size, signals and
 * suspending. A terminal is read even while the agent takes no input, so that the person can always leave.
 *
 * Only relay_finish() and relay_free() yield. */
#pragma once

#include "runner/agent/attachment.h"
#include "runner/agent/console.h"
#include "runner/agent/steps.h"

typedef struct {
    Console *console;
    Attachment *attachment;
    Steps *steps;
    struct winsize size; /* as the agent knows it */

    /* For its owner, who is woken by `changed`. */
    bool exited;      /* all output has been shown, and the sandbox says that the agent has ended */
    Result lost;      /* has a reason if the attachment ended before that */
    Result unwritten; /* has a reason if output was lost, though it had a reader */
    int stop_signal;  /* what asked for the agent's end, or 0 */
    int64_t stop_by;  /* when its time to end by itself is up */
    Signal changed;

    Buffer input;      /* read, and not yet sent */
    size_t input_sent; /* in all */
    bool input_ended, submitted, resized, redraw;
    int suspending; /* 0, or how: by the key or by a signal */
    int64_t typed_at;
    uint32_t signals; /* a bit for each that is still to be sent */
    bool finishing;
    Signal work;
    Watch *watches[3];
    TaskGroup reader, tasks;
} Relay;

/* Its first four members are set, and the rest zeroed. */
void relay_start(Relay *relay);
/* Passes the signal on. After any but SIGINT the agent has a moment to end; after SIGQUIT it has none. */
void relay_signal(Relay *relay, int signal);
/* Stops reading, and gives the terminal back. */
void relay_finish(Relay *relay);
/* Once the attachment has been stopped and the session closed. */
void relay_free(Relay *relay);
