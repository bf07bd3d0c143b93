/* How a sandbox's requests are read, from a file or a packet socket of the test's own. */
#include "lib/base/buffer.h"
#include "sandbox/egress/request_reader.h"
#include "tests/support/check.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHUNKED "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"

static RequestReader *reader_of(const char *sent) {
    int fd = memfd_create("request", MFD_CLOEXEC);
    assert_ok(fd_write_all(fd, bytes_of(sent)));
    cr_assert_eq(lseek(fd, 0, SEEK_SET), 0);
    return request_reader_new(test_arena(), test_loop(), fd);
}

static Result read_whole(RequestReader *reader, RequestHead *head, const char **body) {
    TRY(request_read_head(reader, head));
    *body = "";
    for (Bytes piece = BYTES("."); piece.size > 0; *body = format("%s%.*s", *body, BYTES_FORMAT(piece)))
        TRY(request_read_body(reader, &piece));
    return ok();
}

static Result outcome_of(const char *sent) {
    return read_whole(reader_of(sent), &(RequestHead){0}, &(const char *){NULL});
}

static const char *repeated(const char *part, size_t count) {
    AUTO_BUFFER Buffer all = buffer_new(MIB);
    while (count-- > 0)
        buffer_append_text(&all, part);
    return buffer_take(&all, test_arena()).data;
}

Test(requests, one_reads_the_same_wherever_it_is_split) {
    Bytes sent = BYTES("POST /a?b HTTP/1.1\r\nEmpty:\r\nName:  value \r\nTransfer-Encoding: chunked\r\n\r\n"
                       "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: dropped\r\n\r\n");
    for (size_t cut = 1; cut < sent.size; cut++) {
        int ends[2];
        cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
        AUTO_CLOSE int ours = ends[0];
        AUTO_CLOSE int theirs = ends[1];
        assert_ok(fd_write_all(theirs, bytes_slice(sent, 0, cut)));
        assert_ok(fd_write_all(theirs, bytes_slice(sent, cut, SIZE_MAX)));
        RequestHead head;
        const char *body = NULL;
        assert_ok(read_whole(request_reader_new(test_arena(), test_loop(), ours), &head, &body));
        cr_assert_str_eq(format("%s %s %zu [%s] [%s] %s", head.method, head.target, head.headers.count,
                                http_header(head.headers, "Empty"), http_header(head.headers, "Name"), body),
                         "POST /a?b 3 [] [value] abc");
    }
}

Test(requests, what_follows_a_connect_is_left_unread_and_can_be_a_request) {
    RequestReader *reader = reader_of("CONNECT a.example:80 HTTP/1.0\r\nContent-Length: 3\r\n\r\n"
                                      "GET /in HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n\x16");
    RequestHead head;
    const char *body = NULL;
    Bytes rest;
    assert_ok(read_whole(reader, &head, &body));
    cr_assert(text_equal(head.target, "a.example:80") && head.http_1_0 && !*body);
    assert_ok(read_whole(reader, &head, &body));
    cr_assert(text_equal(head.target, "/in") && head.content_length == -1);
    assert_ok(request_peek(reader, 1, &rest));
    cr_assert(bytes_is(rest, "\x16"));
}

Test(requests, one_with_two_readings_is_refused) {
    const char *const headers[] = {
        "Content-Length: 1\r\nContent-Length: 1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 1",
        "Transfer-Encoding: gzip, chunked",
        "Content-Length: +1",
        "Content-Length : 1",
        "Host: a\r\nHost: b",
        "A: b\nC: d",
        "A B: c",
        ": nameless",
    };
    assert_ok(outcome_of("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx"));
    for (size_t i = 0; i < COUNT(headers); i++)
        cr_expect_eq(outcome_of(format("POST / HTTP/1.1\r\n%s\r\n\r\n0\r\n\r\n", headers[i])).reason,
                     REASON_INVALID_REQUEST, "%s", headers[i]);
    assert_fails(outcome_of("PLAY / RTSP/1.0\r\n\r\n"), REASON_INVALID_REQUEST, "not an HTTP/1 request");
    assert_fails(outcome_of("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), REASON_INVALID_REQUEST,
                 "not an HTTP/1 request");
    assert_fails(outcome_of(CHUNKED "z\r\n"), REASON_INVALID_REQUEST, "not an HTTP/1 request");
    assert_fails(outcome_of(CHUNKED "5\r\nab"), REASON_CONNECTION_RESET, "");
}

/* A head is sent on before its body is read. */
Test(requests, a_head_that_a_host_could_read_otherwise_is_never_given_out) {
    const char *const heads[] = {"GET /a\tb HTTP/1.1", "GET /a\fb HTTP/1.1",
                                 "CONNECT \na.example:443 HTTP/1.1",
                                 "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\t",
                                 "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n "};
    for (size_t i = 0; i < COUNT(heads); i++) {
        RequestHead head;
        Result read = request_read_head(reader_of(format("%s\r\n\r\n", heads[i])), &head);
        cr_expect(read.reason == REASON_INVALID_REQUEST || (i > 2 && succeeded(read) && head.chunked), "%s",
                  heads[i]);
    }
}

/* Without a length, the host would take the body for another request. */
Test(requests, a_body_of_any_size_keeps_a_length) {
    RequestHead head;
    assert_ok(request_read_head(reader_of("POST / HTTP/1.1\r\nContent-Length: 9223372036854775808\r\n\r\n"),
                                &head));
    cr_assert_eq(head.content_length, INT64_MAX);
}

Test(requests, a_head_and_trailers_are_bounded_and_a_body_is_not) {
    size_t room = 64 * KIB - strlen("GET / HTTP/1.1\r\nA: \r\n\r\n");
    assert_ok(outcome_of(format("GET / HTTP/1.1\r\nA: %s\r\n\r\n", repeated("a", room))));
    assert_fails(outcome_of(format("GET / HTTP/1.1\r\nA: %s\r\n\r\n", repeated("a", room + 1))),
                 REASON_TOO_LARGE, "64 KiB");
    assert_ok(outcome_of(format("GET / HTTP/1.1\r\n%s\r\n", repeated("A: b\r\n", 100))));
    assert_fails(outcome_of(format("GET / HTTP/1.1\r\n%s\r\n", repeated("A: b\r\n", 101))), REASON_TOO_LARGE,
                 "100 headers");
    assert_ok(outcome_of(format(CHUNKED "%s0\r\n\r\n", repeated("1\r\na\r\n", 50000))));
    assert_fails(outcome_of(format(CHUNKED "0\r\n%s\r\n", repeated("A: b\r\n", 50000))), REASON_TOO_LARGE,
                 "64 KiB");
}
