#include "sandbox/supervisor/capture.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/words.h"

#include <string.h>

#define OMISSION_NOTE "\n[... %lld bytes left out ...]\n"
#define NOTE_SIZE_MAX 48

static int64_t least(int64_t left, int64_t right) {
    return left < right ? left : right;
}

Capture capture_new(const char *name, int64_t inline_max, int64_t kept_max) {
    return (Capture){.name = name,
                     .inline_max = inline_max,
                     .kept_max = kept_max,
                     .spool = -1,
                     .memory = buffer_new(BUFFER_ROOMY),
                     .unsent = buffer_new(BUFFER_ROOMY)};
}

void capture_free(Capture *capture) {
    buffer_free(&capture->memory);
    buffer_free(&capture->unsent);
    fd_close(&capture->spool);
}

Result capture_add(Host *host, Capture *capture, Bytes bytes) {
    Bytes kept = bytes_slice(bytes, 0, (size_t)(capture->kept_max - capture->size));
    capture->flooded |= kept.size < bytes.size;
    if (capture->spool < 0 && capture->size + (int64_t)kept.size > capture->inline_max) {
        AUTO_CLOSE int spool = -1;
        TRY(host_scratch_file(host, &spool));
        TRY(content_write(spool, buffer_bytes(&capture->memory)));
        capture->spool = fd_take(&spool);
    }
    if (capture->spool >= 0)
        TRY(content_write(capture->spool, kept));
    else
        buffer_append(&capture->memory, kept);
    capture->size += (int64_t)kept.size;
    return ok();
}

Result capture_relay(Capture *capture, Peer peer, Bytes bytes, bool last) {
    Buffer *unsent = &capture->unsent;
    buffer_append(unsent, bytes_slice(bytes, 0, (size_t)(LIVE_OUTPUT_MAX - capture->sent) - unsent->size));
    size_t whole = last && capture->sent + (int64_t)unsent->size < LIVE_OUTPUT_MAX
                       ? unsent->size
                       : utf8_whole_prefix(buffer_bytes(unsent));
    if (whole == 0)
        return ok();
    TRY(peer_send(peer, &(Frame){FRAME_OUTPUT, {bytes_of(capture->name), {unsent->data, whole}}}));
    buffer_consume(unsent, whole);
    capture->sent += (int64_t)whole;
    return ok();
}

bool capture_truncated(const Capture *capture) {
    return capture->spool >= 0 || capture->flooded;
}

static Bytes from_whole_character(Bytes bytes) {
    size_t skipped = 0;
    while (skipped < 3 && skipped < bytes.size && (bytes.data[skipped] & 0xc0) == 0x80)
        skipped++;
    return bytes_slice(bytes, skipped, bytes.size);
}

Result capture_text(Arena *arena, const Capture *capture, Bytes *text) {
    if (capture->spool < 0) {
        *text = buffer_bytes(&capture->memory);
        return ok();
    }
    bool has_tail = capture->inline_max >= 2 * (int64_t)NOTE_SIZE_MAX;
    int64_t part = has_tail ? (capture->inline_max - NOTE_SIZE_MAX) / 2 : capture->inline_max;
    Bytes head, tail;
    TRY(content_read(arena, capture->spool, 0, (size_t)least(part, capture->size), &head));
    size_t whole = capture->whole_words ? words_whole_prefix(head) : 0;
    head.size = whole > 0 ? whole : head.size;
    head.size = utf8_whole_prefix(head);
    *text = head;
    if (!has_tail || capture->size <= capture->inline_max)
        return ok();
    TRY(content_read(arena, capture->spool, capture->size - part, (size_t)part, &tail));
    tail = from_whole_character(
        bytes_slice(tail, capture->whole_words ? words_next_start(tail, 0) : 0, tail.size));
    AUTO_BUFFER Buffer joined = buffer_new(BUFFER_ROOMY);
    buffer_append(&joined, head);
    buffer_printf(&joined, OMISSION_NOTE, (long long)capture->size - (long long)(head.size + tail.size));
    buffer_append(&joined, tail);
    *text = buffer_take(&joined, arena);
    return ok();
}

Result copy_politely(Loop *loop, int from, int64_t size, int to, Hash *hash) {
    Hasher hasher = hasher_new();
    for (int64_t done = 0; done < size; done += MIB) {
        if (done > 0)
            task_yield(loop);
        TRY(content_copy(from, done, least(MIB, size - done), to, &hasher));
    }
    *hash = hasher_finish(&hasher);
    return ok();
}

Result capture_pack(Arena *arena, Host *host, const Capture *capture, int *pack, StreamOutput **kept) {
    Bytes memory = buffer_bytes(&capture->memory);
    if (capture->spool < 0 && utf8_valid(memory))
        return ok();
    if (*pack < 0)
        TRY(host_scratch_file(host, pack));
    StreamOutput *stream = NEW(arena, StreamOutput);
    stream->size = capture->size;
    if (capture->spool >= 0) {
        TRY(copy_politely(host->loop, capture->spool, capture->size, *pack, &stream->content_hash));
    } else {
        TRY(content_write(*pack, memory));
        stream->content_hash = hash_of(memory);
    }
    *kept = stream;
    return ok();
}
