#include "proxy/transfer.h"

#include "lib/base/frames.h"

#include <inttypes.h>
#include <string.h>

/* A vendor's report of an error is shorter than this. */
#define FAULT_MAX ((size_t)(16 * KIB))
#define CONTENT_TYPE_MAX 256

/* A part without a type counts as text, and many vendors choose by type what they accept. */
static const char *type_by_name(const char *name) {
    static const TextPair types[] = {
        {".csv", "text/csv"},
        {".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"},
        {".gif", "image/gif"},
        {".html", "text/html"},
        {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},
        {".json", "application/json"},
        {".pdf", "application/pdf"},
        {".png", "image/png"},
        {".svg", "image/svg+xml"},
        {".txt", "text/plain"},
        {".webp", "image/webp"},
        {".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
        {".xml", "application/xml"},
        {".zip", "application/zip"},
    };
    for (size_t i = 0; i < COUNT(types); i++)
        if (bytes_is_any_case(bytes_of(strrchr(name, '.')), types[i].key))
            return types[i].value;
    return "application/octet-stream";
}

void transfer_prepare(Arena *arena, const Call *call, const FileStore *store, HttpCall *request) {
    if (call->keeps_file) {
        request->frugal = false;
        request->reply_max = 0; /* which limit holds is known only from the reply's status */
    }
    /* libcurl would send again on a connection that died unused, and a stream cannot be wound back. */
    request->fresh_connection |= call->files.count > 0;
    for (size_t i = 0; i < call->parts.count; i++) {
        const CallPart *part = &call->parts.items[i];
        FileContent file = part->file ? store->contents[part->file - 1] : (FileContent){0};
        if (!part->name) {
            request->upload = file.size > 0;
            request->upload_size = file.size;
            return;
        }
        const char *name = part->file_name ? part->file_name : file.name;
        const char *type = part->content_type || !name ? part->content_type : type_by_name(name);
        PUSH(arena, &request->parts, (HttpPart){part->name, name, type, part->value, file.size});
    }
}

static OUT_OF_LINE Result send_file(const Call *call, const FileStore *store, size_t index,
                                    HttpStream *stream) {
    FileContent file = store->contents[index];
    Hasher hasher = hasher_new();
    TRY(store->open(store->context, index));
    for (int64_t left = file.size; left > 0 && !http_answered(stream);) {
        Bytes piece;
        TRY(store->read(store->context, &piece));
        hasher_add(&hasher, piece);
        left -= (int64_t)piece.size;
        if (piece.size == 0 || left < 0 || (left == 0 && !hash_equal(hasher_finish(&hasher), file.hash)))
            return fail(REASON_HASH_MISMATCH, "%s no longer has the hash %s, so it was not sent whole.",
                        call->files.items[index], hash_text(file.hash).text);
        TRY(http_write(stream, piece));
    }
    return ok();
}

Result transfer_send(const Call *call, const FileStore *store, HttpStream *stream, HttpReply *head) {
    Result sent = ok();
    for (size_t i = 0; i < call->parts.count && succeeded(sent) && !http_answered(stream); i++)
        if (call->parts.items[i].file)
            sent = send_file(call, store, call->parts.items[i].file - 1, stream);
    if (failed(sent)) {
        *head = (HttpReply){.sent = http_sent(stream)};
        return sent;
    }
    TRY(http_await_reply(stream, head));
    if (head->status < 300 && http_upload_cut(stream))
        return fail(REASON_INVALID_REPLY, "%s answered %d before it had taken the whole file.",
                    call->url.authority, head->status);
    return ok();
}

/* A 202 only says that the file is being made, and a 204 that there is none. */
bool transfer_is_file(const Call *call, int status) {
    return call->keeps_file && !text_equal(call->method, "HEAD") &&
           (status == 200 || status == 201 || status == 203 || status == 206);
}

static Result past_limit(const Call *call, const FileStore *store) {
    int64_t most = tool_reply_max(call->tool, store->reply_max);
    return fail(REASON_TOO_LARGE, "The file from %s is past the limit of %" PRId64 " bytes (%s).",
                call->url.authority, most,
                most < store->reply_max ? "the tool's reply.maxBytes" : store->reply_max_name);
}

/* Some vendors report an error under a 200, which must not be saved as if it were the file. */
static OUT_OF_LINE Result find_fault(Arena *arena, const Call *call, const Scrubber *scrubber,
                                     const char *content_type, Bytes whole, VendorReply *reply) {
    VendorReply read = *reply;
    Result verdict =
        reply_read_body(arena, call, scrubber, content_type, bytes_copy(arena, whole), 64 * FAULT_MAX, &read);
    if (!read.fault)
        return ok();
    *reply = read;
    return verdict;
}

/* Passes on as much of `held` as cannot be the start of a secret. */
static OUT_OF_LINE Result keep_settled(const Call *call, const FileStore *store, const Scrubber *scrubber,
                                       Buffer *held, bool last) {
    AUTO_BUFFER Buffer scrubbed = buffer_new(BUFFER_ROOMY);
    Bytes settled =
        bytes_slice(buffer_bytes(held), 0, scrub_some(scrubber, buffer_bytes(held), last, &scrubbed));
    if (!bytes_equal(settled, buffer_bytes(&scrubbed)))
        return fail(
            REASON_INVALID_REPLY,
            "The file from %s holds the credential, and taking that out would damage it, so none of it "
            "was kept.",
            call->url.authority);
    TRY(store->write(store->context, settled));
    buffer_consume(held, settled.size);
    return ok();
}

Result transfer_receive(Arena *arena, const Call *call, const FileStore *store, const Scrubber *scrubber,
                        HttpStream *stream, HttpHeaders headers, VendorReply *reply, Result *unkept) {
    const char *type = http_header(headers, "Content-Type"), *length = http_header(headers, "Content-Length");
    int64_t announced = 0;
    bool fits = !length || !text_to_int(length, &announced) ||
                announced <= tool_reply_max(call->tool, store->reply_max) ||
                http_header(headers, "Content-Encoding");
    *unkept = fits ? store->create(store->context) : past_limit(call, store);
    AUTO_BUFFER Buffer held = buffer_new(BUFFER_ROOMY);
    ReplyFile file = {0};
    for (bool last = false; !last && succeeded(*unkept);) {
        Bytes piece;
        TRY(http_read(stream, &piece));
        last = piece.size == 0;
        buffer_append(&held, piece);
        file.size += (int64_t)piece.size;
        bool may_be_fault = call->tool->reply.faults.count && (size_t)file.size <= FAULT_MAX;
        if (may_be_fault && last)
            TRY(find_fault(arena, call, scrubber, type, buffer_bytes(&held), reply));
        if (file.size > tool_reply_max(call->tool, store->reply_max))
            *unkept = past_limit(call, store);
        else if (last || !may_be_fault)
            *unkept = keep_settled(call, store, scrubber, &held, last);
    }
    if (succeeded(*unkept))
        *unkept = store->finish(store->context, &file.hash);
    if (type && strlen(type) <= CONTENT_TYPE_MAX)
        file.content_type = scrub_text(arena, scrubber, bytes_of(type)).data;
    if (succeeded(*unkept))
        reply->file = file;
    return ok();
}
