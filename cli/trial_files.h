/* The files of a call that `tool test` makes from this machine, where a folder stands for the workspace. A
 * saved file takes its name only once it is whole. */
#pragma once

#include "proxy/transfer.h"

/* Hashes each file that the call sends. The store lives as long as the arena. */
MUST_USE Result trial_files_open(Arena *arena, const char *folder, const Call *call, const FileStore **store);
