#include "lib/wire/keys.h"
#include "sandbox/archive/private.h"
#include "sandbox/supervisor/child_task.h"
#include "tests/support/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum { UNCONFINED, TO_FOLDER, TO_DESCRIPTORS } Confinement;
enum { READS_KEY = 1, CHANGES_KEY = 2, CLIMBS = 4, SOCKET = 8, SIGNALS = 16, STARTS = 32, WRITES_OWN = 64 };

/* Each is tried on the test's own files and process. */
static int what_succeeds(Confinement confinement) {
    const char *folder = scratch_folder(), *key = write_file(folder, "key", "not a real one");
    const char *root = path_directory(test_arena(), write_file(folder, "root/own", ""));
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        if (chdir(root) < 0 || (confinement == TO_DESCRIPTORS && failed(archive_confine_to_descriptors())) ||
            (confinement == TO_FOLDER && failed(archive_confine_to_folder(open(".", O_RDONLY)))))
            _exit(255);
        _exit((open(key, O_RDONLY) >= 0) * READS_KEY | (chmod(key, 0600) == 0) * CHANGES_KEY |
              (open("../key", O_RDONLY) >= 0) * CLIMBS | (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) * SOCKET |
              (kill(parent, 0) == 0) * SIGNALS |
              (execv("/absent", (char *[]){"absent", NULL}) < 0 && errno != EPERM) * STARTS |
              (open("own", O_WRONLY) >= 0) * WRITES_OWN);
    }
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

Test(archive, once_confined_it_reaches_no_key_socket_process_or_program) {
    cr_assert_eq(what_succeeds(UNCONFINED), 127);
    cr_assert_eq(what_succeeds(TO_FOLDER), WRITES_OWN);
    cr_assert_eq(what_succeeds(TO_DESCRIPTORS), 0);
}

typedef struct {
    bool unpacks;
    int program, source, target;
    Result result;
} Reading;

static void read_tar(void *context) {
    Reading *reading = context;
    reading->result =
        reading->unpacks
            ? image_unpack(test_loop(), reading->program, reading->source, reading->target, NOBODY)
            : image_pack(test_loop(), reading->program, reading->source, reading->target, &(PackedImage){0});
}

static const char *only_child(void) {
    const char *listed = read_file(format("/proc/self/task/%d/children", gettid()));
    return *listed ? format("/proc/%ld", strtol(listed, NULL, 10)) : NULL;
}

/* The tar is a pipe that stays empty until the program has been seen confined. */
static void assert_confined_before_it_reads(bool unpacks) {
    const char *folder = scratch_folder();
    int ends[2];
    cr_assert(pipe(ends) == 0);
    Reading reading = {unpacks, open(build_path("cmd/capgate-archive"), O_RDONLY), ends[0],
                       unpacks ? open(folder, O_RDONLY) : open("/dev/null", O_WRONLY)};
    TaskGroup group = {0};
    task_group_spawn(test_loop(), &group, read_tar, &reading);
    assert_eventually(only_child());
    const char *process = only_child(), *status = format("%s/status", process);
    const char *own = strstr(read_file("/proc/thread-self/status"), "Seccomp_filters:");
    const char *one_more = format("Seccomp_filters:\t%ld\n", strtol(strchr(own, '\t'), NULL, 10) + 1);
    assert_eventually(mentions(read_file(status), one_more));
    assert_mentions(read_file(status), "CapPrm:\t0000000000000000");
    if (geteuid() == 0) {
        Texts fds;
        assert_ok(directory_list_at(test_arena(), AT_FDCWD, format("%s/fd", process), &fds));
        cr_assert_str_eq(texts_join(test_arena(), fds, " "), "0 1 2 3 4");
        cr_assert_str_eq(read_file(format("%s/environ", process)), "");
        assert_mentions(read_file(status), unpacks ? "Uid:\t65534" : "Uid:\t0");
        cr_assert_eq(file_exists(format("%s/root/usr", process)), !unpacks);
    }
    assert_ok(fd_write_all(ends[1], bytes_of(format("%2000s", "not a tar"))));
    close(ends[1]);
    task_group_wait(test_loop(), &group);
    assert_fails(reading.result, REASON_IMAGE_INVALID, "Unrecognized archive format");
}

Test(archive, the_program_is_confined_before_it_reads_a_tar) {
    assert_confined_before_it_reads(true);
    assert_confined_before_it_reads(false);
}

Test(archive, every_compression_and_format_passes_through_the_confinement) {
    const char *folder = scratch_folder(), *tar = format("%s/source", folder);
    assert_exit(
        run("sh", "-ec",
            format("cd %s; mkdir -p in/usr/empty; cd in/usr; echo text >żółw; ln żółw hard; ln -s /etc soft; "
                   "truncate -s 3M holes; echo long >$(printf %%0200d 0); touch -d @1000000 żółw",
                   folder)),
        0);
    AUTO_CLOSE int program = open(build_path("cmd/capgate-archive"), O_RDONLY);
    Texts ways = TEXTS("--format=pax", "--sparse", "--gzip", "--bzip2", "--xz", "--zstd");
    for (size_t i = 0; i < ways.count; i++) {
        assert_exit(run("tar", ways.items[i], "-cf", tar, "-C", format("%s/in", folder), "."), 0);
        const char *out = scratch_folder();
        cr_assert(geteuid() != 0 || chown(out, NOBODY, NOBODY) == 0);
        AUTO_CLOSE int source = open(tar, O_RDONLY), root = open(out, O_RDONLY);
        AUTO_CLOSE int image = open(write_file(scratch_folder(), "image", ""), O_RDWR);
        PackedImage packed;
        assert_ok(image_pack(test_loop(), program, source, image, &packed));
        cr_assert_eq(packed.entries, 7);
        /* An image need not have come from image_pack(). */
        int unpacked = i < 2 ? source : image;
        cr_assert(lseek(unpacked, 0, SEEK_SET) == 0);
        assert_ok(image_unpack(test_loop(), program, unpacked, root, NOBODY));
        assert_exit(run("diff", "-r", "--no-dereference", format("%s/in", folder), out), 0);
        struct stat status;
        cr_assert(fstatat(root, "usr/hard", &status, 0) == 0 && status.st_nlink == 2 &&
                  status.st_mtime == 1000000);
    }
}

/* Kept inverted, so that the search does not find its own copy. */
typedef struct {
    uint8_t inverted[32];
} Sought;

__attribute__((no_sanitize("address"))) static bool lies_at(const volatile uint8_t *at,
                                                            const Sought *sought) {
    size_t same = 0;
    while (same < sizeof sought->inverted && (at[same] ^ sought->inverted[same]) == 0xff)
        same++;
    return same == sizeof sought->inverted;
}

/* Mappings past 64 MiB are a sanitizer's shadow. */
static Result search_memory(void *sought) {
    Bytes maps = {0}, line;
    TRY(file_read(test_arena(), "/proc/self/maps", 16 * MIB, &maps));
    while (bytes_split(&maps, '\n', &line)) {
        uint8_t *start = NULL, *end = NULL;
        if (!bytes_contains(line, BYTES(" rw-p ")) || sscanf(line.data, "%p-%p", &start, &end) != 2 ||
            end - start > 64 * MIB)
            continue;
        for (; start + sizeof(Sought) <= end; start++)
            if (lies_at(start, sought))
                return fail(REASON_CONFLICT, "the key is in %.*s", BYTES_FORMAT(line));
    }
    return ok();
}

Test(archive, a_child_task_has_no_signing_key_in_its_memory) {
    const char *path = format("%s/evidence.key", scratch_folder());
    SigningKey made = signing_key_generate(test_arena()), key;
    assert_ok(signing_key_save(&made, path));
    assert_ok(signing_key_load(test_arena(), path, &key));
    Sought sought;
    for (size_t i = 0; i < sizeof sought; i++)
        sought.inverted[i] = (uint8_t)~secret_reveal(key.secret).data[i];
    key_sign(&key, BYTES("a report"));
    assert_ok(child_task_run(test_loop(), &(ChildTaskPlan){search_memory, &sought, geteuid()}));
    assert_fails(search_memory(&sought), REASON_CONFLICT, "the key is in");
}
