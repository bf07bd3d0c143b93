#include "lib/base/file.h"
#include "sandbox/egress/request_reader.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void fuzz(Arena *arena, Bytes input) {
    static Loop *loop;
    loop = loop ? loop : loop_new();
    AUTO_CLOSE int fd = memfd_create("request", MFD_CLOEXEC);
    require(succeeded(fd_write_all(fd, input)) && lseek(fd, 0, SEEK_SET) == 0);
    RequestReader *reader = request_reader_new(arena, loop, fd);
    for (RequestHead head; succeeded(request_read_head(reader, &head));) {
        /* What is forwarded is written from these, so none may end a line or a word. */
        require(head.target[0] && !strpbrk(head.target, " \t\v\f\r\n"));
        for (size_t i = 0; i < head.headers.count; i++)
            require(head.headers.items[i].name[0] && !strpbrk(head.headers.items[i].name, ": \r\n") &&
                    !strpbrk(head.headers.items[i].value, "\r\n"));
        int64_t size = 0;
        for (Bytes piece = BYTES("."); piece.size; size += (int64_t)piece.size)
            if (failed(request_read_body(reader, &piece)))
                return;
        require(head.chunked || text_equal(head.method, "CONNECT") ||
                size == (head.content_length < 0 ? 0 : head.content_length));
    }
}
