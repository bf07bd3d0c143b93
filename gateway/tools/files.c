/* A call's files as blobs: those that the decision pinned go out, and a reply becomes an artifact. */
#include "gateway/ops/call_files.h"
#include "gateway/tools/tools.h"
#include "lib/store/workspaces.h"
#include "lib/wire/path.h"

/* The client's two windows, the piece that is being searched for secrets, and its copy. */
#define TRANSFER_MEMORY ((size_t)MIB)

struct ToolFiles {
    const ToolWork *work;
    CallFiles found;
    FileStore store;
    Arena *stream; /* of the one reader or writer */
    BlobReader *reader;
    BlobWriter *writer;
};

static void end_stream(void *context) {
    arena_cleanup(&((ToolFiles *)context)->stream);
    ((ToolFiles *)context)->stream = NULL;
}

static Arena *begin_stream(ToolFiles *files) {
    end_stream(files);
    return files->stream = arena_new();
}

static Result open_sent(void *context, size_t index) {
    ToolFiles *files = context;
    return blob_open(files->work->db, begin_stream(files), files->work->org,
                     files->found.contents[index].hash, &files->reader);
}

static Result read_sent(void *context, Bytes *piece) {
    return blob_read(((ToolFiles *)context)->reader, piece);
}

static Result create_reply(void *context) {
    ToolFiles *files = context;
    files->writer =
        blob_writer_new(files->work->db, begin_stream(files), files->work->org, files->store.reply_max);
    return ok();
}

static Result write_reply(void *context, Bytes piece) {
    return blob_write(((ToolFiles *)context)->writer, piece);
}

static Result finish_reply(void *context, Hash *hash) {
    Blob blob;
    TRY(blob_finish(((ToolFiles *)context)->writer, (Hash){0}, &blob));
    *hash = blob.hash;
    return ok();
}

/* A saved file is held to what one op may write in its area. */
static void set_reply_limit(ToolFiles *files) {
    const ToolWork *work = files->work;
    const Limits *limits = &work->terms->publication->manifest.limits;
    bool log = files->found.save_at && workspace_area(files->found.save_at) == AREA_LOGS;
    int64_t quota = log ? limits->workspace_logs_max_bytes : limits->workspace_output_max_bytes;
    files->store.reply_max = work->service->gateway->limits.artifact_max;
    files->store.reply_max_name = "the gateway's --artifact-max";
    if (!files->found.save_at || quota >= files->store.reply_max)
        return;
    files->store.reply_max = quota;
    files->store.reply_max_name =
        log ? "the manifest's workspaceLogsMaxBytes" : "the manifest's workspaceOutputMaxBytes";
}

static Result find_pinned(const ToolWork *work, CallFiles *found) {
    if (!call_has_files(&work->call))
        return ok();
    const PermitTerms *terms = work->terms;
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    TRY(call_files_find(tx, terms->key.run_id, terms->workspace_version, terms->workspace_linked, &work->call,
                        found));
    return found->flaw ? *found->flaw : ok();
}

Result tool_files_begin(ToolWork *work) {
    const Call *call = &work->call;
    if (call->files.count == 0 && !call->keeps_file)
        return ok();
    ToolFiles *files = work->files = NEW(work->arena, ToolFiles);
    files->work = work;
    arena_defer(work->arena, end_stream, files);
    TRY(find_pinned(work, &files->found));
    files->store = (FileStore){.contents = files->found.contents,
                               .open = open_sent,
                               .read = read_sent,
                               .create = create_reply,
                               .write = write_reply,
                               .finish = finish_reply,
                               .context = files};
    set_reply_limit(files);
    VendorContext *vendor = &work->vendor;
    vendor->files = &files->store;
    int64_t largest = 0;
    for (size_t i = 0; i < call->files.count; i++) {
        FileContent content = files->found.contents[i];
        largest = content.size > largest ? content.size : largest;
    }
    size_t memory = TRANSFER_MEMORY + blob_stream_memory(work->db, call->keeps_file ? -1 : largest);
    return claim_await(vendor->claim, claim_size(vendor->claim) + memory, vendor->deadline,
                       &vendor->cancel->signal, &vendor->cancel->cancelled);
}

static void record_sent(ToolWork *work) {
    Json *sent = json_set_array(work->details, "sentFiles");
    for (size_t i = 0; i < work->call.files.count; i++) {
        Json *row = json_append_object(sent);
        json_set_int(row, "size", work->files->found.contents[i].size);
        json_set_hash(row, "contentHash", work->files->found.contents[i].hash);
    }
}

void tool_files_end(ToolWork *work, const VendorOutcome *called, Outcome *outcome) {
    if (!work->files)
        return;
    end_stream(work->files);
    if (called->sent && work->call.files.count)
        record_sent(work);
    const CallFiles *found = &work->files->found;
    Blob blob = {called->reply.file.hash, called->reply.file.size};
    if (!hash_present(blob.hash))
        return;
    json_set_hash(work->details, "replyHash", blob.hash);
    PUSH(work->arena, &outcome->attachments,
         (Attachment){.kind = ARTIFACT_OUTPUT, .label = "reply", .blob = blob, .result_member = "bodyRef"});
    if (!found->save_at)
        return;
    outcome->saves_reply = true;
    PUSH(work->arena, &outcome->changes,
         (WorkspaceEntry){.path = found->save_at,
                          .content_hash = blob.hash,
                          .size = blob.size,
                          .mode = found->save_mode,
                          .modified_ns = WORKSPACE_TIME_UNSET});
}
