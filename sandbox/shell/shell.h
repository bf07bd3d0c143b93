/* capgate-shell: the first process in a sandbox. It confines itself, waits for a grant, checks that grant
 * again, and carries out the one op, or in a session each step. It interprets no commands. */
#pragma once

#include "lib/wire/grant.h"
#include "sandbox/shell/denials.h"

typedef struct {
    const char *url; /* NULL for an op without a network */
    int token;
} ProgramLink;

typedef struct {
    Arena *arena;
    ShellSetup setup;
    Executables executables;
    Denials denials;
    int content;
    int outputs[2]; /* for a step's program */
    int terminal;   /* an agent's socket, until it starts */
    Starts starts;
    ProgramLink link;
    Grant grant;
    Op op;
} Shell;

/* Takes one message from the supervisor. If it is a SHELL_RELEASE, the order is decoded into `arena`. */
MUST_USE Result shell_take_message(Shell *shell, Arena *arena, ShellMessageType *type);
/* Waits for a grant and its request, verifies them, and decodes them into `arena`. */
MUST_USE Result shell_await_order(Shell *shell, Arena *arena);

/* Serves a browser step and those that follow it, and returns only when the session cannot go on. */
typedef Result ShellBrowser(Shell *shell);
/* Returns the program's exit code. */
int shell_main(ShellBrowser *browse);
