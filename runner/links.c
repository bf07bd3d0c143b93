#include "runner/links.h"

#include "runner/draft.h"
#include "runner/versions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

enum { DANGLING_LINKS_MAX = 40 };

static Result refusal(const char *why) {
    return fail(REASON_PATH_NOT_WRITABLE, "it is a link that %s", why);
}

static Result target_check(const char *target) {
    if (target[0] == '/')
        return refusal("is not relative");
    bool descending = false;
    for (Bytes rest = bytes_of(target), part; bytes_split(&rest, '/', &part);) {
        if (descending && bytes_is(part, ".."))
            return refusal("has \"..\" after a name");
        descending |= part.size > 0 && !bytes_is(part, ".") && !bytes_is(part, "..");
    }
    return ok();
}

/* The path of an open file from the root, which is "" for the root itself. */
static Result name_of(Arena *arena, int root, int fd, const char **name) {
    const char *top = NULL;
    TRY(link_read(arena, AT_FDCWD, text_format(arena, "/proc/self/fd/%d", root), &top));
    TRY(link_read(arena, AT_FDCWD, text_format(arena, "/proc/self/fd/%d", fd), name));
    if (!text_starts_with(*name, top))
        return refusal("leads out of the folder");
    *name += strlen(top);
    *name += **name == '/';
    return ok();
}

/* Without empty and "." parts, and with each ".." taken as written. NULL if that leaves the root. */
static const char *tidied(Arena *arena, const char *path) {
    Texts parts = {0};
    for (Bytes rest = bytes_of(path), part; bytes_split(&rest, '/', &part);) {
        bool up = bytes_is(part, "..");
        if (up && parts.count == 0)
            return NULL;
        if (up)
            (void)POP(arena, &parts);
        else if (part.size > 0 && !bytes_is(part, "."))
            PUSH(arena, &parts, text_from(arena, part));
    }
    return texts_join(arena, parts, "/");
}

/* The kernel resolves as much of the path as exists. What is left is a plain name, or starts with a link that
 * dangles. */
static Result path_check(Arena *arena, const LinkRule *rule, const char *path, int links_left) {
    const char *found = path, *rest = "";
    AUTO_CLOSE int fd = -1;
    while ((fd = open_beneath(rule->root, found, O_PATH, 0, 0)) < 0) {
        if ((errno != ENOENT && errno != ENOTDIR) || text_equal(found, "."))
            return refusal(errno == EXDEV ? "leads out of the folder" : "cannot be resolved");
        rest = *rest ? text_format(arena, "%s/%s", path_base(found), rest) : path_base(found);
        found = path_directory(arena, found);
    }
    const char *name = NULL, *target = NULL;
    TRY(name_of(arena, rule->root, fd, &name));
    const char *next = text_before(arena, rest, "/");
    if (*next && succeeded(link_read(arena, fd, next, &target))) {
        TRY(links_left > 0 ? target_check(target) : refusal("cannot be resolved"));
        const char *onward = tidied(arena, text_format(arena, "%s/%s/%s", name, target, rest + strlen(next)));
        return onward ? path_check(arena, rule, *onward ? onward : ".", links_left - 1)
                      : refusal("leads out of the folder");
    }
    name = *rest ? path_join(arena, name, rest) : name;
    return !*name || rule->allows(rule->context, name) ? ok() : refusal("leads to a name that is not shared");
}

/* The folders above a link are real ones, so its leading ".." mean what they say. */
Result link_check(const LinkRule *rule, const char *path, const char *target) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(target_check(target));
    const char *written = tidied(arena, text_format(arena, "%s/%s", path_directory(arena, path), target));
    if (!written)
        return refusal("leads out of the folder");
    if (*written && !rule->allows(rule->context, written))
        return refusal("leads to a name that is not shared");
    return *written ? path_check(arena, rule, written, DANGLING_LINKS_MAX) : ok();
}

static bool is_sound(const LinkRule *rule, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    return succeeded(path_check(arena, rule, path, DANGLING_LINKS_MAX));
}

static void gather(Arena *arena, const LinkRule *rule, int folder, const char *prefix, Texts *sound) {
    AUTO_ARENA Arena *scratch = arena_new();
    Texts names = {0};
    ignore(directory_list_at(scratch, folder, ".", &names)); /* nothing of the agent's is in such a folder */
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISREG(status.st_mode))
            continue;
        const char *path = path_join(scratch, prefix, names.items[i]);
        if (strlen(path) > WORKSPACE_PATH_MAX || !rule->allows(rule->context, path))
            continue;
        if (S_ISLNK(status.st_mode) && is_sound(rule, path))
            PUSH(arena, sound, text_copy(arena, path));
        AUTO_CLOSE int inner =
            openat(folder, names.items[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0)
            gather(arena, rule, inner, path, sound);
    }
}

Texts links_sound(Arena *arena, const LinkRule *rule) {
    Texts sound = {0};
    gather(arena, rule, rule->root, "", &sound);
    return sound;
}

Texts links_unsound(Arena *arena, const LinkRule *rule, Texts sound_before, Texts made) {
    Map *new = map_new_in(arena);
    for (size_t i = 0; i < made.count; i++)
        map_put(new, bytes_of(made.items[i]), new);
    bool others_bent = false;
    for (size_t i = 0; i < sound_before.count && !others_bent; i++)
        others_bent =
            !map_get(new, bytes_of(sound_before.items[i])) && !is_sound(rule, sound_before.items[i]);
    Texts unsound = {0};
    for (size_t i = 0; i < made.count; i++) {
        /* Only a link to a folder can lie on another's way. */
        AUTO_CLOSE int folder = open_beneath(rule->root, made.items[i], O_PATH | O_DIRECTORY, 0, 0);
        if ((others_bent && folder >= 0) || !is_sound(rule, made.items[i]))
            PUSH(arena, &unsound, made.items[i]);
    }
    return unsound;
}
