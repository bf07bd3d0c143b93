#include "sandbox/shell/starts.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/wire/started.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A read of another's memory is cut short where its mapping ends, so a page at a time serves any text. */
#define PIECE_BYTES ((size_t)(4 * KIB))

/* Up to `room` bytes of the text at that address. False if they cannot be read. */
static bool read_text(int memory, uint64_t address, char *text, size_t room, size_t *size) {
    for (*size = 0; *size < room;) {
        ssize_t got = pread(memory, text + *size, MIN(PIECE_BYTES, room - *size), (off_t)(address + *size));
        if (got <= 0)
            return false;
        size_t length = strnlen(text + *size, (size_t)got);
        *size += length;
        if (length < (size_t)got)
            break;
    }
    return true;
}

static bool read_arguments(Arena *arena, pid_t process, uint64_t argv, StartedProgram *program) {
    AUTO_CLOSE int memory = open(text_format(arena, "/proc/%d/mem", process), O_RDONLY | O_CLOEXEC);
    char text[STARTED_ARGUMENTS_MAX];
    for (size_t room = sizeof text, size = 0; argv && !program->truncated; argv += sizeof argv) {
        uint64_t address = 0;
        if (pread(memory, &address, sizeof address, (off_t)argv) != sizeof address)
            return false;
        if (!address)
            break;
        if (!read_text(memory, address, text, room, &size))
            return false;
        PUSH(arena, &program->argv, text_from(arena, utf8_repair(arena, (Bytes){text, size})));
        program->truncated = size == room;
        room -= MIN(room, size + 1);
    }
    return true;
}

/* A line that was written in part has no newline, and the next one covers it. */
Result starts_add(Starts *starts, const char *path, pid_t process, uint64_t argv) {
    AUTO_ARENA Arena *arena = arena_new();
    StartedProgram program = {wall_ms(), text_from(arena, utf8_repair(arena, bytes_of(path)))};
    if (!read_arguments(arena, process, argv, &program))
        return fail_plainly(REASON_EXECUTABLE_NOT_ALLOWED);
    Bytes line = json_line(arena, shape_encode(arena, &started_program_shape, &program));
    if (starts->size + (int64_t)line.size - starts->confirmed > STARTED_UNCONFIRMED_MAX ||
        pwrite(starts->file, line.data, line.size, starts->size) != (ssize_t)line.size)
        return fail_plainly(REASON_QUOTA_EXCEEDED);
    starts->size += (int64_t)line.size;
    return ok();
}

void starts_confirm(Starts *starts, int64_t offset) {
    if (offset <= starts->confirmed || offset > starts->size)
        return;
    starts->confirmed = offset;
    fallocate(starts->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, offset);
}
