/* capgate-supervisor: the one process that builds sandboxes. It listens on a Unix socket alone, takes
 * connections from one uid, acts only on signed grants, and signs what it observed. peer.c has the table of
 * what may be asked of it, and job.h the steps of an op in order. */
#pragma once

/* Returns the program's exit code. */
int supervisor_main(int argc, char **argv);
