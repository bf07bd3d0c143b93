#include "sandbox/shell/server.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROBE_PATIENCE_MS = 2000,   /* from when the server has read the probe */
    STOPPED_PATIENCE_MS = 5000, /* the supervisor's is twice as long */
    LISTINGS_MAX = 8,
    JUNK_SHOWN_MAX = 60,
    READ_SIZE = 64 * 1024,
};

/* One step's use of the server. */
typedef struct {
    Server *server;
    Processes *processes;
    ServerAnswer answer;
    int64_t deadline; /* once the supervisor has said to stop */
    bool stopped;
    bool broken;      /* the server cannot be spoken to again */
    bool probing;     /* the last message sent was the probe */
    int64_t given_up; /* the id of a probe that met silence */
    bool spoke_late;  /* and was answered after all */
    int64_t call_id;
    int64_t progress_bytes;
} Talk;

/* The process. */

static Result start(Talk *talk) {
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    bool made = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
    AUTO_CLOSE int their_input = input[0], our_input = input[1], our_output = output[0],
                   their_output = output[1];
    if (!made)
        return fail_errno("pipe");
    TRY(fd_set_nonblocking(our_input));
    TRY(fd_set_nonblocking(our_output));
    ShellProcess *process = NULL;
    TRY(processes_start(talk->processes, INTERPRETER_ID, (ProgramFiles){their_input, their_output, -1, -1},
                        &process));
    if (process->pid)
        process->input = fd_take(&our_input);
    Server *server = talk->server;
    *server = (Server){.process = process,
                       .output = fd_take(&our_output),
                       .unread = buffer_new(SERVER_MESSAGE_MAX + READ_SIZE + 1),
                       .lost_one = server->lost_one};
    return ok();
}

static Result take_stop(Talk *talk) {
    Shell *shell = talk->processes->shell;
    talk->stopped = true; /* within a step, the only message is SHELL_STOP */
    Result taken = shell_take_message(shell, shell->arena, &(ShellMessageType){0});
    return failed(taken) ? taken : fail_plainly(REASON_CANCELLED);
}

static void end(Talk *talk) {
    Server *server = talk->server;
    kill(-1, SIGKILL);
    while (processes_await(talk->processes, server->process, NO_FD, NO_DEADLINE) == AWAITED_MESSAGE &&
           take_stop(talk).reason == REASON_CANCELLED)
        continue;
    fd_close(&server->output);
    buffer_free(&server->unread);
    arena_free(server->list_arena);
    *server = (Server){.lost_one = server->lost_one || server->open};
    talk->broken = false;
}

static Result lost(Talk *talk) {
    const ShellProcess *process = talk->server->process;
    talk->broken = true;
    /* It is ending, most likely, and its status will say how. */
    if (processes_await(talk->processes, process, NO_FD, monotonic_ms() + STOPPED_PATIENCE_MS) != AWAITED_END)
        return fail(REASON_SERVER_ENDED, "It closed its stdin or stdout.");
    return WIFSIGNALED(process->status)
               ? fail(REASON_SERVER_ENDED, "It was ended by signal %d.", WTERMSIG(process->status))
               : fail(REASON_SERVER_ENDED, "It exited with code %d.", WEXITSTATUS(process->status));
}

/* Lines. */

static Result send_line(Talk *talk, Bytes text) {
    AUTO_BUFFER Buffer line = buffer_new(BUFFER_ROOMY);
    buffer_append(&line, text);
    buffer_append_byte(&line, '\n');
    Result written = process_write(talk->server->process, buffer_bytes(&line), false);
    if (written.reason != REASON_QUOTA_EXCEEDED)
        return failed(written) ? lost(talk) : ok();
    talk->broken = true;
    return fail(REASON_SERVER_ENDED, "It has stopped reading its stdin.");
}

/* *size, which counts the line's end, is 0 if the deadline came first. What is there already is read even
 * then. */
static Result await_line(Talk *talk, int64_t deadline, size_t *size) {
    Server *server = talk->server;
    Buffer *unread = &server->unread;
    for (*size = 0;;) {
        const char *data = buffer_bytes(unread).data;
        const char *line_end = memchr(data + server->searched, '\n', unread->size - server->searched);
        server->searched = line_end ? 0 : unread->size;
        if (line_end) {
            *size = (size_t)(line_end - data) + 1;
            return ok();
        }
        if (unread->size > SERVER_MESSAGE_MAX) {
            talk->broken = true;
            return fail(REASON_INVALID_REPLY, "It wrote a message of more than %zu MiB.",
                        (size_t)(SERVER_MESSAGE_MAX / MIB));
        }
        /* First, so that a server that never pauses can still be stopped. */
        struct pollfd output = {.fd = server->output, .events = POLLIN};
        if (poll(&(struct pollfd){.fd = SHELL_CONTROL_FD, .events = POLLIN}, 1, 0) > 0)
            return take_stop(talk);
        if (monotonic_ms() >= talk->deadline)
            return fail_plainly(REASON_TIMEOUT);
        ssize_t got = read(server->output, buffer_reserve(unread, READ_SIZE), READ_SIZE);
        if (got > 0)
            buffer_advance(unread, (size_t)got);
        else if (got == 0 || errno != EAGAIN || !server->process->pid)
            return lost(talk);
        else if (monotonic_ms() >= deadline)
            return ok();
        else
            processes_await(talk->processes, server->process, output,
                            deadline < talk->deadline ? deadline : talk->deadline);
    }
}

/* Messages. */

static Result take_unasked(Talk *talk, const McpIncoming *incoming) {
    Server *server = talk->server;
    bool reply = incoming->kind == INCOMING_RESULT || incoming->kind == INCOMING_ERROR;
    if (incoming->kind == INCOMING_REQUEST)
        return send_line(talk, incoming->answer);
    server->list_changed |= incoming->kind == INCOMING_LIST_CHANGED;
    talk->spoke_late |= reply && incoming->id && incoming->id == talk->given_up;
    if (reply && incoming->id == server->subscription)
        server->subscription = 0;
    if (incoming->kind == INCOMING_PROGRESS && incoming->id && incoming->id == talk->call_id) {
        talk->progress_bytes += (int64_t)strlen(incoming->text);
        if (talk->progress_bytes <= SERVER_PROGRESS_MAX)
            ignore(fd_write_all(STDOUT_FILENO, bytes_of(incoming->text)));
    }
    return ok();
}

/* Deals with messages until the reply to `id`, which may be 0 for none, or until the deadline. */
static Result listen_for(Talk *talk, Arena *arena, int64_t id, int64_t deadline, McpIncoming *reply) {
    Buffer *unread = &talk->server->unread;
    for (;;) {
        size_t size = 0;
        TRY(await_line(talk, deadline, &size));
        if (size == 0)
            return ok();
        AUTO_ARENA Arena *scratch = arena_new();
        Bytes line = bytes_copy(scratch, bytes_trim(bytes_slice(buffer_bytes(unread), 0, size)));
        buffer_consume(unread, size);
        McpIncoming incoming = {0};
        if (line.size && failed(mcp_incoming_read(scratch, line, &incoming))) {
            talk->broken = true;
            /* As its log, which the gateway redacts. */
            ignore(fd_write_all(
                STDERR_FILENO,
                bytes_of(text_format(scratch, "capgate: on stdout: %s\n",
                                     text_printable(scratch, bytes_slice(line, 0, JUNK_SHOWN_MAX))))));
            return fail(REASON_INVALID_REPLY,
                        "It wrote something other than JSON-RPC on its stdout; it must log to stderr.");
        }
        if (id && mcp_incoming_answers(&incoming, id)) {
            *reply = incoming;
            arena_adopt(arena, scratch);
            scratch = NULL;
            return ok();
        }
        TRY(take_unasked(talk, &incoming));
    }
}

/* A server that is slow to start is not taken for one that ignores the probe. */
static Result listen_after_probe(Talk *talk, Arena *arena, int64_t id, McpIncoming *reply) {
    for (int unread = 1; unread > 0 && reply->kind == INCOMING_IGNORED;) {
        if (ioctl(talk->server->process->input, FIONREAD, &unread) < 0)
            unread = 0;
        int64_t wait_ms = unread > 0 ? PROBE_PATIENCE_MS / 10 : PROBE_PATIENCE_MS;
        TRY(listen_for(talk, arena, id, monotonic_ms() + wait_ms, reply));
    }
    talk->given_up = reply->kind == INCOMING_IGNORED ? id : 0;
    return ok();
}

static Result exchange(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply) {
    Talk *talk = context;
    talk->probing = outgoing->purpose == OUTGOING_PROBE;
    TRY(send_line(talk, outgoing->text));
    if (!outgoing->id)
        return ok();
    *reply = (McpIncoming){0};
    if (talk->probing)
        return listen_after_probe(talk, arena, outgoing->id, reply);
    if (outgoing->purpose == OUTGOING_CALL) {
        talk->answer.sent = true;
        talk->call_id = outgoing->id;
    }
    TRY(listen_for(talk, arena, outgoing->id, NO_DEADLINE, reply));
    if (outgoing->purpose == OUTGOING_CALL)
        talk->answer.code = reply->code;
    return ok();
}

/* The conversation. */

static Result subscribe(Talk *talk, Arena *arena) {
    Server *server = talk->server;
    server->subscription = ++server->peer.last_id;
    return send_line(
        talk, bytes_of(text_format(arena,
                                   "{\"jsonrpc\":\"2.0\",\"id\":%lld,\"method\":\"subscriptions/listen\","
                                   "\"params\":{\"notifications\":{\"toolsListChanged\":true},\"_meta\":{"
                                   "\"io.modelcontextprotocol/protocolVersion\":\"" MCP_REVISION "\","
                                   "\"io.modelcontextprotocol/clientCapabilities\":{}}}}",
                                   (long long)server->subscription)));
}

static Result start_and_greet(Talk *talk, Arena *arena, const char *revision) {
    McpPeer *peer = &talk->server->peer;
    TRY(start(talk));
    *peer = (McpPeer){.exchange = exchange, .context = talk, .revision = revision};
    Result opened = mcp_peer_open(arena, peer);
    if (succeeded(opened) || !talk->spoke_late || talk->broken || talk->stopped)
        return opened;
    peer->revision = NULL;
    return mcp_peer_open(arena, peer);
}

static Result open_server(Talk *talk, Arena *arena) {
    Server *server = talk->server;
    Result opened = start_and_greet(talk, arena, NULL);
    /* Some old servers end at any request that comes before `initialize`. */
    if (opened.reason == REASON_SERVER_ENDED && talk->probing && !talk->stopped) {
        end(talk);
        opened = start_and_greet(talk, arena, MCP_SESSION_REVISION);
    }
    TRY(in_context(opened, "It did not start"));
    server->open = true;
    talk->answer.restarted = server->lost_one;
    server->lost_one = false;
    return mcp_peer_is_stateless(&server->peer) ? subscribe(talk, arena) : ok();
}

static Result list_tools(Server *server) {
    arena_free(server->list_arena);
    server->list_arena = NULL;
    server->list_changed = false;
    AUTO_ARENA Arena *arena = arena_new();
    TRY(mcp_peer_list(arena, &server->peer, &server->list));
    server->listed_at = monotonic_ms();
    server->list_arena = arena;
    arena = NULL;
    return ok();
}

static Result refresh_list(Server *server) {
    bool untold = mcp_peer_is_stateless(&server->peer) && !server->subscription;
    server->list_changed |= untold && monotonic_ms() - server->listed_at >= server->list.ttl_ms;
    for (int listings = 0; !server->list_arena || server->list_changed; listings++) {
        if (listings == LISTINGS_MAX)
            return fail(REASON_TOOL_CHANGED, "Its tools changed each of the %d times that they were listed.",
                        LISTINGS_MAX);
        TRY(list_tools(server));
    }
    return ok();
}

static Bytes listing_of(Arena *arena, const McpToolList *list) {
    Json *listing = json_new_object(arena), *tools = json_set_array(listing, "tools");
    for (size_t i = 0; i < list->tools.count; i++)
        json_append(tools, list->tools.items[i].listed);
    return json_compact(arena, listing);
}

static Result converse(Talk *talk, Arena *arena) {
    Server *server = talk->server;
    Json *given = NULL;
    ServerCall call;
    TRY(json_parse_shallow(arena, talk->processes->shell->op.input, 1, &given));
    TRY(shape_decode(arena, &server_call_shape, given, &call));
    server->peer.context = talk;
    /* What it has said since the last step may be that its tools changed, or it may have ended. */
    Result heard = server->process ? listen_for(talk, arena, 0, 0, &(McpIncoming){0}) : ok();
    if (talk->stopped)
        return heard;
    if (failed(heard))
        end(talk);
    if (!server->process)
        TRY(open_server(talk, arena));
    TRY(refresh_list(server));
    if (!call.tool) {
        talk->answer.result = listing_of(arena, &server->list);
        return ok();
    }
    TRY(mcp_check_pin(&server->list, call.tool, call.pinned));
    return mcp_peer_call(arena, &server->peer, call.tool, call.arguments, &talk->answer.result,
                         &talk->answer.answered);
}

/* Gives the call up, and finds out whether the server still answers. */
static Result recover(Talk *talk, Arena *arena) {
    int64_t call_id = talk->call_id;
    talk->call_id = 0;
    talk->deadline = monotonic_ms() + STOPPED_PATIENCE_MS;
    if (call_id)
        TRY(send_line(talk, mcp_cancellation(arena, &talk->server->peer, call_id).text));
    return list_tools(talk->server);
}

Result server_call(Server *server, Processes *processes, int *answer) {
    AUTO_ARENA Arena *arena = arena_new();
    Talk talk = {.server = server, .processes = processes, .deadline = NO_DEADLINE};
    Result outcome = converse(&talk, arena);
    bool sound = server->open && !talk.broken && (!talk.stopped || succeeded(recover(&talk, arena)));
    talk.answer.ended = server->open && !sound;
    if (server->process && !sound)
        end(&talk);
    if (failed(outcome))
        talk.answer.result = (Bytes){0};
    Bytes text = server_answer_write(arena, &talk.answer);
    TRY(content_in_memory(&text, 1, answer));
    return outcome;
}
