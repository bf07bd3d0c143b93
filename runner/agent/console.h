/* The person's end of an agent's streams. If stdin and stdout are both terminals the console is
 * *interactive*: it is raw while it is taken, and the agent has a terminal of its own.
 *
 * - A terminal gets only what escapes.h passes. Anything else gets the agent's very bytes.
 * - The terminal is given back as it was found, also if the runner crashes.
 * - While it is taken, a notice shows in the window's title, and is printed once it has been given back.
 *
 * A process has one. All yield but console_new(), console_free(), console_size() and console_clear_title().
 */
#pragma once

#include "lib/base/task.h"
#include "runner/agent/escapes.h"
#include "runner/agent/keys.h"

#include <sys/ioctl.h>
#include <termios.h>

typedef struct {
    Loop *loop;
    bool interactive;
    bool is_terminal[2]; /* stdout and stderr */
    Escapes escapes[2];
    Keys keys; /* for whoever reads the terminal */

    bool taken, finished;
    bool hurried; /* set by its owner: output that nobody takes is given up */
    Signal retaken;
    struct termios found;
    Semaphore writing;
    Buffer notices;
    Buffer title; /* what is still to be written for it */
    bool titled;
    TaskGroup titling;
} Console;

Console console_new(Loop *loop);
void console_free(Console *console);
struct winsize console_size(void);

MUST_USE Result console_take(Console *console);
/* Undoes the agent's modes, and discards what the terminal has sent or is about to. Nobody else may read it
 * meanwhile. */
void console_give_back(Console *console);
/* The same for good: a terminal is shown no more of the agent. */
void console_finish(Console *console);
/* `fd` is stdout or stderr. It waits while an interactive console is not taken. */
MUST_USE Result console_show(Console *console, int fd, Bytes output);
void console_clear_title(Console *console);
