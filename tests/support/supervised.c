#include "tests/support/supervised.h"

#include "sandbox/shell/content.h"
#include "tests/support/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE_MS (5 * MINUTE_MS)

static Supervised *last_started;

static const char *log_of(const Supervised *rig) {
    return read_file(format("%s/log", rig->folder));
}

static Result supervised_connect(const Supervised *rig, int *socket) {
    cr_assert(!rig->connects_as_nobody || seteuid(NOBODY) == 0);
    Result connected = frame_connect(test_loop(), format("%s/socket", rig->folder), socket);
    cr_assert(!rig->connects_as_nobody || seteuid(0) == 0);
    return connected;
}

static bool answers(Supervised *rig) {
    cr_assert(!child_wait(test_loop(), &rig->child, 0), "the supervisor ended: %s", log_of(rig));
    AUTO_CLOSE int socket = -1;
    Frame frame = {.type = FRAME_HELLO};
    return succeeded(supervised_connect(rig, &socket)) &&
           succeeded(frame_send(test_loop(), socket, &frame, PATIENCE_MS)) &&
           succeeded(frame_receive(test_loop(), test_arena(), socket, MIB, PATIENCE_MS, &frame)) &&
           succeeded(shape_parse(test_arena(), &supervisor_hello_shape, frame.parts[0], &rig->hello));
}

static bool anyone_reaches(const char *path) {
    struct stat status;
    for (; !text_equal(path, "/"); path = path_directory(test_arena(), path))
        if (stat(path, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    return true;
}

/* Where nobody cannot reach the build, it runs copies. */
static const char *reachable_program(const Supervised *rig, const char *name) {
    const char *built = build_path(format("cmd/%s", name)), *copy = format("%s/%s", rig->folder, name);
    if (!rig->unprivileged || anyone_reaches(built))
        return built;
    Bytes program;
    assert_ok(file_read(test_arena(), built, GIB, &program));
    assert_ok(file_replace(copy, program, 0755));
    return copy;
}

static void launch(Supervised *rig) {
    reachable_program(rig, "capgate-archive");
    reachable_program(rig, "capgate-egress");
    reachable_program(rig, "capgate-shell");
    Texts usual = TEXTS(reachable_program(rig, "capgate-supervisor"), "--socket", "socket", "--state-dir",
                        "state", "--grant-key", "grant.pub");
    Texts argv = texts_then(usual, rig->flags);
    AUTO_CLOSE int log = open(format("%s/log", rig->folder), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    ChildPlan plan = {
        .argv = argv,
        .environment = TEXTS("SUPERVISOR_SECRET=hunter2"),
        .inherit_environment = true,
        .directory = rig->folder,
        .fds = (ChildFd[]){{log, STDERR_FILENO}, {log, 9}},
        .fd_count = 2,
        .change_user = rig->unprivileged,
        .uid = NOBODY,
        .gid = NOBODY,
        .parent_death_signal = SIGTERM,
    };
    assert_ok(child_start(&plan, &rig->child));
    assert_eventually(answers(rig));
}

Supervised *supervised_start(Texts flags, bool unprivileged) {
    Arena *arena = test_arena();
    Supervised *rig = last_started = NEW(arena, Supervised);
    *rig = (Supervised){
        .folder = scratch_folder(),
        .flags = texts_copy(arena, flags),
        .unprivileged = unprivileged && geteuid() == 0,
        .connects_as_nobody = unprivileged && geteuid() == 0,
        .key = signing_key_generate(arena),
        .grant = {.org = "acme",
                  .run_id = "run_1",
                  .attempt = 1,
                  .environment = ENVIRONMENT_DEVELOPMENT,
                  .manifest_hash = hash_of(BYTES("manifest")),
                  .mode = SANDBOX_WORKSPACE_WRITE,
                  .allowed_executables =
                      texts_copy(arena, TEXTS("/usr/bin/python3", "/usr/bin/true", "/usr/bin/cat")),
                  .limits = limits_default(arena),
                  .timeout_ms = PATIENCE_MS,
                  .max_output_bytes = MIB,
                  .stdio_max_bytes = GRANT_STDIO_MAX_BYTES},
        .files = map_new_in(arena),
        .blobs = map_new_in(arena),
        .unsent = map_new_in(arena),
        .sent = workspace_empty_hash(),
    };
    write_file(rig->folder, "grant.pub", public_key_pem(arena, rig->key.public_key));
    if (rig->unprivileged)
        cr_assert(chown(rig->folder, NOBODY, NOBODY) == 0);
    launch(rig);
    return rig;
}

void supervised_restart(Supervised *rig, int signal) {
    child_stop(test_loop(), &rig->child, signal, PATIENCE_MS);
    launch(rig);
}

void supervised_finish(void) {
    Supervised *rig = last_started;
    if (!rig || !rig->child.pid)
        return;
    child_stop(test_loop(), &rig->child, SIGTERM, PATIENCE_MS);
    cr_assert(rig->child.exit_code == 0 && !mentions(log_of(rig), "cleaned up"), "%s", log_of(rig));
    cr_assert(!file_exists(format("%s/state/work", rig->folder)));
}

void supervised_drop_run(Supervised *rig) {
    AUTO_CLOSE int socket = -1;
    Frame frame = {FRAME_DROP_RUN, {bytes_of(rig->grant.org), bytes_of(rig->grant.run_id)}};
    assert_ok(supervised_connect(rig, &socket));
    assert_ok(frame_send(test_loop(), socket, &frame, PATIENCE_MS));
    assert_ok(frame_receive(test_loop(), test_arena(), socket, KIB, PATIENCE_MS, &frame));
    assert_fails(frame_receive(test_loop(), test_arena(), socket, KIB, PATIENCE_MS, &frame),
                 REASON_CONNECTION_RESET, "");
    rig->sent = workspace_empty_hash();
}

static void change(Supervised *rig, WorkspaceEntry entry, Bytes content) {
    WorkspaceEntry *copy = NEW(test_arena(), WorkspaceEntry);
    *copy = entry;
    Bytes path = bytes_of(entry.path);
    const WorkspaceEntry *old =
        entry.deleted ? map_remove(rig->files, path) : map_put(rig->files, path, copy);
    if (old)
        workspace_sum_remove(&rig->sum, old);
    map_put(rig->unsent, path, copy);
    if (entry.deleted)
        return;
    workspace_sum_add(&rig->sum, copy);
    Bytes *blob = NEW(test_arena(), Bytes);
    *blob = content;
    map_put(rig->blobs, hash_bytes(&entry.content_hash), blob);
}

void supervised_put(Supervised *rig, const char *path, Bytes content) {
    change(rig,
           (WorkspaceEntry){path, hash_of(content), (int64_t)content.size, WORKSPACE_MODE_FILE,
                            .modified_ns = WORKSPACE_UNDATED},
           content);
}

void supervised_change(Supervised *rig, WorkspaceEntry entry) {
    change(rig, entry, (Bytes){0});
}

const WorkspaceEntry *supervised_entry(const Supervised *rig, const char *path) {
    return map_get(rig->files, bytes_of(path));
}

const char *supervised_file(const Supervised *rig, const char *path) {
    const WorkspaceEntry *entry = supervised_entry(rig, path);
    return entry ? ((const Bytes *)map_get(rig->blobs, hash_bytes(&entry->content_hash)))->data : NULL;
}

const char *supervised_paths(const Supervised *rig) {
    Texts paths = {0};
    for (MapCursor at = {0}; map_next(rig->files, &at);)
        if (((const WorkspaceEntry *)at.value)->kind != ENTRY_FOLDER)
            PUSH(test_arena(), &paths, ((const WorkspaceEntry *)at.value)->path);
    texts_sort(paths);
    return texts_join(test_arena(), paths, " ");
}

Exchange *exchange_prepare(Supervised *rig, const Json *written) {
    Arena *arena = test_arena();
    Op op;
    assert_ok(op_decode(arena, written, &op));
    WorkspaceDelta changes = {0};
    bool from_empty = hash_equal(rig->sent, workspace_empty_hash());
    for (MapCursor at = {0}; map_next(from_empty ? rig->files : rig->unsent, &at);)
        PUSH(arena, &changes, *(const WorkspaceEntry *)at.value);
    Bytes request = op_request(arena, &op), delta = workspace_delta_write(arena, changes);

    Exchange *exchange = NEW(arena, Exchange);
    *exchange = (Exchange){rig,           rig->grant,     .socket = -1,
                           .session = -1, .terminal = -1, .live = {BYTES(""), BYTES("")}};
    Grant *grant = &exchange->grant;
    grant->op = op.kind;
    grant->op_id = grant->nonce = new_id(arena, "op");
    grant->request_hash = hash_of(request);
    grant->delta_hash = hash_of(delta);
    grant->base_hash = rig->sent;
    grant->workspace_hash = rig->sent = workspace_sum_hash(&rig->sum);
    grant->start_id = grant->start_id ? grant->start_id : rig->hello.start_id;
    grant->expires_at = grant->expires_at ? grant->expires_at : wall_ms() + GRANT_LIFETIME_MS;
    rig->unsent = map_new_in(arena);
    exchange->frame = (Frame){FRAME_RUN, {grant_seal(arena, &rig->key, grant), request, delta}};
    return exchange;
}

void exchange_send(Exchange *exchange) {
    assert_ok(supervised_connect(exchange->rig, &exchange->socket));
    assert_ok(frame_send(test_loop(), exchange->socket, &exchange->frame, PATIENCE_MS));
}

static void send_file(const Exchange *exchange, FrameType type, const Frame *question) {
    Supervised *rig = exchange->rig;
    AUTO_CLOSE int file = type == FRAME_IMAGE ? open(rig->image, O_RDONLY | O_CLOEXEC) : -1;
    if (type == FRAME_BLOBS)
        assert_ok(content_in_memory(NULL, 0, &file));
    for (size_t at = 0; at < question->parts[0].size; at += sizeof(BlobNeed), rig->blobs_asked++) {
        const Bytes *blob = map_get(rig->blobs, bytes_slice(question->parts[0], at, HASH_SIZE));
        cr_assert(blob, "the supervisor asked for a blob that the run does not have");
        assert_ok(content_write(file, *blob));
    }
    assert_ok(
        frame_send(test_loop(), exchange->socket, &(Frame){type, .has_fd = true, .fd = file}, PATIENCE_MS));
}

/* False for a frame that ends the op. */
static bool serve_one(Exchange *exchange, Arena *arena, Frame *frame) {
    Result received =
        frame_receive(test_loop(), arena, exchange->socket, SUPERVISION_FRAME_MAX, PATIENCE_MS, frame);
    cr_assert(succeeded(received), "%s\n%s", received.message, log_of(exchange->rig));
    if (frame->type == FRAME_OUTPUT) {
        cr_assert(utf8_valid(frame->parts[1]), "live output was cut inside a character");
        Bytes *live = &exchange->live[bytes_is(frame->parts[0], "stderr")];
        *live = bytes_of(format("%s%s", live->data, frame->parts[1].data));
    } else if (frame->type == FRAME_SESSION) {
        exchange->session = fcntl(frame->fd, F_DUPFD_CLOEXEC, 0);
    } else if (frame->type == FRAME_TERMINAL) {
        exchange->terminal = fcntl(frame->fd, F_DUPFD_CLOEXEC, 0);
    } else if (frame->type == FRAME_NEED_BLOBS || frame->type == FRAME_NEED_IMAGE) {
        send_file(exchange, frame->type == FRAME_NEED_BLOBS ? FRAME_BLOBS : FRAME_IMAGE, frame);
    }
    return frame->type < FRAME_REPORT || frame->type > FRAME_NEED_WORKSPACE;
}

void exchange_await_output(Exchange *exchange, const char *text) {
    Frame frame;
    while (!mentions(exchange->live[0].data, text))
        cr_assert(serve_one(exchange, test_arena(), &frame), "it ended without \"%s\": %s", text,
                  frame.parts[1].data);
}

static Bytes unpack(int pack, int64_t *offset, int64_t size, Hash hash) {
    Bytes content;
    assert_ok(content_read(test_arena(), pack, *offset, (size_t)size, &content));
    cr_assert(hash_equal(hash_of(content), hash), "the pack does not match the outputs");
    *offset += size;
    return content;
}

static void merge(Supervised *rig, int pack, Served *served) {
    int64_t offset = 0;
    for (size_t i = 0; i < served->outputs.changes.count; i++) {
        WorkspaceEntry entry = served->outputs.changes.items[i];
        change(rig, entry,
               workspace_entry_has_content(&entry) ? unpack(pack, &offset, entry.size, entry.content_hash)
                                                   : (Bytes){0});
    }
    for (size_t i = 0; i < served->outputs.unfinished.count; i++)
        unpack(pack, &offset, served->outputs.unfinished.items[i].size,
               served->outputs.unfinished.items[i].content_hash);
    const StreamOutput *streams[] = {served->outputs.standard_output, served->outputs.standard_error};
    for (size_t i = 0; i < COUNT(streams); i++)
        if (streams[i])
            served->streams[i] = unpack(pack, &offset, streams[i]->size, streams[i]->content_hash);
}

Served exchange_finish(Exchange *exchange) {
    AUTO_ARENA Arena *arena = arena_new();
    Frame frame;
    while (serve_one(exchange, arena, &frame))
        continue;
    fd_close(&exchange->socket);
    if (frame.type != FRAME_REPORT)
        return (Served){frame.type,
                        frame.type == FRAME_REFUSED ? refusal_of(&frame) : fail_plainly(REASON_NOT_FOUND)};
    PublicKey key;
    CheckedReport verified;
    assert_ok(public_key_parse(bytes_of(exchange->rig->hello.evidence_key), &key));
    assert_ok(report_check(test_arena(), &(SignedReport){frame.parts[0], frame.parts[1], frame.parts[2]}, key,
                           &exchange->grant, hash_of(exchange->frame.parts[0]), &verified));
    Served served = {FRAME_REPORT, verified.outcome, verified.result,
                     evidence_json(test_arena(), &verified.report.evidence), verified.outputs};
    exchange->rig->cgroup = verified.report.evidence.observed.cgroup;
    merge(exchange->rig, frame.fd, &served);
    return served;
}

Served exchange_await_closing(Exchange *opening) {
    opening->socket = fd_take(&opening->session);
    return exchange_finish(opening);
}

Served supervised_op(Supervised *rig, const Json *op) {
    Exchange *exchange = exchange_prepare(rig, op);
    exchange_send(exchange);
    return exchange_finish(exchange);
}

Json *exec_op(Texts argv) {
    Json *op = json("{'op':'exec_argv','args':{}}");
    json_set(json_get(op, "args"), "argv", json_new_texts(test_arena(), argv));
    return op;
}

const char *supervised_output(Supervised *rig, const Json *op) {
    Served served = supervised_op(rig, op);
    assert_ok(served.outcome);
    assert_json(served.result, "{'exitCode':0}");
    return text_at(served.result, "/stdout");
}
