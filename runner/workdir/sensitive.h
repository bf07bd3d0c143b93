/* Which of a folder's files were written as sensitive. They go into every later run as such, whichever server
 * uploads them: by path, however they were edited, and by content, wherever in the folder they were moved.
 * One record serves all folders, in BASE/sensitive.jsonl, because one may lie inside another. */
#pragma once

#include "runner/workdir/history.h"
#include "runner/workdir/records.h"

typedef struct {
    const History *history;
    const char *prefix; /* of this folder's paths in the record */
    int64_t offset;
    Map *paths;
    Map *contents;
    Buffer pending;
} Sensitive;

void sensitive_init(Arena *arena, const History *history, Sensitive *sensitive);
/* Reads what other servers have added. */
MUST_USE Result sensitive_refresh(Sensitive *sensitive);
bool sensitive_has(const Sensitive *sensitive, const char *path, Hash content);

void sensitive_mark(Sensitive *sensitive, const char *path, Hash content);
/* The file is gone, so another may take its name. */
void sensitive_unmark(Sensitive *sensitive, const char *path);
/* Durably. Marks count from then on. */
MUST_USE Result sensitive_save(Sensitive *sensitive);
