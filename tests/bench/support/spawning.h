/* Starting a peer's command with nothing in between. */
#pragma once

#include <sys/types.h>

/* /usr/bin/true in a cold bubblewrap with every namespace. */
extern char *const bare_bwrap[];

pid_t start_command(char *const *argv);
void await_success(pid_t pid);
void run_command(void *argv); /* both */
