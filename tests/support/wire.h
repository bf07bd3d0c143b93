/* A host on the test's own loopback, and a session's program that holds a connection to it. */
#pragma once

#include "tests/support/agent.h"

typedef struct {
    int listener;
    int port;
} Host;

/* One connection as the host sees it. */
typedef struct {
    int socket;
    const char *heard;
    bool cut;
} Wire;

Host host_listen(void);
/* Members of a manifest that allows sessions and that host, and `more`. */
const char *host_manifest(Host host, const char *more);
/* The tool `customer`, for the next stack_apply(). */
void write_tool_at(const Stack *stack, Host vendor);
/* Waits for the next connection. */
Wire *host_accept(Host host);
/* These take what has arrived, without waiting. */
bool wire_has_heard(Wire *wire, const char *text);
bool wire_is_cut(Wire *wire);
/* Waits for bytes that were sent after this call began. */
void assert_wire_lives(Wire *wire);

/* Python that defines connect(), which gives a socket with an endless request begun; stream(socket), which
 * sends input/secret down it, or else ticks, until it is cut; and status(), the host's or the proxy's answer
 * to a GET. */
const char *host_code(Host host);
/* An exec_argv of that code in the default session, with a network and `more` arguments. */
const char *networked_step(const char *code, const char *more);
#define IN_BACKGROUND ",'background':true"
/* Allows every op of that manifest, and has `more` rules. */
#define POLICY(more) \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','exec_argv','session_step','" \
    "tool_call']}}" more "]}"
