/* Programs start as many threads and workers as they find processors, and a cgroup's quota does not change
 * what they find. So a program is kept to as many as its cpuMax can use. That sizes it, and is no boundary:
 * it may widen the set again, and the quota still holds. */
#pragma once

#include <stdint.h>

/* Keeps the calling process to its share, starting with the processor on which the kernel has just found room
 * for it. It makes system calls and nothing else, so a child that shares its parent's memory may call it. */
void processors_keep_to(int64_t cpu_millis);
