#include "lib/base/secret.h"
#include "tests/support/check.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

Test(file, a_limit_is_exact) {
    const char *path = write_file(scratch_folder(), "five", "12345");
    Bytes content;
    assert_ok(file_read(test_arena(), path, 5, &content));
    assert_fails(file_read(test_arena(), path, 4, &content), REASON_TOO_LARGE, "five");
    assert_fails(file_read(test_arena(), "/dev/zero", MIB, &content), REASON_TOO_LARGE, "1048576");
}

Test(file, nothing_opens_outside_its_root) {
    const char *folder = scratch_folder();
    write_file(folder, "outside", "x");
    write_file(folder, "root/inside", "x");
    AUTO_CLOSE int root = open(format("%s/root", folder), O_PATH);
    cr_assert_eq(symlinkat("../outside", root, "link"), 0);
    const char *escapes[] = {"../outside", "link", format("%s/outside", folder)};
    for (size_t i = 0; i < COUNT(escapes); i++)
        cr_assert(open_beneath(root, escapes[i], O_RDONLY, 0, 0) < 0 && errno == EXDEV, "%s", escapes[i]);
    AUTO_CLOSE int inside = open_beneath(root, "inside", O_RDONLY, 0, 0);
    cr_assert_geq(inside, 0);
}

Test(file, a_deep_locked_tree_is_removed_and_its_links_are_not_followed) {
    const char *folder = scratch_folder(), *kept = write_file(scratch_folder(), "kept", "x");
    if (geteuid() == 0)
        cr_assert(chown(folder, 65534, 65534) == 0 && seteuid(65534) == 0);
    AUTO_CLOSE int fd = open(folder, O_RDONLY);
    for (int depth = 0; depth < 3000; depth++) {
        cr_assert(mkdirat(fd, "deep", 0700) == 0 && mkfifoat(fd, "fifo", 0) == 0);
        cr_assert_eq(symlinkat(path_directory(test_arena(), kept), fd, "link"), 0);
        int inner = openat(fd, "deep", O_RDONLY);
        cr_assert_eq(fchmod(fd, depth > 0 ? 0 : 0700), 0);
        close(fd);
        fd = inner;
    }
    assert_ok(tree_remove_at(AT_FDCWD, format("%s/deep", folder)));
    cr_assert(!file_exists(format("%s/deep", folder)) && file_exists(kept));
    assert_ok(tree_remove_at(AT_FDCWD, format("%s/absent/too", folder)));
    cr_assert(seteuid(getuid()) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0); /* the leak checker needs both */
}

Test(secret, loses_its_mark_and_line_end_and_is_never_empty) {
    AUTO_SECRET Secret *secret = NULL;
    assert_fails(secret_read(write_file(scratch_folder(), "empty", "\r\n"), &secret), REASON_INVALID_REQUEST,
                 "empty");
    assert_fails(secret_read("/dev/zero", &secret), REASON_TOO_LARGE, "1 MiB");
    assert_ok(secret_read(write_file(scratch_folder(), "token", "\xEF\xBB\xBFs e \r\n"), &secret));
    cr_assert(secret_matches(secret, BYTES("s e ")));
    cr_assert_not(secret_matches(secret, BYTES("s e!")));
}
