/* One of a program's output streams: in memory up to the inline cap, on disk past it, and never kept past the
 * grant's limit. Relaying and packing yield. */
#pragma once

#include "lib/wire/report.h"
#include "sandbox/supervisor/host.h"
#include "sandbox/supervisor/peer.h"

typedef struct {
    const char *name; /* "stdout" */
    int64_t inline_max;
    int64_t kept_max;
    bool whole_words; /* its head and tail are cut between words (words.h) */
    int64_t size;     /* kept */
    bool flooded;     /* more was written than can be kept */
    Buffer memory;
    int spool;     /* holds all of it, once it is past inline_max */
    Buffer unsent; /* of live output: the start of a character */
    int64_t sent;
} Capture;

Capture capture_new(const char *name, int64_t inline_max, int64_t kept_max);
void capture_free(Capture *capture);
MUST_USE Result capture_add(Host *host, Capture *capture, Bytes bytes);
/* Sends these bytes on as live output, in whole characters unless they are the last. */
MUST_USE Result capture_relay(Capture *capture, Peer peer, Bytes bytes, bool last);

bool capture_truncated(const Capture *capture);
/* All of it; or, within inline_max, its head and its tail around a note of what is left out. */
MUST_USE Result capture_text(Arena *arena, const Capture *capture, Bytes *text);
/* Appends it to the pack, which is made if it is -1, unless the text is exact. *kept is otherwise NULL. */
MUST_USE Result capture_pack(Arena *arena, Host *host, const Capture *capture, int *pack,
                             StreamOutput **kept);

/* content_copy(), letting other tasks run now and then. */
MUST_USE Result copy_politely(Loop *loop, int from, int64_t size, int to, Hash *hash);
