/* Renaming a folder that an earlier op made. An overlay refuses that with EXDEV, unless it may record
 * redirects, which it never may without root. So the filter hands each rename to the shell, which rebuilds
 * such a folder in the overlay's upper layer and then lets the program's own call go on. Other processes are
 * paused meanwhile, or they would find the folder half empty. The shell has no right that the program lacks,
 * so a program gains nothing by racing it.
 */
#pragma once

#include "lib/base/text.h"

/* As renameat2()'s unused sixth argument, it lets the shell's own calls past the listener. It is no secret: a
 * program that gives it only goes without help. */
#define RENAME_UNAIDED 0x756e6169646564

/* Makes `from` movable if it is such a folder and `to` is on the same mount. Returns the errno that prevented
 * it, such as ENOSPC, or 0. Any other fault in the paths is left for the kernel to find. */
int rename_prepare(const char *from, const char *to);
