#include "sandbox/supervisor/process_table.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define LISTED_ARGV_BYTES KIB
/* How fast a session's pipes are read, all together. Small reads cost more than their bytes. */
#define PACE_BYTES_PER_MS (50 * KIB)
#define PACE_BYTES_PER_READ (16 * KIB)
#define PACE_BURST_BYTES (4 * MIB)

bool process_has_output(const Process *process) {
    return unread_ready(&process->streams[0].unread, process->streams[0].ended) ||
           unread_ready(&process->streams[1].unread, process->streams[1].ended);
}

bool process_has_writers(const Process *process) {
    return !process->streams[0].ended || !process->streams[1].ended;
}

bool process_wait_is_over(const Process *process, bool for_output) {
    return for_output ? process_has_output(process) || !(process->running || process_has_writers(process))
                      : !process->running;
}

static void tell_waiter(const Process *process) {
    const ProcessTable *table = process->table;
    if (table->awaited == process && process_wait_is_over(process, table->awaits_output)) {
        *table->wait_over = true;
        signal_wake_all(table->changed);
    }
}

/* The stream with the most unread, if the session has too much. */
static Unread *overflow_of(ProcessTable *table) {
    Unread *longest = NULL;
    size_t total = 0;
    MapCursor at = {0};
    for (Process *process = table->console; process; process = map_next(table->all, &at) ? at.value : NULL)
        for (size_t i = 0; i < COUNT(process->streams); i++) {
            Unread *unread = &process->streams[i].unread;
            total += unread->bytes.size;
            if (!longest || unread->bytes.size > longest->bytes.size)
                longest = unread;
        }
    return total > SESSION_UNREAD_MAX ? longest : NULL;
}

static ssize_t read_stream(ProcessStream *stream) {
    char chunk[64 * KIB];
    ssize_t size = read(stream->process->pipes[stream - stream->process->streams], chunk, sizeof chunk);
    if (size > 0) {
        unread_add(&stream->unread, (Bytes){chunk, (size_t)size});
        for (Unread *longest; (longest = overflow_of(stream->process->table));)
            unread_shed(longest);
    }
    if (size == 0) {
        stream->ended = true;
        watch_fd_change(stream->input, 0);
    }
    return size;
}

static void on_input(void *context, int events) {
    (void)events;
    ProcessStream *stream = context;
    ProcessTable *table = stream->process->table;
    int64_t size = read_stream(stream), now = monotonic_ms() * PACE_BYTES_PER_MS;
    table->paced_until = MAX(table->paced_until, now) + size + PACE_BYTES_PER_READ;
    int64_t rest_ms = (table->paced_until - now - PACE_BURST_BYTES) / PACE_BYTES_PER_MS;
    if (rest_ms > 0) {
        watch_fd_change(stream->input, 0);
        watch_timer_set(stream->rest, rest_ms);
    }
    tell_waiter(stream->process);
}

static void on_rested(void *context, int events) {
    (void)events;
    ProcessStream *stream = context;
    watch_fd_change(stream->input, stream->ended ? 0 : READABLE);
}

void process_lend_pipes(Process *process, bool lent) {
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        watch_timer_set(process->streams[i].rest, FOREVER);
        watch_fd_change(process->streams[i].input, lent || process->streams[i].ended ? 0 : READABLE);
    }
}

/* One read more than is waiting finds the stream's end. */
void process_catch_up(Process *process) {
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        int waiting = 0;
        ioctl(process->pipes[i], FIONREAD, &waiting);
        for (ssize_t size = 1; waiting >= 0 && size > 0; waiting -= (int)size)
            size = read_stream(&process->streams[i]);
    }
}

static Texts shortened(Arena *arena, Texts argv) {
    Texts kept = {0};
    size_t room = LISTED_ARGV_BYTES;
    for (size_t i = 0; i < argv.count; i++) {
        Bytes word = bytes_of(argv.items[i]);
        if (word.size >= room) {
            word.size = utf8_whole_prefix(bytes_slice(word, 0, room));
            PUSH(arena, &kept, text_format(arena, "%.*s...", BYTES_FORMAT(word)));
            break;
        }
        PUSH(arena, &kept, text_from(arena, word));
        room -= word.size + 1;
    }
    return kept;
}

static Process *process_new(ProcessTable *table, const char *id, Texts argv, const int pipes[2]) {
    Arena *arena = arena_new();
    Process *process = NEW(arena, Process);
    *process = (Process){.arena = arena,
                         .table = table,
                         .id = text_copy(arena, id),
                         .argv = shortened(arena, argv),
                         .running = true,
                         .pipes = {pipes[0], pipes[1]}};
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        ProcessStream *stream = &process->streams[i];
        *stream = (ProcessStream){.process = process,
                                  .input = watch_fd(table->loop, pipes[i], READABLE, on_input, stream),
                                  .rest = watch_timer(table->loop, on_rested, stream),
                                  .unread = unread_new(table->whole_words)};
    }
    return process;
}

static void process_free(Process *process) {
    for (size_t i = 0; i < COUNT(process->streams); i++) {
        watch_free(process->streams[i].input);
        watch_free(process->streams[i].rest);
        unread_free(&process->streams[i].unread);
        fd_close(&process->pipes[i]);
    }
    arena_free(process->arena);
}

void process_table_remove(Process *process) {
    map_remove(process->table->all, bytes_of(process->id));
    process_free(process);
}

Process *process_table_add(ProcessTable *table, const char *id, Texts argv, const int pipes[2]) {
    Process *process = process_new(table, id, argv, pipes);
    map_put(table->all, bytes_of(id), process);
    return process;
}

/* What forgetting it would lose. A daemon whose pipes are closed dies at its next write. */
static int worth(const Process *process) {
    if (process->running || process_has_writers(process))
        return process->running ? 3 : 2;
    return process_has_output(process) || !process->end_told || process->left_others;
}

void process_table_keep(Process *process) {
    Map *all = process->table->all;
    Process *least = NULL;
    for (MapCursor at = {0}; map_count(all) > PROCESSES_KEPT_MAX && map_next(all, &at);)
        if (at.value != process && (!least || worth(at.value) < worth(least)))
            least = at.value;
    if (least)
        process_table_remove(least);
}

void process_table_note(ProcessTable *table, const ShellMessage *message) {
    survivors_note(&table->survivors, message);
    Process *process = text_equal(message->text, INTERPRETER_ID)
                           ? table->console
                           : map_get(table->all, bytes_of(message->text));
    if (!process)
        return;
    process->running = message->type == SHELL_SPAWNED;
    process->pid = process->running ? (pid_t)message->number : 0;
    process->wait_status = process->running ? 0 : (int)(message->number & 0xffff);
    process->left_others = message->detail != 0;
    tell_waiter(process);
}

Result process_table_new(Loop *loop, const int console[2], bool whole_words, Signal *changed,
                         ProcessTable **made) {
    AUTO_CLOSE int output = fcntl(console[0], F_DUPFD_CLOEXEC, 0),
                   error = fcntl(console[1], F_DUPFD_CLOEXEC, 0);
    if (output < 0 || error < 0)
        return fail_errno("dup");
    ProcessTable *table = *made = allocate(sizeof *table);
    *table = (ProcessTable){.loop = loop, .all = map_new(), .whole_words = whole_words, .changed = changed};
    table->console = process_new(table, "", (Texts){0}, (int[]){fd_take(&output), fd_take(&error)});
    return ok();
}

void process_table_free(ProcessTable *table) {
    if (!table)
        return;
    for (MapCursor at = {0}; map_next(table->all, &at);)
        process_table_remove(at.value);
    process_free(table->console);
    map_free(table->all);
    survivors_free(&table->survivors);
    free(table);
}
