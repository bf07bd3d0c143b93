/* The listener on the sandbox's seccomp filter. It gives each denied call the errno that lets ordinary
 * programs fall back, and tells the supervisor of it once. Without a listener those calls fail all the same.
 * The only calls that it lets go on are program starts (executables.h, starts.h) and renames (renames.h). */
#pragma once

#include "sandbox/shell/executables.h"
#include "sandbox/shell/starts.h"

typedef struct {
    int listener;
    const Executables *executables;
    Starts *starts;
    Map *reported;
    pid_t starting; /* a child of the shell whose program has been checked, until its execve() */
} Denials;

/* Loads the filter into this process, for its children to inherit. */
MUST_USE Result denials_listen(Arena *arena, Bytes filter, const Executables *executables, Starts *starts,
                               Denials *denials);
/* From now on, what has been reported is reported again. */
void denials_forget(Denials *denials);
/* Answers one waiting call. */
void denials_answer(Denials *denials);
