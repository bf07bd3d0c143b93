/* What one event commits to when an op or an upload brings very many files: a list with a line for each, in
 * the order of the run's artifacts. A line is the artifact's reference as canonical JSON, and the list's hash
 * is SHA-256 of the lines, each with a newline after it. */
#pragma once

#include "lib/wire/hash.h"

#define FILE_LIST_EVENT "artifact.batch_created"

Bytes file_list_line(Arena *arena, const Json *reference);
void file_list_add(Hasher *hasher, Bytes line);
