/* A file of JSON lines that only grows. A crash may cut a line short; readers pass over it. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/wire/json.h"

typedef void RecordFunction(void *context, const Json *record);

/* Visits the whole lines from *offset on, and moves it past them. */
MUST_USE Result records_read(int fd, int64_t *offset, RecordFunction *function, void *context);
void records_add(Buffer *pending, const Json *record);
/* Writes and empties `pending`. The file is open for appending. */
MUST_USE Result records_append(int fd, Buffer *pending);
