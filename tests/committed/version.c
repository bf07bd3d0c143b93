/* Takes the place of the generated version.c; see tests/meson.build. */
#include "tests/support/cutover.h"

#include "lib/base/version.h"

const char capgate_commit[] = TEST_COMMIT;
