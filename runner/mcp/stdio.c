/* MCP on the standard streams: one message a line, each answered in a task of its own. */
#include "runner/mcp/server.h"

#include <signal.h>
#include <unistd.h>

/* Room for the largest op, and the words around it. */
#define MESSAGE_MAX (JSON_BODY_MAX + (size_t)MIB)
enum { EXCHANGES_MAX = 2048 };

typedef struct {
    McpServer *server;
    TaskGroup exchanges;
    Semaphore writing;
    Semaphore open;
} Stdio;

typedef struct {
    Exchange exchange;
    Line line;
} Incoming;

static void send_message(Exchange *exchange, const Json *message) {
    Stdio *stdio = exchange->transport;
    AUTO_ARENA Arena *arena = arena_new();
    semaphore_enter(stdio->server->loop, &stdio->writing, 1);
    if (failed(stream_write(stdio->server->loop, STDOUT_FILENO, json_line(arena, message))))
        job_stop(stdio->server->job, SIGPIPE);
    semaphore_leave(&stdio->writing);
}

static bool client_gone(Exchange *exchange) {
    (void)exchange;
    return stream_has_no_reader(STDOUT_FILENO);
}

static void answer(void *context) {
    Incoming *incoming = context;
    Exchange *exchange = &incoming->exchange;
    Stdio *stdio = exchange->transport;
    AUTO_ARENA Arena *arena = exchange->arena;
    Json *response =
        incoming->line.oversized
            ? rpc_error(exchange, RPC_INVALID_REQUEST,
                        text_format(arena, "a message may be at most %zu MiB", MESSAGE_MAX / (size_t)MIB))
            : mcp_answer(exchange, incoming->line.text);
    if (response)
        send_message(exchange, response);
    semaphore_leave(&stdio->open);
}

static Result read_all(Stdio *stdio, LineReader *reader) {
    for (;;) {
        semaphore_enter(stdio->server->loop, &stdio->open, EXCHANGES_MAX);
        Line line;
        TRY(line_read(reader, &line));
        if (!line.text.data)
            return ok();
        Arena *arena = arena_new();
        Incoming *incoming = NEW(arena, Incoming);
        *incoming = (Incoming){{stdio->server, arena, "stdio", .notify = send_message, .transport = stdio,
                                .unreachable = client_gone},
                               {bytes_copy(arena, line.text), line.oversized}};

        task_group_spawn(stdio->server->loop, &stdio->exchanges, answer, incoming);
    }
}

Result mcp_serve_stdio(McpServer *server) {
    Stdio stdio = {server};
    LineReader reader = line_reader_new(server->loop, STDIN_FILENO, MESSAGE_MAX);
    server->job->input = &reader;
    Result read = server->job->stop.cancelled ? ok() : read_all(&stdio, &reader);
    server->job->input = NULL;
    line_reader_free(&reader);
    task_group_wait(server->loop, &stdio.exchanges);
    return read;
}
