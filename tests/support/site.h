/* What all the tests of one test program share: a folder, and servers that the first test to need one starts.
 * A janitor process stops those servers and removes the folder, however the program ends. */
#pragma once

#include "lib/process/child.h"

/* Any user can enter it. CAPGATE_TEST_KEEP=1 leaves it behind, logs and all. */
const char *site_folder(void);

/* Calls start(folder) unless a test of this program has, and returns the folder either way. */
const char *site_once(const char *name, void (*start)(const char *folder));
/* Starts a server that outlives the test, with its output in `log`. In the end it gets `stop_signal`. */
Child site_serve(ChildPlan plan, const char *log, int stop_signal);
/* Has the janitor stop this process too, if it is still running by then. */
void site_adopt(pid_t pid, int stop_signal);
