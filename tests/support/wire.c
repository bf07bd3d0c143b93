#include "tests/support/wire.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

Host host_listen(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    cr_assert(listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, SOMAXCONN) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    return (Host){listener, ntohs(address.sin_port)};
}

const char *host_manifest(Host host, const char *more) {
    return format("{'allowedOps':['artifact_read','exec_argv','session_step','tool_call'],"
                  "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist',"
                  "'allowedDomains':['127.0.0.1:%d'],'allowedAddressRanges':['127.0.0.1/32']%s}",
                  host.port, more);
}

void write_tool_at(const Stack *stack, Host vendor) {
    write_file(
        stack->config, "tools/customer.json",
        quoted("{'name':'customer','effect':'read','description':'For tests.','allowPrivateAddress':true,"
               "'timeoutMs':120000,'input':{'type':'object'},'request':{'method':'GET','url':'http://"
               "127.0.0.1:%d/'}}",
               vendor.port));
}

Wire *host_accept(Host host) {
    Wire *wire = NEW(test_arena(), Wire);
    wire->heard = "";
    assert_eventually((wire->socket = accept4(host.listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0);
    return wire;
}

static void take(Wire *wire) {
    while (!wire->cut) {
        char piece[64 * KIB];
        ssize_t got = recv(wire->socket, piece, sizeof piece, 0);
        if (got < 0 && errno == EAGAIN)
            return;
        wire->cut = got <= 0;
        wire->heard = format("%s%.*s", wire->heard, got > 0 ? (int)got : 0, piece);
    }
}

bool wire_has_heard(Wire *wire, const char *text) {
    take(wire);
    return mentions(wire->heard, text);
}

bool wire_is_cut(Wire *wire) {
    take(wire);
    return wire->cut;
}

void assert_wire_lives(Wire *wire) {
    take(wire);
    size_t before = strlen(wire->heard);
    assert_eventually(wire_is_cut(wire) || strlen(wire->heard) > before);
    cr_assert_not(wire->cut);
}

const char *host_code(Host host) {
    return format(
        "import os, socket, time\n"
        "def connect(head=b'POST / HTTP/1.1\\r\\nTransfer-Encoding: chunked'):\n"
        "    link = socket.create_connection(('127.0.0.1', %d))\n"
        "    link.sendall(head + b'\\r\\nHost: 127.0.0.1\\r\\n\\r\\n')\n"
        "    return link\n"
        "def stream(link):\n"
        "    while True:\n"
        "        data = open('input/secret', 'rb').read() if 'secret' in os.listdir('input') else b''\n"
        "        link.sendall(b'%%x\\r\\n.%%s\\r\\n' %% (len(data) + 1, data)); time.sleep(0.01)\n"
        "def status(): return connect(b'GET / HTTP/1.1').makefile().readline()[9:].strip()\n",
        host.port);
}

const char *networked_step(const char *code, const char *more) {
    const char *op = python_op(code);
    return format("%.*s,'sessionId':'default','network':'allowlist'%s}}", (int)strlen(op) - 2, op, more);
}
