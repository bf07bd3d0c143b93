#include "runner/transfers.h"

#include "lib/base/clock.h"
#include "lib/wire/frame.h"
#include "lib/wire/shape.h"
#include "runner/outputs.h"
#include "runner/uploads.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST_MAX ((size_t)(64 * KIB))
enum { STOP_CHECK_MS = 250, PEER_SILENCE_MS = 60000 };
enum { TRANSFER_ASK = 1, TRANSFER_FILE, TRANSFER_WHOLE, TRANSFER_REPLY };

struct Transfers {
    RunnerJob *job;
    Loop *loop;
    int socket;
    TaskGroup tasks;
};

typedef enum { ACTION_SHOW, ACTION_UPLOAD, ACTION_DOWNLOAD } Action;
static const char *const action_names[] = {"show", "upload", "download", NULL};

typedef struct {
    Action action;
    const char *path;
    const char *artifact;
    bool sensitive;
    bool executable;
} TransferOrder;

static const Field order_fields[] = {
    {ENUM_FIELD("action", TransferOrder, action, action_names), .required = true},
    {TEXT_FIELD("path", TransferOrder, path)},
    {TEXT_FIELD("artifact", TransferOrder, artifact)},
    {BOOL_FIELD("sensitive", TransferOrder, sensitive)},
    {BOOL_FIELD("executable", TransferOrder, executable)},
    {0},
};
static const Shape order_shape = {sizeof(TransferOrder), order_fields};

typedef struct {
    Transfers *transfers;
    Arena *arena;
    bool in_doubt; /* an upload may have been stored, whatever its call returned */
    Frame ask;     /* its descriptor is a socket for the rest of this transfer */
} TransferRequest;

static Result frame_expect(const TransferRequest *request, uint32_t type, Frame *frame) {
    Result heard = frame_receive(request->transfers->loop, request->arena, request->ask.fd, REQUEST_MAX,
                                 PEER_SILENCE_MS, frame);
    if (failed(heard) || frame->type != type || frame->has_fd != (type == TRANSFER_FILE))
        return fail(REASON_INVALID_REQUEST, "the transfer was broken off");
    return ok();
}

/* A pipe also ends when its writer fails, so nothing is kept until the sender calls it whole. */
static Result upload_observe(const Transfer *upload, bool at_end) {
    const TransferRequest *request = upload->context;
    Frame whole;
    if (at_end)
        return frame_expect(request, TRANSFER_WHOLE, &whole);
    while (!request->transfers->job->stop.cancelled)
        if (stream_ready(request->transfers->loop, upload->fd, STOP_CHECK_MS))
            return ok();
    return fail(REASON_CANCELLED, "the runner was stopped");
}

static Result folder_move(TransferRequest *request, HeldRun *run, const TransferOrder *order, int fd,
                          Json **reply) {
    *reply = json_new_object(request->arena);
    if (order->action == ACTION_DOWNLOAD)
        return order->path || order->artifact ? fail(REASON_INVALID_REQUEST, "a folder takes all of output/")
                                              : outputs_deliver(run, fd);
    const char *folder = NULL;
    Uploads entries;
    TRY(link_read(request->arena, AT_FDCWD, text_format(request->arena, "/proc/self/fd/%d", fd), &folder));
    TRY(inputs_find_in(request->arena, folder, order->path ? order->path : "", order->sensitive, &entries));
    request->in_doubt = true;
    return inputs_upload(run, entries);
}

static Result upload(TransferRequest *request, HeldRun *run, const TransferOrder *order, int fd,
                     const FileVersion *source, Json **reply) {
    const char *path =
        path_with_query(request->arena, order->path ? "/files" : "/artifacts", "path", order->path);
    path =
        path_with_query(request->arena, path, "executable", order->executable && order->path ? "true" : NULL);
    path = path_with_query(request->arena, path, "redactionLevel", order->sensitive ? "sensitive" : NULL);
    if (order->path && source->present) {
        int64_t mode = source->mode | (order->executable ? (source->mode & 0444) >> 2 : 0);
        path = path_with_query(request->arena, path, "mode", text_format(request->arena, "%" PRId64, mode));
        path = path_with_query(request->arena, path, "modifiedAt", time_ns_text(source->modified_ns).text);
    }
    Transfer transfer = {fd, .observe = upload_observe, .context = request};
    /* A file can be sent again after an outage, and its end is its end. */
    if (lseek(fd, 0, SEEK_CUR) >= 0)
        transfer.observe = NULL;
    return run_call(
        run, request->arena,
        (RemoteCall){order->path ? "PUT" : "POST", path, .upload = &transfer, .in_doubt = &request->in_doubt},
        reply);
}

static Result download(TransferRequest *request, HeldRun *run, const TransferOrder *order, int fd,
                       Json **reply) {
    if (!order->path == !order->artifact)
        return fail(REASON_INVALID_REQUEST, "a download takes one of path and artifact");
    Output output = {0};
    if (order->path) {
        TRY(output_find(run, request->arena, order->path, &output));
        TRY(output_fetch(run, &output, fd));
    } else {
        Transfer transfer = {fd, 0, hasher_new()};
        TRY(run_fetch_artifact(run, order->artifact, &transfer));
        output.version = (FileVersion){.hash = hasher_finish(&transfer.hasher), .size = transfer.done};
    }
    *reply = json_new_object(request->arena);
    json_set_int(*reply, "size", output.version.size);
    json_set_hash(*reply, "contentHash", output.version.hash);
    if (order->path) {
        json_set_int(*reply, "mode", output.version.mode);
        json_set_int(*reply, "modifiedNs", output.version.modified_ns);
    }
    return ok();
}

static Result carry_out(TransferRequest *request, Json **reply) {
    TransferOrder order;
    Frame file = {0};
    TRY(shape_parse(request->arena, &order_shape, request->ask.parts[0], &order));
    if (order.action != ACTION_SHOW)
        TRY(frame_expect(request, TRANSFER_FILE, &file));
    struct stat status;
    FileVersion local =
        file.has_fd && fstat(file.fd, &status) == 0 ? version_of_status(&status) : (FileVersion){0};
    RunChain *chain = &request->transfers->job->chain;
    HeldRun *run = chain_enter(chain);
    Result done = version_is(&local, ENTRY_FOLDER) ? folder_move(request, run, &order, file.fd, reply)
                  : order.action == ACTION_UPLOAD  ? upload(request, run, &order, file.fd, &local, reply)
                  : order.action == ACTION_DOWNLOAD
                      ? download(request, run, &order, file.fd, reply)
                      : run_call(run, request->arena, (RemoteCall){"GET", ""}, reply);
    chain_leave(chain);
    return done;
}

static void answer(void *context) {
    TransferRequest *request = context;
    AUTO_ARENA Arena *arena = request->arena;
    Json *reply = json_new_object(arena), *result = NULL;
    Result done = fcntl(request->ask.fd, F_SETFL, O_NONBLOCK) < 0 ? fail_errno("the transfer's socket")
                                                                  : carry_out(request, &result);
    if (failed(done)) {
        bool pending = request->in_doubt && remote_failure_is_transient(done);
        json_set_text(reply, "status",
                      pending                            ? "pending"
                      : reason_status(done.reason) < 500 ? "denied"
                                                         : "failed");
        json_set_text(reply, "reason", reason_name(done.reason));
        json_set_text(reply, "message", done.message);
    } else {
        json_set_text(reply, "status", "ok");
        json_set(reply, "result", result);
    }
    Frame frame = {TRANSFER_REPLY, {json_compact(arena, reply)}};
    ignore(frame_send(request->transfers->loop, request->ask.fd, &frame,
                      PEER_SILENCE_MS)); /* the asker has left */
}

static void listen_for_asks(void *context) {
    Transfers *transfers = context;
    for (;;) {
        Arena *arena = arena_new();
        TransferRequest *request = NEW(arena, TransferRequest);
        *request = (TransferRequest){transfers, arena};
        Result heard =
            frame_receive(transfers->loop, arena, transfers->socket, REQUEST_MAX, FOREVER, &request->ask);
        if (failed(heard) || request->ask.type != TRANSFER_ASK || !request->ask.has_fd) {
            if (heard.reason != REASON_CONNECTION_RESET)
                notice("--transfer-fd: that was no request, so the socket is closed");
            shutdown(transfers->socket, SHUT_RDWR);
            arena_free(arena);
            return;
        }
        task_group_spawn(transfers->loop, &transfers->tasks, answer, request);
    }
}

static int socket_option(int fd, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) < 0 ? -1 : value;
}

Result transfers_check(int64_t fd) {
    if (fd <= STDERR_FILENO || fd > INT32_MAX || socket_option((int)fd, SO_DOMAIN) != AF_UNIX ||
        socket_option((int)fd, SO_TYPE) != SOCK_STREAM || fcntl((int)fd, F_SETFL, O_NONBLOCK) < 0)
        return fail(REASON_USAGE,
                    "--transfer-fd %" PRId64 " is not an inherited Unix stream socket of its own", fd);
    return ok();
}

Transfers *transfers_start(RunnerJob *job, int socket) {
    Transfers *transfers = NEW(job->program->arena, Transfers);
    *transfers = (Transfers){job, job->program->loop, socket};
    task_group_spawn(transfers->loop, &transfers->tasks, listen_for_asks, transfers);
    return transfers;
}

void transfers_finish(Transfers *transfers) {
    if (!transfers)
        return;
    shutdown(transfers->socket, SHUT_RDWR);
    task_group_wait(transfers->loop, &transfers->tasks);
}
