/* A running program's output, on its way to whoever follows the op. It is passed on as whole characters, and
 * after the redactor. Adding and flushing wait for the database. */
#pragma once

#include "gateway/ops/terms.h"
#include "lib/base/buffer.h"
#include "lib/store/live_output.h"

typedef struct {
    Db *db;
    const PermitTerms *terms;
    Buffer unsent[2];   /* of stdout and stderr */
    int64_t last_piece; /* its number */
} LiveFeed;

LiveFeed live_feed_new(Db *db, const PermitTerms *terms);
void live_feed_free(LiveFeed *feed);
/* A piece that is cut anywhere. A repeat of its number is ignored, unless that is 0. */
void live_feed_add(LiveFeed *feed, int64_t number, Bytes output, Bytes errors);
/* Sends what was held back for the end of its character or line. */
void live_feed_flush(LiveFeed *feed);
