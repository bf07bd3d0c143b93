/* A task that waits keeps every frame of its stack, and each Result in a frame takes 512 bytes. Where
 * thousands of tasks wait, the steps before and after the wait are marked with this, so their locals are not
 * in those frames. */
#pragma once

#define OUT_OF_LINE __attribute__((noinline))
