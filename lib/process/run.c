/* child_run() of child.h. Input and outputs are memory files, so no pipe can fill or be held open. */
#include "lib/process/child.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define OUTPUT_MAX ((size_t)(256 * MIB))

static int output_file(void) {
    int fd = memfd_create("output", MFD_CLOEXEC);
    /* Several processes may share it, and must not write over each other. */
    if (fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) < 0)
        fd_close(&fd);
    return fd;
}

static Result read_back(Arena *arena, int fd, Bytes *content) {
    lseek(fd, 0, SEEK_SET);
    return in_context(fd_read_all(arena, fd, OUTPUT_MAX, content), "its output");
}

Result child_run(Loop *loop, Arena *arena, const ChildPlan *plan, Bytes input, int64_t timeout_ms,
                 ChildOutput *output) {
    *output = (ChildOutput){-1, BYTES(""), BYTES("")};
    AUTO_CLOSE int in = memfd_create("input", MFD_CLOEXEC), out = output_file(), err = output_file();
    if (in < 0 || out < 0 || err < 0)
        return fail_errno("cannot start %s", plan->argv.items[0]);
    TRY(fd_write_all(in, input));
    lseek(in, 0, SEEK_SET);

    ChildFd *fds = NEW_ARRAY(arena, ChildFd, 3 + plan->fd_count);
    fds[0] = (ChildFd){in, STDIN_FILENO};
    fds[1] = (ChildFd){out, STDOUT_FILENO};
    fds[2] = (ChildFd){err, STDERR_FILENO};
    for (size_t i = 0; i < plan->fd_count; i++)
        fds[3 + i] = plan->fds[i];
    ChildPlan captured = *plan;
    captured.fds = fds;
    captured.fd_count += 3;

    Child child;
    TRY(child_start(&captured, &child));
    bool ended = child_wait(loop, &child, timeout_ms);
    child_stop(loop, &child, SIGKILL, FOREVER);
    output->exit_code = child.exit_code;
    TRY(read_back(arena, out, &output->out));
    TRY(read_back(arena, err, &output->err));
    if (!ended)
        return fail(REASON_TIMEOUT, "%s did not end within %lld ms", plan->argv.items[0],
                    (long long)timeout_ms);
    return ok();
}
