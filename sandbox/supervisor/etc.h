/* A sandbox's /etc. */
#pragma once

#include "lib/base/result.h"

/* Writes the files that name the sandbox's one user and host, in place of any that are there. */
MUST_USE Result etc_generate(int etc);
/* Copies what the host's libraries depend on: the loader's cache, alternatives, CA certificates, fonts and
 * runtimes' own settings. Only what every user of the host may read. */
MUST_USE Result etc_copy_public(int host_etc, int etc);
