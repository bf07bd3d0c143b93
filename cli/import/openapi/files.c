/* The files of a description that is split over several. Each is read when a reference first names it. */
#include "cli/import/openapi/description.h"

#include "cli/import/openapi/openapi.h"
#include "cli/import/yaml.h"
#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FILE_NAME_MAX = 1024, FILE_COST = 1024, VALUE_COST = 4 };

typedef struct {
    Json *root;
    Result result;
} DescriptionFile;

Result description_parse(Arena *arena, Bytes text, Json **root) {
    return bytes_starts_with(bytes_trim(text), "{") ? json_parse(arena, text, root)
                                                    : yaml_parse(arena, text, root);
}

Result description_find_folder(Description *description) {
    const ImportOptions *options = description->options;
    Arena *arena = description->arena;
    if (!options->openapi || text_equal(options->openapi, "-"))
        return options->ref_root ? fail(REASON_USAGE, "--ref-root goes with a file, and not with stdin")
                                 : ok();
    char own[PATH_MAX], root[PATH_MAX];
    const char *folder = path_directory(arena, options->openapi), *given = options->ref_root ?: folder;
    if (!realpath(folder, own) || !realpath(given, root))
        return fail_errno("%s", given);
    size_t size = text_equal(root, "/") ? 0 : strlen(root);
    if (strncmp(own, root, size) != 0 || (own[size] && own[size] != '/'))
        return fail(REASON_USAGE, "--ref-root must be a folder that holds the description");
    description->folder = text_copy(arena, root);
    description->place = text_copy(arena, own + size);
    return ok();
}

/* Without "." and the steps that ".." takes back. */
static Texts steps_of(Arena *arena, const char *path) {
    Texts steps = {0};
    Bytes rest = bytes_of(path);
    for (Bytes step; bytes_split(&rest, '/', &step);)
        if (bytes_is(step, "..") && steps.count && !text_equal(steps.items[steps.count - 1], ".."))
            steps.count--;
        else if (step.size && !bytes_is(step, "."))
            PUSH(arena, &steps, text_from(arena, step));
    return steps;
}

static bool is_relative(const char *reference) {
    return *reference != '/' && reference[strcspn(reference, ":/#")] != ':';
}

static Result count_bytes(Description *description, size_t bytes) {
    description->read += bytes;
    return description->read <= OPENAPI_FILE_MAX
               ? ok()
               : fail(REASON_TOO_LARGE, "the description's files come to more than %zu MiB",
                      (size_t)(OPENAPI_FILE_MAX / MIB));
}

/* Respells each reference of the file `name` as the first file would write it. YAML's aliases share values,
 * so `seen` holds the addresses of those that are done. */
static Result rebase(Description *description, const char *name, Map *seen, Json *value) {
    TRY(count_bytes(description, VALUE_COST));
    for (size_t i = 0; i < json_count(value); i++) {
        JsonMember *member = &value->items[i];
        const char *reference = bytes_is(member->key, "$ref") ? json_text(member->value) : NULL;
        uintptr_t address = (uintptr_t)member->value;
        if (!reference) {
            TRY(rebase(description, name, seen, member->value));
        } else if (is_relative(reference) &&
                   !map_put(seen, (Bytes){(const char *)&address, sizeof address}, value)) {
            size_t kept = *reference == '#' ? strlen(name) : (size_t)(path_base(name) - name);
            TRY(count_bytes(description, kept));
            member->value->text =
                bytes_of(text_format(description->arena, "%.*s%s", (int)kept, name, reference));
        }
    }
    return ok();
}

/* A description must not be able to copy the operator's other files into a tool. */
static Result read_beneath(Description *description, Arena *arena, const char *name, Bytes *text) {
    Bytes decoded = {0}, saved = {0};
    if (!percent_decode(arena, bytes_of(name), &decoded) || strlen(decoded.data) != decoded.size)
        return UNFIT("it is not a file's name");
    Texts steps = steps_of(arena, text_format(arena, "%s/%s", description->place, decoded.data));
    const char *path = texts_join(arena, steps, "/"), *ending = strrchr(path, '.');
    bool outside = text_starts_with(path, "../");
    for (size_t i = 0; i < steps.count && !outside; i++)
        if (*steps.items[i] == '.')
            return UNFIT("hidden files and folders are not read");
    if (!ending || !texts_contain_any_case(TEXTS(".json", ".yaml", ".yml"), ending))
        return UNFIT("only .json, .yaml and .yml files are read");
    AUTO_CLOSE int folder = open(description->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = folder < 0 ? -1 : open_beneath(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, 0);
    if (fd < 0 && errno == EXDEV)
        return UNFIT("it is outside %.200s; give a folder that holds both with --ref-root",
                     description->folder);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno("cannot read it");
    if (!S_ISREG(status.st_mode))
        return UNFIT("it is not a regular file");
    TRY(count_bytes(description, (size_t)status.st_size));
    TRY(fd_read_all(arena, fd, OPENAPI_FILE_MAX, &saved));
    return text_from_saved(arena, saved, text);
}

static Result load(Description *description, const char *name, Json **root) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text = {0};
    TRY(read_beneath(description, arena, name, &text));
    TRY(description_parse(description->arena, text, root));
    return rebase(description, name, map_new_in(arena), *root);
}

Result description_file(Description *description, const char *reference, const Json **root) {
    AUTO_ARENA Arena *arena = arena_new();
    if (!is_relative(reference))
        return UNFIT("only a relative path may name another file, and nothing is fetched");
    if (!description->folder)
        return UNFIT("it is in another file, so give the description by its path");
    const char *name = texts_join(arena, steps_of(arena, text_before(arena, reference, "#")), "/");
    if (strlen(name) > FILE_NAME_MAX)
        return UNFIT("its path has more than %d bytes", FILE_NAME_MAX);
    DescriptionFile *file = map_get(description->files, bytes_of(name));
    if (!file) {
        TRY(count_bytes(description, FILE_COST));
        file = NEW(description->arena, DescriptionFile);
        file->result = load(description, name, &file->root);
        map_put(description->files, bytes_of(name), file);
    }
    *root = file->root;
    return file->result;
}
