/* Files on their way to and from a vendor, a piece at a time, so that memory does not follow their size.
 *
 * - A body is completed only if each file had the hash that it was decided under.
 * - A file that comes back is kept byte for byte or not at all, and none is kept that holds the credential.
 *
 * transfer_send() and transfer_receive() yield. */
#pragma once

#include "lib/net/client.h"
#include "proxy/reply.h"

/* Where a call's files come from and go to. Any of the functions may wait. */
typedef struct {
    const FileContent *contents; /* one for each of the call's files */
    /* Starts on one of those, from its first byte. A piece is good until the next read, and empty at the end.
     */
    Result (*open)(void *context, size_t index);
    Result (*read)(void *context, Bytes *piece);

    int64_t reply_max;
    const char *reply_max_name; /* what sets that limit, for a message */
    /* Starts the reply's file, and drops what an earlier try wrote. */
    Result (*create)(void *context);
    Result (*write)(void *context, Bytes piece);
    Result (*finish)(void *context, Hash *hash);
    void *context;
} FileStore;

/* Gives the request the call's parts as its body, and room for a reply that is a file. */
void transfer_prepare(Arena *arena, const Call *call, const FileStore *store, HttpCall *request);
/* Sends the files, and waits for the reply's head. `head->sent` is set on failure too. */
MUST_USE Result transfer_send(const Call *call, const FileStore *store, HttpStream *stream, HttpReply *head);

/* Whether a reply with this status is the file that the call asks for. */
bool transfer_is_file(const Call *call, int status);
/* Reads such a reply into reply->file; or, if it is a fault of the tool's, as any other reply. If the vendor
 * did its part but the file cannot be kept, that failure is *unkept, which is otherwise ok. */
MUST_USE Result transfer_receive(Arena *arena, const Call *call, const FileStore *store,
                                 const Scrubber *scrubber, HttpStream *stream, HttpHeaders headers,
                                 VendorReply *reply, Result *unkept);
