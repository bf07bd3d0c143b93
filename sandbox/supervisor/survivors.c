#include "sandbox/supervisor/survivors.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SHELL_NUMBER = 1, LOOKS_MAX = 4 };

typedef struct {
    char step[OP_ID_MAX + 1];
    char name[OP_ID_MAX + 1]; /* by which the shell knows it */
    int64_t number;           /* in the sandbox; 0 once it has ended */
    int64_t began;
} Started;

void survivors_begin_step(Survivors *survivors, const char *id) {
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t ticks = sysconf(_SC_CLK_TCK);
    survivors->step_began = now.tv_sec * ticks + now.tv_nsec * ticks / 1000000000;
    snprintf(survivors->step, sizeof survivors->step, "%s", id);
    if (!survivors->programs)
        survivors->programs = map_new();
}

void survivors_note(Survivors *survivors, const ShellMessage *message) {
    if (!survivors->programs)
        return;
    if (message->type == SHELL_SPAWNED) {
        Started *program = allocate(sizeof *program);
        *program = (Started){.number = message->number, .began = survivors->step_began};
        memcpy(program->step, survivors->step, sizeof program->step);
        snprintf(program->name, sizeof program->name, "%.*s", OP_ID_MAX, message->text);
        free(map_put(survivors->programs, bytes_of(program->step), program));
        return;
    }
    for (MapCursor at = {0}; map_next(survivors->programs, &at);)
        if (text_equal(((Started *)at.value)->name, message->text))
            ((Started *)at.value)->number = 0;
}

static bool has_number(const Survivors *survivors, int64_t number) {
    for (MapCursor at = {0}; map_next(survivors->programs, &at);)
        if (((const Started *)at.value)->number == number)
            return true;
    return false;
}

/* Fields 4 and 22 of a stat file. Field 2 is a name that the process chose, and ends at the last bracket. */
static bool read_stat(Arena *arena, int proc, const char *name, int64_t *parent, int64_t *began) {
    Bytes stat;
    if (failed(file_read_at(arena, proc, text_format(arena, "%s/stat", name), 4 * KIB, &stat)))
        return false;
    const char *field = strrchr(text_from(arena, stat), ')');
    for (int place = 3; field && place <= 22; place++) {
        field = strchr(field + 1, ' ');
        if (field && (place == 4 || place == 22))
            *(place == 4 ? parent : began) = strtoll(field, NULL, 10);
    }
    return field != NULL;
}

/* When the newest orphan began, or -1. False if a process ended during the look, since its child may have
 * been missed. */
static bool find_newest_orphan(const Survivors *survivors, int proc, int64_t *newest) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    if (failed(directory_list_at(arena, proc, ".", &names)))
        return false;
    *newest = -1;
    for (size_t i = 0; i < names.count; i++) {
        int64_t number = 0, parent = 0, began = 0;
        if (!text_to_int(names.items[i], &number) || number == SHELL_NUMBER || has_number(survivors, number))
            continue;
        if (!read_stat(arena, proc, names.items[i], &parent, &began))
            return false;
        if (parent == SHELL_NUMBER && began > *newest)
            *newest = began;
    }
    return true;
}

/* In doubt, there is one as new as can be. */
static int64_t newest_orphan(Arena *arena, const Survivors *survivors, pid_t shell) {
    AUTO_CLOSE int proc =
        open(text_format(arena, "/proc/%d/root/proc", shell), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int64_t newest = 0;
    for (int look = 0; proc >= 0 && look < LOOKS_MAX; look++)
        if (find_newest_orphan(survivors, proc, &newest))
            return newest;
    return INT64_MAX;
}

Texts survivors_find(Arena *arena, Survivors *survivors, pid_t shell) {
    Texts steps = {0};
    if (!survivors->programs)
        return steps;
    int64_t newest = has_number(survivors, 0) ? newest_orphan(arena, survivors, shell) : -1;
    for (MapCursor at = {0}; map_next(survivors->programs, &at);) {
        Started *program = at.value;
        if (program->number || program->began <= newest)
            PUSH(arena, &steps, text_copy(arena, program->step));
        else
            free(map_remove(survivors->programs, bytes_of(program->step)));
    }
    return steps;
}

void survivors_free(Survivors *survivors) {
    for (MapCursor at = {0}; survivors->programs && map_next(survivors->programs, &at);)
        free(at.value);
    map_free(survivors->programs);
}
