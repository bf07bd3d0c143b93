/* What the tests of lib/net/ share: a server on the test's loop, a client, raw sockets and a small authority.
 */
#pragma once

#include "certs/authority.h"
#include "lib/net/client.h"
#include "lib/net/server.h"
#include "tests/support/check.h"

/* Plain unless options.tls has a certificate. The server is stopped when the test ends. */
HttpServer *serve(HttpServerOptions options);
const char *url_of(const HttpServer *server, const char *target);
HttpClient *client_with(TlsFiles tls);
Result fetch(HttpClient *client, HttpCall call, HttpReply *reply);

/* Replies with the method, the target as sent and the body, separated by spaces. */
void echo(HttpRequest *request, void *context);

int dial(const HttpServer *server);
void say(int fd, const char *text);
/* Reads until the text has come, or with NULL until the peer closes. */
const char *hear(int fd, const char *until);

/* A listener that reads each request's head, sends `reply` as it is and closes. Gives its URL. */
const char *serve_bytes(const char *reply);

typedef struct {
    Credential root;
    Authority *authority;
} TestAuthority;
TestAuthority authority_named(const char *name);
/* For 127.0.0.1, made at `now`, trusting its own authority. */
TlsFiles issue(TestAuthority authority, PeerRole role, int64_t now, int64_t lifetime_ms);
