#include "tests/bench/support/load.h"

#include "lib/net/client_private.h"
#include "tests/support/check.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <string.h>

struct Poster {
    BIO *connection;
    char reply[8 * KIB];
};

static void release(void *connection) {
    BIO_free_all(connection);
}

static SSL_CTX *context_for(TlsFiles tls) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    const char *pem = write_file(scratch_folder(), "client.pem",
                                 format("%s%s", tls.certificate.data, secret_reveal(tls.key).data));
    cr_assert(SSL_CTX_use_certificate_chain_file(context, pem) &&
              SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM));
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

Poster *poster_connect(const Runner *runner) {
    Url url;
    assert_ok(url_parse(test_arena(), runner->remote.url, &url));
    SSL_CTX *context = context_for(runner->remote.client->tls);
    Poster *poster = NEW(test_arena(), Poster);
    poster->connection = BIO_new_ssl_connect(context);
    SSL_CTX_free(context);
    arena_defer(test_arena(), release, poster->connection);
    BIO_set_conn_hostname(poster->connection, url.authority);
    BIO_set_conn_mode(poster->connection, BIO_SOCK_NODELAY);
    cr_assert_eq(BIO_do_handshake(poster->connection), 1);
    fcntl((int)BIO_get_fd(poster->connection, NULL), F_SETFL, O_NONBLOCK);
    return poster;
}

/* Absent until all of it is there. */
static Bytes whole_body(const char *reply, size_t size) {
    const char *end = strstr(reply, "\r\n\r\n"), *length = strstr(reply, "Content-Length:");
    if (!end || !length)
        return (Bytes){0};
    Bytes body = {end + 4, strtoul(length + strlen("Content-Length:"), NULL, 10)};
    return body.data + body.size <= reply + size ? body : (Bytes){0};
}

Bytes poster_post(Poster *poster, Loop *loop, const char *path, const char *body) {
    AUTO_BUFFER Buffer request = buffer_new(BUFFER_ROOMY);
    buffer_printf(&request,
                  "POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\n\r\n%s",
                  path, strlen(body), body);
    bool going = BIO_write(poster->connection, request.data, (int)request.size) == (int)request.size;
    Bytes answer = {0};
    for (size_t size = 0; going && !answer.data;) {
        going = task_wait_fd(loop, (int)BIO_get_fd(poster->connection, NULL), READABLE, MINUTE_MS);
        for (int got = 1; going && got > 0 && !answer.data;) {
            got = BIO_read(poster->connection, poster->reply + size, (int)(sizeof poster->reply - size - 1));
            going = got > 0 || BIO_should_retry(poster->connection);
            size += got > 0 ? (size_t)got : 0;
            poster->reply[size] = '\0';
            answer = whole_body(poster->reply, size);
        }
    }
    if (!answer.data || !text_starts_with(poster->reply, "HTTP/1.1 200"))
        cr_assert_fail("no good reply: %s", poster->reply);
    return answer;
}
