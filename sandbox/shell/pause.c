#include "sandbox/shell/pause.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/map.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS SECOND_MS

/* Of a process that has ended, there are none. */
static Texts names_in(Arena *arena, const char *folder) {
    Texts names;
    return failed(directory_list_at(arena, AT_FDCWD, folder, &names)) ? (Texts){0} : names;
}

/* A thread's state is the letter after its name, which is in brackets and may hold any character. */
static bool has_thread_in(const char *process, char state) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *folder = text_format(arena, "/proc/%s/task", process);
    Texts threads = names_in(arena, folder);
    for (size_t i = 0; i < threads.count; i++) {
        Bytes line;
        if (failed(
                file_read(arena, text_format(arena, "%s/%s/stat", folder, threads.items[i]), 4 * KIB, &line)))
            continue;
        const char *end = memrchr(line.data, ')', line.size);
        if (end && end + 2 < line.data + line.size && end[2] == state)
            return true;
    }
    return false;
}

/* Each thread is told: the kernel could pick one that is waiting for the shell, and would not notice. */
static void stop(Arena *arena, pid_t process) {
    Texts threads = names_in(arena, text_format(arena, "/proc/%d/task", process));
    int64_t thread;
    for (size_t i = 0; i < threads.count; i++)
        if (text_to_int(threads.items[i], &thread))
            tgkill(process, (pid_t)thread, SIGSTOP);
}

/* Whether any was new, or still ran: it may have started another. */
static bool stop_each(Arena *arena, Map *seen, Paused *paused) {
    AUTO_ARENA Arena *scratch = arena_new();
    Texts names = names_in(scratch, "/proc");
    bool active = false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        int64_t pid;
        if (!text_to_int(name, &pid) || pid == getpid())
            continue;
        if (map_put(seen, bytes_of(name), seen)) {
            active = active || has_thread_in(name, 'R');
        } else if (!has_thread_in(name, 'T')) {
            stop(scratch, (pid_t)pid);
            PUSH(arena, paused, (pid_t)pid);
            active = true;
        }
    }
    return active;
}

Paused pause_others(Arena *arena) {
    Paused paused = {0};
    Map *seen = map_new_in(arena);
    int64_t give_up = monotonic_ms() + PATIENCE_MS;
    for (int pass = 0; stop_each(arena, seen, &paused) && monotonic_ms() < give_up; pass++)
        poll(NULL, 0, pass > 0);
    return paused;
}

void pause_end(Paused paused) {
    for (size_t i = paused.count; i > 0; i--)
        kill(paused.items[i - 1], SIGCONT);
}
