/* Which capgate this is. */
#pragma once

#define CAPGATE_VERSION "1.0.0"

/* The commit it was built from, with "-dirty" after it if the tree had changes; else "unknown". */
extern const char capgate_commit[];
