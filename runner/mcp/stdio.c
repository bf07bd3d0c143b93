/* MCP on the standard streams: one message a line, each answered in a task of its own. */
#include "runner/mcp/server.h"

#include <signal.h>
#include <unistd.h>

enum { EXCHANGES_MAX = 2048 };

typedef struct {
    McpServer *server;
    Semaphore writing;
} Stdio;

static void send_message(McpExchange *exchange, const Json *message) {
    Stdio *stdio = exchange->transport;
    AUTO_ARENA Arena *arena = arena_new();
    semaphore_enter(stdio->server->loop, &stdio->writing, 1);
    if (failed(stream_write(stdio->server->loop, STDOUT_FILENO, json_line(arena, message))))
        job_stop(stdio->server->job, SIGPIPE);
    semaphore_leave(&stdio->writing);
}

static bool client_gone(McpExchange *exchange) {
    (void)exchange;
    return stream_has_no_reader(STDOUT_FILENO);
}

static void answer(void *context, Arena *arena, Line line, size_t number) {
    (void)number;
    Stdio *stdio = context;
    McpExchange exchange = {.server = stdio->server,
                            .arena = arena,
                            .scope = "stdio",
                            .notify = send_message,
                            .transport = stdio,
                            .unreachable = client_gone};
    Json *response =
        line.oversized
            ? rpc_error(&exchange, RPC_INVALID_REQUEST,
                        text_format(arena, "a message may be at most %zu MiB", MCP_MESSAGE_MAX / (size_t)MIB))
            : mcp_answer(&exchange, line.text);
    if (response)
        send_message(&exchange, response);
}

Result mcp_serve_stdio(McpServer *server) {
    return job_read_lines(server->job, MCP_MESSAGE_MAX, EXCHANGES_MAX, answer, &(Stdio){.server = server});
}
