#include "lib/base/file.h"
#include "sandbox/archive/private.h"

#include <locale.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int archive_main(int argc, char **argv) {
    if (argc != 2 || (!text_equal(argv[1], "pack") && !text_equal(argv[1], "unpack"))) {
        (void)fputs("capgate-archive is started by capgate-supervisor and by `capgate image import`.\n",
                    stderr);
        return 2;
    }
    closefrom(ARCHIVE_PROGRAM_FD);
    prctl(PR_SET_NAME, "capgate-archive");
    /* libarchive converts the names in a pax tar to the locale's encoding. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");

    ArchiveAnswer answer = {0};
    Result result = text_equal(argv[1], "pack")
                        ? archive_pack(ARCHIVE_SOURCE_FD, ARCHIVE_TARGET_FD, &answer.packed)
                        : archive_unpack(ARCHIVE_SOURCE_FD, ARCHIVE_TARGET_FD);
    if (failed(result))
        answer = (ArchiveAnswer){.reason = reason_name(result.reason), .message = result.message};
    Result told = fd_write_all(STDOUT_FILENO, shape_write(arena_new(), &archive_answer_shape, &answer));
    /* Exit handlers may make calls that are now barred. */
    _exit(failed(told));
}
